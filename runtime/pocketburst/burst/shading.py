"""Lens-shading gains at any place on the sensor."""

import numpy as np

from pocketburst.burst.frame import Floats, Frame

SLOPE_STEP = 32  # Sensor pixels either side over which the gain's slope is taken.


def _tents(positions: Floats, size: int, points: int) -> Floats:
    """(N,) sensor coordinates -> (N, points) weights of linear interpolation."""
    place = ((positions + 0.5) / size).clip(0, 1) * (points - 1)
    return (1 - np.abs(place[:, None] - np.arange(points))).clip(min=0).astype(np.float32)


def on_grid(planes: Floats, frame: Frame, xs: Floats, ys: Floats) -> Floats:
    """(C, h, w) maps that span the sensor -> (C, len(ys), len(xs)) at sensor coordinates."""
    height, width = frame.mosaic.shape
    return _tents(ys, height, planes.shape[1]) @ planes @ _tents(xs, width, planes.shape[2]).T


def shading_gains(frame: Frame, xs: Floats, ys: Floats) -> Floats:
    """(3, len(ys), len(xs)) gains for R, G, B on a grid of sensor coordinates."""
    if frame.shading is None:
        return np.ones((3, len(ys), len(xs)), np.float32)
    return on_grid(frame.shading.transpose(2, 0, 1).astype(np.float32), frame, xs, ys)


def shading_slopes(frame: Frame, xs: Floats, ys: Floats) -> Floats:
    """(len(ys), len(xs), 2) change of the log of green's gain for each pixel in x and in y."""
    ratios = [
        shading_gains(frame, xs + x, ys + y)[1] / shading_gains(frame, xs - x, ys - y)[1]
        for x, y in ((SLOPE_STEP, 0), (0, SLOPE_STEP))
    ]
    return np.log(np.stack(ratios, -1)) / (2 * SLOPE_STEP)
