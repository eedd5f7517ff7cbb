"""A finished picture."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame
from pocketburst.errors import PocketburstError

Color = Literal["srgb", "srgb16", "linear"]
Plain = Literal["plain", "plain16"]

_DTYPES = {
    "srgb": "uint8",
    "srgb16": "uint16",
    "linear": "uint16",
    "plain": "uint8",
    "plain16": "uint16",
}


@dataclass(frozen=True, eq=False)
class Photo:
    """The result of merging a burst.

    Attributes:
        pixels: (H, W, 3) RGB. "srgb" is uint8 sRGB and "srgb16" uint16 sRGB; "linear" is uint16
            camera RGB with black at 0, white at 65535, shading corrected and no white balance.
            "plain" and "plain16" keep the encoding of a stack's frames, and may be (H, W) grey.
        color: Which of those the pixels hold.
        reference: The frame whose view, colour and EXIF the photo has.
        frames_used: (H, W) uint8 count of the frames behind each pixel, if it was asked for.
        profile: The ICC profile of plain pixels, if their frames had one.
    """

    pixels: NDArray[np.uint8] | NDArray[np.uint16]
    color: Color | Plain
    reference: Frame
    frames_used: NDArray[np.uint8] | None = None
    profile: bytes | None = None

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

    def save(
        self, path: str | PathLike[str], quality: int = 95, threads: int | None = None
    ) -> None:
        """Write the photo, whole or not at all, in the format that the suffix names.

        JPEG holds 8 bits, PNG any colour but "linear", TIFF any, and DNG "linear". A camera's RAW
        file or its JPEG twin is never replaced.

        Args:
            path: A .jpg, .jpeg, .png, .tif, .tiff or .dng file. Missing folders are created.
            quality: JPEG quality, 1 to 100. Above 95, chroma is kept at full resolution.
            threads: How many strips to compress at once; one per core by default.
        """
        from pocketburst.files.write import write_photo

        write_photo(path, self, quality, threads)

    def save_frames_used(self, path: str | PathLike[str]) -> None:
        """Write `frames_used` as a PNG that stores the counts and shows them through a palette."""
        from pocketburst.files.write import write_frames_used

        write_frames_used(path, self)
