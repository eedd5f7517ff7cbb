"""The lens shading that a simulated sensor suffers from."""

import numpy as np

from pocketburst.burst.frame import Floats, Frame


def _tents(positions: Floats, size: int, points: int) -> Floats:
    """(N,) sensor coordinates -> (N, points) weights of linear interpolation."""
    place = ((positions + 0.5) / size).clip(0, 1) * (points - 1)
    return (1 - np.abs(place[:, None] - np.arange(points))).clip(min=0).astype(np.float32)


def shading_gains(frame: Frame, xs: Floats, ys: Floats) -> Floats:
    """(3, len(ys), len(xs)) gains for R, G, B on a grid of sensor coordinates."""
    if frame.shading is None:
        return np.ones((3, len(ys), len(xs)), np.float32)
    planes, (height, width) = (
        frame.shading.transpose(2, 0, 1).astype(np.float32),
        frame.mosaic.shape,
    )
    return _tents(ys, height, planes.shape[1]) @ planes @ _tents(xs, width, planes.shape[2]).T
