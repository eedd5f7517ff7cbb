"""Refines the motion from the reference to other frames at one level of their pyramids.

Patches measured on their own are noisy, so each panel of patches gets one robust affine motion. A
neighbourhood, and then a single patch, departs from it only where its evidence is significant. A
panel depends only on the one above it, so the motion at a place is the same whatever else is
computed, and a crop needs only the panels under it.
"""

from collections.abc import Sequence

import halide as hl
import numpy as np

from pocketburst.kernels.layout import MOTION_FIELDS, PANEL, PANEL_BLOCKS, PATCH, TOP_SIDE
from pocketburst_kernels.common import (
    bx,
    by,
    c,
    eliminate,
    f,
    i,
    j,
    over,
    square,
    table,
    total,
    whole_multiples,
    x,
    xi,
    y,
    yi,
)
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
from pocketburst_kernels.measure import Measure, px, py
from pocketburst_kernels.pyramid import level_size
from pocketburst_kernels.sensor import BRACKET_STEP, Calibration
from pocketburst_kernels.symmetric import Symmetric

# The lowest levels hold nearly all panels. They search only where the predicted motion bends by
# more than this many pixels from patch to patch, as at the edge of a near object.
LOW_LEVELS, TORN = 2, 2.0
IS_TORN = 2  # The field of a motion that says so, after x and y.
CLIPPING_GREY = 0.6  # From this share of its white, a bracket's longer frame has clipped in green.
PRIOR_PRECISION = 0.5  # The inverse variance of the predicted motion, per square pixel.
RADIUS = PANEL * PATCH / 2  # Positions in a panel are in units of this.
# Plausible stretch and shear, and rotation, between two frames of a burst.
STRETCH_SD, ROTATION_SD = 0.001, 0.05
ROUNDS = 3
OUTLIER = 6.0  # Squared standard deviations at which a patch's weight in the robust fit is halved.
# Squared standard deviations at which half of a patch's departure from the fit is kept.
SIGNIFICANT = 50.0

# The unknowns are two stretches, shear, rotation and two shifts. These give each one's part in the
# motion, as (axis, [x, y, 1, the measured motion], unknown); the seventh is the right-hand side.
UNKNOWNS = 6
_MODES = np.zeros((2, 4, 8))
_MODES[0, 0, 0] = _MODES[1, 1, 1] = _MODES[0, 1, 2] = _MODES[1, 0, 2] = _MODES[1, 0, 3] = 1
_MODES[0, 1, 3] = -1
_MODES[0, 2, 4] = _MODES[1, 2, 5] = _MODES[:, 3, UNKNOWNS] = 1
_PRIOR_SD = np.array([STRETCH_SD] * 2 + [STRETCH_SD / 2, ROTATION_SD / 2] + [np.inf] * 2)
_RIDGE = np.eye(UNKNOWNS, 8) * (_PRIOR_SD[:, None] * RADIUS) ** -2

ux, uy = hl.Var("ux"), hl.Var("uy")  # A panel's column and row. Within it, x and y are patches.
PANEL_OF_FRAME = f, ux, uy


def _centre(number: Expr, count: int) -> Expr:
    return (hl.f32(number) + 0.5) * (2 / count) - 1


def _believed(precision: Symmetric, motion: Sequence[Expr]) -> list[Expr]:
    odds = square(hl.min(precision.distance(*motion) / SIGNIFICANT, 100.0))
    return [value * odds / (1 + odds) for value in motion]


def _affine(fit: Func, point: Sequence[Expr]) -> list[Expr]:
    """The motion at a point of the panel, by a solved system."""
    unknown = [
        fit[UNKNOWNS, n, *PANEL_OF_FRAME] / fit[n, n, *PANEL_OF_FRAME] for n in range(UNKNOWNS)
    ]
    terms = *point, 1.0
    return [
        total([float(m) * unknown[n] * terms[t] for (t, n), m in np.ndenumerate(modes) if m])
        for modes in _MODES[:, :3, :UNKNOWNS]
    ]


