"""The sensor's noise, from the frames' tags or from the burst itself.

A *plane* is the 8x8 samples of one colour site in one block. The variances of many planes against
their levels form a cloud whose lower edge is the noise, since texture and motion only add to it.
"""

from collections.abc import Sequence

import halide as hl
import numpy as np

from pocketburst.kernels import layout
from pocketburst.kernels.layout import BLOCK_CELLS, BLOCK_PIXELS, CLOUD_FIELDS, SAMPLE_UNIT
from pocketburst_kernels.common import (
    GUARD,
    STACK,
    Histogram,
    bx,
    by,
    c,
    f,
    i,
    index,
    j,
    k,
    over,
    square,
    table,
    total,
    x,
    y,
)
from pocketburst_kernels.gather import offsets
from pocketburst_kernels.kernel import (
    Expr,
    Floats1,
    Floats2,
    Floats4,
    Func,
    Int,
    Words3,
    kernel,
)
from pocketburst_kernels.sensor import pedestal_of
from pocketburst_kernels.symmetric import Symmetric

# Candidates for read / shot: the signal at which the two kinds of noise are equal.
CROSSOVERS = np.geomspace(3e-4, 0.3, 13)
USUAL_CROSSOVER = 0.005
DARK_SHARE = 0.05  # Of the planes: those that bound the read noise.
# Within one frame, only this share of the planes at each level is fitted: the flattest.
FLAT_SHARE = 0.1
OCTAVES = 8  # Levels are told apart by the octave, over this many below white.
LEAST_VARIANCE = 1e-14
# A normal distribution that is cut off at its middle has its mean this many of its remaining
# deviations above the cut, and has lost this multiple of its remaining variance. Both effects fall
# off about exponentially as the mean moves further away.
HALF_CUT, CUT_VARIANCE, CUT_DECAY = 0.68, 1.93, 3.2
NEAR_BLACK = 0.002
SAME_LEVEL = 0.1  # Frames whose roots differ from the reference's by more show something else.
WHITE = 0.9998  # Light at the white level, less the rounding of a sample's code.
# There are two clouds: from the finest detail within the reference, and from the differences
# between two frames. These are their scatters of log(variance) where there is only noise.
SCATTERS = (0.45, 0.2)
# The estimate between frames is the more reliable, so the one within the reference is used only if
# it is lower by this factor.
WITHIN_HANDICAP = 1.5
# Where there is only noise, the line fitted within the reference lies at this share of its
# variance, since the logarithms of the planes' variances are skewed downwards.
WITHIN_BIAS = 0.91
LEVEL, VARIANCE, IS_USABLE = range(CLOUD_FIELDS // 2)

USUAL_LEVEL, IS_BETWEEN_FRAMES = 2, 3  # The fields of an estimate after shot and read.


def _by_plane(terms: Sequence[Expr], extremes: Expr, at: hl.LoopLevel) -> list[Expr]:
    """For site `i` of a block: the sums of some expressions of x and y, then the least and the
    greatest of another."""
    pixels, columns, planes = Func("pixels"), Func("columns"), Func("planes")
    pixels[x, y, bx, by] = *terms, extremes, extremes
    start = (0.0,) * len(terms) + (1e30, -1e30)
    combine = [lambda a, b: a + b] * len(terms) + [hl.min, hl.max]
    down, across = over(BLOCK_CELLS), over(BLOCK_CELLS)
    for stage, here, source in (
        (columns, (x, j, bx, by), lambda: pixels[x, 2 * down.x + j, bx, by]),
        (planes, (i, bx, by), lambda: columns[2 * across.x + i % 2, i // 2, bx, by]),
    ):
        stage[here] = start
        stage[here] = tuple(op(stage[here][n], source()[n]) for n, op in enumerate(combine))
        stage.compute_at(at)

    columns.vectorize(x, 8).update().vectorize(x, 8)
    return [planes[i, bx, by][n] for n in range(len(start))]


def _point(level: Expr, variance: Expr, lowest: Expr, highest: Expr, is_valid: Expr) -> list[Expr]:
    """A plane's level and variance, as they were before the sensor cut its noise off at black."""
    deviation = hl.sqrt(hl.max(variance, LEAST_VARIANCE))
    clearance = hl.select(
        (lowest < NEAR_BLACK) & (lowest > -deviation / 2), (level - lowest) / deviation, 20.0
    )
    cut = hl.exp(CUT_DECAY * (HALF_CUT - hl.clamp(clearance, HALF_CUT, 20.0)))
    is_usable = is_valid & (variance > LEAST_VARIANCE) & (highest < WHITE)
    level, variance = level - cut * HALF_CUT * deviation, variance * (1 + cut * CUT_VARIANCE)
    return [hl.max(level, 0.0), variance, hl.f32(is_usable)]


@kernel()
def probe_noise(samples: Words3, placement: Floats4, exposures: Floats1, noise: Floats2) -> Func:
    """(site, block x, block y, field) the points that a window's planes add to the two clouds.

    `noise` is what the samples were gathered with.
    """
    cloud, count = Func("cloud"), exposures.dim(0).extent()
    block, inner = hl.LoopLevel(cloud, bx), hl.f32((x >= 2) & (x < BLOCK_PIXELS - 2))

    def staged(name: str, frame: Expr) -> Func:
        """A block's light, with a cell around it that repeats its edge."""
        light = Func(name)
        column, row = (hl.clamp(n // 2, 0, BLOCK_CELLS - 1) * 2 + n % 2 for n in (x, y))
        code = samples[bx * BLOCK_PIXELS + column, by * BLOCK_PIXELS + row, frame]
        light[x, y, bx, by] = square(hl.f32(code) / SAMPLE_UNIT) - pedestal_of(noise)
        return light.compute_at(block).store_in(STACK).bound(x, -2, BLOCK_PIXELS + 4).unroll(x)

    first, second_difference = staged("first", 0), {-2: 1, 0: -2, 2: 1}.items()
    own = first[x, y, bx, by]
    detail = total(
        [
            a * b * first[x + dx, y + dy, bx, by]
            for dx, a in second_difference
            for dy, b in second_difference
        ]
    )
    is_inner = inner * hl.f32((y >= 2) & (y < BLOCK_PIXELS - 2))
    level, energy, lowest, highest = _by_plane([own, square(detail / 6) * is_inner], own, block)
    within = _point(
        level / BLOCK_CELLS**2,
        energy / (BLOCK_CELLS - 2) ** 2,
        lowest,
        highest,
        hl.cast(hl.Bool(), 1),
    )

    # The two frames that sample the block most nearly alike.
    least, pixels, pairs, pair = (
        Func("least"),
        over(BLOCK_PIXELS, BLOCK_PIXELS),
        over(count, count),
        Func("pair"),
    )
    least[f, bx, by] = hl.u16(1), hl.i32(0)
    code = samples[bx * BLOCK_PIXELS + pixels.x, by * BLOCK_PIXELS + pixels.y, f]
    least[f, bx, by] = hl.min(least[f, bx, by][0], code), least[f, bx, by][1] + hl.i32(code)
    is_alike, sums = Func("is_alike"), [hl.f32(least[frame, bx, by][1]) for frame in (0, f)]
    is_alike[f, bx, by] = (least[f, bx, by][0] > 0) & (
        hl.abs(sums[1] - sums[0]) < SAME_LEVEL * sums[0]
    )
    ours, theirs = (offsets(placement, bx, by, frame) for frame in (pairs.x, pairs.y))
    apart = total([hl.abs(ours[axis] - theirs[axis]) for axis in range(2)])
    is_pair = (pairs.y < pairs.x) & is_alike[pairs.x, bx, by] & is_alike[pairs.y, bx, by]
    pair[bx, by] = hl.argmin(hl.select(is_pair, apart, 1e9))
    frames = [hl.clamp(pair[bx, by][n], 0, count - 1) for n in range(2)]
    a, b = staged("a", frames[0]), staged("b", frames[1])

    # What is left of their shift shows as the mean's gradient, so that is fitted and taken out.
    mean = Func("mean")
    mean[x, y, bx, by] = (a[x, y, bx, by] + b[x, y, bx, by]) / 2
    middle, d = mean[x, y, bx, by], a[x, y, bx, by] - b[x, y, bx, by]
    gx = (mean[x + 2, y, bx, by] - mean[x - 2, y, bx, by]) * (1 - inner / 2)
    gy = (mean[x, y + 2, bx, by] - mean[x, y - 2, bx, by]) * hl.select(
        (y >= 2) & (y < BLOCK_PIXELS - 2), 0.5, 1.0
    )
    terms = [middle, d, gx, gy, d * d, d * gx, d * gy, gx * gx, gx * gy, gy * gy]
    level, sd, sx, sy, dd, dx, dy, xx, xy, yy, lowest, highest = _by_plane(
        terms, a[x, y, bx, by], block
    )
    n = BLOCK_CELLS**2
    slopes = Symmetric(xx - sx * sx / n, xy - sx * sy / n, yy - sy * sy / n).plus(1e-15)
    pull = dx - sd * sx / n, dy - sd * sy / n
    shift = slopes.solve(*pull)
    left = dd - sd * sd / n - shift[0] * pull[0] - shift[1] * pull[1]
    share = total([1 / exposures[frame] for frame in frames])
    between = _point(level / n, left / (n - 3) / share, lowest, highest, pair[bx, by][2] < 1e9)
    cloud[i, bx, by, k] = hl.mux(k, within + between)

    least.compute_at(block).update().atomic().vectorize(pixels.x)
    is_alike.compute_at(block)
    pair.compute_at(block)
    return cloud.bound(i, 0, 4).bound(k, 0, CLOUD_FIELDS).reorder(k, i, bx, by).unroll(k)


def _is_flat(points: Func, count: Expr) -> Func:
    """(plane) whether a plane is among the flattest at its level, in the reference.

    It is judged by the detail in its block's other three planes, which share its texture but not
    its noise. Its own detail would select the planes whose noise happens to be weak.
    """
    detail, ranks, limits, is_flat = map(Func, ("detail", "ranks", "limits", "is_flat"))
    level = points[x, 0][0] + USUAL_CROSSOVER
    detail[x] = points[x, 0][1] / level
    others = [detail[hl.min(x // 4 * 4 + (x + n) % 4, count - 1)] for n in (1, 2, 3)]
    ranks[x] = hl.fast_log(total(others)), index(-hl.fast_log(level) / hl.log(2.0), 0, OCTAVES - 1)
    planes = over(count)
    is_counted = points[planes.x, 0][2] & (ranks[planes.x][1] == k)
    textures = Histogram(ranks[planes.x][0], is_counted, [k], -28.0, 4.0, 512)
    limits[k] = textures.quantile(FLAT_SHARE) + textures.width
    is_flat[x] = ranks[x][0] <= limits[hl.clamp(ranks[x][1], 0, OCTAVES - 1)]

    for stage in (ranks, limits, is_flat):
        stage.compute_root()
    return is_flat


@kernel()
def fit_noise(cloud: Floats2, is_picture: Int) -> Func:
    """(field) from the (plane, field) points of all probes: shot and read variance, which are 0 if
    nothing could be measured, the median level, and whether two frames were compared."""
    planes, candidates = over(cloud.width()), over(len(CROSSOVERS))
    crossovers, points = table(CROSSOVERS), Func("points")

    def field(plane: Expr, number: int) -> Expr:
        return cloud[plane, c * (CLOUD_FIELDS // 2) + number]

    points[x, c] = (
        field(x, LEVEL),
        hl.max(field(x, VARIANCE), LEAST_VARIANCE),
        field(x, IS_USABLE) > 0,
    )
    level, variance, is_kept = (points[planes.x, c][n] for n in range(3))

    # For each candidate, the line that the densest low part of the cloud lies on.
    logs = Func("logs")
    logs[x, k, c] = hl.fast_log(points[x, c][1] / (points[x, c][0] + crossovers[k]))
    # Compression takes the noise out of a picture's flattest planes, so all of its planes count.
    is_fitted = is_kept & ((c == 1) | (is_picture != 0) | _is_flat(points, cloud.width())[planes.x])
    ratios = Histogram(logs[planes.x, k, c], is_fitted, [k, c], -28.0, 4.0, 512)
    line = ratios.quantile(0.2)
    for _ in range(4):
        near, moment = Func("near"), Func("moment")
        distance = square((ratios.centre(j) - line) / hl.mux(c, SCATTERS))
        near[j, k, c] = ratios.counts[j, k, c] * (hl.fast_exp(-hl.min(distance / 2, 30.0)))
        mass = ratios.sum(near)[k, c] + 1e-20
        moment[j, k, c] = near[j, k, c] * ratios.centre(j)
        line = ratios.sum(moment)[k, c] / mass
        near.compute_root().vectorize(j, 8)
    lines, best = Func("lines"), Func("best")
    lines[k, c] = line, hl.log(mass) - 0.004 * square(hl.log(crossovers[k] / USUAL_CROSSOVER))
    chosen = hl.clamp(hl.argmax(lines[candidates.x, c][1])[0], 0, len(CROSSOVERS) - 1)
    best[c] = hl.exp(lines[chosen, c][0]) / hl.mux(c, [WITHIN_BIAS, 1.0]), crossovers[chosen]

    # Texture in the mid-tones can dominate the fit, so the variance of the darkest planes is an
    # upper bound on the line.
    levels = Histogram(hl.sqrt(level), is_kept, [c], 0.0, 1.0, 512)
    is_dark = is_kept & (hl.sqrt(level) <= levels.quantile(DARK_SHARE) + levels.width)
    low, high = np.log(CROSSOVERS[[0, -1]]).tolist()
    excess = hl.log(hl.max(variance / best[c][0] - level, float(CROSSOVERS[0])))
    bound = hl.exp(Histogram(excess, is_dark, [c], low, high + 0.1, 256).quantile(0.25))
    fits, estimate = Func("fits"), Func("estimate")
    shot = hl.select(levels.count[c] > 0, best[c][0], 0.0)
    fits[c] = shot, shot * hl.min(best[c][1], bound), square(levels.quantile(0.5))

    usual = hl.select(fits[0][0] > 0, fits[0][2], fits[1][2])
    within, between = (fits[n][0] * usual + fits[n][1] for n in range(2))
    is_within = (between == 0) | ((within > 0) & (WITHIN_HANDICAP * within < between))
    source = hl.select(is_within, 0, 1)
    estimate[i] = hl.mux(i, [fits[source][0], fits[source][1], usual, hl.f32(source)])

    for stage in (points, lines, best, fits):
        stage.compute_root()
    logs.compute_root().vectorize(x, 4, GUARD)
    return estimate.bound(i, 0, layout.ESTIMATE_FIELDS)
