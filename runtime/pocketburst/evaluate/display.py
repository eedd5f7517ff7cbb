"""Linear camera RGB as it would be looked at."""

from typing import NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Floats

GAMMA = 2.2


class Display(NamedTuple):
    """Renders one camera's linear RGB for the display metrics.

    Attributes:
        neutral: (3,) camera RGB of a grey object, with green at 1.
        to_srgb: (3, 3) white-balanced camera RGB to linear sRGB.
    """

    neutral: Floats
    to_srgb: Floats

    def render(self, linear: Floats) -> Floats:
        """(H, W, 3) camera RGB -> float32 display RGB in [0, 1]."""
        balanced = cv2.transform(np.asarray(linear, np.float32), np.diag(1 / self.neutral))
        light = np.asarray(cv2.transform(balanced.clip(0, 1), self.to_srgb), np.float32)
        return light.clip(0, 1) ** np.float32(1 / GAMMA)


def checked_display(neutral: object, to_srgb: object) -> Display:
    """From a file's values. Raises ValueError or TypeError if they are no camera's."""
    display = Display(np.array(neutral, float).reshape(3), np.array(to_srgb, float).reshape(3, 3))
    if not (all(np.isfinite(part).all() for part in display) and display.neutral.min() > 0):
        raise ValueError("the camera's colours must be finite, and its gains positive")
    return display