class _Panel:
    """Makes the stages that hold something for each patch of one panel in one frame."""

    def __init__(self, at: hl.LoopLevel) -> None:
        self.at = at

    def patches(self, name: str, values: Sequence[Expr]) -> list[Expr]:
        stage = Func(name)
        stage[x, y, *PANEL_OF_FRAME] = tuple(values)
        stage.compute_at(self.at).bound(x, 0, PANEL).bound(y, 0, PANEL).vectorize(x)
        return [stage[x, y, *PANEL_OF_FRAME][n] for n in range(len(values))]

    def moved(self, values: Sequence[Expr], column: Expr, row: Expr) -> list[Expr]:
        stage = Func("reader")
        stage[x, y, *PANEL_OF_FRAME] = tuple(values)
        return [stage[column, row, *PANEL_OF_FRAME][n] for n in range(len(values))]

    def sums(self, values: Sequence[Expr]) -> list[Expr]:
        sums, r = Func("panel_sums"), over(PANEL, PANEL)
        terms = self.moved(values, r.x, r.y)
        sums[PANEL_OF_FRAME] = (0.0,) * len(values)
        sums[PANEL_OF_FRAME] = tuple(sums[PANEL_OF_FRAME][n] + t for n, t in enumerate(terms))
        sums.compute_at(self.at).update().atomic().vectorize(r.x)
        return [sums[PANEL_OF_FRAME][n] for n in range(len(values))]

    def pooled(self, values: Sequence[Expr]) -> list[Expr]:
        """Sums under a Gaussian of one patch."""
        bell = table(np.exp(-0.5 * np.subtract.outer(range(PANEL), range(PANEL)) ** 2.0))
        for axis in (y, x):
            r, pooled = over(PANEL), Func("pooled")
            terms = self.moved(values, *((x, r.x) if axis is y else (r.x, y)))
            here = x, y, *PANEL_OF_FRAME
            pooled[here] = (0.0,) * len(values)
            pooled[here] = tuple(pooled[here][n] + bell[axis, r.x] * t for n, t in enumerate(terms))
            pooled.compute_at(self.at).vectorize(x, PANEL).update().vectorize(x, PANEL)
            values = [pooled[here][n] for n in range(len(values))]
        return list(values)

    def fit(self, point: Sequence[Expr], motion: Sequence[Expr], weight: Symmetric) -> Func:
        """(column, row) of the normal equations, reduced to a diagonal and a right-hand side."""
        modes, system, r = table(_MODES), Func("system"), over(PANEL, PANEL)
        *point, u, v, xx, xy, yy = self.moved([*point, *motion, *weight], r.x, r.y)

        def parts(unknown: Expr) -> list[Expr]:
            return [
                total([modes[unknown, n, axis] * term for n, term in enumerate((*point, 1.0, own))])
                for axis, own in enumerate((u, v))
            ]

        pulls = Symmetric(xx, xy, yy).times(*parts(j))
        terms = *point, 1.0
        rows = [
            total(
                [float(m) * terms[t] * pulls[axis] for (axis, t), m in np.ndenumerate(modes) if m]
            )
            for modes in _MODES[:, :3, :UNKNOWNS].transpose(2, 0, 1)
        ]
        system[j, i, *PANEL_OF_FRAME] = table(_RIDGE)[j, i]
        system[j, i, *PANEL_OF_FRAME] += hl.mux(i, rows)

        eliminate(system, UNKNOWNS, *PANEL_OF_FRAME)

        system.compute_at(self.at).bound(j, 0, 8).bound(i, 0, UNKNOWNS).vectorize(j).unroll(i)
        system.update(0).reorder(j, i, r.x, r.y).vectorize(j).unroll(i)
        system.update(1).unscheduled()
        return system


