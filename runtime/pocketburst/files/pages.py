"""The pictures in one file, at their own depth and in their own encoding."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from pocketburst.burst.stack import Picture
from pocketburst.errors import PocketburstError
from pocketburst.files import heif
from pocketburst.files.exif import read_exif
from pocketburst.files.header import is_heif, peek_header
from pocketburst.files.image import opened
from pocketburst.files.jpeg_segments import find_segment
from pocketburst.files.turn import turned, turned_back

Codes = NDArray[np.unsignedinteger]

_START_OF_SCAN = 0xDA
_PEEK_SIDE = 256
_TAGS = ExifTags.Base


def page_sizes(path: Path) -> dict[int, int]:
    """The pixel count of each page that is a frame, without decoding."""
    if _is_heif(path):
        return {0: int(np.prod(heif.heif_size(path)))}
    with opened(path) as image:
        return _pages(image)


def read_page(path: Path, page: int, name: str) -> tuple[Picture, int]:
    """The upright picture, and the EXIF orientation that turned it."""
    header = peek_header(path)
    if _is_heif(path):
        # HEIF has its own way to turn a picture, which the EXIF tag only repeats.
        pixels, profile = heif.read_heif(path)
        orientation = _valid(header.main.number("Orientation"))
    else:
        pixels, profile, orientation = _by_pillow(path, page, name)
    pixels = _opaque(pixels)
    fits = profile[16:20] == (b"GRAY" if pixels.ndim == 2 else b"RGB ")
    return Picture(pixels, name, read_exif(header), profile if fits else None), orientation


def peek_page(path: Path) -> tuple[NDArray[np.float32], tuple[int, ...]] | None:
    """A grey (h, w) copy as it is stored, reduced if that is quicker, and the picture's two sides.

    None for a file of several pages.
    """
    if _is_heif(path):
        pixels = _opaque(heif.read_heif(path, is_glance=True)[0])
        pixels = turned_back(pixels, _valid(peek_header(path).main.number("Orientation")))
        green = pixels if pixels.ndim == 2 else pixels[..., 1]
        return green.astype(np.float32), tuple(sorted(heif.heif_size(path)))
    with opened(path) as image:
        if len(_pages(image)) > 1:
            return None
        image.seek(0)
        sides = tuple(sorted(image.size))
        image.draft("L", (_PEEK_SIDE, _PEEK_SIDE))
        is_deep = image.mode.startswith(("I", "F"))
        grey = np.asarray(image if is_deep else image.convert("L"), np.float32)
    return np.nan_to_num(grey, posinf=0, neginf=0), sides


def _is_heif(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_heif(file.read(12))
    except OSError:
        return False  # `opened` gives the cause.


def _valid(orientation: float) -> int:
    return int(orientation) if orientation in range(1, 9) else 1


def _pages(image: Image.Image) -> dict[int, int]:
    """A JPEG's further images are previews or gain maps."""
    found = {}
    for page in range(1 if image.format == "MPO" else getattr(image, "n_frames", 1)):
        image.seek(page)
        if not getattr(image, "tag_v2", {}).get(_TAGS.NewSubfileType, 0) & 1:
            found[page] = image.width * image.height
    return found or {0: image.width * image.height}


def _by_pillow(path: Path, page: int, name: str) -> tuple[Codes, bytes, int]:
    """Upright pixels with any alpha, their ICC profile, and the orientation."""
    with opened(path) as image:
        image.seek(page)
        if image.mode in ("I", "F", "CMYK", "LAB"):
            kind = {"I": "signed or 32-bit", "F": "floating-point"}.get(image.mode, image.mode)
            raise PocketburstError(f"{name}: is {kind}; frames must be 8- or 16-bit grey or RGB")
        profile = image.info.get("icc_profile") or b""
        is_deep = any(";16" in str(tile.args) for tile in image.tile) or 16 in np.ravel(
            getattr(image, "tag_v2", {}).get(_TAGS.BitsPerSample, 8)
        )
        orientation = _valid(image.getexif().get(_TAGS.Orientation, 1))
        if image.format in ("JPEG", "MPO") and (whole := _whole_jpeg(path, image)) is not None:
            return turned(whole, orientation), profile, orientation
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            return np.asarray(image).astype(np.uint16), profile, orientation
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        pixels = np.asarray(image.convert(mode + "A" * image.has_transparency_data))
        if is_deep and image.format in ("PNG", "TIFF"):
            pixels = _deep_colour(path, page, name, pixels, orientation)
        return pixels, profile, orientation


def _whole_jpeg(path: Path, image: Image.Image) -> Codes | None:
    """The stored pixels, without Pillow's copies; None if the file may be truncated.

    libjpeg would fill a missing end with grey, where Pillow refuses it.
    """
    data = path.read_bytes()
    if find_segment(data, [_START_OF_SCAN]) is None:
        return None
    planes = (3,) * (image.mode == "RGB")
    out = np.empty((image.height, image.width, *planes), np.uint8)
    return imagecodecs.jpeg8_decode(data, out=out)


def _deep_colour(path: Path, page: int, name: str, shallow: Codes, orientation: int) -> Codes:
    """All 16 bits, from OpenCV. Pillow's upper 8 tell whether it has read and turned them right."""
    data = np.fromfile(path, np.uint8)
    for pixels in cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(page, page + 1))[1]:
        if pixels.dtype == np.uint16 and pixels.ndim == 3:
            planes = [
                pixels[..., i] for i in (2, 1, 0, 3)[: min(pixels.shape[2], shallow.shape[2])]
            ]
            for turn in (1, orientation):
                deep = turned(np.dstack(planes), turn)
                if np.array_equal(deep[..., :3] >> 8, shallow[..., :3]):
                    return deep
    raise PocketburstError(f"{name}: this layout of 16-bit colour is not read; save it as a PNG")


def _opaque(pixels: Codes) -> Codes:
    """(H, W) or (H, W, 3), with any transparency over white."""
    if pixels.shape[2:] in ((), (3,)):
        return pixels
    white = np.iinfo(pixels.dtype).max
    ink = (white - pixels[..., :-1]) * (pixels[..., -1:] / np.float32(white))
    flat = white - np.rint(ink).astype(pixels.dtype)
    return flat[..., 0] if flat.shape[2] == 1 else flat
