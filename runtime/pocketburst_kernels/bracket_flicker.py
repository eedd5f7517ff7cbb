"""The reference's bands of flicker, in a bracket.

An exposure averages the lamp over its length, so a bracket's frames have bands of one period but of
unknown strengths, and the sphere of `flicker.py` does not exist. The longest exposure has the
weakest bands. So the correction is fitted, as a few harmonics of that period, to two things: the
brightest frame's ratio to the reference, and the premise that most of a scene hardly changes from
one row to the next.

`profiles` are (y, colour, frame) log ratios to the reference, and how far each is known, up to 1.
"""

from math import pi

import halide as hl

from pocketburst_kernels.common import (
    GUARD,
    along_rows,
    c,
    eliminate,
    f,
    i,
    j,
    k,
    over,
    square,
    x,
    y,
)
from pocketburst_kernels.kernel import Expr, Func, Image
from pocketburst_kernels.overview import CLIPPED, DARKEST, PEAK, view_size
from pocketburst_kernels.sensor import BRACKET_STEP
from pocketburst_kernels.symmetric import Symmetric

# The frequency is searched from so many cycles in the view to so many radians for each of its rows.
FIRST_CYCLES, LAST_RADIANS, CANDIDATES = 0.7, 1.5, 1024
MIN_CYCLES = 1.25  # Any smooth change of the light resembles a slower wave.
# The share of the profiles' energy that one sinusoid must explain. A wide subject that moves, or
# its shadow, can pass every other test.
MIN_PERIODIC = 0.85
HARMONICS = 3
DAMPING = 1.0  # Holds a harmonic at zero if no row says anything of it.
# Cauchy scales of the scene's own vertical steps in log light, for each round of reweighting.
STEP_SCALES = (0.05, 0.02, 0.01)
# A row of the scene counts as so many independent samples, where a row of a profile is one.
SCENE_SAMPLES = 4
MIN_GAIN = 0.015  # The correction must lower the mean Cauchy cost of the scene's steps by this.
# A camera may time the reference to one period of the lamp, which leaves it no bands. A frame that
# is n times as long then has sinc(n) of the lamp's depth, which must not be copied into the photo.
# So the correction's root mean square must exceed that of such bands by a margin.
LAMP_DEPTH, MIN_CORRECTION = 0.5, 0.03
# If no frame is longer than the reference, the fit rests on the scene, which has waves of its own.
MIN_UNAIDED = 0.05


def _frequency(profiles: Func, height: Expr, count: Expr, is_wanted: Expr) -> tuple[Expr, Expr]:
    """The radians for each row of the sinusoid that fits all the green profiles best, at any level,
    strength and phase, and whether it fits like flicker."""
    one_cycle = 2 * pi / hl.f32(height)
    first = FIRST_CYCLES * one_cycle

    def radians(candidate: Expr) -> Expr:
        return first * hl.fast_exp(hl.log(LAST_RADIANS / first) * candidate / CANDIDATES)

    sums, energies, best = Func("wave_sums"), Func("energies"), Func("frequency")
    rows, frames, candidates = over(height), over(count), over(CANDIDATES)
    for r in (rows, frames):
        r.where(is_wanted)
    p, known = (profiles[rows.x, 1, f][n] for n in range(2))
    u, v = (wave(radians(k) * rows.x) for wave in (hl.fast_cos, hl.fast_sin))
    terms = [1.0, u, v, p, u * u, u * v, v * v, u * p, v * p, p * p]
    sums[k, f] = (1e-9,) * len(terms)
    sums[k, f] = tuple(sums[k, f][n] + known * term for n, term in enumerate(terms))
    mass, su, sv, sp, uu, uv, vv, up, vp, pp = (sums[k, frames.x][n] for n in range(len(terms)))
    pull = up - su * sp / mass, vp - sv * sp / mass
    normal = Symmetric(uu - su * su / mass, uv - su * sv / mass, vv - sv * sv / mass)
    fit = normal.plus(1e-2).solve(*pull)
    explained, whole = fit[0] * pull[0] + fit[1] * pull[1], pp - sp * sp / mass
    energies[k] = 0.0, 0.0
    energies[k] = energies[k][0] + explained, energies[k][1] + whole
    chosen, most = (hl.argmax(energies[candidates.x][0])[n] for n in range(2))
    best[()] = radians(chosen), most > MIN_PERIODIC * energies[0][1]

    sums.compute_root().vectorize(k, 8).update().reorder(k, rows.x).vectorize(k, 8)
    energies.compute_root().vectorize(k, 8).update().reorder(k, frames.x).vectorize(k, 8)
    best.compute_root()
    return best[()][0], best[()][1] & (best[()][0] > MIN_CYCLES * one_cycle)


