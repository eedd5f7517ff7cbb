"""One RAW exposure with its calibration, and a burst of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.limits import MAX_FRAMES, MIN_SIDE
from pocketburst.burst.warp import Warp
from pocketburst.errors import PocketburstError

Floats = NDArray[np.floating]
ExifValue = str | bytes | float | tuple[float, ...]

PATTERNS = ("RGGB", "GRBG", "GBRG", "BGGR")
RGB, MONO = "RGB", "MONO"  # The patterns of frames that have all their colours at every pixel.
MAX_BASELINE_STOPS = 16
MAX_ASPECT = 4
_MANUAL_PROGRAM = 1  # In EXIF


class Rect(NamedTuple):
    """A rectangle in pixels."""

    x: int
    y: int
    width: int
    height: int

    def grown(self, margin: int) -> "Rect":
        return Rect(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )


class Noise(NamedTuple):
    """Variance = shot * x + read for a signal x in [0, 1]. Each is (3,): R, G, B."""

    shot: Floats
    read: Floats


@dataclass(frozen=True, eq=False)
class Frame:
    """A sensor's counts and what is needed to interpret them.

    Lists may stand for arrays, one or four numbers for `black`, and scalars within `noise`. They
    are stored in the shapes below. An unusable value raises PocketburstError.

    Attributes:
        mosaic: (H, W) uint16 sensor counts of the active area, or (H, W, 3) for the pattern "RGB".
        pattern: Colours of the top-left 2x2 sites, row by row; or "RGB" for a demosaiced frame, or
            "MONO" for a sensor without a colour filter.
        black: (2, 2) counts at no light, for those sites. May be fractional or negative. For "RGB"
            it is laid out as for "RGGB", and three numbers may stand for it.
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
        exif: Facts about the shot by EXIF tag name, such as {"FNumber": 1.7}, for written files.
            The look heeds ExposureBiasValue and ExposureProgram.
        color_tags: A DNG's colour calibration by tag name, which written DNGs inherit.
        is_quad: Whether each site of the pattern is a square of 2x2 pixels, as in Quad Bayer.
        is_encoded: Whether an "RGB" or "MONO" frame holds a picture's codes, from 0 to `white` and
            perhaps uint8, in place of counts. They are taken to follow the sRGB curve.
        warps: Corrections of the lens's geometry, which the photo gets in this order.
        aspect: A pixel's width over its height, from 1/4 to 4. The photo has square pixels.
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
    exif: Mapping[str, ExifValue] = field(default_factory=dict)
    color_tags: Mapping[str, Floats] = field(default_factory=dict)
    is_quad: bool = False
    is_encoded: bool = False
    warps: tuple[Warp, ...] = ()
    aspect: float = 1.0

    def __post_init__(self) -> None:
        try:
            values = _normalized(self)
        except PocketburstError as error:
            raise PocketburstError(f"{self.name}: {error}") from None
        for key, value in values.items():
            object.__setattr__(self, key, value)

    @property
    def span(self) -> float:
        """Counts from black to white. As in DNG, the highest black counts, so all sites reach 1."""
        return self.white - float(self.black.max())

    @property
    def is_bayer(self) -> bool:
        return self.pattern in PATTERNS and not self.is_quad

    @property
    def is_manual(self) -> bool:
        """Whether the photographer set the exposure by hand."""
        return self.exif.get("ExposureProgram") == _MANUAL_PROGRAM

    @property
    def kind(self) -> str:
        """What messages call such a frame."""
        mosaic = "Quad Bayer" if self.is_quad else "Bayer"
        return {RGB: "RGB", MONO: "monochrome"}.get(self.pattern, mosaic)

    @property
    def stretch(self) -> tuple[float, float]:
        """Square pixels across and down one of the sensor's. Neither side shrinks."""
        return max(self.aspect, 1.0), max(1 / self.aspect, 1.0)

    @property
    def visible(self) -> Rect:
        """The part of the mosaic that the photo shows."""
        return self.crop or Rect(0, 0, self.mosaic.shape[1], self.mosaic.shape[0])


