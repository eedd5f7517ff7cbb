"""A DNG file as a Frame.

LibRaw gives the linearised pixels, unless they are stored just as they are wanted. The rest comes
from the tags, because LibRaw rounds black levels, moves odd margins and does not interpolate
colour matrices.
"""

from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MIN_SIDE, PATTERNS, Floats, Frame, Noise, Rect
from pocketburst.errors import PocketburstError
from pocketburst.files import calibration, damage, libraw
from pocketburst.files.bad_pixels import fill_bad_pixels
from pocketburst.files.exif import camera_of, exposure_of, read_exif
from pocketburst.files.header import UNKNOWN_CAMERA, Header
from pocketburst.files.opcode_list import check_opcodes
from pocketburst.files.opcodes import read_shading
from pocketburst.files.tags import JPEG, LINEAR_RAW, UNCOMPRESSED, Directory
from pocketburst.files.warp_opcodes import read_warps

_MISSING_CODECS = {8: "integer Deflate", 9: "GoPro VC-5", 52546: "JPEG XL"}
_FLOAT = 3


def read_dng_frame(path: Path, header: Header) -> Frame:
    sensor = _bayer_directory(header)
    pattern = _pattern(sensor)
    _check_data(path, sensor, header.size)
    check_opcodes(sensor)
    mosaic = _mosaic(path, sensor)
    fill_bad_pixels(mosaic, sensor)
    # Writers differ on which directory holds the noise profile; the sensor's own wins.
    tags = header.main | sensor
    exif = read_exif(header)
    model = tags.text("UniqueCameraModel")
    color_tags = calibration.read_color_tags(tags)
    neutral = calibration.as_shot_neutral(tags, color_tags)
    orientation = header.main.number("Orientation", 1)
    return Frame(
        mosaic=mosaic,
        pattern=pattern,
        black=_black(sensor),
        white=_white(sensor),
        neutral=neutral,
        camera_to_srgb=calibration.camera_to_srgb(color_tags, neutral),
        noise=_noise(tags),
        exposure=exposure_of(exif),
        baseline_exposure=tags.number("BaselineExposure"),
        crop=_crop(sensor, mosaic.shape),
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        shading=read_shading(
            sensor.data("OpcodeList2"), sensor.data("OpcodeList3"), pattern, mosaic.shape
        ),
        camera=camera_of(exif) or ("" if model == UNKNOWN_CAMERA else model),
        name=str(path),
        exif=exif,
        color_tags=color_tags,
        warps=read_warps(sensor.data("OpcodeList3")),
    )


class Rows(NamedTuple):
    """(N, 2, W) counts of a mosaic, their mean black level, and its height, width and pattern."""

    pairs: NDArray[np.uint16]
    black: float
    layout: tuple[object, ...]


def read_dng_rows(path: Path, header: Header, rows_of: Callable[[int], NDArray]) -> Rows | None:
    """Some rows of the active area, without reading the rest; None unless it is stored plainly.

    `rows_of` takes the area's height, and gives the (N, 2) indices of pairs of adjacent rows.
    """
    sensor = _bayer_directory(header)
    pattern = _pattern(sensor)
    _check_data(path, sensor, header.size)
    if not _is_plain(sensor):
        return None
    (_, width), (down, across) = _active_area(sensor)
    tops = down.start + rows_of(down.stop - down.start)[:, 0]
    with path.open("rb") as file:
        pairs = np.empty((len(tops), 2, width), _sample_type(file))
        for top, pair in zip(tops, pairs, strict=True):
            _read_plain(file, sensor, top, pair)
    layout = (down.stop - down.start, across.stop - across.start, pattern)
    return Rows(pairs[..., across], float(_black(sensor).mean()), layout)


def _bayer_directory(header: Header) -> Directory:
    sensor = header.sensor
    if sensor is None or not (header.main.intact and sensor.intact):
        raise PocketburstError("damaged or truncated: the tags of its RAW image cannot be read")
    if sensor.number("PhotometricInterpretation") == LINEAR_RAW:
        if sensor.number("SamplesPerPixel", 1) == 1:
            raise libraw.not_two_by_two(1, 1)
        raise PocketburstError(libraw.DEMOSAICED)
    if sensor.number("SampleFormat") == _FLOAT:
        raise PocketburstError("unsupported: it holds floating-point values, not sensor counts")
    if codec := _MISSING_CODECS.get(int(sensor.number("Compression"))):
        raise PocketburstError(f"unsupported compression: LibRaw has no {codec} codec")
    return sensor


def _pattern(sensor: Directory) -> str:
    repeat, sites = sensor.numbers("CFARepeatPatternDim"), sensor.numbers("CFAPattern")
    if repeat.size != 2 or not sites.size or repeat.prod() != sites.size or (repeat % 1).any():
        raise PocketburstError("damaged: its colour filter pattern is missing")
    if repeat.tolist() != [2, 2]:
        raise libraw.not_two_by_two(*repeat)
    pattern = "".join({0: "R", 1: "G", 2: "B"}.get(site, "?") for site in sites.tolist())
    if "?" in pattern:
        raise PocketburstError(libraw.NOT_RGB)
    if pattern not in PATTERNS or sensor.number("CFALayout", 1) != 1:
        raise PocketburstError(f"not a Bayer mosaic: its {pattern} sites are in another layout")
    return pattern


