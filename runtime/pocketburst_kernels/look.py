"""The natural look: automatic exposure, local tone mapping and contrast, from the overview.

The result is a bilateral grid: at each of a few points across the view, the log of a gain as a
function of the log of a pixel's own brightness. A gain that follows each pixel makes no halos, and
one gain for all three colours shifts no hue. All logs here are in stops.
"""

import math

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.common import Histogram, c, i, j, k, over, square, total, x, y
from pocketburst_kernels.kernel import (
    Expr,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Ints1,
    kernel,
)
from pocketburst_kernels.overview import CLIPPED, PEAK, view_size
from pocketburst_kernels.sensor import BRACKET_STEP, Calibration

# A point of the grid is a curve, sum(slope[n] * max(t, n)) + offset, over t = scale * log + shift.
KNOTS = 11
OFFSET, SCALE, SHIFT, SHOULDER, MIDTONES = range(KNOTS, layout.LOOK_FIELDS)
KNEE = 0.6  # Above this, highlights roll off toward the sensor's white.
DARKEST = 2.0**-16

# Automatic exposure brings the highlights up to here, but not the key (the mean log) past here.
HIGHLIGHTS, MOST_KEY = math.log2(0.8), math.log2(0.33)
HIGHLIGHT_SHARE, GLINT_SHARE = 0.985, 0.96  # Quantiles of the view, and of its brightest samples.
KEY_RANGE = 9.0  # The key ignores whatever is this many stops darker than the highlights.
# Of any gain beyond this many stops only a share is applied, so that a dark scene stays dark.
FULL_GAIN, FURTHER_SHARE = 3.0, 0.4
# If the key is still under the first figure, shadows are raised by a share of the shortfall, up to
# a limit in stops.
LEAST_KEY, SHADOW_SHARE, MOST_SHADOWS = math.log2(0.09), 1.0, 3.5
# Under this light value (EV at ISO 100) it is night, and the key is held down for each stop less.
DUSK, NIGHT_SLOPE, MOST_NIGHT = 4.0, 0.45, 2.2
MANUAL_GAIN = 1.0  # Stops that a manual exposure may gain: about what a camera's own curve adds.
MID_GREY, METERED = math.log2(0.18), math.log2(0.12)
CONTRAST, CONTRAST_FOR_SHADOWS = 0.04, 0.04  # Added slope, and more for each stop of opening.
TOE, TOE_SLOPE = 3.0, 0.3  # From this far under the key the gain falls again, to keep blacks.
COMPRESSION = 0.7  # Share of the highlights' excess over white that is taken off them.
# A pixel's gain follows the mean of the pixels near it in place and in brightness.
SPATIAL_SIGMA, RANGE_SIGMA, LOCAL_SHARE, PRIOR = 0.12, 1.1, 0.75, 0.02
MIN_SLOPE = 0.35  # Of the output's log against the input's, so that no gradient reverses.


def brightness(red: Expr, green: Expr, blue: Expr) -> Expr:
    """Of white-balanced camera RGB."""
    return hl.max((red + 2 * green + blue) / 4, DARKEST)


def log2(value: Expr) -> Expr:
    return hl.fast_log(value) * (1 / math.log(2))


def exp2(value: Expr) -> Expr:
    return hl.fast_exp(value * math.log(2))


def _intent(calibrations: Image) -> tuple[Expr, Expr]:
    """The stops, 0 or fewer, by which the photographer asked for a darker photo, and the most gain.

    A bracket's darker frames ask for nothing, and neither does a bracket that was shot by hand. A
    phone that underexposes to save highlights states no bias.
    """
    frames = over(calibrations.dim(1).extent())
    bias = hl.maximum(calibrations[layout.FRAME_EXPOSURE_BIAS, frames.x])
    stated = calibrations[layout.FRAME_EXPOSURE, frames.x]
    is_bracket = hl.minimum(stated) < BRACKET_STEP * hl.maximum(stated)
    is_manual = (calibrations[layout.FRAME_IS_MANUAL, 0] != 0) & ~is_bracket
    return hl.min(bias, 0.0), hl.select(is_manual, MANUAL_GAIN, 1e9)


