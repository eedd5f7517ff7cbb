"""Bands of light and colour that a flickering lamp leaves under a rolling shutter.

Along each row, a frame's log ratio to the reference is its own bands less the reference's. All
frames' bands have one strength and differ in phase, so the view without bands is the profile that
is equally far from every frame's: the centre of the sphere through them. That needs a
few *peers*, which are frames exposed like the reference; `bracket_flicker.py` does without.
"""

from collections.abc import Callable

import halide as hl
import numpy as np

from pocketburst_kernels.bracket_flicker import bracket_correction
from pocketburst_kernels.common import (
    GUARD,
    along_rows,
    c,
    eliminate,
    f,
    i,
    index,
    j,
    over,
    square,
    table,
    x,
    y,
)
from pocketburst_kernels.kernel import Expr, Floats1, Floats4, Func, Image, kernel
from pocketburst_kernels.overview import CLIPPED, DARKEST, GREY, PEAK, UNMOVED, view_size
from pocketburst_kernels.sensor import BRACKET_STEP

FULL_WEIGHT = 0.1  # The level from which a pixel's ratio counts fully.
EDGE = 0.5  # A vertical step of the log at which a ratio counts half, as misalignment shows there.
ROW_SCALES = (1.0, 0.15, 0.05)  # Differences from a row's ratio beyond which a pixel has moved.
SHARPENING = 0.45  # Undoes the overview's blur, to first order.
# Bands are removed if most frames differ from the reference by this much in the root mean square,
# and this share of the pixels follow their rows, which those of a moving subject do not.
MIN_STRENGTH, MIN_FOLLOWING, MIN_LIT = 0.01, 0.4, 0.5
# This share of the bands' strength must show before alignment too, since the alignment may have
# drifted in a featureless view.
MIN_UNMOVED = 0.3
SUSPECT_STRENGTH = 0.025  # Weaker bands do not mislead the alignment.
# The furthest that the sphere's centre may lie from the profiles' mean, in units of their own
# distance from that mean.
MAX_REACH = 1.5
# Tikhonov damping, relative to the profiles' energy. It holds the centre near their mean if they
# are alike.
DAMPING = 0.1
LIT_SIGMA = 4  # In pixels of the overview.
MAX_BAND, MAX_LIT = 1.2, 2.5
MIN_PEERS = 3  # The reference is one of them.
# Between unlike exposures, a tone curve or a wrong black level makes the ratio a function of the
# light. This share of the bands' strength must remain without that, measured at so many levels.
MIN_UNEXPLAINED, TONE_LEVELS = 0.5, 24
MIN_COVERED = 0.6  # Such a frame needs this share of rows unclipped, or it may be misaligned.
CLIPPING_RAMP = 0.2  # The range of light over which a bracket's correction fades before white.


def _log_ratios(views: Image, exposures: Image) -> Func:
    """(x, y, colour, frame) against the reference, and how much it counts."""
    width, height = view_size(views)
    first, own, ratios = views[x, y, c, 0], views[x, y, c, f], Func("ratios")
    above, below = (views[x, hl.clamp(y + n, 0, height - 1), GREY, 0] for n in (-1, 1))
    step = 2 * (below - above) / hl.max(below + above, DARKEST)
    is_usable = (hl.min(first, own) > DARKEST) & (
        hl.max(views[x, y, PEAK, 0], views[x, y, PEAK, f]) < CLIPPED
    )
    ratio = hl.fast_log(hl.max(own, DARKEST) / (hl.max(first, DARKEST) * exposures[f]))
    weight = hl.f32(is_usable) * hl.min(first / FULL_WEIGHT, 1.0) / (1 + square(step / EDGE))
    ratios[x, y, c, f] = hl.clamp(ratio, -2 * MAX_BAND, 2 * MAX_BAND), weight
    return ratios.compute_root().bound(x, 0, width).vectorize(x, 8, GUARD)


