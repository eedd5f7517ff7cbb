"""How much light each frame holds, relative to the reference: overall, and across the view."""

import halide as hl
import numpy as np

from pocketburst.kernels import layout
from pocketburst.kernels.layout import BLOCK
from pocketburst_kernels.common import (
    GUARD,
    Histogram,
    bilinear,
    f,
    mirror,
    over,
    square,
    table,
    total,
    x,
    y,
)
from pocketburst_kernels.kernel import (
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
from pocketburst_kernels.pyramid import level_size
from pocketburst_kernels.sensor import Calibration

# Grey levels between which a ratio means something: above this, green is likely clipped.
DARKEST, BRIGHTEST = 0.002, 0.6
MIN_PIXELS = 16
MAX_LOG_RATIO = 6.0
# Tags are exact where they are right at all, so a measurement replaces them only if it differs
# by more than its own error: this much before alignment, and after.
ROUGH_TOLERANCE, FINE_TOLERANCE = 0.15, 0.01
UNEVEN_REACH = (0.08, 0.04)  # Larger differences of the log are things that moved.
UNEVEN_SIGMAS = (10, 3)  # Bands of flicker run along the rows.
# Noise and aliasing alone leave a smooth part with up to this share of their own energy.
CHANCE_SHARE = 0.02


@kernel()
def overview(
    level: Words3, calibrations: Floats2, shading: Floats3, motion: Floats4, number: Int
) -> Func:
    """(x, y, frame) a small level in the reference's view, with each frame's own white at 1.

    What a frame does not show is black.
    """
    size, sensor = level_size(level), Calibration(calibrations, f)
    gains, even, smooth, views = Func("gains"), Func("even"), Func("smooth"), Func("views")
    step = hl.f32(2 << number)
    gains[x, y] = Calibration(calibrations, 0).shading(shading, 1, x * step, y * step)
    even[x, y, f] = (hl.f32(level[x, y, f]) - sensor.mean_black) * gains[x, y] / sensor.span
    smooth[x, y, f] = total([even[x + dx, y + dy, f] for dx in (-1, 0, 1) for dy in (-1, 0, 1)]) / 9
    place = [n + motion[x // BLOCK, y // BLOCK, axis, f] for axis, n in enumerate((x, y))]
    is_shown = hl.min(*place, size[0] - 1 - place[0], size[1] - 1 - place[1]) > -0.01
    light = bilinear(lambda column, row: smooth[column, row, f], place, size)
    views[x, y, f] = hl.select(is_shown, light / gains[x, y], 0.0)

    gains.compute_root()
    for stage in (even, smooth):
        stage.compute_at(views, f).vectorize(x, 4, GUARD)
    return views


def _is_usable(views: Image, column: Expr, row: Expr) -> Expr:
    pair = views[column, row, 0], views[column, row, f]
    return (hl.min(*pair) > DARKEST) & (hl.max(*pair) < BRIGHTEST)


def _log_ratio(views: Image) -> Func:
    """(x, y, frame) against the reference; 0 where it means nothing."""
    ratio = Func("ratio")
    first, own = (hl.max(views[x, y, frame], DARKEST) for frame in (0, f))
    ratio[x, y, f] = hl.select(_is_usable(views, x, y), hl.log(own / first), 0.0)
    return ratio.compute_root().vectorize(x, 8, GUARD)


@kernel()
def exposures(views: Floats3, calibrations: Floats2, is_aligned: Int) -> Func:
    """(frame) the ratio by the frames' tags, or 1 if any has none, unless the views contradict it."""
    frames, pixels = over(calibrations.dim(1).extent()), over(views.width(), views.height())
    first, own = (calibrations[layout.FRAME_EXPOSURE, frame] for frame in (0, f))
    are_known = hl.minimum(calibrations[layout.FRAME_EXPOSURE, frames.x]) > 0
    stated = hl.select(are_known, hl.clamp(own / hl.max(first, 1e-30), 1e-6, 1e6), 1.0)

    # With an odd count of half bins each way, equal frames fall in the middle of a bin.
    half_bin = MAX_LOG_RATIO / 2048
    ratios = Histogram(
        _log_ratio(views)[pixels.x, pixels.y, f],
        _is_usable(views, pixels.x, pixels.y),
        [f],
        -MAX_LOG_RATIO - half_bin,
        MAX_LOG_RATIO - half_bin,
        2048,
    )
    low, middle, high = map(ratios.quantile, (0.25, 0.5, 0.75))
    doubt = 4 * (high - low) / hl.sqrt(hl.max(ratios.count[f], 1.0))
    tolerance = hl.select(is_aligned != 0, FINE_TOLERANCE, ROUGH_TOLERANCE) + doubt
    is_wrong = (ratios.count[f] >= MIN_PIXELS) & (hl.abs(middle - hl.log(stated)) > tolerance)
    result = Func("exposures")
    result[f] = hl.select(f == 0, 1.0, is_wrong, hl.exp(middle), stated)
    return result


def _smoothed(pair: Func, size: tuple[Expr, Expr], at: hl.LoopLevel) -> Func:
    """(x, y, frame) two planes under a Gaussian."""
    for axis in (1, 0):
        reach = 3 * UNEVEN_SIGMAS[axis]
        bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / UNEVEN_SIGMAS[axis]) ** 2)
        taps, r = table(bell / bell.sum()), over(len(bell))
        padded, blurred = Func("padded"), Func("blurred")
        padded[x, y, f] = pair[(x, mirror(y, size[1]), f) if axis else (mirror(x, size[0]), y, f)]
        source = padded[(x, y + r.x - reach, f) if axis else (x + r.x - reach, y, f)]
        blurred[x, y, f] = 0.0, 0.0
        blurred[x, y, f] = tuple(blurred[x, y, f][n] + taps[r.x] * source[n] for n in range(2))

        padded.compute_at(at).never_partition_all()
        pair = Func("smoothed")
        pair[x, y, f] = blurred[x, y, f]
        pair.compute_at(at).vectorize(x, 16, hl.TailStrategy.RoundUp)
        blurred.compute_at(pair, x).vectorize(x, 16).update().vectorize(x, 16)
    return pair


@kernel(hot=True)
def uneven(views: Floats3, exposures: Floats1) -> Func:
    """(x, y, frame) smooth gains that undo bands of flicker, and vignetting that no tag describes."""
    gains, size = Func("gains"), (views.width(), views.height())
    each_frame, pixels = hl.LoopLevel(gains, f), over(*size)
    held = hl.clamp(x, 0, size[0] - 1), y
    inputs, totals = Func("inputs"), Func("totals")
    is_usable = hl.f32(_is_usable(views, *held))
    inputs[x, y, f] = (
        is_usable * (_log_ratio(views)[*held, f] - hl.log(exposures[f])),
        is_usable * hl.min(views[*held, 0], 0.1),
    )
    ratio, weight = inputs[x, y, f][0], inputs[x, y, f][1]
    all_weights = inputs[pixels.x, pixels.y, f][1]
    totals[f] = hl.sum(all_weights) / (size[0] * size[1]), hl.sum(hl.f32(all_weights > 0))

    field = 0.0
    for reach in UNEVEN_REACH:
        near, pair = (
            weight * hl.fast_exp(-hl.min(square((ratio - field) / reach), 30.0)),
            Func("pair"),
        )
        pair[x, y, f] = near * ratio, near
        sums = _smoothed(pair, size, each_frame)[x, y, f]
        field = sums[0] / (sums[1] + 0.02 * totals[f][0] + 1e-20)
        pair.compute_at(each_frame).vectorize(x, 8, hl.TailStrategy.RoundUp)

    energies, shares = Func("energies"), Func("shares")
    energies[x, y, f] = weight * square(field), weight * square(hl.clamp(ratio - field, -0.1, 0.1))
    signal, noise = (hl.sum(energies[pixels.x, pixels.y, f][n]) for n in range(2))
    share = hl.max(1 - CHANCE_SHARE * noise / (signal + 1e-12), 0.0)
    shares[f] = hl.select(totals[f][1] < MIN_PIXELS, 0.0, share)
    gains[x, y, f] = hl.exp(-field * shares[f])

    inputs.compute_at(each_frame).never_partition_all()
    for stage in (totals, shares):
        stage.compute_at(each_frame)
    return gains.vectorize(x, 8, GUARD)
