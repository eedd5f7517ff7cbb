"""How far each part of each frame may be trusted to show what the reference shows.

A small learned rule compares a frame's mismatch with what noise and aliasing explain. It looks at
one block at a time, in 4x4 zones, so it adds nothing to a tile's halo.
"""

from typing import NamedTuple

import halide as hl
import numpy as np
from numpy.typing import NDArray

from pocketburst.kernels import layout
from pocketburst.kernels.layout import BLOCK_PIXELS, RULE_HIDDEN, SAMPLE_UNIT, ZONES
from pocketburst_kernels.common import (
    LANES,
    STACK,
    bx,
    by,
    by_site,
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
    y,
)
from pocketburst_kernels.gather import offsets
from pocketburst_kernels.kernel import (
    Expr,
    Floats1,
    Floats2,
    Floats4,
    Func,
    Image,
    Words3,
    kernel,
)
from pocketburst_kernels.sensor import pedestal_of

NEAR, WIDE = 1.6, 3.0  # Standard deviations in pixels of the windows about a zone's centre.
MIN_VARIANCE = 2**-22  # Of a root of light: the shot noise of a well of a million electrons.
MIN_WEIGHT = 1 / 64
ALL_ZONES = ZONES * ZONES


def _gaussians(sigma: float) -> NDArray[np.float64]:
    """(zone, pixel) along one side of a block."""
    centres = (np.arange(ZONES) + 0.5) * (BLOCK_PIXELS / ZONES) - 0.5
    return np.exp(-0.5 * ((np.arange(BLOCK_PIXELS) - centres[:, None]) / sigma) ** 2)


def root_variance(noise: Image, code: Expr, column: Expr, row: Expr) -> Expr:
    """The variance of the reference's samples around a level, in codes, at a pixel of a window."""
    pedestal, unit = pedestal_of(noise), SAMPLE_UNIT**2 / 4
    bright = by_site(lambda i, j: noise[i + j, 0] * unit, column, row)
    dark = by_site(lambda i, j: noise[i + j, 1] / pedestal * unit, column, row)
    black = pedestal * float(SAMPLE_UNIT**2)
    darkness = black / hl.max(code * code, black)
    return hl.max(bright + (dark - bright) * darkness, MIN_VARIANCE * SAMPLE_UNIT**2)


