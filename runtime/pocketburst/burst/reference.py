"""Which frame the photo should show."""

from collections.abc import Sequence

import cv2
import numpy as np

from pocketburst.align.pyramid import span
from pocketburst.burst.frame import Floats, Frame

PROBE_PIXELS = 150_000  # Sharpness is read on about this many pixels, in evenly spaced rows.
STRAY_CORRELATION = 0.3  # A frame this much less like the others than usual is of another scene.


def sharpness(frame: Frame) -> float:
    """Energy of the fine gradients, relative to brightness.

    Each gradient is multiplied by its twin in the other green site. The two share the scene but
    not their noise, so a noisy frame does not pass for a sharp one.
    """
    height, width = frame.mosaic.shape
    step = 2 * max(1, height * width // (4 * PROBE_PIXELS))
    first = frame.pattern.index("G")

    def green(site: int, x: int, y: int) -> Floats:
        column = first if site == 0 else 1 - first
        rows = frame.mosaic[site + 2 * y : height - 3 + site + 2 * y : step]
        return rows[:, column + 2 * x : width - 3 + column + 2 * x : 2].astype(np.float32)

    a, b = green(0, 0, 0), green(1, 0, 0)
    energy = sum(((green(0, *to) - a) * (green(1, *to) - b)).mean() for to in ((1, 0), (0, 1)))
    level = max(float(a.mean()) - float(frame.black[0, first]), 0) + 1e-3 * span(frame)
    return float(energy) / level**2


def _thumbnail(frame: Frame) -> Floats:
    """(64,) a very coarse view, with zero mean and unit length."""
    step = min(frame.mosaic.shape) // 256 * 2 + 1  # Odd, so that it meets every colour.
    sparse = frame.mosaic[::step, ::step].astype(np.float32)
    view = cv2.resize(cv2.blur(sparse, (2, 2)), (8, 8), interpolation=cv2.INTER_AREA).ravel()
    view -= view.mean()
    return view / (np.linalg.norm(view) + 1e-9)


def sharpest(frames: Sequence[Frame]) -> int:
    """Index of the sharpest frame among those that show roughly what most of them show."""
    views = np.stack([_thumbnail(frame) for frame in frames])
    likeness = np.median(views @ views.T, axis=1)
    candidates = np.flatnonzero(likeness >= np.median(likeness) - STRAY_CORRELATION)
    return max(map(int, candidates), key=lambda i: sharpness(frames[i]))