def _lit(ratios: Func, along_row: Expr, width: Expr, height: Expr, count: Expr) -> Func:
    """(x, y) the least-squares factor between the ratios around a pixel and those of their rows."""
    others, rows, fits, lit = over(3, count), Func("rows"), Func("fits"), Func("lit")
    rows[y, c, f] = along_row
    own, wave = ratios[x, y, others.x, others.y], rows[y, others.x, others.y]
    limit = MAX_LIT * hl.abs(wave) + ROW_SCALES[-1]
    fits[x, y] = 0.0, 0.0
    fits[x, y] = (
        fits[x, y][0] + own[1] * wave * hl.clamp(own[0], -limit, limit),
        fits[x, y][1] + own[1] * wave * wave,
    )
    steps = np.arange(-2 * LIT_SIGMA, 2 * LIT_SIGMA + 1)
    bell, taps, pooled = table(np.exp(-0.5 * (steps / LIT_SIGMA) ** 2)), over(len(steps)), fits
    for size, axis in ((height, 1), (width, 0)):
        at = [x, y]
        at[axis] = hl.clamp(at[axis] + taps.x - 2 * LIT_SIGMA, 0, size - 1)
        source, pooled = pooled[tuple(at)], Func("pooled")
        pooled[x, y] = tuple(hl.sum(bell[taps.x] * source[n]) for n in range(2))
        pooled.compute_root().vectorize(x, 8, GUARD)
    lit[x, y] = hl.clamp((pooled[x, y][0] + 1e-3) / (pooled[x, y][1] + 1e-3), 0.0, MAX_LIT)

    rows.compute_root()
    fits.compute_root().update().reorder(x, others.x, others.y).vectorize(x, 8, GUARD)
    return lit.compute_root().vectorize(x, 8, GUARD)


def _detrended(profiles: Func, height: Expr, sloping: bool = True) -> Func:
    """Without their level, which is exposure, and perhaps their slope, which may be vignetting."""
    trends, sloped, waves, rows = Func("trends"), Func("sloped"), Func("waves"), over(height)
    down = (hl.f32(y) + 0.5) / height * 2 - 1
    sloped[y, c, f] = profiles[y, c, f] * down * (3.0 * sloping)
    trends[c, f] = tuple(hl.sum(term[rows.x, c, f]) / height for term in (profiles, sloped))
    waves[y, c, f] = profiles[y, c, f] - trends[c, f][0] - trends[c, f][1] * down
    trends.compute_root()
    return waves.compute_root()


def _sharpened(profile: Callable[[Expr], Expr], height: Expr) -> Expr:
    own, above, below = (profile(hl.clamp(y + n, 0, height - 1)) for n in (0, -1, 1))
    return own - SHARPENING * (above - 2 * own + below)


def _beyond_tone(views: Image, ratio: Expr, weight: Expr, is_wanted: Expr) -> Func:
    """(y, colour, frame) the rows' mean ratios, less what the reference's light predicts.

    The arguments are expressions of x, y, colour and frame, and `is_wanted` of the frame alone.
    """
    (width, height), pixels, tones = view_size(views), Func("tone_pixels"), Func("tones")
    darkness = hl.fast_log(hl.max(views[x, y, c, 0], DARKEST)) * (TONE_LEVELS / hl.log(DARKEST))
    pixels[x, y, c, f] = ratio, weight, index(darkness, 0, TONE_LEVELS - 1)
    curve, rows, rest = Func("curve"), Func("tone_rows"), Func("beyond_tone")
    view, row = over(width, height), over(width)
    for r in (view, row):
        r.where(is_wanted)
    value, counted, level = (pixels[view.x, view.y, c, f][n] for n in range(3))
    tones[i, c, f] = 0.0, 1e-9
    tones[level, c, f] = tones[level, c, f][0] + counted * value, tones[level, c, f][1] + counted
    curve[i, c, f] = tones[i, c, f][0] / tones[i, c, f][1]
    value, counted, level = (pixels[row.x, y, c, f][n] for n in range(3))
    rows[y, c, f] = 0.0, 1e-9
    left = value - curve[level, c, f]
    rows[y, c, f] = rows[y, c, f][0] + counted * left, rows[y, c, f][1] + counted
    rest[y, c, f] = rows[y, c, f][0] / rows[y, c, f][1]

    for stage in (tones, curve, rows):
        stage.compute_root()
    return rest


