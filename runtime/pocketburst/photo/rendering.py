"""A finished picture."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame
from pocketburst.burst.stack import Plain
from pocketburst.errors import PocketburstError

Color = Literal["srgb", "srgb16", "linear", "scene", "hdr"]
Look = Literal["natural", "neutral"]

_DTYPES = {
    "srgb": "uint8",
    "srgb16": "uint16",
    "linear": "uint16",
    "scene": "uint16",
    "hdr": "uint16",
    "plain": "uint8",
    "plain16": "uint16",
}


class Contribution(NamedTuple):
    """What one frame has added to a photo.

    Attributes:
        share: Of the photo's area, from 0 to 1.
        left_out: Why the frame added next to nothing, or None if it contributed.
    """

    name: str
    share: float
    left_out: str | None


@dataclass(frozen=True, eq=False)
class Rendering:
    """The result of merging a burst, in memory. `Photo` adds the ways to save it.

    Attributes:
        pixels: (H, W, 3) RGB. "srgb" is uint8 sRGB and "srgb16" uint16 sRGB; "linear" is uint16
            camera RGB with black at 0, white at 65535, shading corrected and no white balance.
            "scene" is like it, but keeps the light above white that brackets and lens shading give.
            "hdr" is uint16 linear sRGB: the natural look, without its compression of highlights.
            "plain" and "plain16" keep the encoding of a stack's frames, and may be (H, W) grey.
        color: Which of those the pixels hold.
        reference: The frame whose view, colour and EXIF the photo has.
        frames_used: (H, W) uint8 count of the frames behind each pixel, if it was asked for.
        profile: The ICC profile of plain pixels, if their frames had one.
        headroom: For "scene" and "hdr", stops from white up to 65535.
        contributions: One for each frame of the burst, in its order.
        preview: (h, w, 3) uint8 sRGB with the look, which a DNG of "scene" pixels shows. Without
            it, a DNG's preview is in plain sRGB.
    """

    pixels: NDArray[np.uint8] | NDArray[np.uint16]
    color: Color | Plain
    reference: Frame
    frames_used: NDArray[np.uint8] | None = None
    profile: bytes | None = None
    headroom: float = 0.0
    contributions: tuple[Contribution, ...] = ()
    preview: NDArray[np.uint8] | None = None

    def __post_init__(self) -> None:
        if self.color not in _DTYPES:
            raise PocketburstError(f"color must be one of {', '.join(_DTYPES)}, got {self.color!r}")
        shape, dtype = self.pixels.shape, self.pixels.dtype
        is_grey = len(shape) == 2 and self.color.startswith("plain")
        if not (is_grey or shape[2:] == (3,)) or 0 in shape or dtype != _DTYPES[self.color]:
            raise PocketburstError(
                f'"{self.color}" pixels must be (H, W, 3) {_DTYPES[self.color]}, '
                f"got {shape} {dtype}"
            )
