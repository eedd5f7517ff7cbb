"""Ordinary pictures of one scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MIN_SIDE, MONO, RGB, Burst, ExifValue, Frame, check_frame_count
from pocketburst.errors import PocketburstError

Plain = Literal["plain", "plain16"]

# Brightness and two colour differences -> RGB. The columns are orthonormal over R, G, G, B.
TO_RGB = np.array([[1, 1, 2**0.5], [1, -1, 0], [1, 1, -(2**0.5)]], np.float32)
FROM_RGB = np.linalg.inv(TO_RGB)
WHITE = 65535


@dataclass(frozen=True, eq=False)
class Picture:
    """One upright frame.

    Attributes:
        pixels: (H, W) grey or (H, W, 3) RGB, uint8 or uint16, in any encoding.
        name: What messages call this frame.
        exif: As for `Frame`.
        profile: Its ICC profile, which the result inherits.
    """

    pixels: NDArray[np.unsignedinteger]
    name: str = "frame"
    exif: Mapping[str, ExifValue] = field(default_factory=dict)
    profile: bytes | None = None

    def __post_init__(self) -> None:
        pixels = np.asarray(self.pixels)
        object.__setattr__(self, "pixels", pixels)
        if pixels.dtype not in (np.uint8, np.uint16):
            cause = f"pixels must be 8- or 16-bit unsigned integers, got {pixels.dtype}"
        elif pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
            cause = f"pixels must be (H, W) grey or (H, W, 3) RGB, got {pixels.shape}"
        elif min(pixels.shape[:2]) < MIN_SIDE:
            cause = f"must be at least {MIN_SIDE}x{MIN_SIDE}, got {self.traits['size']}"
        else:
            return
        raise PocketburstError(f"{self.name}: {cause}")

    @property
    def traits(self) -> dict[str, str]:
        """What the frames of a stack share."""
        return {
            "size": "{1}x{0}".format(*self.pixels.shape),
            "depth": f"{8 * self.pixels.itemsize} bits",
            "colour": "grey" if self.pixels.ndim == 2 else "RGB",
        }


@dataclass(frozen=True, eq=False)
class Stack:
    """Pictures alike in size, depth and colour. Bare arrays may stand for them."""

    frames: Sequence[Picture]

    def __post_init__(self) -> None:
        frames = tuple(
            frame if isinstance(frame, Picture) else Picture(frame, f"frame {i}")
            for i, frame in enumerate(self.frames)
        )
        object.__setattr__(self, "frames", frames)
        check_frame_count(len(frames))
        for frame in frames:
            for trait, first in frames[0].traits.items():
                if frame.traits[trait] != first:
                    raise PocketburstError(
                        f"{frame.name}: different {trait} from {frames[0].name} "
                        f"({frame.traits[trait]} against {first})"
                    )

    @property
    def color(self) -> Plain:
        return "plain" if self.frames[0].pixels.dtype == np.uint8 else "plain16"

    @cached_property
    def peak(self) -> int:
        """The highest code, which stands for white: 12-bit data often comes in 16-bit files."""
        return max(1, *(int(frame.pixels.max()) for frame in self.frames))

    @cached_property
    def burst(self) -> Burst:
        """The same pixels as frames for `enhance`. Deep ones are white at the top of the bits that
        they use."""
        is_deep, pattern = self.color == "plain16", RGB if self.frames[0].pixels.ndim == 3 else MONO
        white = 2 ** max(self.peak.bit_length(), 8) - 1 if is_deep else 255
        frame = partial(Frame, pattern=pattern, black=np.zeros(1), white=white, is_encoded=True)
        return Burst(
            [
                frame(np.ascontiguousarray(one.pixels), name=one.name, exif=one.exif)
                for one in self.frames
            ]
        )

    @cached_property
    def greys(self) -> Burst:
        """The brightness as the mosaics of a grey scene, which is all that alignment reads."""
        frames = []
        for frame in self.frames:
            grey = (
                frame.pixels
                if frame.pixels.ndim == 2
                else np.einsum("yxc,c->yx", frame.pixels, FROM_RGB[0], dtype=np.float32)
            )
            mosaic = (grey * np.float32(WHITE / self.peak)).astype(np.uint16)
            frames.append(
                Frame(mosaic, "RGGB", np.zeros(1), WHITE, name=frame.name, exif=frame.exif)
            )
        return Burst(frames)
