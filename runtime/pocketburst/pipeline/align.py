"""Motion from the reference to every other frame, coarse to fine, and the frames' brightness.

A motion field is (F, MOTION_FIELDS, rows, columns), with x and y in its level's pixels.
Its buffer covers only the panels that were aligned, so a kernel refuses to read anywhere else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import Frame, Rect
from pocketburst.files.threads import Mapper
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    MOTION_FIELDS,
    PANEL_BLOCKS,
    PYRAMID_BORDER,
    THUMBNAIL_FIELDS,
    TOP_ROUNDS,
    TOP_SIDE,
    VIEW_FIELDS,
)
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.spans import stage

PANEL_SIDE = PANEL_BLOCKS * BLOCK_CELLS
_INSIDE = np.s_[:, PYRAMID_BORDER:-PYRAMID_BORDER, PYRAMID_BORDER:-PYRAMID_BORDER]
_CORNER = -PYRAMID_BORDER, -PYRAMID_BORDER


def level_sizes(frame: Frame) -> list[tuple[int, int]]:
    """Height and width of each level of a pyramid, each half of the last."""
    sizes: list[tuple[int, int]] = []
    height, width = frame.mosaic.shape
    while not sizes or max(height, width) > TOP_SIDE:
        height, width = (height + 1) // 2, (width + 1) // 2
        sizes.append((height, width))
    return sizes


def build_pyramids(
    frames: Sequence[Frame], calibrations: Buffer, exposures: Buffer, mapper: Mapper
) -> list[Buffer]:
    """Levels of (F, h, w) counts with a border."""
    shapes = [
        (len(frames), *(n + 2 * PYRAMID_BORDER for n in size)) for size in level_sizes(frames[0])
    ]
    levels = [Buffer.empty(shape, *_CORNER, dtype=np.uint16) for shape in shapes]

    @stage("pyramids")
    def fill(index: int) -> None:
        finer = records.mosaic(frames[index]).array[None]
        light = calibrations[index], float(exposures.array[index])
        for level in levels:
            coarser = level.array[index : index + 1]
            run("halve", Buffer(finer), *light, Buffer(coarser, *_CORNER))
            finer = coarser[_INSIDE]

    list(mapper(fill, range(len(frames))))
    return levels


def _size(level: Buffer) -> tuple[int, int]:
    """Height and width without the border."""
    _, height, width = level.array.shape
    return height - 2 * PYRAMID_BORDER, width - 2 * PYRAMID_BORDER


def _no_motion(frames: int, panels: Rect) -> Buffer:
    x, y, width, height = (PANEL_BLOCKS * n for n in panels)
    return Buffer(np.zeros((frames, MOTION_FIELDS, height, width), np.float32), y, x)


class Light(NamedTuple):
    """How the light differs between the frames, on an overview of (h, w) pixels.

    Attributes:
        views: (F, VIEW_FIELDS, h, w) the frames in the reference's view.
        exposures: (F,) light in each frame, relative to the reference.
        bands: (F, 3, h) the log of each frame's bands of flicker.
        lit: (h, w) how much of the bands each place has.
        uneven: (F, h, w) smooth gains across the view, on top of all those.
    """

    views: Buffer
    exposures: Buffer
    bands: Buffer
    lit: Buffer
    uneven: Buffer


@dataclass(frozen=True)
class CoarseAlignment:
    """What is known once the overview, the finest level that fits one panel, has been aligned.

    Attributes:
        levels: The pyramids' levels below the overview.
        motion: At the overview's level.
        flickers: Whether the alignment has to ignore bands.
    """

    levels: Sequence[Buffer]
    calibrations: Buffer
    motion: Buffer
    flickers: bool
    light: Light

    def refined(self, area: Rect, mapper: Mapper = map) -> Buffer:
        """The motion at level 0 under an area of blocks, as far as that is inside the frame."""
        motion = self.motion
        for number in reversed(range(len(self.levels))):
            last_y, last_x = ((side - 1) // BLOCK_CELLS for side in _size(self.levels[0]))
            left, right, top, bottom = (
                min(max(block, 0), last) // PANEL_BLOCKS >> number
                for start, count, last in (
                    (area.x, area.width, last_x),
                    (area.y, area.height, last_y),
                )
                for block in (start, start + count - 1)
            )
            panels = Rect(left, top, right + 1 - left, bottom + 1 - top)
            motion = self._aligned(number, panels, motion, mapper)
        return motion

    def _aligned(self, number: int, panels: Rect, above: Buffer, mapper: Mapper) -> Buffer:
        motion = _no_motion(len(self.light.exposures.array), panels)
        inputs = self.levels[number], self.calibrations, self.light.exposures, above, number, False

        @stage("align")
        def align_row(row: int) -> None:
            part = motion.array[1:, :, row * PANEL_BLOCKS :][:, :, :PANEL_BLOCKS]
            top, left = motion.origin
            run("align", *inputs, self.flickers, Buffer(part, 1, 0, top + row * PANEL_BLOCKS, left))

        list(mapper(align_row, range(panels.height if len(motion.array) > 1 else 0)))
        return motion


def align_coarsely(frames: Sequence[Frame], mapper: Mapper = map) -> CoarseAlignment:
    """The reference comes first."""
    sizes, count = level_sizes(frames[0]), len(frames)
    calibrations, shading = records.calibrations(frames), records.shading(frames[0])
    finest, size = next((n, size) for n, size in enumerate(sizes) if max(size) <= PANEL_SIDE)

    thumbnails = Buffer.empty((count, THUMBNAIL_FIELDS, *size))

    @stage("exposure")
    def shrink(index: int) -> None:
        run("thumbnail", records.mosaic(frames[index]), calibrations[index], thumbnails[index])

    @stage("exposure")
    def measure_exposures(motion: Buffer, is_aligned: bool) -> tuple[Buffer, Buffer]:
        views = Buffer.empty((count, VIEW_FIELDS, *size))
        run("overview", thumbnails, calibrations, shading, motion, views)
        return views, run("exposures", views, calibrations, is_aligned, Buffer.empty((count,)))

    list(mapper(shrink, range(count)))
    still = _no_motion(count, Rect(0, 0, 1, 1))
    _, rough = measure_exposures(still, False)
    levels = build_pyramids(frames, calibrations, rough, mapper)

    def align_top(flickers: bool) -> tuple[Buffer, tuple[Buffer, Buffer, Buffer, Buffer], bool]:
        """The last result says whether there may be bands of flicker.

        If the alignment has ignored bands, it says whether there certainly are.
        """
        motion, bands, lit = still, Buffer.empty((count, 3, size[0])), Buffer.empty(size)
        with stage("align"):
            for number in reversed(range(finest, len(levels))):
                for turn in range(TOP_ROUNDS if count > 1 else 0):
                    guess, motion = motion, _no_motion(count, Rect(0, 0, 1, 1))
                    inputs = levels[number], calibrations, rough, guess, number, turn > 0
                    run("align", *inputs, flickers, motion.part(1))
        views, exposures = measure_exposures(motion, True)
        with stage("exposure"):
            verdicts = run("find_bands", views, exposures, bands, lit, Buffer(np.zeros(2, "i4")))
        return motion, (views, exposures, bands, lit), bool(verdicts.array[int(flickers)])

    motion, seen, flickers = align_top(False)
    if flickers:
        banded_motion, banded, flickers = align_top(True)
        if flickers:  # Ignoring bands costs the alignment evidence, so they have to be confirmed.
            motion, seen = banded_motion, banded
    with stage("exposure"):
        uneven = run("uneven", *seen, Buffer.empty((count, *size)))
    return CoarseAlignment(levels[:finest], calibrations, motion, flickers, Light(*seen, uneven))
