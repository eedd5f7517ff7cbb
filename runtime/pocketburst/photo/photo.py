"""A finished picture."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame

Color = Literal["srgb", "srgb16", "linear"]


@dataclass(frozen=True, eq=False)
class Photo:
    """The result of merging a burst.

    Attributes:
        pixels: (H, W, 3) RGB. "srgb" is uint8 sRGB and "srgb16" uint16 sRGB; "linear" is uint16
            camera RGB with black at 0, white at 65535, shading corrected and no white balance.
        color: Which of those the pixels hold.
        reference: The frame whose view, colour and EXIF the photo has.
        frames_used: (H, W) uint8 count of the frames behind each pixel, if it was asked for.
    """

    pixels: NDArray[np.uint8] | NDArray[np.uint16]
    color: Color
    reference: Frame
    frames_used: NDArray[np.uint8] | None = None
