"""A Photo to a file, in the format that its suffix names."""

import io
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from pocketburst.burst.frame import MAX_BASELINE_STOPS
from pocketburst.errors import PocketburstError
from pocketburst.files import dng, jpeg, png, tiff
from pocketburst.files.exif import exif_children, exif_entries
from pocketburst.files.find import AnyPath
from pocketburst.files.output import atomic_path, check_output
from pocketburst.files.srgb import srgb_profile
from pocketburst.files.tags import Entries, Kind, pack_directories
from pocketburst.photo.rendering import Color, Rendering


class _Format(NamedTuple):
    name: str
    colors: tuple[Color, ...]  # The first is the default.
    plain: tuple[str, ...]  # The depths that it holds of frames that are not RAW.
    max_side: int


_JPEG = _Format("JPEG", ("srgb",), ("plain", "plain16"), jpeg.MAX_SIDE)
_PNG = _Format("PNG", ("srgb", "srgb16"), ("plain", "plain16"), png.MAX_SIDE)
_TIFF = _Format("TIFF", ("srgb16", "srgb", "linear"), ("plain", "plain16"), 2**32 - 1)
_DNG = _Format("DNG", ("scene", "linear"), (), 64_000)  # LibRaw opens none larger.
_FORMATS = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": _PNG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".dng": _DNG,
}

_DARK_CODES = 2**13  # Scientific cameras store 10 or 12 bits in the lower part of 16.
_GREY, _RGB = 1, 2
_SRGB, _UNCALIBRATED = 1, 65535
# Dark purple for no frames, through blue and green, to yellow for the most.
_COUNT_COLORS = np.array([(40, 0, 70), (50, 90, 150), (30, 170, 130), (255, 235, 60)])


def color_for(path: AnyPath, linear: bool) -> Color:
    """The colour to develop for a file: its format's usual one, or "linear" if asked for."""
    form = _format(path)
    if linear and "linear" not in form.colors:
        raise PocketburstError(f"{path}: {form.name} cannot hold linear output; use .tif or .dng")
    return "linear" if linear else form.colors[0]


def check_plain(path: AnyPath, color: str) -> None:
    """Refuse a format that cannot hold a stack's pixels."""
    form = _format(path)
    if color not in form.plain:
        cause = f"{form.name} cannot hold frames that are not RAW"
        raise PocketburstError(f"{path}: {cause}; use .png, .tif or .jpg")


def check_size(path: AnyPath, width: int, height: int) -> None:
    """Refuse a picture that the file's format cannot hold."""
    form = _format(path)
    if max(width, height) > form.max_side:
        limit = f"{form.max_side} pixels a side"
    elif form is _DNG and width * height * 6 > tiff.MAX_CLASSIC_BYTES:
        limit = "4 GB"
    else:
        return
    raise PocketburstError(
        f"{path}: {width}x{height} is too large for {form.name}, which holds {limit}; "
        "use .tif, a smaller scale or a crop"
    )


def is_jpeg(path: AnyPath) -> bool:
    return _format(path) is _JPEG


def check_ultra_hdr(path: AnyPath, width: int, height: int) -> None:
    """Refuse a JPEG that cannot be given a gain map."""
    from pocketburst.files.ultra_hdr import MAX_SIDE, encoder_library  # It imports OpenCV.

    encoder_library()
    if max(width, height) > MAX_SIDE:
        raise PocketburstError(
            f"{path}: {width}x{height} is too large for Ultra HDR, whose library takes {MAX_SIDE} "
            "pixels a side; use a smaller scale or a crop"
        )


def write_photo(
    path: AnyPath, photo: Rendering, hdr: Rendering | None, quality: int, threads: int | None
) -> None:
    """See `Photo.save`."""
    form, hdr = _format(path), hdr if is_jpeg(path) else None
    if photo.color in _TIFF.plain:
        check_plain(path, photo.color)
        if form is _JPEG and photo.color == "plain16" and photo.pixels.max() < _DARK_CODES:
            raise PocketburstError(
                f"{path}: JPEG cannot hold 16 bits, and the upper 8 of these frames are nearly "
                "black; use .png or .tif"
            )
    elif photo.color not in form.colors:
        wanted = " or ".join(f'color="{color}"' for color in form.colors)
        raise PocketburstError(
            f'{path}: {form.name} cannot hold a "{photo.color}" photo; ask for {wanted}'
        )
    if quality not in range(1, 101):
        raise PocketburstError(f"quality must be a whole number from 1 to 100, got {quality}")
    check_size(path, photo.pixels.shape[1], photo.pixels.shape[0])
    if hdr:
        check_ultra_hdr(path, photo.pixels.shape[1], photo.pixels.shape[0])
        if (photo.color, hdr.color, hdr.pixels.shape) != ("srgb", "hdr", photo.pixels.shape):
            raise PocketburstError(f'{path}: Ultra HDR takes "srgb" and "hdr" photos of one size')
    check_output(path)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        if hdr:
            file.write(_ultra_hdr(photo, hdr, int(quality), threads))
        else:
            _encode(file, form, photo, int(quality), threads)