def _guess(profiles: Func, exposures: Image, height: Expr) -> Func:
    """(y, colour) the correction's step to the next row if the brightest frames had no bands, and
    its inverse variance."""
    rows, frames = over(height - 1), over(exposures.dim(0).extent())
    steps, energy, guess = Func("steps"), Func("energy"), Func("guess")
    upper, lower = (profiles[y + n, c, frames.x] for n in range(2))
    # Bands weaken in proportion to the exposure, and a frame weighs by their inverse variance.
    full = square(exposures[frames.x])
    weight = hl.min(upper[1], lower[1]) * full
    mass, others = (hl.sum(each) + 1e-9 for each in (weight, weight * hl.f32(frames.x > 0)))
    rise = hl.sum(weight * (lower[0] - upper[0]))
    steps[y, c] = rise / mass, mass / hl.sum(full), rise / others
    # Those frames do have bands, but only weak ones if the others hardly differ from the reference,
    # which may be the brightest itself.
    known, apart = (steps[rows.x, c][n] for n in (1, 2))
    energy[c] = hl.sum(known * square(apart)) / (hl.sum(known) + 1e-9) + 1e-8
    guess[y, c] = steps[y, c][0], steps[y, c][1] / energy[c]

    for stage in (steps, energy):
        stage.compute_root()
    return guess


def _scene_steps(views: Image, lit: Func, is_wanted: Expr) -> Func:
    """(x, y, colour) the step of the reference's log to the next row, and its share of the bands,
    which is 0 where the step means nothing."""
    (width, height), steps = view_size(views), Func("scene_steps")
    r = over(width, height - 1)
    r.where(is_wanted)
    upper, lower = (views[r.x, r.y + n, c, 0] for n in range(2))
    peak = hl.max(*(views[r.x, r.y + n, PEAK, 0] for n in range(2)))
    is_usable = (hl.min(upper, lower) > DARKEST) & (peak < CLIPPED)
    step = hl.fast_log(hl.max(lower, DARKEST) / hl.max(upper, DARKEST))
    steps[x, y, c] = 0.0, 0.0
    steps[r.x, r.y, c] = step, lit[r.x, r.y] * hl.f32(is_usable)

    steps.compute_root().vectorize(x, 8, GUARD).update().vectorize(r.x, 8, GUARD)
    return steps


def bracket_correction(
    views: Image, exposures: Image, profiles: Func, lit: Func, is_bracket: Expr
) -> tuple[Func, Expr]:
    """(y, colour) what takes the bands out of the log of the reference's view, and whether to
    believe it. `lit` is (x, y) how much of the bands each place has."""
    (width, height), count, unknowns = view_size(views), exposures.dim(0).extent(), 2 * HARMONICS
    rows, entries, terms = over(height - 1), over(height - 1, 3), over(unknowns)
    frames = over(count)
    for r in (rows, entries, terms):
        r.where(is_bracket)
    radians, is_periodic = _frequency(profiles, height, count, is_bracket)
    guess, scene = _guess(profiles, exposures, height), _scene_steps(views, lit, is_bracket)
    basis = Func("harmonics")
    basis[y, i] = hl.sin(radians * (i // 2 + 1) * y + (i % 2) * (pi / 2))
    own, other = (basis[rows.x + 1, n] - basis[rows.x, n] for n in (i, hl.min(j, unknowns - 1)))
    guessed, prior = (guess[rows.x, c][n] for n in range(2))
    step, share = (scene[x, y, c][n] for n in range(2))

    left = step + share * guess[y, c][0]
    for scale in STEP_SCALES:  # Iteratively reweighted least squares.
        system, correction = Func("harmonic_system"), Func("correction")
        near = share / (square(left) + scale**2) * (SCENE_SAMPLES / hl.f32(width))
        sums = along_rows([near * share, near * step], width, is_bracket)[rows.x, c, 0]
        partner = hl.select(j < unknowns, (prior + sums[0]) * other, prior * guessed - sums[1])
        system[j, i, c] = hl.sum(own * partner) + hl.select(i == j, DAMPING, 0.0)
        eliminate(system, unknowns, c)
        size = system[unknowns, terms.x, c] / system[terms.x, terms.x, c]
        correction[y, c] = hl.sum(size * basis[y, terms.x])
        left = step + share * (correction[y + 1, c] - correction[y, c])

        system.compute_root()
        correction.compute_root()

    before, after = (square(each) + STEP_SCALES[-1] ** 2 for each in (step, left))
    sums = along_rows([hl.fast_log(before / after), square(correction[y, c])], width, is_bracket)
    gain, energy = (hl.sum(sums[entries.x, entries.y, 0][n]) / (3 * width * height) for n in (0, 1))
    longest, is_confirmed = hl.maximum(exposures[frames.x]), Func("is_confirmed")
    copied = LAMP_DEPTH * hl.abs(hl.sin(pi * longest)) / (pi * longest)
    least = copied + hl.select(BRACKET_STEP * longest > 1, MIN_CORRECTION, MIN_UNAIDED)
    is_confirmed[()] = (gain > MIN_GAIN) & (energy > square(least))

    for stage in (basis, is_confirmed):
        stage.compute_root()
    return correction, is_periodic & is_confirmed[()]
