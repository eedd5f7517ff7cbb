"""The burst-wide levels of noise, of black and of white, and each frame's weight."""

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.common import GUARD, c, f, i, k, over, square, x
from pocketburst_kernels.exposure import is_usable, log_banding
from pocketburst_kernels.kernel import (
    Expr,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Ints1,
    Words2,
    kernel,
)
from pocketburst_kernels.noise import IS_BETWEEN_FRAMES, USUAL_LEVEL
from pocketburst_kernels.overview import GREY, view_size
from pocketburst_kernels.sensor import BRACKET_STEP, Calibration

# A noise profile holds unless the estimate, which texture can only raise, is outside these ratios.
LEAST_RATIO, MOST_RATIO = 0.45, 2.5
MIN_EXPOSURE_RATIO = 1 / 300  # A frame darker or brighter than this is left out.
MID_GREY, MAX_WEIGHT = 0.1, 4.0

MAX_CEILING = 15.5  # The most light whose square root fits in a sample's 16-bit code.
# A darker frame gives highlights only if its ratio to the reference holds over most of the view.
MATCH_TOLERANCE, MIN_MATCH = 0.25, 0.6
FLOOR_ROWS = 96
# Colour mottle is removed from this ratio of noise to light in the merged frames, and fully from
# twice that.
MOTTLE_ONSET = 0.09
LEAST_USUAL_LEVEL = 0.002


@kernel()
def weigh_frames(calibrations: Floats2, estimate: Floats1, exposures: Floats1) -> list[Func]:
    """(colour, 2) the reference's shot and read variance, and (frame) inverse variances relative
    to its own.

    The reference's noise profile holds unless it has none or `estimate` contradicts it. Other
    frames' profiles say how their noise differs from the reference's.
    """
    levels, noise, weights = Func("levels"), Func("noise"), Func("weights")
    first, sensor = Calibration(calibrations, 0), Calibration(calibrations, f)

    def profile(frame: Calibration, colour: Expr, kind: Expr) -> Expr:
        rounding = hl.select(kind == 1, 1 / (12 * square(frame.span)), 0.0)  # To whole counts.
        return frame[layout.FRAME_NOISE + 3 * kind + colour] + rounding

    def stated(frame: Calibration, level: Expr) -> Expr:
        return profile(frame, 1, 0) * level + profile(frame, 1, 1)

    ratio = (estimate[0] * estimate[USUAL_LEVEL] + estimate[1]) / stated(
        first, estimate[USUAL_LEVEL]
    )
    is_wrong = (ratio < LEAST_RATIO) | ((ratio > MOST_RATIO) & (estimate[IS_BETWEEN_FRAMES] > 0))
    has_profile = [frame[layout.FRAME_HAS_NOISE] > 0 for frame in (first, sensor)]
    holds = has_profile[0] & ~(is_wrong & (estimate[0] > 0))
    measured = estimate[k] + hl.select(k == 1, 1 / (12 * square(first.span)), 0.0)
    noise[c, k] = hl.select(holds, profile(first, c, k), measured)
    levels[k] = hl.select(holds, profile(first, 1, k), measured)

    level = MID_GREY * exposures[f]
    differs = hl.select(
        has_profile[0] & has_profile[1], stated(sensor, level) / stated(first, level), 1.0
    )
    variance = (levels[0] * level + levels[1]) * differs / square(exposures[f])
    weight = hl.min((levels[0] * MID_GREY + levels[1]) / variance, MAX_WEIGHT)
    is_near = hl.min(exposures[f], 1 / exposures[f]) >= MIN_EXPOSURE_RATIO
    weights[f] = hl.select(f == 0, 1.0, is_near, weight, 0.0)
    return [noise.bound(c, 0, 3).bound(k, 0, 2), weights]


