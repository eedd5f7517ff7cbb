"""HEIC and other HEIF pictures, through libheif. It needs the `heic` extra."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.limits import MAX_PICTURE_PIXELS
from pocketburst.errors import PocketburstError, missing_extra
from pocketburst.files.cicp import cicp_profile

_LEAST_THUMBNAIL = 128


def heif_exif(path: Path) -> bytes:
    """The EXIF block; empty if there is none, or if the file cannot be read."""
    with suppress(PocketburstError), _opened(path) as image:
        return image.info["exif"] or b""
    return b""


def heif_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.size


def read_heif(path: Path, is_glance: bool = False) -> tuple[NDArray[np.unsignedinteger], bytes]:
    """The primary image, upright, and its ICC profile if it has one.

    Args:
        is_glance: Whether the file's thumbnail will do.

    Returns:
        (H, W) or (H, W, 2 to 4) pixels, with any alpha last. Over 8 bits, they fill a uint16.
    """
    with _opened(path) as image:
        info = image.info
        sides = info["thumbnails"] if is_glance else []
        if sides and max(sides) >= _LEAST_THUMBNAIL:
            image = image.get_thumbnail(sides.index(max(sides)))
        pixels = np.array(image)
    if pixels.dtype == np.uint16 and (bits := info["bit_depth"]) < 16:
        pixels |= pixels >> bits  # The library only shifts, which leaves white short of 65535.
    named = info.get("nclx_profile")
    profile = named and cicp_profile(named["color_primaries"], named["transfer_characteristics"])
    return pixels, info.get("icc_profile") or profile or b""


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise missing_extra(f"{path}: reading HEIC", "heic", error) from None
    try:
        with path.open("rb") as file:
            images = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
        image = images[images.primary_index]
        if image.size[0] * image.size[1] > MAX_PICTURE_PIXELS:
            limit = MAX_PICTURE_PIXELS // 10**6
            raise PocketburstError(f"{path}: too large; the limit is {limit} megapixels")
        yield image
    except PocketburstError:
        raise
    except MemoryError:
        raise PocketburstError(f"{path}: too large for the memory that is left") from None
    except Exception as error:  # The library has six types for libheif's errors.
        detail = " ".join(str(error).split())
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({detail})"
        raise PocketburstError(f"{path}: cannot be read: {cause}") from None
