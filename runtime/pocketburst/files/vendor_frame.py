"""A RAW file in a camera maker's own format as a Frame, from what LibRaw knows of it."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import rawpy

from pocketburst.burst.frame import PATTERNS, ExifValue, Floats, Frame
from pocketburst.errors import PocketburstError
from pocketburst.files import calibration, damage, libraw
from pocketburst.files.exif import camera_of, exposure_of, read_exif, valid_exif
from pocketburst.files.header import Header

_ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}


def read_vendor_frame(path: Path, header: Header) -> Frame:
    if header.sensor is not None:
        damage.check_length(header.sensor, header.size)
    with libraw.unpacked(path) as raw:
        return _frame(raw, header, str(path))


def _frame(raw: rawpy.RawPy, header: Header, name: str) -> Frame:
    sizes = raw.sizes
    channels = _channels(raw)
    mosaic = raw.raw_image_visible.copy()
    black = np.array(raw.black_level_per_channel, float)[channels]
    exif = _exif(raw) | read_exif(header)
    return Frame(
        mosaic=mosaic,
        pattern=_pattern(channels),
        black=black,
        white=_white(raw),
        neutral=_neutral(raw),
        camera_to_srgb=_camera_to_srgb(raw, channels),
        exposure=exposure_of(exif),
        crop=libraw.default_crop(
            sizes.crop_left_margin - sizes.left_margin,
            sizes.crop_top_margin - sizes.top_margin,
            sizes.crop_width,
            sizes.crop_height,
            mosaic.shape,
        ),
        orientation=_ORIENTATION_OF_FLIP.get(sizes.flip, 1),
        camera=camera_of(exif),
        name=name,
        exif=exif,
    )


def _channels(raw: rawpy.RawPy) -> list[int]:
    """LibRaw's channel (R, G, B, second G) at each of the first 2x2 visible sites."""
    try:
        repeat = raw.raw_pattern
    except NotImplementedError:
        raise PocketburstError("not a Bayer mosaic: unusual sensor") from None
    if repeat is None:
        raise PocketburstError(libraw.DEMOSAICED)
    if repeat.shape != (2, 2):
        raise libraw.not_two_by_two(*repeat.shape)
    if raw.color_desc != b"RGBG":
        raise PocketburstError(f"{libraw.NOT_RGB} but {raw.color_desc.decode()}")
    sizes = raw.sizes
    top, left = sizes.top_margin, sizes.left_margin
    channels = [raw.raw_color(top + y, left + x) for y in (0, 1) for x in (0, 1)]
    # For Fujifilm's diagonal Super CCD, LibRaw states the size of the picture after rotation.
    is_diagonal = sizes.height > sizes.raw_height or sizes.width > sizes.raw_width
    if is_diagonal or _pattern(channels) not in PATTERNS:
        raise PocketburstError("not a Bayer mosaic: its sites are in another layout")
    return channels


def _pattern(channels: list[int]) -> str:
    return "".join("RGBG"[channel] for channel in channels)


def _white(raw: rawpy.RawPy) -> float:
    """The camera's own limit if it states one: LibRaw's is often just the largest code."""
    stated = min(raw.camera_white_level_per_channel or [0])
    return stated if raw.white_level / 2 < stated < raw.white_level else raw.white_level


def _neutral(raw: rawpy.RawPy) -> Floats:
    for gains in (raw.camera_whitebalance, raw.daylight_whitebalance):
        if calibration.is_color(np.array(gains[:3])):
            return 1 / np.array(gains[:3])
    return np.ones(3)


def _camera_to_srgb(raw: rawpy.RawPy, channels: list[int]) -> Floats:
    """From LibRaw's table of cameras, or else from the file. May overwrite the pixels of `raw`."""
    xyz_to_camera = raw.rgb_xyz_matrix[:3].astype(float)
    if calibration.is_invertible(xyz_to_camera):
        return calibration.daylight_camera_to_srgb(xyz_to_camera)
    embedded = raw.color_matrix[:, :3].astype(float)
    if calibration.is_invertible(embedded) and calibration.is_color(embedded.sum(axis=1)):
        return embedded / embedded.sum(axis=1, keepdims=True)
    return _measured_camera_to_srgb(raw, channels)


def _measured_camera_to_srgb(raw: rawpy.RawPy, channels: list[int]) -> Floats:
    """LibRaw has matrices for old cameras that rawpy does not show. Develop test colours."""
    grey, tint = 0.3, 0.1
    bands = grey + tint * np.eye(3)
    for site, channel in enumerate(channels):
        black = raw.black_level_per_channel[channel]
        plane = raw.raw_image_visible[site // 2 :: 2, site % 2 :: 2]
        levels = black + bands[:, (0, 1, 2, 1)[channel]] * (raw.white_level - black)
        plane[:] = levels[np.arange(plane.shape[1]) * 3 // plane.shape[1]].round()
    srgb = raw.postprocess(
        half_size=True,
        user_wb=[1, 1, 1, 1],
        user_flip=0,
        no_auto_bright=True,
        adjust_maximum_thr=0,
        gamma=(1, 1),
        output_bps=16,
    )
    developed = srgb[len(srgb) // 2, np.array([1, 3, 5]) * srgb.shape[1] // 6]
    matrix = np.linalg.solve(bands, developed / 65535).T
    usable = calibration.is_invertible(matrix) and calibration.is_color(matrix.sum(axis=1))
    return matrix / matrix.sum(axis=1, keepdims=True) if usable else np.eye(3)


def _exif(raw: rawpy.RawPy) -> dict[str, ExifValue]:
    """What LibRaw found, maker notes included. It gives zero for what it did not."""
    exif: dict[str, ExifValue] = {"LensMake": raw.lens.make, "LensModel": raw.lens.model}
    with suppress(ValueError, OverflowError, OSError):  # rawpy fails on impossible dates.
        shot = raw.other
        exif |= {
            "ExposureTime": float(f"{shot.shutter_speed:.6g}"),
            "FNumber": round(shot.aperture, 2),
            "ISOSpeedRatings": shot.iso_speed,
            "FocalLength": round(shot.focal_length, 2),
            "Artist": shot.artist,
        }
        if shot.timestamp.year > 1970:
            exif["DateTimeOriginal"] = f"{shot.timestamp:%Y:%m:%d %H:%M:%S}"
    return valid_exif(exif)
