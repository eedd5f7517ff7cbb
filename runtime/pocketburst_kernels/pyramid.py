"""Grey pyramids, on which motion is measured. Level 0 has one pixel for each cell."""

import halide as hl

from pocketburst.kernels.layout import PYRAMID_BORDER
from pocketburst_kernels.common import GUARD, LANES, f, mirror, over, total, x, y
from pocketburst_kernels.kernel import U16, Expr, Float, Floats1, Func, Image, Words3, kernel
from pocketburst_kernels.sensor import BRACKET_STEP, Calibration

# It weighs both parities alike, so it also removes the Bayer pattern from a mosaic.
BINOMIAL = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}


def level_size(level: Image) -> list[Expr]:
    """Requires a level to have its border, and gives its width and height without that."""
    sizes = [level.dim(axis).extent() - 2 * PYRAMID_BORDER for axis in range(2)]
    for axis in range(2):
        level.dim(axis).set_min(-PYRAMID_BORDER)
    return sizes


@kernel(hot=True)
def halve(finer: Words3, calibration: Floats1, exposure: Float) -> Func:
    """(x, y, frame) the next level, with its border, from mosaics or from a level without one.

    A frame whose `exposure` is well under the reference's is first clipped where that is. Bright
    edges would otherwise seem to lie at different places in the two.
    """
    sensor = Calibration(calibration)
    limit = hl.u16_sat(
        hl.select(exposure < BRACKET_STEP, sensor.mean_black + sensor.span * exposure, 65535.0)
    )
    coarser, tall = Func(U16, 3, "coarser"), Func("tall")
    width, height = level_size(coarser.output_buffer())
    wide, high = finer.width(), finer.height()
    across, beyond = over(wide), over(5)
    tall[x, y, f] = hl.undef(hl.UInt(32))
    rows = {
        step: hl.u32(hl.min(finer[across.x, mirror(2 * y + step, high), f], limit))
        for step in BINOMIAL
    }
    tall[across.x, y, f] = total([weight * rows[step] for step, weight in BINOMIAL.items()])
    end = hl.select(beyond.x < 2, beyond.x - 2, wide + beyond.x - 2)
    tall[hl.clamp(end, -2, wide + 2), y, f] = tall[mirror(end, wide), y, f]

    inner, sides = over(width, height), over(2 * PYRAMID_BORDER, height)
    coarser[x, y, f] = hl.undef(U16)
    sums = total(
        [weight * tall[2 * inner.x + step, inner.y, f] for step, weight in BINOMIAL.items()]
    )
    coarser[inner.x, inner.y, f] = hl.u16((sums + 128) >> 8)

    def border(number: Expr, size: Expr) -> tuple[Expr, Expr]:
        place = number + hl.select(number < PYRAMID_BORDER, 0, size) - PYRAMID_BORDER
        return hl.clamp(place, -PYRAMID_BORDER, size + PYRAMID_BORDER - 1), mirror(place, size)

    columns = Func("columns")
    columns[x] = border(x, width)
    target = hl.clamp(columns[sides.x][0], -PYRAMID_BORDER, width + PYRAMID_BORDER - 1)
    coarser[target, sides.y, f] = coarser[hl.clamp(columns[sides.x][1], 0, width - 1), sides.y, f]
    ends = over(2 * PYRAMID_BORDER)
    row, source = border(ends.x, height)
    coarser[x, row, f] = coarser[x, source, f]

    columns.compute_root()
    tall.compute_at(coarser, inner.y).update(0).vectorize(across.x, LANES, GUARD)
    tall.update(1).unroll(beyond.x)
    coarser.update(0).vectorize(inner.x, LANES, GUARD)
    coarser.update(1).unscheduled()
    coarser.update(2).reorder(x, ends.x).vectorize(x, LANES, GUARD)
    return coarser
