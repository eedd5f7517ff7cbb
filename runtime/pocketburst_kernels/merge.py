"""Fuses the trusted samples of any number of frames into a fixed set of features.

The *low-pass* is the frames' mean, blurred, and the *contrast* is the local standard deviation
about it. Each sample's residual from the low-pass is divided by the contrast and splatted onto a
small grid within its cell, so the network sees values near 1 whatever the scene. docs/method.md has
the equations.
"""

from collections.abc import Callable, Sequence

import halide as hl
import numpy as np

from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    GROUP_FEATURES,
    GROUP_POINTS,
    MAP_CONTRAST,
    MAP_FIELDS,
    MAP_LOWPASS,
    SAMPLE_UNIT,
    ZONES,
)
from pocketburst_kernels.common import (
    LANES,
    bx,
    by,
    c,
    f,
    from_zero,
    i,
    j,
    k,
    mirror,
    over,
    square,
    table,
    total,
    x,
    xi,
    y,
    yi,
)
from pocketburst_kernels.gather import offsets
from pocketburst_kernels.kernel import (
    F32,
    U8,
    Expr,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Int,
    Words3,
    kernel,
)
from pocketburst_kernels.ports import to_port
from pocketburst_kernels.reject import PixelTrust, root_variance

MAP_WEIGHT, MAP_COARSE = 2, 3
BLUR, BLUR_TWICE = (1 / 4, 1 / 2, 1 / 4), (1 / 16, 1 / 4, 3 / 8, 1 / 4, 1 / 16)
SHARED_CONTRAST = 0.02  # The share of a cell's mean variance that is added to each of its sites'.
SPLAT_SIGMA = 0.46  # In steps of the grid.
PRIOR_WEIGHT = 0.06  # A grid point with less weight than this falls back to the low-pass.
FULL_TRUST = 0.5  # From here up, a frame counts as wholly used.
ROUND_UP = hl.TailStrategy.RoundUp


