"""How much light each frame holds, relative to the reference: overall, and across the view."""

import halide as hl
import numpy as np

from pocketburst.kernels import layout
from pocketburst_kernels.common import (
    GUARD,
    Histogram,
    f,
    mirror,
    over,
    square,
    table,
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
    kernel,
)
from pocketburst_kernels.overview import CLIPPED, GREY, PEAK

# Grey levels between which a ratio means something: above this, green is likely clipped.
DARKEST, BRIGHTEST = 0.002, 0.6
MIN_PIXELS = 16
MAX_LOG_RATIO = 6.0
# Tags are exact where they are right at all, so a measurement replaces them only if it differs
# by more than its own error: this much before alignment, and after.
ROUGH_TOLERANCE, FINE_TOLERANCE = 0.15, 0.01
UNEVEN_REACH = (0.08, 0.04)  # A larger difference of the log ratio is put down to motion.
UNEVEN_SIGMAS = (10, 3)  # What is left of flicker runs along the rows.
# Noise and aliasing alone leave a smooth part with up to this share of their own energy.
CHANCE_SHARE = 0.02


def is_usable(views: Image, column: Expr, row: Expr) -> Expr:
    """Whether the ratio of frame `f` to the reference means something at a pixel."""
    greys, peaks = ([views[column, row, n, frame] for frame in (0, f)] for n in (GREY, PEAK))
    is_unclipped = (hl.max(*greys) < BRIGHTEST) & (hl.max(*peaks) < CLIPPED)
    return (hl.min(*greys) > DARKEST) & is_unclipped


def log_banding(bands: Image, lit: Image, column: Expr, row: Expr) -> Expr:
    """What flicker adds to the log of frame `f`'s ratio to the reference, in grey."""
    first, own = (bands[row, 0, n] + 2 * bands[row, 1, n] + bands[row, 2, n] for n in (0, f))
    return lit[column, row] * (own - first) / 4


def _log_ratio(views: Image) -> Func:
    """(x, y, frame) against the reference; 0 where it means nothing."""
    ratio = Func("ratio")
    first, own = (hl.max(views[x, y, GREY, frame], DARKEST) for frame in (0, f))
    ratio[x, y, f] = hl.select(is_usable(views, x, y), hl.log(own / first), 0.0)
    return ratio.compute_root().vectorize(x, 8, GUARD)


@kernel()
def exposures(views: Floats4, calibrations: Floats2, is_aligned: Int) -> Func:
    """(frame) the ratio by the frames' tags, or 1 without tags, unless the views contradict it."""
    frames, pixels = over(calibrations.dim(1).extent()), over(views.width(), views.height())
    first, own = (calibrations[layout.FRAME_EXPOSURE, frame] for frame in (0, f))
    are_known = hl.minimum(calibrations[layout.FRAME_EXPOSURE, frames.x]) > 0
    stated = hl.select(are_known, hl.clamp(own / hl.max(first, 1e-30), 1e-6, 1e6), 1.0)

    # With an odd count of half bins each way, equal frames fall in the middle of a bin.
    half_bin = MAX_LOG_RATIO / 2048
    ratios = Histogram(
        _log_ratio(views)[pixels.x, pixels.y, f],
        is_usable(views, pixels.x, pixels.y),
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
def uneven(views: Floats4, exposures: Floats1, bands: Floats3, lit: Floats2) -> Func:
    """(x, y, frame) smooth gains that undo changes of the light, and untagged vignetting."""
    gains, size = Func("gains"), (views.width(), views.height())
    each_frame, pixels = hl.LoopLevel(gains, f), over(*size)
    held = hl.clamp(x, 0, size[0] - 1), y
    inputs, totals = Func("inputs"), Func("totals")
    counted = hl.f32(is_usable(views, *held))
    explained = hl.log(exposures[f]) + log_banding(bands, lit, *held)
    inputs[x, y, f] = (
        counted * (_log_ratio(views)[*held, f] - explained),
        counted * hl.min(views[*held, GREY, 0], 0.1),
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