def _sphere_centre(waves: Func, is_peer: Func, height: Expr, count: Expr) -> Func:
    """(y, colour) the profile that is equally far from the peers' (y, colour, frame) waves.

    With G the Gram matrix of the centred waves and g its diagonal, the centre's weights v minimise
    the variance of g - 2 G v.
    """
    frames, entries, peers = over(count), over(height, 3), Func("peers")
    mean, centred, gram, trace = Func("mean"), Func("centred"), Func("gram"), Func("trace")
    peers[()] = hl.sum(hl.f32(is_peer[frames.x]))
    mean[y, c] = hl.sum(waves[y, c, frames.x] * hl.f32(is_peer[frames.x])) / peers[()]
    centred[y, c, f] = (waves[y, c, f] - mean[y, c]) * hl.f32(is_peer[f])
    gram[i, j] = hl.sum(centred[entries.x, entries.y, i] * centred[entries.x, entries.y, j])
    trace[()] = hl.sum(gram[frames.x, frames.x]) + 1e-9
    system, column = Func("system"), hl.min(j, count - 1)
    partner = hl.select(j < count, 2 * gram[frames.x, column], hl.f32(gram[frames.x, frames.x]))
    system[j, i] = hl.sum(2 * gram[i, frames.x] * partner) / square(trace[()]) + hl.select(
        i == j, DAMPING**2, 0.0
    )
    eliminate(system, count)
    share = system[count, frames.x] / system[frames.x, frames.x]
    step, length, centre = Func("step"), Func("length"), Func("sphere_centre")
    step[y, c] = hl.sum(share * centred[y, c, frames.x])
    length[()] = hl.sqrt(hl.sum(square(step[entries.x, entries.y])) * peers[()] / trace[()])
    centre[y, c] = mean[y, c] + step[y, c] / hl.max(length[()] / MAX_REACH, 1.0)

    for stage in (peers, mean, centred, gram, trace, system, step, length):
        stage.compute_root()
    return centre


