"""One RAW exposure with its calibration, and a burst of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

PATTERNS = ("RGGB", "GRBG", "GBRG", "BGGR")
MAX_FRAMES = 32


class Rect(NamedTuple):
    """A rectangle in pixels."""

    x: int
    y: int
    width: int
    height: int


class Noise(NamedTuple):
    """Variance = shot * x + read for a signal x in [0, 1]. Each is (3,): R, G, B."""

    shot: Floats
    read: Floats


@dataclass(frozen=True, eq=False)
class Frame:
    """A Bayer mosaic and what is needed to interpret it.

    Attributes:
        mosaic: (H, W) uint16 sensor counts of the active area.
        pattern: Colours of the top-left 2x2 sites, row by row.
        black: (2, 2) counts at no light, for those sites.
        white: Count at which the sensor clips.
        neutral: (3,) camera RGB of a grey object, with green at 1.
        camera_to_srgb: (3, 3) white-balanced camera RGB to linear sRGB; rows sum to 1.
        noise: The sensor's noise, or None to have it estimated.
        exposure: Relative light gathered (time x ISO / f-number^2), or None if unknown.
        baseline_exposure: Stops of gain that the camera asks for on display.
        crop: The camera's default crop within the mosaic, or None for all of it.
        orientation: EXIF orientation, 1 to 8.
        shading: (h, w, 3) lens-shading gains for R, G, B on an even grid whose corner points
            lie on the mosaic's outer corners, or None.
        camera: Make and model.
        name: What messages call this frame.
    """

    mosaic: NDArray[np.uint16]
    pattern: str
    black: Floats
    white: float
    neutral: Floats = field(default_factory=lambda: np.ones(3))
    camera_to_srgb: Floats = field(default_factory=lambda: np.eye(3))
    noise: Noise | None = None
    exposure: float | None = None
    baseline_exposure: float = 0.0
    crop: Rect | None = None
    orientation: int = 1
    shading: Floats | None = None
    camera: str = ""
    name: str = "frame"

    @property
    def visible(self) -> Rect:
        """The part of the mosaic that the photo shows."""
        return self.crop or Rect(0, 0, self.mosaic.shape[1], self.mosaic.shape[0])


@dataclass(frozen=True, eq=False)
class Burst:
    """Frames of one scene from one camera."""

    frames: Sequence[Frame]
