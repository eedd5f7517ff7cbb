"""Motion from the reference to every other frame, coarse to fine.

Each level is cut into panels, and a panel depends only on the one above it. So the motion at a
place is the same whatever else is computed, and a crop needs only the panels under it.
"""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from pocketburst.align.gather import Ints, Squares, within
from pocketburst.align.pyramid import Pyramids
from pocketburst.burst.frame import Floats, Rect
from pocketburst.graphs.bundle import Bundle
from pocketburst.graphs.contract import ALIGN_FRAMES, ALIGN_MARGINS, BLOCK, PANEL, PATCH
from pocketburst.profile.spans import stage

PANEL_SIDE = PANEL * PATCH
PANEL_BLOCKS = PANEL_SIDE // BLOCK
# Levels that fit one panel start furthest from the answer, so they repeat,
TOP_ROUNDS = 3
# until no patch moves by more than this many pixels: at level 0, and at those that only guide it.
SETTLED, NEAR_ENOUGH = 0.1, 0.5
# The lowest levels hold nearly all panels. They search only where the predicted motion bends by
# more than this many pixels from patch to patch, as at the edge of a near object.
LOW_LEVELS, TORN = 2, 2.0

Panel = tuple[int, int, int]  # Level, column, row.
Mapper = Callable[..., Iterable]

_PATCHES = np.indices((PANEL, PANEL))[::-1].transpose(1, 2, 0)[:, :, None] * PATCH


def _part(field: Floats, panel: Panel, side: int) -> Floats:
    _, column, row = panel
    return field[row * side : (row + 1) * side, column * side : (column + 1) * side]


def _is_torn(motion: Floats) -> bool:
    return any(np.abs(np.diff(motion, 2, axis)).max() > TORN for axis in (0, 1))


class Flow:
    """The motion of a burst whose first frame is the reference.

    Attributes:
        exposures: (F,) light in each frame relative to the reference.
        overview: The finest level that fits one panel.
    """

    def __init__(self, pyramids: Pyramids, exposures: Floats, bundle: Bundle) -> None:
        self.pyramids = pyramids
        self.exposures = exposures
        self.bundle = bundle
        self.sizes = [np.array(level.shape[:0:-1]) for level in pyramids.levels]
        self.overview = next(i for i, size in enumerate(self.sizes) if size.max() <= PANEL_SIDE)
        # Each is (rows, columns, F, 2): x and y for every block and frame, in its level's pixels.
        self.fields = [
            np.zeros((*-(-size[::-1] // PANEL_SIDE) * PANEL_BLOCKS, len(exposures), 2), np.float32)
            for size in self.sizes
        ]
        self.done: set[Panel] = set()

    @stage("align")
    def compute(self, areas: Iterable[Rect], mapper: Mapper = map, level: int = 0) -> None:
        """Aligns the panels of a level that lie under some areas, given in its blocks."""
        wanted: set[tuple[int, int]] = set()
        for area in areas:
            columns, rows = (set((run // PANEL_BLOCKS).tolist()) for run in self._runs(area, level))
            wanted.update(product(columns, rows))
        for up in reversed(range(len(self.sizes) - level)):
            missing = {(level + up, x >> up, y >> up) for x, y in wanted} - self.done
            list(mapper(self._align, sorted(missing)))
            self.done |= missing

    def blocks(self, area: Rect, level: int = 0) -> Floats:
        """(height, width, F, 2) for a computed area. Blocks outside the frame take the nearest."""
        columns, rows = self._runs(area, level)
        return self.fields[level][rows[:, None], columns]

    def finish(self) -> None:
        """Frees the pyramids, a third of the frames' size. Nothing more can be computed."""
        self.pyramids.levels.clear()

    def _runs(self, area: Rect, level: int) -> tuple[Ints, Ints]:
        """An area's columns and rows of blocks, each held within the level."""
        last_x, last_y = (self.sizes[level] - 1) // BLOCK
        return (
            np.arange(area.x, area.x + area.width).clip(0, last_x),
            np.arange(area.y, area.y + area.height).clip(0, last_y),
        )

    @stage("align")
    def _align(self, panel: Panel) -> None:
        level, frames = panel[0], len(self.exposures)
        flow = _part(self.fields[level], panel, PANEL_BLOCKS)
        is_top = level + 1 == len(self.sizes)
        if is_top:
            above = np.zeros((PANEL, PANEL, frames, 2), np.float32)
        else:
            above = _part(self.fields[level + 1], panel, PANEL)
        repeats = TOP_ROUNDS - 1 if level >= self.overview else 0
        across, down = -(-self.sizes[level] // PATCH)
        for first in range(1, frames, ALIGN_FRAMES):
            group = slice(first, first + ALIGN_FRAMES)
            predicted = 2 * above[:, :, group]
            search = is_top or level >= LOW_LEVELS or _is_torn(predicted)
            name = "align_coarse" if search else "align_fine"
            found = self._refine(name, panel, group, predicted)
            for _ in range(repeats):
                again = found.reshape(PANEL, 2, PANEL, 2, -1, 2).mean((1, 3))
                moved = np.abs(again - predicted)[:down, :across].max()
                if moved <= (NEAR_ENOUGH if level else SETTLED):
                    break
                found, predicted = self._refine(name, panel, group, again), again
            flow[:, :, group] = found

    def _refine(self, name: str, panel: Panel, group: slice, predicted: Floats) -> Floats:
        """One call of a graph: (8, 8, f, 2) motion of patches -> (16, 16, f, 2) of blocks."""
        level, column, row = panel
        margin, size = ALIGN_MARGINS[name], self.sizes[level]
        side, count = PATCH + 2 * margin, predicted.shape[2]
        motion = np.zeros((PANEL, PANEL, ALIGN_FRAMES, 2), np.float32)
        motion[:, :, :count] = predicted
        whole = np.rint(motion)
        origin = np.array([column, row]) * PANEL_SIDE
        corners = _PATCHES + origin
        moved = corners + whole.astype(int)
        # A pixel next to the edge has read mirrored ones through the blur.
        inside = within(corners - 1, PATCH, size[:, None] - 2)
        inside = inside & within(moved - 1, PATCH, size[:, None] - 2)
        across, down = -((origin - size) // PATCH)
        squares = Squares(self.pyramids.levels[level], side)

        def cut(frames: slice, at: Ints) -> Floats:
            """Zeros stand for patches past the level's edge and for missing frames."""
            light = np.zeros((*at.shape[:3], side, side), np.float32)
            planes = np.arange(len(self.exposures))[frames]
            present = np.s_[:down, :across, : len(planes)]
            counts = squares.take(at[present] - margin, planes)
            self.pyramids.light(counts, frames, self.exposures[frames], light[present])
            return light

        reference, windows = cut(slice(1), corners)[:, :, 0], cut(group, moved)
        inputs = reference, windows, inside.astype(np.float32), whole, motion - whole
        (flow,) = self.bundle.graph(name)(*(x.reshape(-1, *x.shape[2:]) for x in inputs))
        return flow[:count].transpose(1, 0, 2).reshape(PANEL_BLOCKS, PANEL_BLOCKS, count, 2)