@kernel(hot=True)
def find_bands(views: Floats4, exposures: Floats1) -> list[Func]:
    """(y, colour, frame) the log of each frame's bands, and (x, y) how much of them each part of
    the view has, since other lamps or daylight may light it too. Without flicker both are 0.

    The third output is (2) int32: whether there may be bands, even if they have misled the
    alignment so far that they cannot be measured, and whether there are.
    """
    (width, height), count = view_size(views), exposures.dim(0).extent()
    rows, frames, entries = over(height), over(count), over(height, 3)
    ratios = _log_ratios(views, exposures)
    ratio, weight, middle, lit = ratios[x, y, c, f][0], ratios[x, y, c, f][1], 0.0, 1.0
    for scale in ROW_SCALES:  # Alternating least squares for ratio = lit x the row's own.
        near = weight / square(1 + square((ratio - lit * middle) / scale)) * lit
        sums = along_rows([near * ratio, near * lit], width)[y, c, f]
        middle, mass = sums[0] / sums[1], sums[1]
        if scale != ROW_SCALES[1]:
            lit_map = _lit(ratios, middle, width, height, count)
            lit = lit_map[x, y]

    # A row without usable pixels takes its neighbours' ratio, or else 0.
    raw, filled, profiles = Func("raw"), Func("filled"), Func("profiles")
    raw[y, c, f] = middle, hl.min(mass * (20 / hl.f32(width)), 1.0)
    own, *beside = (raw[hl.clamp(y + n, 0, height - 1), c, f] for n in (0, -1, 1))
    borrowed = (beside[0][0] * beside[0][1] + beside[1][0] * beside[1][1]) / 2
    filled[y, c, f] = hl.lerp(borrowed, own[0], own[1])
    profiles[y, c, f] = _sharpened(lambda row: filled[row, c, f], height)

    is_peer, is_bracket = Func("is_peer"), Func("is_bracket")
    is_peer[f] = hl.min(exposures[f], 1 / exposures[f]) > BRACKET_STEP
    is_bracket[()] = hl.sum(hl.i32(is_peer[frames.x])) < hl.min(count, MIN_PEERS)
    fitted, is_confirmed = bracket_correction(views, exposures, raw, lit_map, is_bracket[()])

    waves = _detrended(profiles, height)
    follows = (lit > MIN_LIT) & (hl.abs(ratio - lit * middle) < hl.abs(lit * middle) / 2)
    votes = along_rows([weight * hl.f32(follows) * square(middle), weight * square(middle)], width)
    shows, is_banded = Func("shows"), Func("is_banded")
    strength = hl.sum(square(waves[entries.x, entries.y, f])) / (3 * height)
    following, everyone = (hl.sum(votes[entries.x, entries.y, f][n]) for n in range(2))
    unmoved, light = Func("unmoved"), views[x, y, UNMOVED, f] + DARKEST
    levels = along_rows([light, hl.fast_log(hl.max(light, DARKEST))], width)
    theirs, ours = levels[y, 0, f], levels[y, 0, 0]
    of_means = hl.fast_log(hl.max(theirs[0], DARKEST) / hl.max(ours[0], DARKEST))
    # A bracket is taken for its highlights, such as a window, which would drown a row's mean.
    unmoved[y, c, f] = hl.select(is_peer[f], of_means, (theirs[1] - ours[1]) / width)
    seen = hl.sum(square(_detrended(unmoved, height)[rows.x, 0, f])) / height
    is_clear = (strength > MIN_STRENGTH**2) & (following > MIN_FOLLOWING * everyone)
    beyond = _detrended(_beyond_tone(views, ratio, near, ~is_peer[f]), height)
    unexplained, green = (hl.sum(square(each[rows.x, 1, f])) for each in (beyond, waves))
    is_covered = hl.sum(raw[rows.x, 1, f][1]) > MIN_COVERED * height
    may_vote = is_peer[f] | (is_covered & (unexplained > MIN_UNEXPLAINED**2 * green))
    is_suspect = hl.min(seen, strength) > SUSPECT_STRENGTH**2
    shows[f] = may_vote & is_clear & (seen > MIN_UNMOVED**2 * strength), may_vote & is_suspect
    are_most = [2 * hl.sum(hl.i32(shows[frames.x][n])) >= count for n in range(2)]
    are_most[0] &= is_confirmed | ~is_bracket[()]
    is_banded[()], flickers = hl.f32(are_most[0]), Func("flickers")
    flickers[i] = hl.i32(hl.select(i == 0, are_most[1], are_most[0]))

    sphere = _sphere_centre(_detrended(profiles, height, sloping=False), is_peer, height, count)
    centre, bands, shares = Func("centre"), Func("bands"), Func("shares")
    centre[y, c] = hl.select(
        is_bracket[()], _sharpened(lambda row: fitted[row, c], height), sphere[y, c]
    )
    bands[y, c, f] = hl.clamp(profiles[y, c, f] - centre[y, c], -MAX_BAND, MAX_BAND) * is_banded[()]
    # Nothing says whether the lamp lights what the reference has clipped, and a bracket shows that.
    brightest = hl.max(*(views[x, y, colour, 0] for colour in range(3)))
    unclipped = hl.clamp((CLIPPED - brightest) / CLIPPING_RAMP, 0.0, 1.0)
    shares[x, y] = lit * is_banded[()] * hl.select(is_bracket[()], unclipped, 1.0)

    for stage in (raw, filled, profiles, is_peer, is_bracket, shows, is_banded, unmoved, centre):
        stage.compute_root()
    return [bands, shares, flickers]
