"""Pixels through LibRaw, with its failures put into words."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pocketburst.burst.frame import Rect
from pocketburst.errors import PocketburstError

if TYPE_CHECKING:
    import rawpy

MAX_PIXELS = 256_000_000
LIBRAW_SIDE, MAX_SIDE = 22, 64_000  # LibRaw's own limits
MAX_PIXELS_PER_BYTE = 64  # Far beyond any camera's compression.
SQUARE_TOLERANCE = 0.005  # LibRaw's own

CONVERT = "convert it with Adobe DNG Converter, or develop the frames to 16-bit TIFF"


def check_sensor_size(width: float, height: float, least: int = LIBRAW_SIDE) -> None:
    """Refuse a size that a header claims, before any memory goes to it."""
    size = f"{width:.0f}x{height:.0f} pixels"
    if min(width, height) < least:
        raise PocketburstError(f"too small: {size}; such a RAW file needs {least} a side")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise PocketburstError(
            f"too large: {size}; the limits are {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE} a side"
        )


def default_crop(x: float, y: float, w: float, h: float, shape: tuple[int, ...]) -> Rect | None:
    """The part of a stated crop that lies in a mosaic, or None if that is all or nothing."""
    height, width = shape
    left, top = max(round(x), 0), max(round(y), 0)
    right, bottom = min(round(x) + round(w), width), min(round(y) + round(h), height)
    crop = Rect(left, top, right - left, bottom - top)
    return crop if crop.width > 0 and crop.height > 0 and crop != (0, 0, width, height) else None


def pixel_aspect(stated: float) -> float:
    """Pixels that are all but square are taken to be so, which spares the photo a resampling."""
    return 1.0 if abs(stated - 1) < SQUARE_TOLERANCE else stated


@contextmanager
def unpacked(path: Path) -> Iterator["rawpy.RawPy"]:
    """The file, decoded. Arrays taken from it are valid only within the block."""
    import rawpy  # Only here, since most phones' DNGs are read without it.

    with rawpy.RawPy() as raw:
        cause = "not a RAW file that LibRaw supports, or damaged"
        try:
            try:
                raw.open_file(str(path))
            except UnicodeEncodeError:  # rawpy takes only names that are valid UTF-8.
                with path.open("rb") as file:
                    raw.open_buffer(file)
            width, height = raw.sizes.raw_width, raw.sizes.raw_height
            check_sensor_size(width, height)
            if width * height > MAX_PIXELS_PER_BYTE * path.stat().st_size:
                raise PocketburstError(f"damaged: too little data for {width}x{height} pixels")
            cause = "damaged or truncated: its image data cannot be decoded"
            raw.unpack()
            yield raw
        except rawpy.LibRawUnsufficientMemoryError:
            raise MemoryError from None
        except rawpy.LibRawFileUnsupportedError:
            raise PocketburstError(
                "unsupported format or compression: not a RAW file that LibRaw can decode; "
                f"if it is a RAW file, {CONVERT}"
            ) from None
        except rawpy.LibRawError:
            raise PocketburstError(cause) from None