@kernel(hot=True)
def align(
    level: Words3,
    calibrations: Floats2,
    exposures: Floats1,
    guess: Floats4,
    number: Int,
    is_repeat: Int,
    flickers: Int,
) -> Func:
    """(block x, block y, field, frame) motion in the level's pixels, for whole panels.

    Args:
        level: (x, y, frame) with its border. Frame 0 is the reference.
        guess: The motion at the level above or, if `is_repeat`, at this one.
        number: Of the level.
        flickers: Whether the frames may have bands, which would pass for vertical motion.
    """
    motion, size = Func("motion"), level_size(level)
    panel, each_frame = hl.LoopLevel(motion, ux), hl.LoopLevel(motion, f)
    gains, predicted = Func("gains"), Func("predicted")
    spans = Calibration(calibrations, 0).span / Calibration(calibrations, f).span
    gains[f] = spans / exposures[f]
    reference, limits = Calibration(calibrations, 0), Func("limits")
    limit = reference.mean_black + CLIPPING_GREY * reference.span / exposures[f]
    limits[f] = hl.select(exposures[f] * BRACKET_STEP > 1, limit, 1e9)
    ratio = hl.select(is_repeat != 0, 2, 1)
    blocks = [
        (ratio * px + dx * (ratio - 1), ratio * py + dy * (ratio - 1))
        for dx in range(2)
        for dy in range(2)
    ]
    predicted[px, py, f] = tuple(
        total([guess[*block, axis, f] for block in blocks]) * (0.5 / hl.f32(ratio))
        for axis in range(2)
    )

    is_high = (number >= LOW_LEVELS) | (hl.max(*size) <= 2 * TOP_SIDE)
    searches = is_high | (guess[*blocks[0], IS_TORN, f] > 0)
    measure = Measure(level, size, gains, limits, predicted, searches, flickers != 0)

    # A patch past the level's edge has no evidence, and so keeps its prediction.
    stages, patch = _Panel(each_frame), (PANEL * ux + x, PANEL * uy + y)
    last = [(side - 1) // PATCH for side in size]
    found = measure.result(*map(hl.min, patch, last), f)
    is_present = hl.f32((patch[0] <= last[0]) & (patch[1] <= last[1]))
    prior = (found.coverage * is_present + 1e-3) * PRIOR_PRECISION
    xx, xy, yy = (entry * is_present for entry in found.precision)
    matrix = Symmetric(hl.max(xx, 0.0), xy, hl.max(yy, 0.0)).plus(prior)
    expected = [predicted[*patch, f][axis] for axis in range(2)]
    change = [(found.motion[axis] - expected[axis]) * is_present for axis in range(2)]
    change = [own - prior * pull for own, pull in zip(change, matrix.solve(*change), strict=True)]
    place = [
        _centre(n, PANEL) + at * is_present / RADIUS
        for n, at in zip((x, y), found.place, strict=True)
    ]
    values = stages.patches("measured", [*matrix, *change, *place, *expected])
    matrix, left, place, expected = Symmetric(*values[:3]), values[3:5], values[5:7], values[7:]

    # Positions and motion are centred on their weighted means, for precision in float32.
    trace = matrix.xx + matrix.yy
    mass, *moments, sum_x, sum_y = stages.sums([trace, *(at * trace for at in place), *expected])
    centre, usual = [moment / mass for moment in moments], (sum_x / PANEL**2, sum_y / PANEL**2)
    point = [place[axis] - centre[axis] for axis in range(2)]
    flow = [expected[axis] + left[axis] - usual[axis] for axis in range(2)]
    values = stages.patches("centred", [*point, *flow])
    point, flow = values[:2], values[2:]
    for _ in range(ROUNDS):
        vote = 1 / (1 + matrix.distance(*left) / OUTLIER)
        weight = Symmetric(*stages.patches("weights", [entry * vote for entry in matrix]))
        fit = stages.fit(point, flow, weight)
        left = [own - fitted for own, fitted in zip(flow, _affine(fit, point), strict=True)]

    left = stages.patches("left", left)
    *around, pull_x, pull_y = stages.pooled([*matrix, *matrix.times(*left)])
    shared = _believed(Symmetric(*around), Symmetric(*around).solve(pull_x, pull_y))
    own = _believed(matrix, [left[axis] - shared[axis] for axis in range(2)])
    local = stages.patches("local", [shared[axis] + own[axis] + usual[axis] for axis in range(2)])

    centres = [_centre(n, PANEL_BLOCKS) - at for n, at in zip((xi, yi), centre, strict=True)]
    field, parts = (
        Func("field"),
        zip(_affine(fit, centres), stages.moved(local, xi // 2, yi // 2), strict=True),
    )
    field[xi, yi, *PANEL_OF_FRAME] = tuple(smooth + own for smooth, own in parts)

    # Each quarter of this panel is the prediction for a whole one at the next level.
    r, bends, is_torn = over(PANEL, PANEL - 2), [], Func("is_torn")
    for axis in range(2):
        for steps in ([(r.x, r.y + n) for n in range(3)], [(r.y + n, r.x) for n in range(3)]):
            line = [
                field[PANEL * x + dx, PANEL * y + dy, *PANEL_OF_FRAME][axis] for dx, dy in steps
            ]
            bends.append(hl.abs(line[0] - 2 * line[1] + line[2]))
    is_torn[x, y, *PANEL_OF_FRAME] = hl.f32(2 * hl.maximum(hl.max(*bends)) > TORN)
    column, row, here = (
        bx % PANEL_BLOCKS,
        by % PANEL_BLOCKS,
        (f, bx // PANEL_BLOCKS, by // PANEL_BLOCKS),
    )
    torn = hl.select(column < PANEL, *(hl.f32(is_torn[n, row // PANEL, *here]) for n in range(2)))
    motion[bx, by, c, f] = hl.mux(c, [*(field[column, row, *here][n] for n in range(2)), torn])

    whole_multiples(motion.output_buffer(), PANEL_BLOCKS)
    motion.tile(bx, by, ux, uy, xi, yi, PANEL_BLOCKS, PANEL_BLOCKS, hl.TailStrategy.RoundUp)
    motion.bound(c, 0, MOTION_FIELDS).reorder(xi, c, yi, f, ux, uy).vectorize(xi).unroll(c)
    motion.never_partition_all()
    gains.compute_root()
    limits.compute_root()
    for stage in (predicted, measure.sums):
        stage.compute_at(panel)
    field.compute_at(each_frame).bound(xi, 0, PANEL_BLOCKS).bound(yi, 0, PANEL_BLOCKS).vectorize(xi)
    is_torn.compute_at(each_frame)
    return motion
