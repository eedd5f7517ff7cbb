"""One patch's motion, measured alone: block matching, then a Lucas-Kanade step."""

from collections.abc import Sequence
from typing import NamedTuple

import halide as hl
import numpy as np

from pocketburst.kernels.layout import PATCH, PYRAMID_BORDER
from pocketburst_kernels.common import (
    STACK,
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
from pocketburst_kernels.kernel import Expr, Func, Image
from pocketburst_kernels.symmetric import Symmetric

# Patches are compared through a Gaussian, which suppresses aliasing and, unlike a bilinear or
# cubic kernel, blurs the same at every sub-pixel position.
SIGMA, RADIUS = 0.65, 2
TAPS = range(-RADIUS, RADIUS + 1)
SEARCH = 3  # Whole pixels each way.
SHIFT_PENALTY = 0.2  # Share by which a shift's cost rises for each pixel of its length.
# The blur leaves about this many pixels to each independent sample of the residual.
PIXELS_PER_SAMPLE = 10.0
NOISE_GRADIENT = 0.3  # Squared slope of the reference's noise for each unit of squared residual.
MOST_NOISE = 0.75  # Of the weaker direction's gradients, at most this share is put down to noise.
MAX_STEP = 2.0
DAMPING = 2e-3  # Tikhonov damping, as a share of a patch's squared gradients.
# A patch whose residual is over this many times its squared gradients is ignored.
MOST_RESIDUAL = 1024.0
LEAST_ENERGY = 1e-6  # In squared counts.
ROW = 24  # A window's row, in whole vectors.

px, py = hl.Var("px"), hl.Var("py")


class Measurement(NamedTuple):
    """Of patch (px, py) in frame f.

    Attributes:
        motion: x and y in the level's pixels.
        precision: The inverse covariance of that.
        place: Where in the patch the motion applies, from its centre.
        coverage: Share of the patch that both frames show.
    """

    motion: Sequence[Expr]
    precision: Symmetric
    place: Sequence[Expr]
    coverage: Expr


def _taps(shift: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.array(TAPS) - shift) / SIGMA) ** 2)
    return weights / weights.sum()


SMOOTH, SLOPE = _taps(0), (_taps(0.25) - _taps(-0.25)) / 0.5


def _sum_of_lanes(lanes: Func, outer: Sequence[hl.Var], at: hl.LoopLevel) -> Func:
    """(*outer) from (x, *outer), for each member of a tuple."""
    sums, r, members = Func("sums"), over(8), range(lanes.outputs())
    sums[*outer] = (0.0,) * len(members)
    sums[*outer] = tuple(sums[*outer][n] + lanes[r.x, *outer][n] for n in members)
    sums.compute_at(at).update().atomic().vectorize(r.x)
    return sums


