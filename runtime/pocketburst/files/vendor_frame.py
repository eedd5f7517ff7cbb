"""A RAW file in a maker's own format, or with an unusual mosaic, as a Frame, by LibRaw."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rawpy

from pocketburst.burst.frame import MONO, PATTERNS, RGB, ExifValue, Floats, Frame
from pocketburst.files import calibration, damage, libraw
from pocketburst.files.dng_samples import look_up
from pocketburst.files.exif import camera_of, exposure_of, read_exif, valid_exif
from pocketburst.files.header import Header

_ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
_FULL = 65535
_MARKESTEIJN_SIDE = 512  # LibRaw's tile; it fails on a smaller picture.
_LINEAR: dict[str, Any] = {
    "user_flip": 0,
    "no_auto_bright": True,
    "adjust_maximum_thr": 0,
    "gamma": (1, 1),
    "output_bps": 16,
}


def read_vendor_frame(path: Path, header: Header) -> Frame:
    if header.sensor is not None:
        damage.check_length(header.sensor, header.size)
    with libraw.unpacked(path) as raw:
        return _frame(raw, header, str(path))


def _frame(raw: rawpy.RawPy, header: Header, name: str) -> Frame:
    sizes, channels = raw.sizes, _bayer_channels(raw)
    exif, aspect = _exif(raw) | read_exif(header), libraw.pixel_aspect(sizes.pixel_aspect)
    if channels:
        black = np.array(raw.black_level_per_channel, float)[channels]
        mosaic, pattern = raw.raw_image_visible.copy(), _pattern(channels)
        colors = _neutral(raw), _camera_to_srgb(raw, channels)
        frame = Frame(mosaic, pattern, black, _white(raw), *colors, name=name, aspect=aspect)
    elif raw.num_colors == 1 and raw.raw_type == rawpy.RawType.Flat:
        black = np.array(raw.black_level_per_channel[:1], float)
        mosaic = raw.raw_image_visible.copy()
        frame = Frame(mosaic, MONO, black, _white(raw), name=name, aspect=aspect)
    else:
        frame = _demosaiced(raw, name)  # LibRaw makes its pixels square.
    shape = frame.mosaic.shape[:2]
    x, y = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
    crop = libraw.default_crop(x, y, sizes.crop_width, sizes.crop_height, shape)
    return replace(
        frame,
        exposure=exposure_of(exif),
        crop=crop if shape == (sizes.height, sizes.width) else None,  # LibRaw may have resampled.
        orientation=_ORIENTATION_OF_FLIP.get(sizes.flip, 1),
        camera=camera_of(exif),
        exif=exif,
    )


def _repeat(raw: rawpy.RawPy) -> tuple[int, ...]:
    """The size of the colour filter's pattern; empty if there is none, or rawpy cannot tell."""
    try:
        return () if (sites := raw.raw_pattern) is None else sites.shape
    except NotImplementedError:
        return ()


def _bayer_channels(raw: rawpy.RawPy) -> list[int]:
    """LibRaw's channel (R, G, B, second G) at the first 2x2 visible sites; none if not Bayer."""
    if _repeat(raw) != (2, 2) or raw.color_desc != b"RGBG":
        return []
    sizes = raw.sizes
    top, left = sizes.top_margin, sizes.left_margin
    channels = [raw.raw_color(top + y, left + x) for y in (0, 1) for x in (0, 1)]
    # For Fujifilm's diagonal Super CCD, LibRaw states the size of the picture after rotation.
    is_diagonal = sizes.height > sizes.raw_height or sizes.width > sizes.raw_width
    return [] if is_diagonal or _pattern(channels) not in PATTERNS else channels


def _demosaiced(raw: rawpy.RawPy, name: str) -> Frame:
    """Linear camera RGB by LibRaw, or linear sRGB from a sensor of four colours."""
    # On X-Trans, LibRaw takes PPG to mean one pass of Markesteijn's demosaic.
    is_large_xtrans = _repeat(raw) == (6, 6) and min(raw.sizes[2:4]) >= _MARKESTEIJN_SIDE
    algorithm = rawpy.DemosaicAlgorithm.PPG if is_large_xtrans else rawpy.DemosaicAlgorithm.VNG
    develop: Callable[..., Any] = partial(raw.postprocess, demosaic_algorithm=algorithm, **_LINEAR)
    if raw.num_colors != 3:
        return Frame(develop(use_camera_wb=True), RGB, np.zeros(1), _FULL, name=name)
    black, neutral = max(raw.black_level_per_channel), _neutral(raw)
    white = _FULL * (_white(raw) - black) / max(raw.white_level - black, 1)
    matrix = _camera_to_srgb(raw, [])
    # A demosaic works best on balanced colours. They are dimmed to fit, and restored afterwards.
    gains = neutral.min() / neutral
    rgb = develop(
        user_wb=gains[[0, 1, 2, 1]].tolist(),
        highlight_mode=rawpy.HighlightMode.Ignore,
        output_color=rawpy.ColorSpace.raw,
    )
    for plane, gain in zip(np.moveaxis(rgb, 2, 0), gains, strict=False):
        look_up(np.arange(_FULL + 1) / gain, plane)
    return Frame(rgb, RGB, np.zeros(1), white, neutral, matrix, name=name)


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
    return _measured_camera_to_srgb(raw, channels) if channels else np.eye(3)


def _measured_camera_to_srgb(raw: rawpy.RawPy, channels: list[int]) -> Floats:
    """LibRaw has matrices for old cameras that rawpy does not show. Develop test colours."""
    grey, tint = 0.3, 0.1
    bands = grey + tint * np.eye(3)
    for site, channel in enumerate(channels):
        black = raw.black_level_per_channel[channel]
        plane = raw.raw_image_visible[site // 2 :: 2, site % 2 :: 2]
        levels = black + bands[:, (0, 1, 2, 1)[channel]] * (raw.white_level - black)
        plane[:] = levels[np.arange(plane.shape[1]) * 3 // plane.shape[1]].round()
    srgb = raw.postprocess(half_size=True, user_wb=[1, 1, 1, 1], **_LINEAR)
    developed = srgb[len(srgb) // 2, np.array([1, 3, 5]) * srgb.shape[1] // 6]
    matrix = np.linalg.solve(bands, developed / _FULL).T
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
