"""Cuts a window of aligned blocks out of each mosaic, without resampling.

A window has coordinates of its own, in which the pixel (0, 0) is red and starts a block. Samples
are square roots of light: the network's errors grow with local contrast, and in linear light they
would show as a dotted halo on the dark side of every bright edge.
"""

from collections.abc import Callable

import halide as hl

from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
    LEVEL_CEILING,
    LEVEL_FILL,
    LEVEL_FLOOR,
    PARTS,
    PLACEMENT_FIELDS,
    PLACEMENT_OFFSET_X,
    PLACEMENT_OFFSET_Y,
    SAMPLE_UNIT,
)
from pocketburst_kernels.common import (
    GUARD,
    LANES,
    bilinear,
    bx,
    by,
    by_site,
    f,
    i,
    index,
    j,
    k,
    mirror,
    neighbours,
    whole_multiples,
    x,
    xi,
    y,
    yi,
)
from pocketburst_kernels.kernel import (
    U16,
    Expr,
    Float,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Int,
    Words2,
    kernel,
)
from pocketburst_kernels.pixels import BAYER, FORMATS, RAW_FORMATS, Format, Pixels
from pocketburst_kernels.sensor import Calibration, pedestal_of

# The other fields of a placement: the block's first sensor pixel, its gain, its share of the bands.
CORNER_X, CORNER_Y, GAIN, LIT = range(2, PLACEMENT_FIELDS)
# A sample that clips above this share of the ceiling counts as being at the ceiling.
NEAR_CEILING = 0.9
MAX_DIMMING = 2.72  # The most by which shading is believed to differ between two frames.
FAR = 2**24


def offsets(placement: Image, *block_and_frame: Expr) -> tuple[Expr, Expr]:
    """Cells from each output cell to its samples, in [-0.5, 0.5]."""
    column, row, frame = block_and_frame
    return (
        placement[column, row, PLACEMENT_OFFSET_X, frame],
        placement[column, row, PLACEMENT_OFFSET_Y, frame],
    )


@kernel()
def place(
    motion: Floats4,
    calibration: Floats1,
    shading: Floats3,
    exposures: Floats1,
    uneven: Floats3,
    lit: Floats2,
    first_column: Int,
    first_row: Int,
    shift: Float,
) -> Func:
    """(block x, block y, field, frame) where each block of a window lies in each frame.

    Args:
        motion: (block x, block y, axis, frame) in cells. It must cover the window, as far as that
            is inside the frame; blocks outside take the nearest one's.
        calibration, shading: The reference's.
        exposures, uneven, lit: From the kernels `exposures`, `uneven` and `find_bands`.
        first_column, first_row: The block of the sensor at which the window starts.
        shift: Sensor pixels by which to move the output's grid right and down.
    """
    known = motion, calibration, shading, exposures, uneven, lit
    return _place(*known, first_column, first_row, shift, None)


@kernel()
def place_parts(
    motion: Floats4,
    calibration: Floats1,
    shading: Floats3,
    exposures: Floats1,
    uneven: Floats3,
    lit: Floats2,
    first_column: Int,
    first_row: Int,
    shift: Float,
    step: Int,
) -> Func:
    """Like `place`, from what is known of F guides, for the parts of their frames.

    Part p of frame n comes at p * F + n. In each block, part 0 is the one whose samples lie nearest
    to the reference's. `step` is the frames' pixels across one of a guide's, in which `shift` is.
    """
    known = motion, calibration, shading, exposures, uneven, lit
    return _place(*known, first_column, first_row, shift, step)


def _part(moved: Expr, corner: Expr, step: Expr, part: Expr, axis: int) -> tuple[Expr, Expr]:
    """Along one axis, a part's offset in cells, and its block's first pixel in the frame."""
    origins = hl.select(step == 2, -1 / 8, 0.0), hl.select(step == 2, 1 / 8, 1 / 2)
    # An RGB reference's other parts are half a cell away. They are spread to both sides.
    nudge = hl.select(part == PARTS - 1, -1e-3, 1e-3)
    wholes = [hl.round(moved - origin + nudge) for origin in origins]
    offset = [whole + origin - moved for whole, origin in zip(wholes, origins, strict=True)]
    nearest = hl.i32(hl.abs(offset[1] - origins[0]) < hl.abs(offset[0] - origins[0]))
    phase = (nearest + (part >> axis)) % 2
    return hl.mux(phase, offset), step * (corner + 2 * hl.mux(phase, wholes)) + phase