class PixelTrust:
    """Spreads the zones' trust over the pixels of a window: first down, then across."""

    def __init__(self, trust: Image) -> None:
        near = _gaussians(NEAR)
        self.shares, self.rows = table(near / near.sum(0)), Func("trust_rows")
        self.rows[i, bx, y, f] = total(
            [
                self.shares[y % BLOCK_PIXELS, zone]
                * trust[ZONES * zone + i, bx, y // BLOCK_PIXELS, f]
                for zone in range(ZONES)
            ]
        )

    def compute_at(self, level: hl.LoopLevel) -> Func:
        return self.rows.compute_at(level).bound(i, 0, ZONES).vectorize(i)

    def __call__(self, code: Expr, column: Expr, row: Expr, frame: Expr) -> Expr:
        """In [0, 1], and 0 for an invalid sample."""
        block, step = column // BLOCK_PIXELS, column % BLOCK_PIXELS
        zones = [self.shares[step, z] * self.rows[z, block, row, frame] for z in range(ZONES)]
        return hl.select(code > 0, total(zones), 0.0)


class Window(NamedTuple):
    """A Gaussian about each zone's centre. Its sign may alternate from pixel to pixel."""

    member: int  # Of the tuple that it pools.
    sigma: float
    alternates_across: bool = False
    alternates_down: bool = False

    def taps(self, alternates: bool) -> NDArray[np.float64]:
        """(zone, pixel). Each parity has half of the weight."""
        pairs = _gaussians(self.sigma).reshape(ZONES, -1, 2)
        if not alternates:
            return (pairs / pairs.sum((1, 2), keepdims=True)).reshape(ZONES, -1)
        return (pairs / pairs.sum(1, keepdims=True) * [0.5, -0.5]).reshape(ZONES, -1)


def _pooled(planes: Func, windows: list[Window], outer: list[hl.Var], at: hl.LoopLevel) -> Func:
    """(x, y, *outer) a tuple for each pixel of a block -> (zone, *outer) a sum for each window."""
    columns, rows, zones, r = Func("columns"), Func("zone_rows"), Func("zones"), over(BLOCK_PIXELS)
    shared = list(dict.fromkeys(window._replace(alternates_across=False) for window in windows))
    columns[x, j, *outer] = (0.0,) * len(shared)
    columns[x, j, *outer] = tuple(
        columns[x, j, *outer][n]
        + table(w.taps(w.alternates_down))[r.x, j] * planes[x, r.x, *outer][w.member]
        for n, w in enumerate(shared)
    )
    rows[i, j, *outer] = (0.0,) * len(windows)
    rows[i, j, *outer] = tuple(
        rows[i, j, *outer][n]
        + table(w.taps(w.alternates_across).T)[i, r.x]
        * columns[r.x, j, *outer][shared.index(w._replace(alternates_across=False))]
        for n, w in enumerate(windows)
    )
    zones[k, *outer] = tuple(rows[k % ZONES, k // ZONES, *outer][n] for n in range(len(windows)))

    columns.compute_at(at).bound(j, 0, ZONES).vectorize(x, 8).unroll(j)
    columns.update().split(x, x, i, 8).reorder(i, j, r.x, x).vectorize(i).unroll(j)
    rows.compute_at(at).bound(i, 0, ZONES).bound(j, 0, ZONES).vectorize(i).unroll(j)
    rows.update().reorder(i, r.x, j).vectorize(i).unroll(r.x)
    return zones.compute_at(at).bound(k, 0, ALL_ZONES).vectorize(k, ZONES).unroll(k)


def _blurred(error: Func, at: hl.LoopLevel) -> Expr:
    """At (x, y, f, bx, by), by [1, 2, 1] / 4 each way, mirrored at the edges of the block."""
    tall, r, outer = Func("tall_error"), over(BLOCK_PIXELS), (f, bx, by)
    above, below = (error[r.x, mirror(y + step, BLOCK_PIXELS), *outer] for step in (-1, 1))
    tall[x, y, *outer] = hl.undef(hl.Float(32))
    tall[r.x, y, *outer] = above + 2 * error[r.x, y, *outer] + below
    tall[-1, y, *outer] = tall[1, y, *outer]
    tall[BLOCK_PIXELS, y, *outer] = tall[BLOCK_PIXELS - 2, y, *outer]
    tall.compute_at(at).store_in(STACK).update(0).vectorize(r.x)
    for edge in (1, 2):
        tall.update(edge).unscheduled()
    return (tall[x - 1, y, *outer] + 2 * tall[x, y, *outer] + tall[x + 1, y, *outer]) / 16


@kernel(hot=True)
def reject(
    samples: Words3, placement: Floats4, weights: Floats1, noise: Floats2, rule: Floats1
) -> Func:
    """(zone, block x, block y, frame) trust in [0, 1], for frames after the reference.

    Args:
        samples: (x, y, frame) from `gather`. The reference needs one more cell all round.
        weights: Each frame's inverse noise variance, relative to the reference's.
    """
    trust = Func("trust")
    block, each_frame = hl.LoopLevel(trust, bx), hl.LoopLevel(trust, f)

    def sample(frame: Expr) -> Expr:
        return hl.f32(samples[bx * BLOCK_PIXELS + x, by * BLOCK_PIXELS + y, frame])

    first, tall, slopes, known = (Func(n) for n in ("first", "tall", "slopes", "known"))
    first[x, y, bx, by] = sample(0)
    tall[x, y, bx, by] = first[x, y - 2, bx, by] + 2 * first[x, y, bx, by] + first[x, y + 2, bx, by]
    smooth = (tall[x - 2, y, bx, by] + 2 * tall[x, y, bx, by] + tall[x + 2, y, bx, by]) / 16
    slopes[x, y, bx, by] = (
        (first[x + 2, y, bx, by] - first[x - 2, y, bx, by]) / 2,
        (first[x, y + 2, bx, by] - first[x, y - 2, bx, by]) / 2,
    )
    known[x, y, bx, by] = root_variance(noise, smooth, x, y), square(first[x, y, bx, by] - smooth)
    explained = _pooled(known, [Window(0, NEAR), Window(1, NEAR), Window(1, WIDE)], [bx, by], block)
    variance, texture, wide_texture = (explained[k, bx, by][n] for n in range(3))

    own, theirs = offsets(placement, bx, by, f), offsets(placement, bx, by, 0)
    apart = [own[axis] - theirs[axis] for axis in range(2)]
    expected = first[x, y, bx, by] + total([apart[n] * slopes[x, y, bx, by][n] for n in range(2)])
    error, errors = Func("error"), Func("errors")
    error[x, y, f, bx, by] = hl.select(sample(f) > 0, sample(f) - expected, 0.0)
    signed = error[x, y, f, bx, by]
    errors[x, y, f, bx, by] = square(signed), signed, square(_blurred(error, each_frame))
    drifts = [Window(1, WIDE, across, down) for down in (False, True) for across in (False, True)]
    mismatch = _pooled(errors, [Window(0, NEAR), Window(2, NEAR), *drifts], [f, bx, by], each_frame)
    energy, blurred, drift, across, down, diagonal = (mismatch[k, f, bx, by][n] for n in range(6))

    aliasing, evidence, context = Func("aliasing"), Func("evidence"), Func("context")
    aliasing[()] = hl.exp(rule[layout.RULE_ALIASING])
    both = variance * (1 + 1 / hl.max(weights[f], MIN_WEIGHT))
    finest = energy - layout.BLURRED_GAIN * blurred - both
    allowed = both + texture * aliasing[()] + hl.max(finest, 0.0)
    evidence[k, f, bx, by] = tuple(
        hl.fast_log(excess / allowed + 0.25) for excess in (energy, 16 * drift * drift)
    )
    context[k, bx, by] = hl.fast_log(texture / variance + 1) / 2

    def weight(matrix: int, row: Expr) -> Expr:
        return rule[matrix + row * RULE_HIDDEN + i]

    r, prior, hidden, verdict = over(ALL_ZONES), Func("prior"), Func("hidden"), Func("verdict")
    prior[i, bx, by] = weight(layout.RULE_HIDDEN_BIAS, 0)
    prior[i, bx, by] += weight(layout.RULE_CONTEXT, r.x) * context[r.x, bx, by]
    distance = 4 * (square(apart[0]) + square(apart[1]))
    hidden[i, f, bx, by] = prior[i, bx, by] + weight(layout.RULE_MISMATCH, 2 * ALL_ZONES) * distance
    hidden[i, f, bx, by] += total(
        [
            weight(layout.RULE_MISMATCH, n * ALL_ZONES + r.x) * evidence[r.x, f, bx, by][n]
            for n in range(2)
        ]
    )
    active = Func("active")
    active[i, f, bx, by] = hl.max(hidden[i, f, bx, by], 0.0)
    # Four partial sums, so that the additions need not wait for one another.
    quarter = over(RULE_HIDDEN // 4)
    unit = 4 * quarter.x + j
    verdict[k, j, f, bx, by] = 0.0
    verdict[k, j, f, bx, by] += (
        rule[layout.RULE_VERDICT + unit * ALL_ZONES + k] * active[unit, f, bx, by]
    )
    learned = total([verdict[k, n, f, bx, by] for n in range(4)])
    logit = 4 * (learned + rule[layout.RULE_VERDICT_BIAS + k] + 1)
    logit -= rule[layout.RULE_SLOPE] * evidence[k, f, bx, by][0]
    # The learned rule sees the mean difference over all four sites, in which a change of colour
    # cancels. So a fixed test looks for that. A change of colour is steady across a zone, where the
    # false colour of aliasing beats.
    greens, red_blue = square(across - down) / 2, square(across + down) / 2
    beats = hl.max(finest - layout.RED_BLUE_GAIN * red_blue - square(diagonal), 0.0)
    usual = layout.TINT_NOISE * both + layout.TINT_TEXTURE * wide_texture
    usual += layout.TINT_GREENS * greens
    tint = (red_blue + square(diagonal)) / (usual + beats)
    doubt = 1 + hl.fast_exp(hl.clamp(-logit, -30.0, 30.0))
    trust[k, bx, by, f] = 1 / (doubt * (1 + square(square(hl.min(tint, 100.0)))))

    from_zero(trust.output_buffer(), ALL_ZONES)
    trust.reorder(k, f, bx, by).vectorize(k, ALL_ZONES)
    aliasing.compute_root()
    for stage in (first, tall, slopes, known):
        stage.compute_at(block).store_in(STACK).vectorize(x, LANES)
    error.compute_at(each_frame).store_in(STACK).vectorize(x, LANES)
    context.compute_at(block).vectorize(k, ALL_ZONES)
    evidence.compute_at(each_frame).vectorize(k, ALL_ZONES)
    active.compute_at(each_frame).vectorize(i, RULE_HIDDEN)
    for layer, at in ((prior, block), (hidden, each_frame)):
        layer.compute_at(at).vectorize(i, RULE_HIDDEN).update().vectorize(i, RULE_HIDDEN)
    verdict.compute_at(each_frame).vectorize(k, ALL_ZONES).unroll(j)
    verdict.update().reorder(k, j, quarter.x).vectorize(k, ALL_ZONES).unroll(j)
    return trust