def _blocks_of(image: Image) -> tuple[Expr, Expr]:
    """Requires an (x, y, ...) image to be a window of whole blocks, and gives its size."""
    width, height = (image.dim(axis).extent() // BLOCK_PIXELS * BLOCK_PIXELS for axis in range(2))
    from_zero(image, width, height)
    return width, height


def _mirrored_rows(
    value: Callable[[Expr], Expr], width: Expr, reach: int, at: hl.LoopLevel
) -> Func:
    """(x, y) a function of the column, mirrored some pixels past both ends of each row."""
    rows, inner, edge = Func("rows"), over(width), hl.RDom([hl.Range(1, reach)])
    rows[x, y] = hl.undef(F32)
    rows[inner.x, y] = value(inner.x)
    rows[hl.scatter([-edge.x, width - 1 + edge.x]), y] = rows[
        hl.gather([edge.x, width - 1 - edge.x]), y
    ]

    rows.compute_at(at).update(0).vectorize(inner.x, LANES)
    rows.update(1).unroll(edge.x)
    return rows


def _blurred(plane: Func, taps: Sequence[Expr], size: Sequence[Expr], at: hl.LoopLevel) -> Expr:
    """A separable filter on each colour site, with taps one cell apart, at (x, y)."""
    reach = len(taps) - 1
    steps = list(zip(taps, range(-reach, reach + 1, 2), strict=True))

    def down(column: Expr) -> Expr:
        return total([tap * plane[column, mirror(y + step, size[1])] for tap, step in steps])

    tall = _mirrored_rows(down, size[0], reach, at)
    return total([tap * tall[x + step, y] for tap, step in steps])


@kernel(hot=True)
def average(
    samples: Words3, trust: Floats4, weights: Floats1, noise: Floats2, coarse_blurs: Int
) -> Func:
    """(x, y, field) the low-pass, the contrast, the frames' total weight and a coarse band.

    The maps cover a whole window, and are in square roots of light. The band is the low-pass minus
    the mean blurred `coarse_blurs` times, which is 2 or 3.
    """
    maps, sums, mean, lowpass = Func(F32, 3, "maps"), Func("sums"), Func("mean"), Func("lowpass")
    size, row = _blocks_of(maps.output_buffer()), hl.LoopLevel(maps, y)
    trusted, frames = PixelTrust(trust), over(weights.dim(0).extent())
    code = hl.f32(samples[x, y, frames.x])
    weight = weights[frames.x] * trusted(code, x, y, frames.x)
    sums[x, y] = (0.0, 0.0)
    sums[x, y] = sums[x, y][0] + weight * code, sums[x, y][1] + weight
    both = Func("mean_and_weight")
    both[x, y] = sums[x, y][0] / sums[x, y][1], sums[x, y][1]
    mean[x, y] = both[x, y][0]
    lowpass[x, y] = _blurred(mean, BLUR, size, hl.LoopLevel(lowpass, y))

    departure, variance = Func("departure"), Func("contrast")
    first = hl.f32(samples[x, y, 0])
    departure[x, y] = 2 * square(mean[x, y] - lowpass[x, y]) + square(first - lowpass[x, y]) / 2
    floor = root_variance(noise, lowpass[x, y], x, y) / 2
    pair = hl.LoopLevel(maps, by)
    variance[x, y] = _blurred(departure, BLUR_TWICE, size, hl.LoopLevel(variance, y)) + floor
    contrast = hl.sqrt(variance[x, y] + SHARED_CONTRAST * _cell_mean(variance, pair)[x, y // 2])
    once = (0.0, *BLUR, 0.0)
    taps = [hl.select(coarse_blurs == 2, a, b) for a, b in zip(once, BLUR_TWICE, strict=True)]
    coarse = lowpass[x, y] - _blurred(lowpass, taps, size, row)
    fields = [
        lowpass[x, y] / SAMPLE_UNIT,
        contrast / SAMPLE_UNIT,
        both[x, y][1],
        coarse / SAMPLE_UNIT,
    ]
    maps[x, y, k] = hl.mux(k, fields)

    maps.output_buffer().dim(2).set_bounds(0, MAP_FIELDS)
    maps.split(y, by, y, 2, ROUND_UP).split(x, x, xi, LANES, ROUND_UP).reorder(xi, k, x, y, by)
    maps.vectorize(xi).unroll(k)
    for plane in (both, lowpass, departure):
        plane.compute_root().bound(x, 0, size[0]).bound(y, 0, size[1])
    for plane in (lowpass, departure, variance.compute_at(pair).bound(x, 0, size[0])):
        plane.vectorize(x, LANES, ROUND_UP)
    both.tile(x, y, bx, by, xi, yi, LANES, 2, ROUND_UP).vectorize(xi).unroll(yi)
    sums.compute_at(both, bx).vectorize(x, LANES).unroll(y)
    sums.update().reorder(x, y, frames.x).vectorize(x, LANES).unroll(y)
    trusted.compute_at(hl.LoopLevel(both, by)).reorder(i, y, bx, f).unroll(y)
    return maps


def _cell_mean(plane: Func, at: hl.LoopLevel) -> Func:
    """(x, cell y) the mean of the four sites of each pixel's cell."""
    cells, wide = Func("cells"), Func("cell_mean")
    cells[x, y] = total([plane[2 * x + dx, 2 * y + dy] for dx in range(2) for dy in range(2)]) / 4
    wide[x, y] = cells[x // 2, y]

    cells.compute_at(at).vectorize(x, 8, ROUND_UP)
    return wide


def _splat(
    kind: hl.Type,
    samples: Image,
    placement: Image,
    trust: Image,
    maps: Image,
    weights: Image,
    noise: Image,
    grid: Expr,
    port: Image,
) -> Func:
    features = Func("features")
    row, cell = hl.LoopLevel(features, y), hl.LoopLevel(features, x)
    (width, height), frames = _blocks_of(maps), over(weights.dim(0).extent())

    # How much each frame's samples count at each grid point.
    points, kernels, point = Func("points"), Func("kernels"), GROUP_POINTS * j + i
    side = hl.max(grid, 1)
    places = [(hl.f32(n) + 0.5) / side - 0.5 for n in (point % side, point // side)]
    points[i, j] = *places, hl.f32(point < side * side)
    own = offsets(placement, bx, by, f)
    distance = total([square(own[axis] - points[i, j][axis]) for axis in range(2)])
    closeness = hl.fast_exp(hl.max(distance * (square(hl.f32(side) / SPLAT_SIGMA) / -2), -30.0))
    kernels[i, f, j, bx, by] = closeness * points[i, j][2] * weights[f]

    # How well a block's frames cover each grid point. The block's trust is estimated from a quarter
    # of its rows.
    sparse, columns, usual, cover = PixelTrust(trust), Func("columns"), Func("usual"), Func("cover")
    column, across_block = bx * BLOCK_PIXELS + i, over(BLOCK_PIXELS)
    rows = [by * BLOCK_PIXELS + n for n in (1, 6, 9, 14)]
    columns[i, f, bx, by] = total([sparse(samples[column, n, f], column, n, f) for n in rows])
    usual[f, bx, by] = 0.0
    usual[f, bx, by] += columns[across_block.x, f, bx, by]
    covers, share = Func("covers"), usual[frames.x, bx, by]
    covers[i, j, bx, by] = 0.0
    covers[i, j, bx, by] += kernels[i, frames.x, j, bx, by] * share
    weight = Func("block_weight")
    weight[bx, by] = hl.sum(weights[frames.x] * share)
    cover[i, j, bx, by] = covers[i, j, bx, by] / weight[bx, by]

    # Each sample minus the low-pass at its own position, in units of the contrast.
    contrast, plane = maps[x, y, MAP_CONTRAST], Func("plane")
    lowpass = _mirrored_rows(lambda column: maps[column, y, MAP_LOWPASS], width, 2, row)
    below, above = (maps[x, mirror(y + step, height), MAP_LOWPASS] for step in (2, -2))
    plane[x, y] = (
        maps[x, y, MAP_LOWPASS] * SAMPLE_UNIT,
        (lowpass[x + 2, y] - lowpass[x - 2, y]) * (SAMPLE_UNIT / 2),
        (below - above) * (SAMPLE_UNIT / 2),
        1 / (contrast * SAMPLE_UNIT),
    )
    level, across, down, inverse = (plane[x, y][n] for n in range(4))
    trusted, residuals, code = PixelTrust(trust), Func("residuals"), hl.f32(samples[x, y, f])
    dx, dy = offsets(placement, x // BLOCK_PIXELS, y // BLOCK_PIXELS, f)
    confidence = trusted(code, x, y, f)
    residuals[x, y, f] = (
        (code - (level + dx * across + dy * down)) * inverse * confidence,
        confidence,
    )

    def splatted(name: str, part: int, start: float) -> Func:
        sums, sample = Func(name), residuals[2 * x + k % 2, 2 * y + k // 2, frames.x]
        sums[i, k, j, x, y] = start
        sums[i, k, j, x, y] += (
            kernels[i, frames.x, j, x // BLOCK_CELLS, y // BLOCK_CELLS] * sample[part]
        )
        sums.compute_at(cell).bound(i, 0, GROUP_POINTS).bound(k, 0, 4).vectorize(i).unroll(k)
        sums.update().reorder(i, k, frames.x).vectorize(i).unroll(k)
        return sums

    sums, masses = splatted("sums", 0, 0.0), splatted("masses", 1, PRIOR_WEIGHT)

    # Four features for each site: the coarse band, noise, its share of the contrast, contrast.
    variances, extras = Func("variances"), Func("extras")
    variances[x, y] = square(contrast)
    shared = _cell_mean(variances, row)[x, y // 2] / (1 + SHARED_CONTRAST)
    values = [
        maps[x, y, MAP_COARSE] * SAMPLE_UNIT * inverse,
        hl.sqrt(root_variance(noise, level, x, y)) * inverse * 2 - 1.5,
        contrast / hl.sqrt(shared) * 2 - 2,
        contrast / (contrast + maps[x, y, MAP_LOWPASS]) * 6 - 1,
    ]
    extras[k, x, y] = hl.mux(k, [to_port(kind, port, value) for value in values])

    # Grid point n takes the frames' total weight from site n % 4 of its cell.
    lane, part = c % GROUP_POINTS, c // GROUP_POINTS
    sites = [maps[2 * x + n % 2, 2 * y + n // 2, MAP_WEIGHT] for n in range(4)]
    turns = table(np.tile(np.eye(4), 4))
    site = total([turns[lane, n] * sites[n] for n in range(4)])
    coverage = 1.5 - 3 / (cover[lane, j, x // BLOCK_CELLS, y // BLOCK_CELLS] * site + 1)
    first_four = lane, hl.min(part, 3), j, x, y
    pairs = Func("pairs")
    pairs[i, x, y] = extras[i % 4, 2 * x + i // 4 % 2, 2 * y + i // 8]
    features[c, j, x, y] = hl.select(
        part < 4,
        to_port(kind, port, sums[first_four] / masses[first_four]),
        part == 4,
        to_port(kind, port, coverage),
        pairs[lane, x, y],
    )

    from_zero(features.output_buffer(), GROUP_FEATURES, None)
    features.split(c, c, i, GROUP_POINTS).reorder(i, c, x, j, y).vectorize(i).unroll(c)
    features.never_partition_all()
    pairs.compute_at(row).bound(i, 0, 16).vectorize(i, 4).unroll(i)
    points.compute_root().vectorize(i, GROUP_POINTS)
    kernels.compute_root().vectorize(i, GROUP_POINTS)
    cover.compute_root().vectorize(i, GROUP_POINTS)
    covers.compute_at(cover, bx).vectorize(i, GROUP_POINTS).update().vectorize(i, GROUP_POINTS)
    weight.compute_at(cover, bx)
    usual.compute_at(cover, bx).update().atomic().vectorize(across_block.x)
    columns.compute_at(usual, f).vectorize(i, BLOCK_PIXELS)
    for stage in (plane, residuals, extras):
        stage.compute_at(row).align_bounds(x, LANES).split(x, x, xi, LANES, ROUND_UP).vectorize(xi)
    residuals.reorder(xi, y, f, x).unroll(y)
    trusted.compute_at(row).reorder(i, y, bx, f).unroll(y)
    extras.bound(k, 0, 4).reorder(k, xi, x, y).unroll(k)
    return features


@kernel(hot=True)
def splat_u8(
    samples: Words3,
    placement: Floats4,
    trust: Floats4,
    maps: Floats3,
    weights: Floats1,
    noise: Floats2,
    grid: Int,
    port: Floats1,
) -> Func:
    """(feature, group, cell x, cell y) the network's input, for any cells of a window.

    docs/bundle.md lists the features. `grid` is the number of points across a cell.
    """
    return _splat(U8, samples, placement, trust, maps, weights, noise, grid, port)


@kernel(hot=True)
def splat_f32(
    samples: Words3,
    placement: Floats4,
    trust: Floats4,
    maps: Floats3,
    weights: Floats1,
    noise: Floats2,
    grid: Int,
    port: Floats1,
) -> Func:
    """Like `splat_u8`, for a network that takes floats."""
    return _splat(F32, samples, placement, trust, maps, weights, noise, grid, port)


@kernel()
def count_frames(samples: Words3, trust: Floats4, weights: Floats1) -> Func:
    """(x, y) uint8 number of frames behind each pixel of a window."""
    used, sums, trusted = Func("used"), Func("sums"), PixelTrust(trust)
    frames = over(weights.dim(0).extent())
    confidence = hl.min(trusted(samples[x, y, frames.x], x, y, frames.x) / FULL_TRUST, 1.0)
    sums[x, y] = 0.5
    sums[x, y] += hl.select(weights[frames.x] > 0, confidence, 0.0)
    used[x, y] = hl.u8(sums[x, y])

    _blocks_of(used.output_buffer())
    used.vectorize(x, LANES, ROUND_UP)
    sums.compute_at(used, x).vectorize(x, LANES).update().vectorize(x, LANES)
    trusted.compute_at(hl.LoopLevel(used, y))
    return used


@kernel()
def count_zones(
    samples: Words3, trust: Floats4, weights: Floats1, left: Int, top: Int, width: Int, height: Int
) -> Func:
    """(frame) how many zones of some blocks of a window the frame has contributed to."""
    r = hl.RDom(
        [hl.Range(0, ZONES), hl.Range(0, ZONES), hl.Range(left, width), hl.Range(top, height)]
    )
    zone, counts = BLOCK_PIXELS // ZONES, Func("counts")
    is_valid = (
        samples[r.z * BLOCK_PIXELS + r.x * zone + 1, r.w * BLOCK_PIXELS + r.y * zone + 1, f] > 0
    )
    confidence = hl.min(trust[ZONES * r.y + r.x, r.z, r.w, f] / FULL_TRUST, 1.0)
    counts[f] = hl.sum(hl.select(is_valid & (weights[f] > 0), confidence, 0.0))
    return counts