@kernel()
def choose_highlights(
    views: Floats4, exposures: Floats1, bands: Floats3, lit: Floats2, weights: Floats1
) -> Func:
    """(place) int32 frames of a bracket that hold what the reference has clipped, then -1s.

    They come from the brightest to the darkest, one for each exposure.
    """
    count, pixels = exposures.dim(0).extent(), over(*view_size(views))
    first, own = (views[pixels.x, pixels.y, GREY, frame] for frame in (0, f))
    counted = hl.f32(is_usable(views, pixels.x, pixels.y))
    gain = exposures[f] * hl.fast_exp(log_banding(bands, lit, pixels.x, pixels.y))
    is_near = hl.abs(own - first * gain) < MATCH_TOLERANCE * own
    matches, frames, chosen = Func("matches"), over(count, count), Func("chosen")
    is_darker = (exposures[f] < BRACKET_STEP) & (weights[f] > 0)
    matches[f] = is_darker & (hl.sum(counted * (hl.f32(is_near) - MIN_MATCH)) >= 0)

    # Place y takes the brightest frame x that is a step darker than the last place's.
    chosen[i] = -1, hl.select(i < 0, 1.0, 0.0)
    is_better = matches[frames.x] & (exposures[frames.x] > chosen[frames.y][1])
    frames.where(is_better & (exposures[frames.x] < BRACKET_STEP * chosen[frames.y - 1][1]))
    chosen[frames.y] = frames.x, exposures[frames.x]
    order = Func("order")
    order[i] = chosen[i][0]

    matches.compute_root()
    chosen.compute_root()
    return order


def _floor(mosaic: Image, sensor: Calibration, read: Expr) -> tuple[Expr, Expr]:
    """Counts from black: that under which samples are cut off, and what such a sample stands for.

    Many sensors cut their noise off at black, and all at a count of zero. That would lift the
    shadows, so those samples take the mean of the normal distribution's tail.
    """
    step = hl.max(mosaic.height() // FLOOR_ROWS, 1) | 1
    rows, columns = over((mosaic.height() + step - 1) // step), over(mosaic.width())
    tallies, totals = Func("tallies"), Func("totals")
    count = hl.f32(mosaic[x, hl.clamp(rows.x * step, 0, mosaic.height() - 1)])
    lowest, highest = hl.min(*sensor.blacks), hl.max(*sensor.blacks)
    tallies[x] = 0.0, 0.0
    tallies[x] = (
        tallies[x][0] + hl.f32(count < lowest - 0.99),
        tallies[x][1] + hl.f32(count < highest + 0.5),
    )
    totals[()] = tuple(hl.sum(tallies[columns.x][n]) for n in range(2))
    is_cut_at_black = 20 * totals[()][0] < totals[()][1]
    floor = hl.select(is_cut_at_black, 0.5, 0.5 - sensor.mean_black)

    sigma = hl.sqrt(read) * sensor.span
    edge = floor / hl.max(sigma, 1e-3) - layout.FLOOR_LEVEL
    # Approximates the inverse Mills ratio, pdf(edge) / cdf(edge).
    mills = (hl.sqrt(square(edge) + 2.55) - edge) / 2
    tallies.compute_root().update().reorder(x, rows.x).vectorize(x, 8, GUARD)
    totals.compute_root()
    return floor, hl.min(sigma * (layout.FLOOR_LEVEL - mills), floor - 0.5)


@kernel()
def measure_levels(
    mosaic: Words2,
    calibration: Floats1,
    shading: Floats3,
    exposures: Floats1,
    highlights: Ints1,
    estimate: Floats1,
    noise: Floats2,
    weights: Floats1,
) -> Func:
    """(field) the record that `layout.LEVEL_FIELDS` describes. `mosaic` is the reference's."""
    sensor, count, levels = Calibration(calibration), exposures.dim(0).extent(), Func("levels")
    frames, points = over(count), over(*(shading.dim(axis).extent() for axis in range(3)))
    filler = highlights[frames.x]
    darkest = hl.minimum(hl.select(filler < 0, 1.0, exposures[hl.clamp(filler, 0, count - 1)]))
    ceiling = hl.min(1 / darkest, MAX_CEILING)
    most = hl.min(ceiling * hl.max(hl.maximum(shading[points.x, points.y, points.z]), 1.0), 16.0)

    # Some phones state no read noise, although every sensor has it.
    read = hl.select(
        sensor[layout.FRAME_NOISE + 4] > 0, noise[1, 1], hl.max(noise[1, 1], estimate[1])
    )
    usual = hl.max(estimate[USUAL_LEVEL], LEAST_USUAL_LEVEL)
    total_weight = hl.sum(weights[frames.x])
    relative = hl.sqrt((noise[1, 0] * usual + read) / total_weight) / usual
    mottle = hl.clamp(relative / MOTTLE_ONSET - 1, 0.0, 1.0)
    headroom = hl.log(most) / hl.log(2.0)
    levels[k] = hl.mux(
        k, [ceiling, *_floor(mosaic, sensor, read), headroom, mottle, hl.sqrt(read / total_weight)]
    )
    return levels.bound(k, 0, layout.LEVEL_FIELDS)
