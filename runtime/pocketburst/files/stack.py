"""PNG, TIFF and JPEG files to a Stack, at their own depth and in their own encoding."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from pocketburst.burst.frame import MAX_FRAMES
from pocketburst.burst.stack import Picture, Stack
from pocketburst.errors import PocketburstError
from pocketburst.files.exif import read_exif
from pocketburst.files.find import AnyPath, find_pictures
from pocketburst.files.header import read_header
from pocketburst.files.image import opened

MAX_PIXELS = 10**9  # Of all frames together, which are held in memory.
_PEEK_SIDE = 256

Codes = NDArray[np.unsignedinteger]
_TAGS = ExifTags.Base


def read_stack(paths: AnyPath | Iterable[AnyPath]) -> Stack:
    """Read a folder of pictures, several files, or the pages of a TIFF, in name order.

    Raises:
        PocketburstError: With the name of the first file that cannot be used, and the cause.
    """
    files = find_pictures(paths)
    if not files:
        raise PocketburstError(f"{paths}: no PNG, TIFF or JPEG frames, or RAW frames beside them")
    pages: list[tuple[Path, int, str]] = []
    pixels = 0
    for path in files:
        with opened(path) as image:
            found = _pages(image)
            pages += [(path, i, f"{path}" + f" page {i + 1}" * (len(found) > 1)) for i in found]
            pixels += sum(found.values())
        if len(pages) > MAX_FRAMES or pixels > MAX_PIXELS:
            raise PocketburstError(
                f"{path}: takes the stack over its limit of {MAX_FRAMES} frames "
                f"and {MAX_PIXELS:,} pixels in all"
            )
    pictures, orientations = zip(*(_read_page(*page) for page in pages), strict=True)
    usual = Counter(orientations).most_common(1)[0][0]
    model = pictures[orientations.index(usual)]
    return Stack(
        [
            picture if own == usual else _turned_like(model, usual, picture, own)
            for picture, own in zip(pictures, orientations, strict=True)
        ]
    )


def _turned_like(model: Picture, usual: int, picture: Picture, own: int) -> Picture:
    """An upright picture by its `own` orientation tag or by the `usual` one, whichever fits.

    A phone may change the tag within a burst, and an editor may turn the pixels along with it.
    """

    def likeness(pixels: Codes) -> float:
        if pixels.shape != model.pixels.shape:
            return -np.inf
        ours, theirs = (
            cv2.resize(np.ascontiguousarray(p), (16, 16), interpolation=cv2.INTER_AREA).ravel()
            for p in (pixels, model.pixels)
        )
        return float((ours - ours.mean()) @ (theirs - theirs.mean()))

    stored = _turned(picture.pixels, {6: 8, 8: 6}.get(own, own))  # The others undo themselves.
    return replace(picture, pixels=max(_turned(stored, usual), picture.pixels, key=likeness))


def peek_picture(path: Path) -> tuple[NDArray[np.float32], tuple[object, ...]]:
    """A grey (h, w) copy, reduced if that is quicker, and what a stack's other frames must share.

    A file of several pages is a stack by itself: its copy is empty, and it shares nothing.
    """
    with opened(path) as image:
        if len(_pages(image)) > 1:
            return np.zeros((0, 0), np.float32), (path,)
        image.seek(0)
        layout = tuple(sorted(image.size))
        image.draft("L", (_PEEK_SIDE, _PEEK_SIDE))
        is_deep = image.mode.startswith(("I", "F"))
        grey = np.asarray(image if is_deep else image.convert("L"), np.float32)
    return np.nan_to_num(grey, posinf=0, neginf=0), layout


def _pages(image: Image.Image) -> dict[int, int]:
    """The pixel count of each page that is a frame. A JPEG's further images are previews."""
    found = {}
    for page in range(1 if image.format == "MPO" else getattr(image, "n_frames", 1)):
        image.seek(page)
        if not getattr(image, "tag_v2", {}).get(_TAGS.NewSubfileType, 0) & 1:
            found[page] = image.width * image.height
    return found or {0: image.width * image.height}


def _read_page(path: Path, page: int, name: str) -> tuple[Picture, int]:
    """The upright picture, and the EXIF orientation that turned it."""
    with opened(path) as image:
        image.seek(page)
        if image.mode in ("I", "F", "CMYK", "LAB"):
            kind = {"I": "signed or 32-bit", "F": "floating-point"}.get(image.mode, image.mode)
            raise PocketburstError(f"{name}: is {kind}; frames must be 8- or 16-bit grey or RGB")
        profile = image.info.get("icc_profile") or b""
        is_deep = any(";16" in str(tile.args) for tile in image.tile) or 16 in np.ravel(
            getattr(image, "tag_v2", {}).get(_TAGS.BitsPerSample, 8)
        )
        orientation = image.getexif().get(_TAGS.Orientation, 1)
        orientation = orientation if orientation in range(1, 9) else 1
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            pixels: Codes = np.asarray(image).astype(np.uint16)
        else:
            mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
            pixels = np.asarray(image.convert(mode + "A" * image.has_transparency_data))
            if is_deep and image.format in ("PNG", "TIFF"):
                pixels = _deep_colour(path, page, name, pixels, orientation)
    pixels = _opaque(pixels)
    fits = profile[16:20] == (b"GRAY" if pixels.ndim == 2 else b"RGB ")
    exif = read_exif(read_header(path))
    return Picture(pixels, name, exif, profile if fits else None), orientation


def _deep_colour(path: Path, page: int, name: str, shallow: Codes, orientation: int) -> Codes:
    """All 16 bits, from OpenCV. Pillow's upper 8 tell whether it has read and turned them right."""
    data = np.fromfile(path, np.uint8)
    for pixels in cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(page, page + 1))[1]:
        if pixels.dtype == np.uint16 and pixels.ndim == 3:
            planes = [
                pixels[..., i] for i in (2, 1, 0, 3)[: min(pixels.shape[2], shallow.shape[2])]
            ]
            for turn in (1, orientation):
                deep = _turned(np.dstack(planes), turn)
                if np.array_equal(deep[..., :3] >> 8, shallow[..., :3]):
                    return deep
    raise PocketburstError(f"{name}: this layout of 16-bit colour is not read; save it as a PNG")


def _turned(pixels: NDArray, orientation: int) -> Codes:
    if pixels.ndim == 3:  # Pillow has 16 bits only for grey.
        return np.dstack([_turned(plane, orientation) for plane in np.moveaxis(pixels, 2, 0)])
    image = Image.fromarray(pixels)
    image.getexif()[_TAGS.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def _opaque(pixels: Codes) -> Codes:
    """(H, W) or (H, W, 3), with any transparency over white."""
    if pixels.shape[2:] in ((), (3,)):
        return pixels
    white = np.iinfo(pixels.dtype).max
    ink = (white - pixels[..., :-1]) * (pixels[..., -1:] / np.float32(white))
    flat = white - np.rint(ink).astype(pixels.dtype)
    return flat[..., 0] if flat.shape[2] == 1 else flat
