"""Everything that is decided once for a burst, before any tile is merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pocketburst.burst.frame import Frame, Rect
from pocketburst.files.threads import Mapper
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
    CLOUD_FIELDS,
    ESTIMATE_FIELDS,
    LEVEL_FIELDS,
    LEVEL_MOTTLE,
    MOTTLE_REACH,
    PANEL_BLOCKS,
    PLACEMENT_FIELDS,
    PLAIN_LEVELS,
    PROBE_VARIANCE,
    PROBES,
)
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.align import CoarseAlignment, Light, align_coarsely
from pocketburst.pipeline.bad_pixels import without_bad_pixels
from pocketburst.pipeline.merge import Window
from pocketburst.pipeline.spans import stage


@dataclass(frozen=True)
class AlignedBurst:
    """
    Attributes:
        frames: The reference first, with their bad pixels filled.
        motion: (F, MOTION_FIELDS, rows, columns) in cells, for the blocks that were asked for.
        noise: (2, 3) the reference's shot and read variance for R, G and B.
        weights: (F,) inverse noise variances, relative to the reference's.
        highlights: (F,) int32 the frames that fill what the reference has clipped, then -1s.
        levels: The record that `layout.LEVEL_FIELDS` describes.
    """

    frames: Sequence[Frame]
    calibrations: Buffer
    shading: Buffer
    motion: Buffer
    light: Light
    noise: Buffer
    weights: Buffer
    highlights: Buffer
    levels: Buffer

    @cached_property
    def _sources(self) -> list[tuple[Buffer, Buffer]]:
        return [(records.mosaic(f), self.calibrations[i]) for i, f in enumerate(self.frames)]

    @property
    def calibration(self) -> Buffer:
        """The reference's."""
        return self._sources[0][1]

    @property
    def margin(self) -> int:
        """Cells that the removal of colour mottle needs around a tile; 0 if there is none."""
        return MOTTLE_REACH if self.levels.array[LEVEL_MOTTLE] else 0

    @stage("gather")
    def window(self, area: Rect, shift: float = 0.0) -> Window:
        """The samples of an area of blocks, on a grid moved right and down by `shift` pixels."""
        count, rows, columns = len(self.frames), area.height + 2, area.width + 2
        placement = Buffer.empty((count, PLACEMENT_FIELDS, rows, columns), -1, -1)
        _, exposures, bands, lit, uneven = self.light
        known = self.motion, self.calibration, self.shading, exposures, uneven, lit
        run("place", *known, area.x, area.y, shift, placement)
        shape, corner = (count, rows * BLOCK_PIXELS, columns * BLOCK_PIXELS), (-BLOCK_PIXELS,) * 2
        samples = Buffer.empty(shape, *corner, dtype=np.uint16)
        inside = samples.array[:, BLOCK_PIXELS:-BLOCK_PIXELS, BLOCK_PIXELS:-BLOCK_PIXELS]
        shared, reference = (placement, bands, self.levels, self.noise, area.y), samples[0]
        for index, source in enumerate(self._sources):
            run("gather", *source, *shared, index, Buffer(inside[index]) if index else reference)
        for index in self.highlights.array.tolist():
            if index >= 0:
                run("recover_highlights", *self._sources[index], *shared, index, reference)
        return Window(samples, placement, self.weights, self.noise, area.width, area.height)


def _probes(frame: Frame) -> list[Rect]:
    """Evenly spread areas of blocks, all of one size, that do not depend on the crop."""

    def runs(pixels: int) -> list[tuple[int, int]]:
        blocks = pixels // BLOCK_PIXELS
        if blocks < PANEL_BLOCKS:
            return [(0, blocks)]
        panels = blocks // PANEL_BLOCKS
        count = min(panels, PROBES)
        starts = ((2 * n + 1) * panels // (2 * count) * PANEL_BLOCKS for n in range(count))
        return [(start + 1, PANEL_BLOCKS - 2) for start in starts]

    height, width = frame.mosaic.shape
    return [Rect(x, y, w, h) for x, w in runs(width) for y, h in runs(height)]


def _estimate_noise(burst: AlignedBurst, coarse: CoarseAlignment, mapper: Mapper) -> Buffer:
    """What `fit_noise` makes of some probes."""
    areas = _probes(burst.frames[0])
    cloud = np.empty((CLOUD_FIELDS, len(areas), areas[0].height, areas[0].width, 4), np.float32)

    @stage("noise")
    def probe(index: int, area: Rect) -> None:
        window = replace(burst, motion=coarse.refined(area.grown(1))).window(area)
        inputs = window.samples, window.placement, burst.light.exposures, window.noise
        run("probe_noise", *inputs, Buffer(cloud[:, index]))

    list(mapper(probe, range(len(areas)), areas))
    with stage("noise"):
        return run(
            "fit_noise", Buffer(cloud.reshape(CLOUD_FIELDS, -1)), Buffer.empty((ESTIMATE_FIELDS,))
        )


def prepare(
    frames: Sequence[Frame], area: Rect | None = None, in_place: bool = False, mapper: Mapper = map
) -> AlignedBurst:
    """Fills bad pixels, aligns, and measures exposure and noise.

    Args:
        frames: The reference first.
        area: The blocks that windows will be cut from; all by default.
        in_place: Whether bad pixels may be filled in the frames' own arrays.
    """
    frames = without_bad_pixels(frames, in_place, mapper)
    coarse, (height, width) = align_coarsely(frames, mapper), frames[0].mosaic.shape
    area = area or Rect(0, 0, width // BLOCK_PIXELS, height // BLOCK_PIXELS)
    burst = AlignedBurst(
        frames,
        coarse.calibrations,
        records.shading(frames[0]),
        coarse.refined(area.grown(1), mapper),
        coarse.light,
        noise=Buffer.of([[PROBE_VARIANCE] * 3] * 2),
        weights=Buffer.of([1] * len(frames)),
        highlights=Buffer(np.full(1, -1, np.int32)),
        levels=Buffer.of(PLAIN_LEVELS),
    )
    estimate, exposures = _estimate_noise(burst, coarse, mapper), coarse.light.exposures
    with stage("noise"):
        noise, weights = Buffer.empty((2, 3)), Buffer.empty((len(frames),))
        run("weigh_frames", burst.calibrations, estimate, exposures, noise, weights)
        highlights = Buffer.empty((len(frames),), dtype=np.int32)
        run("choose_highlights", coarse.light.views, exposures, weights, highlights)
        sensor = records.mosaic(frames[0]), burst.calibration, burst.shading
        known = exposures, highlights, estimate, noise, weights
        levels = run("measure_levels", *sensor, *known, Buffer.empty((LEVEL_FIELDS,)))
    return replace(burst, noise=noise, weights=weights, highlights=highlights, levels=levels)
