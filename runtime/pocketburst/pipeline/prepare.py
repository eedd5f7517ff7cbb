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
    PARTS,
    PLACEMENT_FIELDS,
    PLAIN_LEVELS,
    PROBE_VARIANCE,
    PROBES,
)
from pocketburst.kernels.library import run
from pocketburst.pipeline import records, sensors
from pocketburst.pipeline.align import CoarseAlignment, Light, align_coarsely
from pocketburst.pipeline.bad_pixels import without_bad_pixels
from pocketburst.pipeline.merge import Window
from pocketburst.pipeline.spans import stage


@dataclass(frozen=True)
class AlignedBurst:
    """
    Attributes:
        frames: The reference first, with their bad pixels filled.
        calibrations: (F, FRAME_FIELDS) of their guides, in whose pixels all the rest is.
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
    def _sources(self) -> list[tuple[Buffer | float, ...]]:
        """The first arguments of `gather` for each frame."""
        return [
            (records.mosaic(f), *(() if f.is_bayer else [sensors.peak(f)]), self.calibrations[i])
            for i, f in enumerate(self.frames)
        ]

    @cached_property
    def _parts(self) -> tuple[Buffer, Buffer]:
        return sensors.weigh_parts(self.frames[0], self.weights, self.noise)

    @cached_property
    def calibration(self) -> Buffer:
        """The reference's."""
        return self.calibrations[0]

    @property
    def margin(self) -> int:
        """Cells that the removal of colour mottle needs around a tile; 0 if there is none."""
        return MOTTLE_REACH if self.levels.array[LEVEL_MOTTLE] else 0

    @stage("gather")
    def window(self, area: Rect, shift: float = 0.0, is_whole: bool = True) -> Window:
        """The samples of an area of blocks, on a grid moved right and down by `shift` pixels.

        The blocks and the pixels are the guides'. Unless it `is_whole`, the window has only the
        first part of each frame.
        """
        first, count = self.frames[0], len(self.frames)
        parts = PARTS if is_whole and not first.is_bayer else 1
        rows, columns = area.height + 2, area.width + 2
        placement = Buffer.empty((parts * count, PLACEMENT_FIELDS, rows, columns), -1, -1)
        _, exposures, bands, lit, uneven = self.light
        known = self.motion, self.calibration, self.shading, exposures, uneven, lit
        if first.is_bayer:
            run("place", *known, area.x, area.y, shift, placement)
        else:
            run("place_parts", *known, area.x, area.y, shift, sensors.step(first), placement)
        shape = parts * count, rows * BLOCK_PIXELS, columns * BLOCK_PIXELS
        samples = Buffer.empty(shape, -BLOCK_PIXELS, -BLOCK_PIXELS, dtype=np.uint16)
        inside = samples.array[:, BLOCK_PIXELS:-BLOCK_PIXELS, BLOCK_PIXELS:-BLOCK_PIXELS]
        shared, reference = (placement, bands, self.levels, self.noise, area.y), samples[0]
        suffix = "" if first.is_bayer else f"_{sensors.pixel_format(first)}"
        for number, source in enumerate(self._sources):
            for index in range(number, parts * count, count):
                target = Buffer(inside[index]) if index else reference
                run(f"gather{suffix}", *source, *shared, index, target)
        for index in self.highlights.array.tolist():
            if index >= 0:
                run(f"recover_highlights{suffix}", *self._sources[index], *shared, index, reference)
        weights, tolerance = self._parts
        return Window(samples, placement, weights, self.noise, area.width, area.height, tolerance)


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


def _estimate_noise(
    burst: AlignedBurst, areas: list[Rect], coarse: CoarseAlignment, mapper: Mapper
) -> Buffer:
    """What `fit_noise` makes of some probes."""
    cloud = np.empty((CLOUD_FIELDS, len(areas), areas[0].height, areas[0].width, 4), np.float32)

    @stage("noise")
    def probe(index: int, area: Rect) -> None:
        window = replace(burst, motion=coarse.refined(area.grown(1))).window(area, is_whole=False)
        inputs = window.samples, window.placement, burst.light.exposures, window.noise
        run("probe_noise", *inputs, Buffer(cloud[:, index]))

    list(mapper(probe, range(len(areas)), areas))
    with stage("noise"):
        points, is_picture = Buffer(cloud.reshape(CLOUD_FIELDS, -1)), burst.frames[0].is_encoded
        return run("fit_noise", points, is_picture, Buffer.empty((ESTIMATE_FIELDS,)))


def prepare(
    frames: Sequence[Frame], area: Rect | None = None, in_place: bool = False, mapper: Mapper = map
) -> AlignedBurst:
    """Fills bad pixels, aligns, and measures exposure and noise.

    Args:
        frames: The reference first.
        area: The blocks that windows will be cut from; all by default.
        in_place: Whether bad pixels may be filled in the frames' own arrays.
    """
    guides = list(frames if frames[0].is_bayer else mapper(sensors.guide, frames))
    frames = without_bad_pixels(frames, guides, in_place, mapper)
    guides = frames if frames[0].is_bayer else guides
    coarse, first = align_coarsely(guides, mapper), guides[0]
    del guides  # They are a quarter of a Quad Bayer burst's memory.
    height, width = first.mosaic.shape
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
    estimate = _estimate_noise(burst, _probes(first), coarse, mapper)
    views, exposures, bands, lit, _ = coarse.light
    with stage("noise"):
        noise, weights = Buffer.empty((2, 3)), Buffer.empty((len(frames),))
        run("weigh_frames", burst.calibrations, estimate, exposures, noise, weights)
        highlights = Buffer(np.full(len(frames), -1, np.int32))
        if not frames[0].is_encoded:  # A picture has no codes for more light.
            run("choose_highlights", views, exposures, bands, lit, weights, highlights)
        sensor = records.mosaic(first), burst.calibration, burst.shading
        known = exposures, highlights, estimate, noise, weights
        levels = run("measure_levels", *sensor, *known, Buffer.empty((LEVEL_FIELDS,)))
    return replace(burst, noise=noise, weights=weights, highlights=highlights, levels=levels)