@kernel(hot=True)
def plan_look(
    views: Floats4,
    calibrations: Floats2,
    shading: Floats3,
    exposures: Floats1,
    highlights: Ints1,
    levels: Floats1,
) -> Func:
    """(field, x, y) the grid, whose end points lie on the sensor's outer edges.

    Its gains are for white-balanced light, and include the camera's baseline exposure.
    """
    sensor, size, count = Calibration(calibrations, 0), view_size(views), exposures.dim(0).extent()
    pixels, frames, ceiling = over(*size), over(count), levels[layout.LEVEL_CEILING]
    scene, logs, filler = Func("scene"), Func("logs"), hl.clamp(highlights[frames.x], 0, count - 1)
    frames.where(highlights[frames.x] >= 0)
    scene[x, y, c] = views[x, y, c, 0]
    darker = views[x, y, c, filler] / exposures[filler] * hl.f32(views[x, y, PEAK, 0] > CLIPPED)
    scene[x, y, c] = hl.max(scene[x, y, c], darker)
    gain = sensor.shading(shading, 1, *map(sensor.from_overview, (x, y)))
    rgb = [hl.min(scene[x, y, n] * gain * sensor.balance(n), ceiling) for n in range(3)]
    baseline = sensor[layout.FRAME_BASELINE_EXPOSURE]
    logs[x, y] = log2(brightness(*rgb)) + baseline
    srgb = [
        total([sensor[layout.FRAME_MATRIX + 3 * row + n] * rgb[n] for n in range(3)])
        for row in range(3)
    ]
    brightest = Func("brightest")
    extremes = hl.max(*srgb), hl.f32(views[x, y, PEAK, 0])
    brightest[x, y, k] = log2(hl.max(hl.mux(k, extremes), DARKEST)) + baseline

    # Highlights are judged by their brightest colour, and in part by detail that is blurred here.
    tops, top = Histogram(brightest[pixels.x, pixels.y, k], 1.0, [k], -32.0, 32.0, 512), Func("top")
    top[k] = tops.quantile(HIGHLIGHT_SHARE), tops.quantile(GLINT_SHARE)
    high = hl.max(top[0][0], (top[0][0] + top[1][1]) / 2)

    # The key is between the mean and the median of what is not black. The middle of the view
    # counts three times as much as its corners.
    black = hl.max(log2(levels[layout.LEVEL_NOISE_FLOOR] + DARKEST) + baseline, high - KEY_RANGE)
    own, stats, middle = hl.max(logs[pixels.x, pixels.y], black), Func("stats"), Func("middle")
    across, down = (
        (hl.f32(n) + 0.5) / side - 0.5 for n, side in zip((pixels.x, pixels.y), size, strict=True)
    )
    weight = hl.clamp(own - black, 0.01, 1.0) / (1 + 4 * (square(across) + square(down)))
    middle[k] = Histogram(own, weight, [k], -32.0, 32.0, 512).quantile(0.5)
    stats[()] = high, (hl.sum(weight * own) / hl.sum(weight) + middle[0]) / 2, black
    high, key, black = (stats[()][n] for n in range(3))

    exposure = sensor[layout.FRAME_EXPOSURE]
    light_value = log2(100 / hl.max(exposure, 1e-12)) + key - baseline - METERED
    night = hl.select(
        exposure > 0, hl.clamp((DUSK - light_value) * NIGHT_SLOPE, 0.0, MOST_NIGHT), 0.0
    )
    bias, most_gain = _intent(calibrations)
    wanted = hl.max(hl.min(HIGHLIGHTS - high, MOST_KEY - 1.5 * night - key) + bias, 0.0)
    overall = hl.min(wanted, FULL_GAIN + FURTHER_SHARE * (wanted - FULL_GAIN), most_gain)
    shortfall = LEAST_KEY + bias - night - key - wanted
    opening = hl.clamp(SHADOW_SHARE * shortfall, 0.0, hl.min(MOST_SHADOWS, most_gain - overall))
    white, plan = log2(ceiling) + baseline, Func("plan")
    lowest = hl.clamp(black - 2, key - TOE - 4, white - 6)
    plan[()] = overall, opening, lowest, (white - lowest) / KNOTS
    overall, opening, lowest, step = (plan[()][n] for n in range(4))

    def curve(level: Expr) -> Expr:
        """The gain of a region, by its level."""
        shadow = hl.clamp((high - level) / hl.max(high - key, 2.0), 0.0, 1.15)
        excess = hl.max(high + overall, 0.0) * COMPRESSION
        highlight = hl.max(level + overall - MID_GREY, 0.0) / hl.max(high + overall - MID_GREY, 1.0)
        return overall + opening * shadow - excess * hl.min(highlight, 1.0)

    def knot(number: Expr) -> Expr:
        return lowest + step * hl.f32(number)

    # Each knot's mean level around each point of the grid.
    near, sums, longest = Func("near"), Func("sums"), hl.f32(hl.max(*size))
    likeness = hl.fast_exp(-hl.min(square((logs[x, y] - knot(k)) / RANGE_SIGMA) / 2, 30.0))
    near[k, x, y] = likeness * logs[x, y], likeness
    source = near
    for axis in (0, 1):
        bell, r, sums = Func("bell"), over(size[axis]), Func("sums")
        point = hl.f32(j * size[axis]) / (layout.LOOK_POINTS - 1)
        sigma = SPATIAL_SIGMA * longest
        bell[i, j] = hl.exp(-square((hl.f32(i) + 0.5 - point) / sigma) / 2) / hl.min(
            2.5 * sigma, hl.f32(size[axis])
        )
        term = source[(k, x, r.x) if axis else (k, r.x, y)]
        sums[k, x, y] = 0.0, 0.0
        sums[k, x, y] = tuple(
            sums[k, x, y][n] + bell[r.x, y if axis else x] * term[n] for n in range(2)
        )
        bell.compute_root()
        sums.compute_root().bound(k, 0, 16).vectorize(k).update().vectorize(k)
        source = sums
    usual = (sums[k, x, y][0] + PRIOR * knot(k)) / (sums[k, x, y][1] + PRIOR)
    local = hl.lerp(curve(knot(k)), curve(usual), LOCAL_SHARE)
    contrast = (CONTRAST + CONTRAST_FOR_SHADOWS * opening) * (knot(k) + local - MID_GREY)
    toe = TOE_SLOPE * hl.max(hl.max(key - TOE, black + 1) - knot(k), 0.0)
    toe = hl.min(toe, opening + overall / 2)

    # The sensor's white stays white, and then the slope is bounded from there down.
    gains, lower = Func("gains"), over(KNOTS)
    gains[k, x, y] = local + contrast - toe
    gains[KNOTS, x, y] = hl.max(gains[KNOTS, x, y], -white)
    below = KNOTS - 1 - lower.x
    gains[below, x, y] = hl.min(gains[below, x, y], gains[below + 1, x, y] + (1 - MIN_SLOPE) * step)

    slopes, grid = Func("slopes"), Func("grid")
    segment = hl.clamp(k, 0, KNOTS - 1)
    rise = gains[segment + 1, x, y] - gains[segment, x, y]
    slopes[k, x, y] = rise - hl.select(
        k > 0, gains[segment, x, y] - gains[hl.max(segment - 1, 0), x, y], 0.0
    )
    offset = gains[0, x, y] + baseline - total([slopes[n, x, y] * n for n in range(KNOTS)])
    constants = [
        offset,
        1 / step,
        (baseline - lowest) / step,
        white + gains[KNOTS, x, y],
        curve(key) + baseline,
    ]
    grid[k, x, y] = hl.select(k < KNOTS, hl.f32(slopes[k, x, y]), hl.mux(k - KNOTS, constants))

    for stage in (scene, logs, middle, top, stats, plan, gains, slopes):
        stage.compute_root()
    near.compute_root().bound(k, 0, 16).vectorize(k)
    return grid.bound(k, 0, layout.LOOK_FIELDS)