def _sums(terms: Sequence[Expr], outer: Sequence[hl.Var], at: hl.LoopLevel) -> Func:
    """(*outer) the sums over a patch of some expressions of its x and y."""
    pixels, lanes, r = Func("pixels"), Func("lanes"), over(PATCH // 8, PATCH)
    pixels[x, y, *outer] = tuple(terms)
    lanes[x, *outer] = (0.0,) * len(terms)
    lanes[x, *outer] = tuple(
        lanes[x, *outer][n] + pixels[8 * r.x + x, r.y, *outer][n] for n in range(len(terms))
    )
    lanes.compute_at(at).bound(x, 0, 8).vectorize(x).update().vectorize(x).unroll(r.x)
    return _sum_of_lanes(lanes, outer, at)


class Measure:
    """
    Attributes:
        sums: (px, py, frame) all that `result` reads, for the caller to schedule.
    """

    def __init__(
        self,
        level: Image,
        size: Sequence[Expr],
        gains: Func,
        limits: Func,
        predicted: Func,
        searches: Expr,
        by_rows: Expr,
    ) -> None:
        """
        Args:
            level: (x, y, frame) counts, with the reference at frame 0.
            gains: (frame) from a frame's counts to the reference's.
            limits: (frame) the reference's count from which the frame has clipped.
            predicted: (px, py, frame) x and y of the motion so far.
            searches: Whether to match blocks first, as an expression of px, py and f.
            by_rows: Whether to level each row of a patch, so that bands of flicker do not show.
        """
        self.level, self.size, self.gains, self.sums = level, size, gains, Func("patch_sums")
        self.by_rows = by_rows
        self.patch, self.frame = hl.LoopLevel(self.sums, px), hl.LoopLevel(self.sums, f)
        self.reference = self._window("reference", (0, 0), 0, [px, py], RADIUS)
        self.reference.compute_at(self.patch)
        known, self.unclipped = self._gradients(), Func("unclipped")
        own = level[PATCH * px + x, PATCH * py + y, 0]
        self.unclipped[x, y, px, py, f] = hl.f32(own) < limits[f]
        gx, gy = known[x, y, px, py][1], known[x, y, px, py][2]

        guess = [predicted[px, py, f][axis] for axis in range(2)]
        whole = [hl.round(value) for value in guess]
        match, start = self._match(whole, gx * gx + gy * gy, searches), Func("start")
        found = [match[px, py, f][axis] for axis in range(2)]
        is_kept = (found[0] == 0) & (found[1] == 0)
        rest = [hl.select(is_kept, guess[axis] - whole[axis], 0.0) for axis in range(2)]
        start[px, py, f] = whole[0] + found[0], whole[1] + found[1], *rest
        *shift, rest_x, rest_y = (start[px, py, f][n] for n in range(4))

        shown = self._shown(shift)
        mask = shown[x, 0, px, py, f] * shown[y, 1, px, py, f]
        mask = hl.select(self.unclipped[x, y, px, py, f], mask, 0.0)
        error = (known[x, y, px, py][0] - self._resampled(shift, (rest_x, rest_y))) * mask
        outer, middle = [px, py, f], (PATCH - 1) / 2
        mx, my, energy = gx * mask, gy * mask, (gx * gx + gy * gy) * mask
        moments = [mask, mx, my, mx * gx, mx * gy, my * gy]
        moments += energy * (hl.f32(x) - middle), energy * (hl.f32(y) - middle)
        moments = _sums(moments, outer, self.frame)[px, py, f]
        errors = _sums([error, error * gx, error * gy, error * error], outer, self.frame)[px, py, f]
        self.sums[px, py, f] = (
            *(moments[n] for n in range(8)),
            *(errors[n] for n in range(4)),
            shift[0] + rest_x,
            shift[1] + rest_y,
        )
        start.compute_at(self.frame)
        self.sums.reorder(f, px, py)

    def _window(
        self, name: str, shift: Sequence[Expr], frame: Expr, outer: list[hl.Var], margin: int
    ) -> Func:
        """(x, y, *outer) a moved patch less one of its pixels, so that a flat one is exactly zero.

        One that would pass the level's border shows nothing of the frame, and may hold anything.
        """
        window = Func(name)
        reach = PYRAMID_BORDER - ROW
        left, top = (
            index(hl.f32(PATCH * patch) + moved, margin - PYRAMID_BORDER, side + reach + margin)
            for patch, moved, side in zip((px, py), shift, self.size, strict=True)
        )
        row, across = Func("row"), over(PATCH)
        row[y, *outer] = hl.u32(0)
        row[y, *outer] += hl.u32(self.level[left + across.x, top + y, frame])
        usual = hl.select(
            self.by_rows, hl.f32(row[y, *outer]) / PATCH, hl.f32(self.level[left, top, frame])
        )
        window[x, y, *outer] = (hl.f32(self.level[left + x, top + y, frame]) - usual) * self.gains[
            frame
        ]

        row.compute_at(window, y).update().atomic().vectorize(across.x)
        return window.store_in(STACK).bound(x, -margin, ROW).vectorize(x, 8).unroll(x)

    def _gradients(self) -> Func:
        """(x, y, px, py) the blurred reference and its slopes in x and y."""
        wide, known = Func("wide"), Func("known")

        def filtered(taps: np.ndarray, values: list[Expr]) -> Expr:
            return total([float(t) * v for t, v in zip(taps, values, strict=True) if abs(t) > 1e-9])

        row = [self.reference[x + n, y, px, py] for n in TAPS]
        wide[x, y, px, py] = filtered(SMOOTH, row), filtered(SLOPE, row)
        smooth, slope = ([wide[x, y + n, px, py][part] for n in TAPS] for part in range(2))
        known[x, y, px, py] = (
            filtered(SMOOTH, smooth),
            filtered(SMOOTH, slope),
            filtered(SLOPE, smooth),
        )
        for stage in (wide, known):
            stage.compute_at(self.patch).store_in(STACK).vectorize(x, PATCH)
        return known

    def _match(self, whole: Sequence[Expr], energy: Expr, searches: Expr) -> Func:
        """(px, py, f) the whole shift of least squared difference, if it clearly beats none."""
        match, side = Func("match"), 2 * SEARCH + 1
        # The third axis has one step, inside the condition, at which to compute what shifts share.
        r = hl.RDom([hl.Range(-SEARCH, side), hl.Range(-SEARCH, side), hl.Range(0, 1)])
        r.where(searches)
        once, each_shift = hl.LoopLevel(match, r.z), hl.LoopLevel(match, r.x)
        window = self._window("searched", whole, f, [px, py, f], SEARCH).compute_at(once)
        difference = window[x + i, y + j, px, py, f] - self.reference[x, y, px, py]
        difference = hl.select(self.unclipped[x, y, px, py, f], difference, 0.0)
        sums = _sums([difference, square(difference)], [i, j, px, py, f], each_shift)
        first, second = (sums[r.x, r.y + r.z, px, py, f][n] for n in range(2))
        # What a shift of under a pixel would cost anyway. The ramp breaks ties of one length.
        counted = hl.f32(self.unclipped[x, y, px, py, f])
        shared = _sums([energy * counted, counted], [px, py, f], once)[px, py, f]
        slack = shared[0] / 2 + LEAST_ENERGY
        length = np.hypot(*(np.indices((side, side)) - SEARCH))
        penalty = table(1 + SHIFT_PENALTY * length + 1e-4 * np.arange(side**2).reshape(side, side))
        squares = hl.max(second - square(first) / hl.max(shared[1], 1.0), 0.0)
        cost = (squares + slack) * penalty[r.x + SEARCH, r.y + SEARCH]
        match[px, py, f] = 0.0, 0.0, 1e30
        best = [hl.f32(match[px, py, f][n]) for n in range(3)]
        candidate = hl.f32(r.x), hl.f32(r.y), cost
        match[px, py, f] = tuple(
            hl.select(cost < best[2], new, old) for new, old in zip(candidate, best, strict=True)
        )

        match.compute_at(self.frame).update().unscheduled()
        return match

    def _shown(self, shift: Sequence[Expr]) -> Func:
        """(pixel, axis, px, py, f) 1 for a column or row that both frames show, else 0.

        A pixel next to the edge has read mirrored ones through the blur, so it does not count.
        """
        shown, last = Func("shown"), hl.f32(hl.mux(c, self.size) - 2)
        own = hl.f32(PATCH * hl.mux(c, [px, py]) + k)
        moved = own + hl.mux(c, shift)
        shown[k, c, px, py, f] = hl.f32((hl.min(own, moved) >= 1) & (hl.max(own, moved) <= last))
        return shown.compute_at(self.frame).bound(c, 0, 2).vectorize(k, PATCH).unroll(c)

    def _resampled(self, shift: Sequence[Expr], rest: Sequence[Expr]) -> Expr:
        """The frame's patch at pixel (x, y), blurred and moved by a whole shift and the rest."""
        window = self._window("window", shift, f, [px, py, f], RADIUS).compute_at(self.frame)
        bells, wide = Func("bells"), Func("wide_window")
        distance = hl.f32(k - RADIUS) - hl.mux(c, rest)
        bells[k, c, px, py, f] = hl.fast_exp(square(distance) * (-0.5 / SIGMA**2))
        across, down = ([bells[n + RADIUS, axis, px, py, f] for n in TAPS] for axis in range(2))
        unit = 1 / (total(across) * total(down))
        wide[x, y, px, py, f] = total(
            [tap * unit * window[x + n, y, px, py, f] for tap, n in zip(across, TAPS, strict=True)]
        )

        bells.compute_at(self.frame).bound(k, 0, 8).bound(c, 0, 2).vectorize(k).unroll(c)
        wide.compute_at(self.frame).store_in(STACK).vectorize(x, PATCH)
        return total([tap * wide[x, y + n, px, py, f] for tap, n in zip(down, TAPS, strict=True)])

    def result(self, *patch_and_frame: Expr) -> Measurement:
        sums = (self.sums[patch_and_frame][n] for n in range(14))
        pixels, sx, sy, xx, xy, yy, at_x, at_y, error, pull_x, pull_y, squares, *start = sums
        # A change of brightness is fitted alongside the shift.
        count = hl.max(pixels, 1.0)
        mean, mx, my = error / count, sx / count, sy / count
        squares = squares - error * mean
        unit = 1 / hl.max(xx + yy, squares / MOST_RESIDUAL, LEAST_ENERGY)
        xx, xy, yy = ((value * unit) for value in (xx - sx * mx, xy - sx * my, yy - sy * my))
        damped = Symmetric(hl.max(xx, 0.0), xy, hl.max(yy, 0.0)).plus(DAMPING)
        pull = (pull_x - sx * mean) * unit, (pull_y - sy * mean) * unit
        plain = damped.solve(*pull)
        left = hl.max(squares * unit - plain[0] * pull[0] - plain[1] * pull[1], 0.0)

        # Noise adds to the gradients' structure tensor. Unless it is subtracted, every step falls
        # short and its precision is overstated.
        trace = damped.xx + damped.yy
        gap = hl.sqrt(square(damped.xx - damped.yy) + 4 * square(damped.xy))
        least = hl.max((trace - gap) / 2, DAMPING)
        noise = hl.min(left * NOISE_GRADIENT, least * MOST_NOISE)
        step = [hl.clamp(value, -MAX_STEP, MAX_STEP) for value in damped.plus(-noise).solve(*pull)]
        # (D - n) D^-1 (D - n), where the inverse of D is its trace less D, over its determinant.
        share = square(noise) / (least * (trace - least))
        weight = hl.max(pixels / PIXELS_PER_SAMPLE - 3, 0.0) / (left + DAMPING)
        precision = Symmetric(*(entry * (1 - share) * weight for entry in damped))
        return Measurement(
            [start[axis] + step[axis] for axis in range(2)],
            precision.plus((share * trace - 2 * noise) * weight),
            (at_x * unit, at_y * unit),
            pixels / PATCH**2,
        )