@dataclass(frozen=True, eq=False)
class Burst:
    """Frames of one scene from one camera, alike in size and pattern."""

    frames: Sequence[Frame]

    def __post_init__(self) -> None:
        frames = tuple(self.frames)
        object.__setattr__(self, "frames", frames)
        check_frame_count(len(frames))
        if not all(isinstance(frame, Frame) for frame in frames):
            raise PocketburstError("a burst is made of Frame objects; wrap each mosaic in one")
        for frame in frames[1:]:
            for (trait, own), first in zip(
                _traits(frame).items(), _traits(frames[0]).values(), strict=True
            ):
                if own != first:
                    raise PocketburstError(
                        f"{frame.name}: different {trait} from {frames[0].name} "
                        f"({own} against {first})"
                    )


def check_frame_count(count: int) -> None:
    """Refuse a number of frames that cannot be merged."""
    if not 1 <= count <= MAX_FRAMES:
        raise PocketburstError(f"a burst takes 1 to {MAX_FRAMES} frames, got {count}")


def _traits(frame: Frame) -> dict[str, str]:
    height, width = frame.mosaic.shape[:2]
    return {
        "size": f"{width}x{height}",
        "camera": frame.camera or "an unnamed camera",
        "kind of frame": frame.kind + " picture" * frame.is_encoded,
        "Bayer pattern": frame.pattern,
    }


def _normalized(frame: Frame) -> dict[str, Any]:
    """The frame's fields in their documented types and shapes."""
    pattern, known = str(frame.pattern).upper(), (*PATTERNS, RGB, MONO)
    _require(pattern in known, "pattern", f"one of {', '.join(known)}", frame.pattern)
    is_mosaic = pattern in PATTERNS
    _require(is_mosaic or not frame.is_quad, "a quad's pattern", "a Bayer pattern", pattern)
    _require(not (is_mosaic and frame.is_encoded), "a picture's pattern", "RGB or MONO", pattern)
    planes, least = (3,) * (pattern == RGB), MIN_SIDE * (2 if frame.is_quad else 1)
    mosaic = _mosaic(frame.mosaic, planes, least, frame.is_encoded)
    black = _floats("black", frame.black, (), (1,), (4,), (2, 2), *[planes] * len(planes))
    black = black[[0, 1, 1, 2]] if black.shape == (3,) else black
    _require(not (frame.is_encoded and black.any()), "a picture's black", "0", black)
    white = float(_floats("white", frame.white, ()))
    _require(white > black.max(initial=0), "white", f"above black ({black.max():g}) and 0", white)
    neutral = _floats("neutral", frame.neutral, (3,))
    _require(neutral.min() > 1e-2 * neutral.max() > 0, "neutral", "positive, within 100x", neutral)
    exposure = None if frame.exposure is None else float(_floats("exposure", frame.exposure, ()))
    _require(exposure is None or exposure > 0, "exposure", "positive or None", exposure)
    stops = float(_floats("baseline_exposure", frame.baseline_exposure, ()))
    _require(
        abs(stops) <= MAX_BASELINE_STOPS,
        "baseline_exposure",
        f"within {MAX_BASELINE_STOPS} stops",
        stops,
    )
    orientation = float(_floats("orientation", frame.orientation, ()))
    _require(orientation in range(1, 9), "orientation", "1 to 8", frame.orientation)
    aspect, wanted = float(_floats("aspect", frame.aspect, ())), f"1/{MAX_ASPECT} to {MAX_ASPECT}"
    _require(1 / MAX_ASPECT <= aspect <= MAX_ASPECT, "its pixels' aspect ratio", wanted, aspect)
    return {
        "mosaic": mosaic,
        "pattern": pattern,
        "black": np.resize(black, (2, 2)),
        "white": white,
        "neutral": neutral / neutral[1],
        "camera_to_srgb": _matrix(frame.camera_to_srgb),
        "noise": None if frame.noise is None else _noise(frame.noise),
        "exposure": exposure,
        "baseline_exposure": stops,
        "crop": None if frame.crop is None else _crop(frame.crop, *mosaic.shape[:2]),
        "orientation": int(orientation),
        "shading": None if frame.shading is None else _shading(frame.shading),
        "warps": _warps(frame.warps),
        "aspect": aspect,
    }


