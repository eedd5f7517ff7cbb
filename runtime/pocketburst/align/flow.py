"""Motion from the reference to every other frame, coarse to fine.

Each level is cut into panels, and a panel depends only on the one above it. So the motion at a
place is the same whatever else is computed, and a crop needs only the panels under it.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pocketburst.align.pyramid import Pyramids
from pocketburst.burst.frame import Floats, Rect
from pocketburst.burst.squares import Ints, Squares, within
from pocketburst.graphs.bundle import Bundle
from pocketburst.graphs.contract import ALIGN_FRAMES, ALIGN_MARGINS, BLOCK, PANEL, PATCH
from pocketburst.pipeline.spans import stage

PANEL_SIDE = PANEL * PATCH
PANEL_BLOCKS = PANEL_SIDE // BLOCK
# Levels that fit one panel start furthest from the answer, so they repeat,
TOP_ROUNDS = 3
# until no patch moves by more than this many pixels: at level 0, and at those that only guide it.
SETTLED, NEAR_ENOUGH = 0.1, 0.5
# The lowest levels hold nearly all panels. They search only where the predicted motion bends by
# more than this many pixels from patch to patch, as at the edge of a near object.
LOW_LEVELS, TORN = 2, 2.0
# A task aligns several panels at once, since threads hand the interpreter lock back and forth at
# each of numpy's calls. A level is still cut into this many tasks or more.
MOST_PANELS, LEAST_TASKS = 6, 8

COARSE, FINE = "align_coarse", "align_fine"

Mapper = Callable[..., Iterable]

_PATCHES = np.indices((PANEL, PANEL))[::-1].reshape(2, -1).T[:, None] * PATCH


def _panels(field: Floats, side: int) -> Floats:
    """(rows, columns, F, 2) -> a view of it as (panel column, panel row, side, side, F, 2)."""
    squares = field.reshape(len(field) // side, side, -1, side, *field.shape[2:])
    return squares.transpose(2, 0, 1, 3, 4, 5)


def _torn(motion: Floats) -> NDArray[np.bool_]:
    """(N, 8, 8, f, 2) -> (N,)."""
    down, across = (np.abs(np.diff(motion, 2, axis)).max((1, 2, 3, 4)) for axis in (1, 2))
    return np.maximum(down, across) > TORN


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
        self.done: list[set[tuple[int, int]]] = [set() for _ in self.sizes]

    @stage("align")
    def compute(self, areas: Iterable[Rect], mapper: Mapper = map, level: int = 0) -> None:
        """Aligns the panels of a level that lie under some areas, given in its blocks."""
        wanted: set[tuple[int, int]] = set()
        for area in areas:
            columns, rows = (set((run // PANEL_BLOCKS).tolist()) for run in self._runs(area, level))
            wanted.update(product(columns, rows))
        for at in reversed(range(level, len(self.sizes))):
            missing = sorted(
                {(x >> at - level, y >> at - level) for x, y in wanted} - self.done[at]
            )
            size = min(len(missing) // LEAST_TASKS + 1, MOST_PANELS)
            tasks = [np.array(missing[i : i + size]) for i in range(0, len(missing), size)]
            list(mapper(partial(self._align, at), tasks))
            self.done[at].update(missing)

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
    def _align(self, level: int, places: Ints) -> None:
        """Fills in the panels at (N, 2) columns and rows."""
        frames, is_top = len(self.exposures), level + 1 == len(self.sizes)
        if is_top:
            above = np.zeros((1, PANEL, PANEL, frames, 2), np.float32)
        else:
            above = _panels(self.fields[level + 1], PANEL)[*places.T]
        flow = _panels(self.fields[level], PANEL_BLOCKS)
        for first in range(1, frames, ALIGN_FRAMES):
            group = slice(first, first + ALIGN_FRAMES)
            predicted = 2 * above[..., group, :]
            search = _torn(predicted) | (is_top or level >= LOW_LEVELS)
            for name, chosen in ((COARSE, search), (FINE, ~search)):
                if chosen.any():
                    found = self._settled(name, level, places[chosen], group, predicted[chosen])
                    flow[*places[chosen].T, :, :, group] = found

    def _settled(
        self, name: str, level: int, places: Ints, group: slice, predicted: Floats
    ) -> Floats:
        """`_refine`, repeated at the top levels. A round after a short move needs no search."""
        found = self._refine(name, level, places, group, predicted)
        across, down = -(-self.sizes[level] // PATCH)
        for _ in range(TOP_ROUNDS - 1 if level >= self.overview else 0):
            again = found.reshape(1, PANEL, 2, PANEL, 2, -1, 2).mean((2, 4))
            moved = np.abs(again - predicted)[0, :down, :across].max()
            if moved <= (NEAR_ENOUGH if level else SETTLED):
                break
            name, predicted = COARSE if moved > TORN else FINE, again
            found = self._refine(name, level, places, group, predicted)
        return found

    def _refine(
        self, name: str, level: int, places: Ints, group: slice, predicted: Floats
    ) -> Floats:
        """One call for each panel: (N, 8, 8, f, 2) of patches -> (N, 16, 16, f, 2) of blocks."""
        margin, size = ALIGN_MARGINS[name], self.sizes[level]
        side, count = PATCH + 2 * margin, predicted.shape[3]
        motion = np.zeros((len(places), PANEL * PANEL, ALIGN_FRAMES, 2), np.float32)
        motion[:, :, :count] = predicted.reshape(len(places), -1, count, 2)
        whole = np.rint(motion)
        corners = _PATCHES + places[:, None, None] * PANEL_SIDE
        moved = corners + whole.astype(int)
        # A pixel next to the edge has read mirrored ones through the blur.
        inside = within(corners - 1, PATCH, size[:, None] - 2)
        inside = (inside & within(moved - 1, PATCH, size[:, None] - 2)).astype(np.float32)
        present = (corners < size).all((2, 3))
        squares = Squares(self.pyramids.levels[level], side)

        def cut(frames: slice, at: Ints) -> Floats:
            planes = np.arange(len(self.exposures))[frames]
            counts = squares.take(at[present, : len(planes)] - margin, planes)
            light = self.pyramids.light(counts, frames, self.exposures[frames])
            shape = (*at.shape[:3], side, side)
            if light.size == math.prod(shape):
                return light.reshape(shape)
            padded = np.zeros(shape, np.float32)  # For patches past the edge, and missing frames.
            padded[present, : len(planes)] = light
            return padded

        reference, windows = cut(slice(1), corners)[:, :, 0], cut(group, moved)
        graph, calls = self.bundle.graph(name), (reference, windows, inside, whole, motion - whole)
        flow = np.stack([graph(*inputs)[0][:count] for inputs in zip(*calls, strict=True)])
        return flow.transpose(0, 2, 1, 3).reshape(-1, PANEL_BLOCKS, PANEL_BLOCKS, count, 2)
