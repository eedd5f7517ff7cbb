"""Ordinary photographs, as the scenes that bursts are simulated from."""

import io
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from pocketburst.errors import PocketburstError

# The most pixels that a byte can stand for: a bit for each 8x8 block, and deflate's 1032 bytes
# of 1-bit pixels. Their decoders would invent whatever a file claims beyond its data.
_PIXELS_PER_BYTE = {"JPEG": 512, "MPO": 512, "PNG": 8256}


class _Quiet:
    """Silences warnings while any thread is within it. Python's filters are the whole process's."""

    def __init__(self) -> None:
        self.lock, self.within, self.filters = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.within:
                self.filters.enter_context(warnings.catch_warnings(action="ignore"))
            self.within += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.within -= 1
            if not self.within:
                self.filters.close()


_QUIET = _Quiet()


def read_image(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """(H, W, 3) uint8 sRGB, upright, with any ICC profile applied and transparency over white."""
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(_to_srgb(image))


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    """Pillow's image, with the file's name put to whatever goes wrong in decoding it."""
    try:
        # Pillow warns of odd metadata and of large images, and reads both well. Given a path, it
        # maps the file into memory, which scrambles a rotated grey TIFF.
        with _QUIET, Path(path).open("rb") as file, Image.open(file) as image:
            most = _PIXELS_PER_BYTE.get(image.format or "", math.inf) * Path(path).stat().st_size
            if image.width * image.height > most:
                raise PocketburstError(
                    f"{path}: damaged: too little data for {image.width}x{image.height} pixels"
                )
            yield image
    except PocketburstError:
        raise
    except UnidentifiedImageError:
        raise PocketburstError(f"{path}: is damaged, or not an image in a known format") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise PocketburstError(f"{path}: too large; the limit is {limit} megapixels") from None
    except MemoryError:
        raise PocketburstError(f"{path}: too large for the memory that is left") from None
    except Exception as error:  # Each of Pillow's decoders fails in ways of its own.
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({error})"
        raise PocketburstError(f"{path}: cannot be read: {cause}") from None


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Deep grey, which Pillow would clip at 255.
        grey = np.nan_to_num(np.asarray(image) * (255.0 if image.mode == "F" else 1 / 257))
        image = Image.fromarray(grey.clip(0, 255).round().astype(np.uint8))
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError, OSError):  # Viewers ignore an unusable profile too.
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image