def _place(
    motion: Image,
    calibration: Image,
    shading: Image,
    exposures: Image,
    uneven: Image,
    lit: Image,
    first_column: Expr,
    first_row: Expr,
    shift: Expr,
    step: Expr | None,
) -> Func:
    sensor, blocks = Calibration(calibration), (bx + first_column, by + first_row)
    count = hl.max(exposures.dim(0).extent(), 1)
    frame = f if step is None else hl.clamp(f % count, 0, count - 1)
    last = [(side - 1) // BLOCK_PIXELS for side in sensor.size]
    nearest = [hl.max(hl.min(block, end), 0) for block, end in zip(blocks, last, strict=True)]
    moved = [motion[*nearest, axis, frame] for axis in range(2)]
    whole = [hl.round(cells + shift / 2) for cells in moved]
    corner = [hl.f32(b * BLOCK_PIXELS - red) for b, red in zip(blocks, sensor.red, strict=True)]
    centre = [start + BLOCK_PIXELS / 2 for start in corner]

    points = [uneven.dim(axis).extent() for axis in range(2)]
    on_grid = list(map(sensor.to_overview, centre))
    evening = bilinear(lambda column, row: uneven[column, row, frame], on_grid, points)
    # Lens shading dims a subject that has moved away from the centre.
    there = sensor.shading(shading, 1, centre[0] + 2 * moved[0], centre[1] + 2 * moved[1])
    dimming = hl.clamp(there / sensor.shading(shading, 1, *centre), 1 / MAX_DIMMING, MAX_DIMMING)

    placement = Func("placement")
    if step is None:
        fields = [whole[axis] - (moved[axis] + shift / 2) for axis in range(2)]
        fields += [corner[axis] + 2 * whole[axis] for axis in range(2)]
    else:
        axes = [_part(moved[n] + shift / 2, corner[n], step, f // count, n) for n in range(2)]
        fields = [axis[n] for n in range(2) for axis in axes]
    fields += evening * dimming / exposures[frame], bilinear(lambda *at: lit[at], on_grid, points)
    placement[bx, by, k, f] = hl.mux(k, fields)

    return placement.bound(k, 0, PLACEMENT_FIELDS).reorder(k, f, bx, by).unroll(k)


def _code(light: Expr, is_valid: Expr, noise: Image) -> Expr:
    raised = (light + pedestal_of(noise)) * float(SAMPLE_UNIT**2)
    code = hl.i32(hl.sqrt(hl.max(raised, 1.0)) + 0.5)
    return hl.u16_sat(hl.select(is_valid, code, 0))


class _Light:
    """One frame's counts as light at the reference's brightness, up to the burst's ceiling."""

    def __init__(
        self,
        calibration: Image,
        placement: Image,
        bands: Image,
        levels: Image,
        first_row: Expr,
        frame: Expr,
    ) -> None:
        self.sensor, self.placement, self.levels, self.frame = (
            Calibration(calibration),
            placement,
            levels,
            frame,
        )
        self.ceiling, self.excess, rows = levels[LEVEL_CEILING], Func("excess"), Func("row_gains")
        row = hl.f32(y + first_row * BLOCK_PIXELS - self.sensor.red[1])
        top, bottom, down = neighbours(self.sensor.to_overview(row), bands.dim(0).extent())
        count = hl.max(bands.dim(2).extent(), 1)
        whole = hl.clamp(frame % count, 0, count - 1)  # The frame of which this may be a part.
        rows[j, y] = (
            hl.exp(-hl.lerp(*(bands[n, j + y % 2, whole] for n in (top, bottom)), down)) - 1
        )
        self.excess[i, y] = rows[i % 2, y]

        rows.compute_root().bound(j, 0, 2).vectorize(y, 8).reorder(y, j)
        self.excess.compute_root().bound(i, 0, LANES).vectorize(i)

    def gain(self, column: Expr, row: Expr) -> Expr:
        """The block's gain, which is also the light at which the frame clips."""
        return self.placement[column // BLOCK_PIXELS, row // BLOCK_PIXELS, GAIN, self.frame]

    def __call__(self, count: Expr, column: Expr, row: Expr) -> Expr:
        """For a pixel of the window. A count that has clipped gives the ceiling."""
        sensor, levels = self.sensor, self.levels
        black = by_site(
            lambda i, j: sensor.black(i + sensor.red[0], j + sensor.red[1]), column, row
        )
        signal = count - black
        signal = hl.select(signal < levels[LEVEL_FLOOR], hl.f32(levels[LEVEL_FILL]), signal)
        lit = self.placement[column // BLOCK_PIXELS, row // BLOCK_PIXELS, LIT, self.frame]
        gain = self.gain(column, row) / sensor.span * (1 + lit * self.excess[column % LANES, row])
        return hl.select(
            count < sensor.white, hl.min(signal * gain, self.ceiling), self.ceiling + 0
        )


@kernel(hot=True)
def gather(
    mosaic: Words2,
    calibration: Floats1,
    placement: Floats4,
    bands: Floats3,
    levels: Floats1,
    noise: Floats2,
    first_row: Int,
    frame: Int,
) -> Func:
    """(x, y) one frame's samples, in whole blocks, at the brightness of the reference.

    A sample is invalid outside its frame, and if it clipped below the burst's ceiling. The
    reference, frame 0, has a sample for every pixel: it is mirrored past its edges, and is at the
    ceiling where it clipped. The window starts at the sensor's row of blocks `first_row`.
    """
    light = _Light(calibration, placement, bands, levels, first_row, frame)
    return _gather(Pixels(mosaic, BAYER), light, noise)


def _corner(pixels: Pixels, light: _Light, *block: Expr) -> tuple[list[Expr], list[Expr]]:
    """A block's first pixel in its mosaic or part, and which pixel of a square the part has."""
    corner = (light.placement[*block, n, light.frame] for n in (CORNER_X, CORNER_Y))
    across, down = (pixels.start(index(value, -FAR, FAR)) for value in corner)
    return [across[0], down[0]], [across[1], down[1]]


def _gather(pixels: Pixels, light: _Light, noise: Image) -> Func:
    samples, size, frame = Func(U16, 2, "samples"), pixels.size, light.frame
    first, count = whole_multiples(samples.output_buffer(), BLOCK_PIXELS)

    def corners(*block: Expr) -> tuple[list[Expr], list[Expr], list[Expr]]:
        """What `_corner` gives, and the first pixel of the nearest block that is wholly inside."""
        own, within = _corner(pixels, light, *block)
        return own, within, [hl.clamp(own[n], 0, size[n] - BLOCK_PIXELS) for n in range(2)]

    def code(value: Expr, is_inside: Expr, column: Expr, row: Expr) -> Expr:
        may_clip = (light.gain(column, row) >= NEAR_CEILING * light.ceiling) | (frame == 0)
        limit = hl.select(may_clip, float(FAR), light.sensor.white + 0)
        return _code(light(value, column, row), is_inside & (value < limit), noise)

    _, within, held = corners(x // BLOCK_PIXELS, y // BLOCK_PIXELS)
    at = held[0] + x % BLOCK_PIXELS, held[1] + y % BLOCK_PIXELS
    samples[x, y] = code(pixels(at, within, (x, y)), True, x, y)

    # The few blocks that cross the frame's edge are read again, pixel by pixel.
    r = hl.RDom([hl.Range(0, BLOCK_PIXELS)] * 2 + list(map(hl.Range, first, count)))
    own, within, held = corners(r.z, r.w)
    r.where((own[0] != held[0]) | (own[1] != held[1]))
    at = own[0] + r.x, own[1] + r.y
    source = [mirror(at[n], size[n]) for n in range(2)]
    pixel = r.z * BLOCK_PIXELS + r.x, r.w * BLOCK_PIXELS + r.y
    is_inside = ((source[0] == at[0]) & (source[1] == at[1])) | (frame == 0)
    samples[pixel] = code(pixels(source, within, pixel), is_inside, *pixel)

    samples.tile(x, y, bx, by, xi, yi, BLOCK_PIXELS, BLOCK_PIXELS, hl.TailStrategy.RoundUp)
    samples.vectorize(xi).unroll(yi, 2).never_partition_all()
    samples.update().allow_race_conditions().vectorize(r.x).never_partition_all()
    return samples


@kernel()
def recover_highlights(
    mosaic: Words2,
    calibration: Floats1,
    placement: Floats4,
    bands: Floats3,
    levels: Floats1,
    noise: Floats2,
    first_row: Int,
    frame: Int,
) -> Func:
    """Changes the output, the reference's samples: those at the ceiling take a darker frame's.

    The other frames are compared with the reference, so it must show the highlights too.
    """
    light = _Light(calibration, placement, bands, levels, first_row, frame)
    return _recover(Pixels(mosaic, BAYER), light, noise)


def _recover(pixels: Pixels, light: _Light, noise: Image) -> Func:
    samples, size = Func(U16, 2, "samples"), pixels.size
    bounds = [samples.output_buffer().dim(axis) for axis in range(2)]
    r = hl.RDom([hl.Range(axis.min(), axis.extent()) for axis in bounds])
    block, taps = (r.x // BLOCK_PIXELS, r.y // BLOCK_PIXELS), []
    ours, theirs = (offsets(light.placement, *block, frame) for frame in (0, light.frame))
    corner, within = _corner(pixels, light, *block)
    for axis, pixel in enumerate((r.x, r.y)):
        start = corner[axis] + pixel % BLOCK_PIXELS
        apart = ours[axis] - theirs[axis]
        beside = start + hl.select(apart < 0, -2, 2)
        taps.append([mirror(start, size[axis]), mirror(beside, size[axis]), hl.abs(apart)])
    (*columns, across), (*rows, down) = taps
    here = r.x, r.y
    four = [[light(pixels((n, row), within, here), *here) for n in columns] for row in rows]
    value = hl.lerp(*(hl.lerp(*pair, across) for pair in four), down)
    is_clipped = hl.max(*four[0], *four[1]) >= light.ceiling
    value = hl.select(is_clipped, light.ceiling + 0, hl.max(value, 1.0))

    samples[x, y] = hl.undef(U16)
    r.where(samples[r.x, r.y] >= _code(light.ceiling, True, noise) - 1)
    samples[r.x, r.y] = _code(value, True, noise)
    return samples


def _register(name: str, body: Callable[[Pixels, _Light, Image], Func], form: Format) -> None:
    def for_parts(
        image: Image,
        peak: Float,
        calibration: Floats1,
        placement: Floats4,
        bands: Floats3,
        levels: Floats1,
        noise: Floats2,
        first_row: Int,
        frame: Int,
    ) -> Func:
        """Like the kernel for mosaics, for the part that `place_parts` has at `frame`.

        `peak` is as for `Pixels`, and the calibration is the guide's.
        """
        light = _Light(calibration, placement, bands, levels, first_row, frame)
        return body(Pixels(image, form, peak if body is _gather else None), light, noise)

    for_parts.__name__ = f"{name}_{form.name}"
    for_parts.__annotations__ |= {"image": form.annotation}
    kernel(hot=body is _gather)(for_parts)


for _form in FORMATS:
    _register("gather", _gather, _form)
for _form in RAW_FORMATS:
    _register("recover_highlights", _recover, _form)


@kernel()
def encode_samples(light: Floats3, valid: Floats3, noise: Floats2) -> Func:
    """(x, y, frame) samples as `gather` gives them, from light that training has simulated."""
    samples = Func("samples")
    samples[x, y, f] = _code(hl.min(light[x, y, f], 1.0), valid[x, y, f] > 0, noise)
    return samples.vectorize(x, LANES, GUARD)
