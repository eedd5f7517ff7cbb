"""The layouts that the networks in bundles of versions 1 and 2 take and give."""

import halide as hl

from pocketburst.kernels.layout import BLOCK_CELLS, GROUP_POINTS
from pocketburst_kernels.common import GUARD, bx, by, c, from_zero, i, k, x, y
from pocketburst_kernels.kernel import Floats4, Func, Int, kernel


@kernel()
def features_in_blocks(features: Floats4, grid: Int, coarse_blurs: Int) -> Func:
    """(x, y, channel, block x, block y), where x and y are pixels within a block.

    `features` is from `splat_f32`, for a whole window. A model with two `coarse_blurs` was trained
    with zeros where the coverage is padded to four sites.
    """
    points = grid * grid
    extras = points + (points + 3) // 4  # The first of the last four channels.
    site, sources = 2 * (y % 2) + x % 2, Func("sources")
    point = hl.select(c < points, c, c < extras, 4 * (c - points) + site, 0)
    part = hl.select(c < points, site, c < extras, 4, 5)
    lane = hl.select(c < extras, point % GROUP_POINTS, 4 * site + c - extras)
    is_zero = (point >= points) & (coarse_blurs == 2)
    sources[x, y, c] = GROUP_POINTS * part + lane, point // GROUP_POINTS, is_zero
    source = [hl.clamp(sources[x % 2, y % 2, c][n], 0, features.dim(n).max()) for n in range(2)]
    blocks = Func("blocks")
    value = features[*source, bx * BLOCK_CELLS + x // 2, by * BLOCK_CELLS + y // 2]
    blocks[x, y, c, bx, by] = hl.select(sources[x % 2, y % 2, c][2], 0.0, value)

    from_zero(blocks.output_buffer(), 2 * BLOCK_CELLS, 2 * BLOCK_CELLS)
    sources.compute_root()
    return blocks.unroll(x)


@kernel()
def detail_by_colour(detail: Floats4) -> Func:
    """(colour, pixel, cell x, cell y) -> (pixel, colour, cell x, cell y), as `develop` takes it."""
    planar = Func("planar")
    planar[i, k, x, y] = detail[k, i, x, y]

    from_zero(detail, 3)
    detail.dim(1).set_stride(3)
    return planar.bound(k, 0, 3).reorder(k, i).unroll(k).vectorize(i, 4, GUARD)