def _require(holds: object, name: str, wanted: str, got: object) -> None:
    if not holds:
        raise PocketburstError(f"{name} must be {wanted}, got {' '.join(str(got).split())[:120]}")


def _floats(name: str, value: Any, *shapes: tuple[int, ...]) -> Floats:
    """A finite float64 copy of `value`, in one of `shapes` if any are given."""
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    _require(np.isfinite(array).all(), name, "finite and numeric", value)
    wanted = " or ".join(f"of shape {shape}" if shape else "a number" for shape in shapes)
    _require(not shapes or array.shape in shapes, name, wanted, f"shape {array.shape}")
    return array


def _mosaic(value: Any, planes: tuple[int, ...], least: int, is_encoded: bool) -> NDArray[Any]:
    try:
        mosaic = np.asarray(value)
    except ValueError:
        raise PocketburstError("mosaic must have rows of one length") from None
    wanted = f"of shape (H, W{', 3' * len(planes)}), at least {least}x{least}"
    fits = mosaic.ndim >= 2 and mosaic.shape[2:] == planes and min(mosaic.shape[:2]) >= least
    _require(fits, "mosaic", wanted, mosaic.shape)
    _require(mosaic.dtype.kind in "ui", "mosaic", "integer sensor counts", mosaic.dtype)
    if is_encoded and mosaic.dtype == np.uint8:
        return mosaic
    if mosaic.dtype != np.uint16:
        low, high = int(mosaic.min()), int(mosaic.max())
        _require(low >= 0 and high <= 65535, "mosaic", "within 0 to 65535", f"{low} to {high}")
    return mosaic.astype(np.uint16, copy=False)


def _matrix(value: Any) -> Floats:
    matrix = _floats("camera_to_srgb", value, (3, 3))
    sums = matrix.sum(axis=1)
    # The slack admits matrices copied with two decimals.
    _require(np.abs(sums - 1).max() < 0.05, "camera_to_srgb", "rows that each sum to 1", sums)
    _require(np.linalg.cond(matrix) < 100, "camera_to_srgb", "invertible", matrix)
    return matrix / sums[:, None]


def _noise(value: Any) -> Noise:
    _require(isinstance(value, tuple | list) and len(value) == 2, "noise", "(shot, read)", value)
    shot, read = (np.resize(_floats("noise", part, (), (1,), (3,)), 3) for part in value)
    _require(min(*shot, *read) >= 0, "noise", "zero or more", value)
    _require(max(*shot, *read) <= 1, "noise", "a variance for signals in [0, 1]", value)
    return Noise(shot, read)


def _crop(value: Any, height: int, width: int) -> Rect:
    numbers = _floats("crop", value, (4,))
    _require((numbers % 1 == 0).all(), "crop", "whole pixels", value)
    x, y, w, h = map(int, numbers)
    inside = 0 <= x < x + w <= width and 0 <= y < y + h <= height
    _require(inside, "crop", f"a rectangle inside the {width}x{height} mosaic", value)
    return Rect(x, y, w, h)


def _warps(value: Any) -> tuple[Warp, ...]:
    are_warps = isinstance(value, tuple | list) and all(isinstance(one, Warp) for one in value)
    _require(are_warps, "warps", "a sequence of Warp objects", value)
    return tuple(value)


def _shading(value: Any) -> Floats:
    """(h, w, 3) gains with at least two points each way, so that every corner has its own."""
    gains = _floats("shading", value)
    shaped = gains.ndim == 3 and gains.shape[2] == 3 and gains.size
    _require(shaped, "shading", "of shape (h, w, 3)", gains.shape)
    _require(gains.min() > 0, "shading", "positive gains", gains.min())
    return np.broadcast_to(gains, (max(gains.shape[0], 2), max(gains.shape[1], 2), 3)).copy()
