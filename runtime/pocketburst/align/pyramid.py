"""Grey pyramids of mosaics, on which motion is measured."""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.burst.squares import Counts

TOP_SIDE = 24  # The top level's search of +-4 pixels then spans a sixth of the picture or more.


def span(frame: Frame) -> float:
    """Counts from black to white. As in DNG, the highest black counts, so all sites reach 1."""
    return frame.white - float(frame.black.max())


class Pyramids:
    """
    Attributes:
        levels: Each (F, h, w). Level 0 has one pixel for each 2x2 cell, and each further level
            half as many each way.
        blacks, spans: (F,) counts.
    """

    def __init__(self, frames: Sequence[Frame], mapper: Callable[..., Iterable] = map) -> None:
        self.levels: list[Counts] = []
        height, width = frames[0].mosaic.shape
        while not self.levels or max(height, width) > TOP_SIDE:
            height, width = (height + 1) // 2, (width + 1) // 2
            self.levels.append(np.empty((len(frames), height, width), np.uint16))
        self.blacks = np.array([frame.black.mean() for frame in frames], np.float32)
        self.spans = np.array([span(frame) for frame in frames])

        def fill(index: int, frame: Frame) -> None:
            # The kernel [1 4 6 4 1] weighs both parities alike, so it removes the Bayer pattern.
            finer = frame.mosaic
            for level in self.levels:
                cv2.pyrDown(finer, level[index])
                finer = level[index]

        list(mapper(fill, range(len(frames)), frames))

    def light(
        self,
        counts: Counts,
        frames: slice = slice(None),
        exposures: Floats | float = 1.0,
    ) -> Floats:
        """(..., f, h, w) counts of some frames -> float32, black at 0 and white at 1 / exposure."""
        gains = (1 / (self.spans[frames] * exposures)).astype(np.float32)
        light = counts - self.blacks[frames, None, None]
        light *= gains[:, None, None]
        return light
