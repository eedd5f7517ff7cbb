"""Cuts a window of aligned blocks out of each mosaic, without resampling.

A window has coordinates of its own, in which the pixel (0, 0) is red and starts a block. Samples
are square roots of light: the network's errors grow with local contrast, and in linear light they
would show as a dotted halo on the dark side of every bright edge.
"""

import halide as hl

from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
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
    index,
    k,
    mirror,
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

# The other fields of a placement: the block's first sensor pixel, and its gain.
CORNER_X, CORNER_Y, GAIN = 2, 3, 4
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
    first_column: Int,
    first_row: Int,
    shift: Float,
) -> Func:
    """(block x, block y, field, frame) where each block of a window lies in each frame.

    Args:
        motion: (block x, block y, axis, frame) in cells. It must cover the window, as far as that
            is inside the frame; blocks outside take the nearest one's.
        calibration, shading: The reference's.
        exposures, uneven: From the kernels of those names.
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
    on_grid = [sensor.on_grid(centre[axis], axis, points[axis]) for axis in range(2)]
    evening = bilinear(lambda column, row: uneven[column, row, f], on_grid, points)
    # The lens draws a thing dimmer once it has moved outwards.
    there = sensor.shading(shading, 1, centre[0] + 2 * moved[0], centre[1] + 2 * moved[1])
    dimming = hl.clamp(there / sensor.shading(shading, 1, *centre), 1 / MAX_DIMMING, MAX_DIMMING)

    placement = Func("placement")
    fields = [whole[axis] - (moved[axis] + shift / 2) for axis in range(2)]
    fields += [corner[axis] + 2 * whole[axis] for axis in range(2)]
    placement[bx, by, k, f] = hl.mux(k, [*fields, evening * dimming / exposures[f]])

    return placement.bound(k, 0, PLACEMENT_FIELDS).reorder(k, f, bx, by).unroll(k)


def _code(light: Expr, is_valid: Expr, noise: Image) -> Expr:
    lifted = (hl.min(light, 1.0) + pedestal(noise)) * float(SAMPLE_UNIT**2)
    code = hl.i32(hl.sqrt(hl.max(lifted, 1.0)) + 0.5)
    return hl.u16_sat(hl.select(is_valid, code, 0))


@kernel(hot=True)
def gather(
    mosaic: Words2, calibration: Floats1, placement: Floats4, noise: Floats2, frame: Int
) -> Func:
    """(x, y) one frame's samples, in whole blocks, at the brightness of the reference.

    A sample is invalid outside its frame, and if it clipped below the reference's white. The
    reference, frame 0, is mirrored past its edges instead, so that every pixel has a sample.
    """
    sensor, size = Calibration(calibration), (mosaic.width(), mosaic.height())
    samples = Func(U16, 2, "samples")
    first, count = whole_multiples(samples.output_buffer(), BLOCK_PIXELS)

    def corners(*block: Expr) -> tuple[list[Expr], list[Expr]]:
        """A block's first sensor pixel, and that of the nearest block that is wholly inside."""
        own = [index(placement[*block, n, frame], -FAR, FAR) for n in (CORNER_X, CORNER_Y)]
        return own, [hl.clamp(own[n], 0, size[n] - BLOCK_PIXELS) for n in range(2)]

    def code(value: Expr, is_inside: Expr, column: Expr, row: Expr) -> Expr:
        gain = placement[column // BLOCK_PIXELS, row // BLOCK_PIXELS, GAIN, frame]
        black = by_site(
            lambda i, j: sensor.black(i + sensor.red[0], j + sensor.red[1]), column, row
        )
        ceiling = hl.select((gain < 1) & (frame != 0), sensor.white, float(FAR))
        light = (hl.f32(value) - black) * (gain / sensor.span)
        return _code(light, is_inside & (hl.f32(value) < ceiling), noise)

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
def encode_samples(light: Floats3, valid: Floats3, noise: Floats2) -> Func:
    """(x, y, frame) samples as `gather` gives them, from light that training has simulated."""
    samples = Func("samples")
    samples[x, y, f] = _code(light[x, y, f], valid[x, y, f] > 0, noise)
    return samples.vectorize(x, LANES, GUARD)
