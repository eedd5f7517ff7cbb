"""One RAW frame as a plain converter shows it, with the look that it would give a merged photo."""

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame, Rect
from pocketburst.kernels import layout
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run
from pocketburst.photo.view import View
from pocketburst.pipeline import records, sensors
from pocketburst.pipeline.align import PANEL_SIDE, level_sizes
from pocketburst.pipeline.canvases import Canvases
from pocketburst.pipeline.develop import LOOKS, Finish


def _look(frame: Frame, calibrations: Buffer, shading: Buffer, levels: Buffer) -> Buffer:
    size = next(size for size in level_sizes(frame) if max(size) <= PANEL_SIDE)
    thumbnails = Buffer.empty((1, layout.THUMBNAIL_FIELDS, *size))
    run("thumbnail", records.mosaic(frame), calibrations[0], thumbnails[0])
    still = Buffer.of(np.zeros((1, layout.MOTION_FIELDS, layout.PANEL_BLOCKS, layout.PANEL_BLOCKS)))
    views = Buffer.empty((1, layout.VIEW_FIELDS, *size))
    run("overview", thumbnails, calibrations, shading, still, views)
    alone = Buffer.of([1]), Buffer(np.full(1, -1, np.int32))  # Its exposure, and no darker frame.
    grid = Buffer.empty((layout.LOOK_POINTS, layout.LOOK_POINTS, layout.LOOK_FIELDS))
    return run("plan_look", views, calibrations, shading, *alone, levels, grid)


def _demosaiced(frame: Frame, area: Rect, finish: Finish) -> NDArray[np.uint8]:
    calibrations, shading = records.calibrations([frame]), records.shading(frame)
    levels = Buffer.of(layout.PLAIN_LEVELS)
    colour = calibrations[0], shading, levels, _look(frame, calibrations, shading, levels)
    pixels = Buffer.empty((area.height, area.width, 3), area.y, area.x, 0, dtype=np.uint8)
    settings = finish.exposure, LOOKS[finish.look]
    return run("demosaic", records.mosaic(frame), *colour, *settings, pixels).array


def single_frame(frame: Frame, view: View, finish: Finish) -> NDArray[np.uint8]:
    """(H, W, 3) sRGB for a view at scale 1. Frames that are not Bayer are shown by their guides."""
    canvases = Canvases(view.without_warps(), ["srgb"], threads=1)
    step, area = sensors.step(frame), sensors.guide_region(canvases.region, frame)
    area = area.grown(layout.CUBIC_REACH if frame.is_quad else 0)
    pixels = _demosaiced(sensors.guide(frame), area, finish)
    pixels = sensors.doubled(pixels) if frame.is_quad else pixels
    canvases.paste("srgb", pixels, step * area.x, step * area.y)
    return canvases.take("srgb")
