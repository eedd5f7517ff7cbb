"""Cuts a window of aligned blocks out of each mosaic, without resampling.

A window has coordinates of its own, in which the pixel (0, 0) is red and starts a block. Samples
are square roots of light: the network's errors grow with local contrast, and in linear light they
would show as a dotted halo on the dark side of every bright edge.
"""

import halide as hl

from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
    LEVEL_CEILING,
    LEVEL_FILL,
    LEVEL_FLOOR,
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
from pocketburst_kernels.sensor import Calibration, pedestal

# The other fields of a placement: the block's first sensor pixel, its gain, its share of the bands.
CORNER_X, CORNER_Y, GAIN, LIT = range(2, PLACEMENT_FIELDS)
NEAR_CEILING = 0.9  # A frame that clips at this share of the ceiling says that the light is there.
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
    sensor, blocks = Calibration(calibration), (bx + first_column, by + first_row)
    last = [(side - 1) // BLOCK_PIXELS for side in sensor.size]
    nearest = [hl.max(hl.min(block, end), 0) for block, end in zip(blocks, last, strict=True)]
    moved = [motion[*nearest, axis, f] for axis in range(2)]
    whole = [hl.round(cells + shift / 2) for cells in moved]
    corner = [hl.f32(b * BLOCK_PIXELS - red) for b, red in zip(blocks, sensor.red, strict=True)]
    centre = [start + BLOCK_PIXELS / 2 for start in corner]

    points = [uneven.dim(axis).extent() for axis in range(2)]
    on_grid = list(map(sensor.to_overview, centre))
    evening = bilinear(lambda column, row: uneven[column, row, f], on_grid, points)
    # The lens draws a thing dimmer once it has moved outwards.
    there = sensor.shading(shading, 1, centre[0] + 2 * moved[0], centre[1] + 2 * moved[1])
    dimming = hl.clamp(there / sensor.shading(shading, 1, *centre), 1 / MAX_DIMMING, MAX_DIMMING)

    placement = Func("placement")
    fields = [whole[axis] - (moved[axis] + shift / 2) for axis in range(2)]
    fields += [corner[axis] + 2 * whole[axis] for axis in range(2)]
    fields += evening * dimming / exposures[f], bilinear(lambda *at: lit[at], on_grid, points)
    placement[bx, by, k, f] = hl.mux(k, fields)

    return placement.bound(k, 0, PLACEMENT_FIELDS).reorder(k, f, bx, by).unroll(k)


def _code(light: Expr, is_valid: Expr, noise: Image) -> Expr:
    lifted = (light + pedestal(noise)) * float(SAMPLE_UNIT**2)
    code = hl.i32(hl.sqrt(hl.max(lifted, 1.0)) + 0.5)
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
        rows[j, y] = (
            hl.exp(-hl.lerp(*(bands[n, j + y % 2, frame] for n in (top, bottom)), down)) - 1
        )
        self.excess[i, y] = rows[i % 2, y]

        rows.compute_root().bound(j, 0, 2).vectorize(y, 8).reorder(y, j)
        self.excess.compute_root().bound(i, 0, LANES).vectorize(i)

    def gain(self, column: Expr, row: Expr) -> Expr:
        """The block's, which is also the light at which the frame clips."""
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
    size = mosaic.width(), mosaic.height()
    samples = Func(U16, 2, "samples")
    first, count = whole_multiples(samples.output_buffer(), BLOCK_PIXELS)

    def corners(*block: Expr) -> tuple[list[Expr], list[Expr]]:
        """A block's first sensor pixel, and that of the nearest block that is wholly inside."""
        own = [index(placement[*block, n, frame], -FAR, FAR) for n in (CORNER_X, CORNER_Y)]
        return own, [hl.clamp(own[n], 0, size[n] - BLOCK_PIXELS) for n in range(2)]

    def code(value: Expr, is_inside: Expr, column: Expr, row: Expr) -> Expr:
        may_clip = (light.gain(column, row) >= NEAR_CEILING * light.ceiling) | (frame == 0)
        limit = hl.select(may_clip, float(FAR), light.sensor.white + 0)
        return _code(light(hl.f32(value), column, row), is_inside & (hl.f32(value) < limit), noise)

    held = corners(x // BLOCK_PIXELS, y // BLOCK_PIXELS)[1]
    samples[x, y] = code(mosaic[held[0] + x % BLOCK_PIXELS, held[1] + y % BLOCK_PIXELS], True, x, y)

    # The few blocks that cross the frame's edge are read again, pixel by pixel.
    r = hl.RDom([hl.Range(0, BLOCK_PIXELS)] * 2 + list(map(hl.Range, first, count)))
    own, held = corners(r.z, r.w)
    r.where((own[0] != held[0]) | (own[1] != held[1]))
    at = own[0] + r.x, own[1] + r.y
    source = [mirror(at[n], size[n]) for n in range(2)]
    pixel = r.z * BLOCK_PIXELS + r.x, r.w * BLOCK_PIXELS + r.y
    is_inside = ((source[0] == at[0]) & (source[1] == at[1])) | (frame == 0)
    samples[pixel] = code(mosaic[*source], is_inside, *pixel)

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
    samples, size = Func(U16, 2, "samples"), (mosaic.width(), mosaic.height())
    bounds = [samples.output_buffer().dim(axis) for axis in range(2)]
    r = hl.RDom([hl.Range(axis.min(), axis.extent()) for axis in bounds])
    block, taps = (r.x // BLOCK_PIXELS, r.y // BLOCK_PIXELS), []
    ours, theirs = offsets(placement, *block, 0), offsets(placement, *block, frame)
    for axis, pixel in enumerate((r.x, r.y)):
        start = index(placement[*block, CORNER_X + axis, frame], -FAR, FAR) + pixel % BLOCK_PIXELS
        apart = ours[axis] - theirs[axis]
        beside = start + hl.select(apart < 0, -2, 2)
        taps.append([mirror(start, size[axis]), mirror(beside, size[axis]), hl.abs(apart)])
    (*columns, across), (*rows, down) = taps
    four = [[light(hl.f32(mosaic[column, row]), r.x, r.y) for column in columns] for row in rows]
    value = hl.lerp(*(hl.lerp(*pair, across) for pair in four), down)
    is_clipped = hl.max(*four[0], *four[1]) >= light.ceiling
    value = hl.select(is_clipped, light.ceiling + 0, hl.max(value, 1.0))

    samples[x, y] = hl.undef(U16)
    r.where(samples[r.x, r.y] >= _code(light.ceiling, True, noise) - 1)
    samples[r.x, r.y] = _code(value, True, noise)
    return samples


@kernel()
def encode_samples(light: Floats3, valid: Floats3, noise: Floats2) -> Func:
    """(x, y, frame) samples as `gather` gives them, from light that training has simulated."""
    samples = Func("samples")
    samples[x, y, f] = _code(hl.min(light[x, y, f], 1.0), valid[x, y, f] > 0, noise)
    return samples.vectorize(x, LANES, GUARD)
