"""A DNG file as a Frame.

Its calibration comes from the tags, because LibRaw rounds black levels, moves odd margins and does
not interpolate colour matrices.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MONO, RGB, Frame, Noise, Rect
from pocketburst.errors import PocketburstError
from pocketburst.files import calibration, dng_samples, libraw
from pocketburst.files.bad_pixels import fill_bad_pixels
from pocketburst.files.dng_levels import black_levels, linear_counts
from pocketburst.files.dng_pattern import Pattern, read_pattern
from pocketburst.files.exif import camera_of, exposure_of, read_exif
from pocketburst.files.header import UNKNOWN_CAMERA, Header
from pocketburst.files.hidden_quad import is_hidden_quad
from pocketburst.files.opcode_list import check_opcodes
from pocketburst.files.opcodes import read_shading
from pocketburst.files.tags import Directory
from pocketburst.files.warp_opcodes import read_warps


def read_dng_frame(path: Path, header: Header) -> Frame:
    sensor, pattern = _checked_sensor(header)
    check_opcodes(sensor, has_samples=pattern is not None)
    if pattern:
        frame = _decoded(path, sensor, pattern)
    else:
        from pocketburst.files.vendor_frame import read_vendor_frame  # It imports rawpy.

        frame = read_vendor_frame(path, header)
    # Writers differ on which directory holds the noise profile; the sensor's own wins.
    tags = header.main | sensor
    if frame.pattern != MONO and sensor.numbers("CFAPlaneColor").size < 4:
        color_tags = calibration.read_color_tags(tags)
        neutral = calibration.as_shot_neutral(tags, color_tags)
        matrix = calibration.camera_to_srgb(color_tags, neutral)
        frame = replace(frame, neutral=neutral, camera_to_srgb=matrix, color_tags=color_tags)
    exif = read_exif(header)
    model = tags.text("UniqueCameraModel")
    orientation = header.main.number("Orientation", 1)
    shading = read_shading(
        sensor.data("OpcodeList2"),
        sensor.data("OpcodeList3"),
        pattern.colors if pattern else "RGGB",
        (len(frame.mosaic), frame.mosaic.shape[1]),
        frame.aspect,
    )
    return replace(
        frame,
        noise=_noise(tags) if pattern else None,  # A demosaic changes the noise.
        exposure=exposure_of(exif),
        baseline_exposure=tags.number("BaselineExposure"),
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        shading=shading,
        camera=camera_of(exif) or ("" if model == UNKNOWN_CAMERA else model),
        exif=exif,
        warps=read_warps(sensor.data("OpcodeList3")),
    )


class Rows(NamedTuple):
    """(N, 2, W) counts of a mosaic, their mean black level, and its height, width and pattern."""

    pairs: NDArray[np.uint16]
    black: float
    layout: tuple[object, ...]


def read_dng_rows(path: Path, header: Header, rows_of: Callable[[int], NDArray]) -> Rows | None:
    """Some rows of the active area, without reading the rest; None unless it is plain Bayer.

    `rows_of` takes the area's height, and gives the (N, 2) indices of pairs of adjacent rows.
    """
    sensor, pattern = _checked_sensor(header)
    is_plain = dng_samples.is_plain(sensor) and "LinearizationTable" not in sensor
    if not (pattern and pattern.is_bayer and is_plain):
        return None
    down, across = _active_area(sensor)
    tops = down.start + rows_of(down.stop - down.start)[:, 0]
    with path.open("rb") as file:
        width = dng_samples.stored_shape(sensor)[1]
        pairs = np.empty((len(tops), 2, width), dng_samples.byte_order(file) + "u2")
        for top, pair in zip(tops, pairs, strict=True):
            dng_samples.read_plain(file, sensor, top, pair)
    layout = (down.stop - down.start, across.stop - across.start, pattern.colors)
    return Rows(pairs[..., across], float(black_levels(sensor).mean()), layout)


def _checked_sensor(header: Header) -> tuple[Directory, Pattern | None]:
    sensor = header.sensor
    if sensor is None or not (header.main.intact and sensor.intact):
        raise PocketburstError("damaged or truncated: the tags of its RAW image cannot be read")
    pattern = read_pattern(sensor)
    dng_samples.check_samples(sensor, header.size)
    return sensor, pattern


def _active_area(sensor: Directory) -> tuple[slice, slice]:
    """The rows and columns of the stored image that saw light."""
    height, width, _ = dng_samples.stored_shape(sensor)
    area = sensor.numbers("ActiveArea")
    top, left, bottom, right = area if area.size == 4 else (0, 0, height, width)
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise PocketburstError("damaged: its active area lies outside the image")
    return np.s_[int(top) : int(bottom), int(left) : int(right)]


def _decoded(path: Path, sensor: Directory, pattern: Pattern) -> Frame:
    """A frame with its pixels, levels and crop."""
    active = _active_area(sensor)
    stored = dng_samples.read_samples(path, sensor, pattern.is_bayer)
    counts, black, white = linear_counts(_part(stored, active), sensor)
    # Four levels are for the four colours, whether or not those turn out to be squares.
    levels, is_quad = pattern.black(black), pattern.is_quad
    if pattern.is_bayer:
        is_quad = is_hidden_quad(counts, pattern.colors, float(levels.mean()), white)
    for plane in np.moveaxis(counts, 2, 0) if pattern.colors == RGB else [counts]:
        fill_bad_pixels(plane, sensor, period=4 if is_quad else 2)
    top, left = pattern.start
    counts = _part(counts, np.s_[top:, left:])
    return Frame(
        counts,
        pattern.colors,
        levels,
        white,
        crop=_crop(sensor, pattern.start, counts.shape[:2]),
        name=str(path),
        is_quad=is_quad,
        aspect=_aspect(sensor),
    )


def _part(samples: NDArray, area: tuple[slice, slice]) -> NDArray:
    return samples if samples[area].shape == samples.shape else samples[area].copy()


def _noise(tags: Directory) -> Noise | None:
    profile = tags.numbers("NoiseProfile")
    if profile.size not in (2, 6) or not ((profile >= 0) & (profile < 1)).all():
        return None
    shot, read = profile[::2], profile[1::2]
    return Noise(shot, read) if (shot + read).all() else None


def _aspect(sensor: Directory) -> float:
    """Only the ratio of DefaultScale's two factors counts, since the photo's size is chosen."""
    scale = sensor.numbers("DefaultScale")
    if scale.size != 2 or not (np.isfinite(scale) & (scale > 0)).all():
        return 1.0
    return libraw.pixel_aspect(float(scale[0]) / float(scale[1]))


def _crop(sensor: Directory, start: tuple[int, int], shape: tuple[int, ...]) -> Rect | None:
    origin, size = sensor.numbers("DefaultCropOrigin"), sensor.numbers("DefaultCropSize")
    x, y = origin if origin.size == 2 else (0, 0)
    if size.size != 2 or not np.isfinite([x, y, *size]).all():
        return None
    return libraw.default_crop(x - start[1], y - start[0], size[0], size[1], shape)