def check_map_name(path: AnyPath) -> None:
    """Refuse a name that the map of frames used cannot have."""
    if Path(path).suffix.lower() != ".png":
        raise PocketburstError(f"{path}: the map of frames used needs a .png file")


def write_frames_used(path: AnyPath, photo: Rendering) -> None:
    """See `Photo.save_frames_used`."""
    from PIL import Image  # Only here, since it is slow to import.

    if photo.frames_used is None:
        raise PocketburstError(f"{path}: this photo was merged without a map of frames used")
    check_map_name(path)
    stops = np.linspace(0, max(int(photo.frames_used.max()), 1), len(_COUNT_COLORS))
    palette = np.stack([np.interp(range(256), stops, ramp) for ramp in _COUNT_COLORS.T], axis=1)
    image = Image.fromarray(photo.frames_used)
    image.putpalette(palette.round().astype(np.uint8).tobytes())
    check_output(path)
    with atomic_path(path) as temporary:
        image.save(temporary, "PNG", compress_level=1)


def _format(path: AnyPath) -> _Format:
    try:
        return _FORMATS[Path(path).suffix.lower()]
    except KeyError:
        raise PocketburstError(
            f"{path}: unknown output format; end the name in one of {', '.join(_FORMATS)}"
        ) from None


def _encode(
    file: IO[bytes], form: _Format, photo: Rendering, quality: int, threads: int | None
) -> None:
    if form is _DNG:
        stops = min(photo.reference.baseline_exposure + photo.headroom, MAX_BASELINE_STOPS)
        frame = replace(photo.reference, baseline_exposure=stops)
        dng.write_linear_dng(file, photo.pixels, frame, photo.preview, threads)
        return
    main, children = _photo_entries(photo)
    pixels = photo.pixels if photo.pixels.ndim == 3 else photo.pixels[..., None]
    profile = srgb_profile() if photo.color.startswith("srgb") else photo.profile
    if form is _TIFF:
        main["PhotometricInterpretation"] = (Kind.SHORT, _RGB if pixels.shape[2] == 3 else _GREY)
        if profile:
            main["InterColorProfile"] = (Kind.UNDEFINED, profile)
        tiff.write_tiff(file, pixels, main, children)
    elif form is _PNG:
        png.write_png(file, pixels, pack_directories(main, children), profile, threads)
    else:
        pixels = _eight_bits(pixels)
        main["YCbCrPositioning"] = (Kind.SHORT, 1)
        components = b"\1\2\3\0" if pixels.shape[2] == 3 else b"\1\0\0\0"
        children["ExifOffset"]["ComponentsConfiguration"] = (Kind.UNDEFINED, components)
        jpeg.write_jpeg(file, pixels, pack_directories(main, children), profile, quality, threads)


def _ultra_hdr(photo: Rendering, hdr: Rendering, quality: int, threads: int | None) -> bytes:
    from pocketburst.files.gain_map import gain_map
    from pocketburst.files.ultra_hdr import with_gain_map

    base = io.BytesIO()
    _encode(base, _JPEG, photo, quality, threads)
    return with_gain_map(base.getvalue(), gain_map(photo, hdr, threads))


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(np.arange(65536) / 257).astype(np.uint8)[pixels]


def _photo_entries(photo: Rendering) -> tuple[Entries, dict[str, Entries]]:
    main, shot, gps = exif_entries(photo.reference)
    main["XResolution"] = main["YResolution"] = (Kind.RATIONAL, 72)
    main["ResolutionUnit"] = (Kind.SHORT, 2)  # inches
    shot["ColorSpace"] = (Kind.SHORT, _SRGB if photo.color.startswith("srgb") else _UNCALIBRATED)
    shot["ExifImageHeight"] = (Kind.LONG, photo.pixels.shape[0])
    shot["ExifImageWidth"] = (Kind.LONG, photo.pixels.shape[1])
    return main, exif_children(shot, gps)