def _check_data(path: Path, sensor: Directory, file_size: int) -> None:
    """Refuse what can be seen to be wrong without decoding."""
    width, height = sensor.number("ImageWidth"), sensor.number("ImageLength")
    libraw.check_sensor_size(width, height, MIN_SIDE)
    damage.check_length(sensor, file_size)
    offsets, lengths = damage.data_blocks(sensor)
    compression, bits = sensor.number("Compression", 1), sensor.number("BitsPerSample")
    if not 8 <= bits <= 16:
        raise PocketburstError(f"unsupported: {bits:g} bits per sample, where 8 to 16 are read")
    least_bits = {UNCOMPRESSED: bits, JPEG: 1}.get(int(compression), 0)
    if not offsets.size or 8 * lengths.sum() < width * height * least_bits:
        raise PocketburstError(f"damaged: too little data for {width:.0f}x{height:.0f} pixels")
    if compression == JPEG:
        damage.check_jpeg_blocks(path, sensor)
    if "TileOffsets" in sensor:
        return
    # LibRaw looks up only the first strip. It reads on from there, or leaves the rest unfilled.
    if compression == JPEG and offsets.size > 1:
        raise PocketburstError("unsupported: LibRaw cannot read lossless JPEG in several strips")
    if compression == UNCOMPRESSED and (np.diff(offsets) != lengths[:-1]).any():
        raise PocketburstError("damaged or unsupported: its strips do not follow one another")


def _active_area(sensor: Directory) -> tuple[tuple[int, int], tuple[slice, slice]]:
    """The stored height and width, and the rows and columns of them that saw light."""
    """(H, W) counts of the active area."""
    height, width = int(sensor.number("ImageLength")), int(sensor.number("ImageWidth"))
    area = sensor.numbers("ActiveArea")
    top, left, bottom, right = area if area.size == 4 else (0, 0, height, width)
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise PocketburstError("damaged: its active area lies outside the image")
    return (height, width), np.s_[int(top) : int(bottom), int(left) : int(right)]


def _mosaic(path: Path, sensor: Directory) -> NDArray[np.uint16]:
    (height, width), active = _active_area(sensor)
    if _is_plain(sensor):
        with path.open("rb") as file:
            counts = np.empty((height, width), _sample_type(file))
            _read_plain(file, sensor, 0, counts)
        is_ready = counts[active].shape == counts.shape and counts.dtype.isnative
        return counts if is_ready else counts[active].astype(np.uint16)
    libraw.check_sensor_size(width, height)
    with libraw.unpacked(path) as raw:
        if raw.raw_image.shape != (height, width):
            raise PocketburstError("damaged: its image data does not have the stated size")
        return raw.raw_image[active].copy()


def _is_plain(sensor: Directory) -> bool:
    """Whether the samples are rows of 16-bit counts, as Android writes them."""
    ones = ("Compression", "SamplesPerPixel", "SampleFormat")
    return (
        sensor.number("BitsPerSample") == 16
        and all(sensor.number(name, 1) == 1 for name in ones)
        and "TileOffsets" not in sensor
        and "LinearizationTable" not in sensor
    )


def _sample_type(file: BufferedReader) -> str:
    return "<u2" if file.read(2) == b"II" else ">u2"


def _read_plain(file: BufferedReader, sensor: Directory, top: int, rows: NDArray) -> None:
    """Fills (N, W) from row `top` on. A map of the file would crash if its card were pulled."""
    file.seek(int(sensor.number("StripOffsets")) + int(top) * rows[0].nbytes)
    if file.readinto(rows.data) < rows.nbytes:
        raise PocketburstError("truncated: the bottom of the image is missing")


def _black(sensor: Directory) -> Floats:
    """(2, 2) counts. Longer patterns and row or column offsets are averaged for each site."""
    levels, repeat = sensor.numbers("BlackLevel"), sensor.numbers("BlackLevelRepeatDim")
    if levels.size <= 1:
        black = np.full((2, 2), sensor.number("BlackLevel"))
    elif repeat.size == 2 and repeat.prod() == levels.size and (repeat % 1 == 0).all():
        black = _site_means(levels.reshape(np.abs(repeat).astype(int)))
    elif levels.size == 4:
        black = levels.reshape(2, 2)
    else:
        raise PocketburstError("damaged: its black levels do not fill their pattern")
    for name, shape in (("BlackLevelDeltaV", (-1, 1)), ("BlackLevelDeltaH", (1, -1))):
        if (deltas := sensor.numbers(name)).size:
            # They do not repeat, so an odd one at the end would shift the phase.
            black = black + _site_means(deltas[: deltas.size // 2 * 2 or 1].reshape(shape))
    return black


def _site_means(pattern: Floats) -> Floats:
    """(2, 2) means of a repeating (h, w) pattern over the Bayer sites."""
    return np.tile(pattern, (2, 2)).reshape(len(pattern), 2, -1, 2).mean(axis=(0, 2))


def _white(sensor: Directory) -> float:
    """The stated white level, unless the samples cannot reach it."""
    table = sensor.numbers("LinearizationTable")
    largest = float(table.max()) if table.size else 2 ** sensor.number("BitsPerSample") - 1
    return min(sensor.number("WhiteLevel") or largest, largest)


def _noise(tags: Directory) -> Noise | None:
    profile = tags.numbers("NoiseProfile")
    if profile.size not in (2, 6) or not ((profile >= 0) & (profile < 1)).all():
        return None
    shot, read = profile[::2], profile[1::2]
    return Noise(shot, read) if (shot + read).all() else None


def _crop(sensor: Directory, shape: tuple[int, ...]) -> Rect | None:
    origin, size = sensor.numbers("DefaultCropOrigin"), sensor.numbers("DefaultCropSize")
    x, y = origin if origin.size == 2 else (0, 0)
    if size.size != 2 or not np.isfinite([x, y, *size]).all():
        return None
    return libraw.default_crop(x, y, size[0], size[1], shape)
