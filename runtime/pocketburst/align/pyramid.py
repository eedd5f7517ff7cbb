"""Grey pyramids of mosaics, on which motion is measured."""

import cv2
import numpy as np

from pocketburst.align.gather import Counts
from pocketburst.burst.frame import Floats, Frame

TOP_SIDE = 24  # The top level's search of +-4 pixels then spans a sixth of the picture or more.


def span(frame: Frame) -> float:
    """Counts from black to white. As in DNG, the highest black counts, so all sites reach 1."""
    return frame.white - float(frame.black.max())


class Pyramid:
    """Level 0 has one pixel for each 2x2 cell, and each further level half as many each way."""

    def __init__(self, frame: Frame) -> None:
        # The kernel [1 4 6 4 1] weighs both parities alike, so it removes the Bayer pattern.
        self.levels: list[Counts] = [np.asarray(cv2.pyrDown(frame.mosaic), np.uint16)]
        while max(self.levels[-1].shape) > TOP_SIDE:
            self.levels.append(np.asarray(cv2.pyrDown(self.levels[-1]), np.uint16))
        self.black = float(frame.black.mean())
        self.span = span(frame)

    def light(self, counts: Counts, exposure: float = 1.0) -> Floats:
        """Counts of any level -> float32 with black at 0 and white at 1 / `exposure`."""
        light = np.subtract(counts, self.black, dtype=np.float32)
        light *= np.float32(1 / (self.span * exposure))
        return light
