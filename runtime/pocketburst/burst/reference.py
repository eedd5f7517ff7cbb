"""Which frame the photo should show, and which add nothing to it."""

from collections.abc import Sequence

import cv2
import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.burst.quantile import median
from pocketburst.burst.squares import Counts

PROBE_PIXELS = 150_000  # Sharpness is read on about this many pixels, in evenly spaced rows.
STRAY_CORRELATION = 0.3  # A frame this much less like the others than usual is of another scene.
BLANK_CORRELATION = 0.6  # A frame whose two greens are less alike shows nothing but noise.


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
    level = max(float(a.mean()) - float(frame.black[0, first]), 0) + 1e-3 * frame.span
    return float(energy) / level**2


def _thumbnail(frame: Frame, site: int) -> Floats:
    """(64,) a very coarse view through one of the greens, with zero mean and unit length."""
    step = 2 * max(min(frame.mosaic.shape) // 256, 1)
    sparse = frame.mosaic[site::step, frame.pattern.index("G") ^ site :: step].astype(np.float32)
    # Without its level a flat frame is exactly zero, and not a pattern of rounding errors.
    view = cv2.resize(sparse - sparse[0, 0], (8, 8), interpolation=cv2.INTER_AREA).ravel()
    view -= view.mean()
    return view / (np.linalg.norm(view) + 1e-9)


def sharpest(frames: Sequence[Frame]) -> int:
    """Index of the sharpest frame among those that show roughly what most of them show.

    Blank frames, black or blown, count only if there are no others.
    """
    views, twins = (np.stack([_thumbnail(frame, site) for frame in frames]) for site in (0, 1))
    shown = (views * twins).sum(1) > BLANK_CORRELATION
    voters = np.flatnonzero(shown | ~shown.any())
    likeness = median(views[voters] @ views[voters].T)
    candidates = voters[likeness >= median(likeness) - STRAY_CORRELATION]
    return max(map(int, candidates), key=lambda i: sharpness(frames[i]))


def without_copies(frames: Sequence[Frame]) -> list[Frame]:
    """Each mosaic once. A copy's noise is not its own, so the merge would take it for detail."""

    def equal(a: Counts, b: Counts) -> bool:
        return np.array_equal(a[::61, ::61], b[::61, ::61]) and np.array_equal(a, b)

    kept: list[Frame] = []
    for frame in frames:
        if not any(equal(frame.mosaic, other.mosaic) for other in kept):
            kept.append(frame)
    return kept
