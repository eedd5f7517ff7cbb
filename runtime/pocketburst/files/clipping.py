"""The level at which a sensor really clips.

Canon's sensors saturate below the largest code, at a level that changes with ISO and aperture and
that files may overstate. Clipped green then passes for a measurement, and highlights turn pink.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pocketburst.burst.frame import Frame

_ROW_STEP = 31  # Odd, so that rows of both kinds are sampled.
_MIN_CLIPPED = 32


def with_true_white(frames: Sequence[Frame]) -> list[Frame]:
    """The frames, with `white` lowered to any level at which samples pile up in one of them.

    Frames that state the same level get the same correction, so that they stay equally bright.
    """
    levels: dict[float, float] = {}
    for frame in frames:
        levels[frame.white] = min(_clipping_level(frame), levels.get(frame.white, np.inf))
    return [replace(frame, white=levels[frame.white]) for frame in frames]


def _clipping_level(frame: Frame) -> float:
    samples = frame.mosaic[::_ROW_STEP]
    black = frame.black.max()
    bright = samples[samples > black + 0.7 * (frame.white - black)]
    if bright.size < _MIN_CLIPPED:
        return frame.white
    # A few hot pixels may lie above the pile, and read noise spreads it by a few counts.
    top = float(np.partition(bright, -_MIN_CLIPPED // 2)[-_MIN_CLIPPED // 2])
    spread = 0.002 * frame.white
    piled = np.count_nonzero(bright >= top - spread)
    just_below = np.count_nonzero(bright >= top - 6 * spread) - piled
    is_pile = piled >= _MIN_CLIPPED and piled > just_below
    return float(np.floor(top - spread)) if is_pile and top < frame.white else frame.white
