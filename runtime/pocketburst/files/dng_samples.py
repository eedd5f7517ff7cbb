"""The samples that a DNG stores, from strips or tiles in any of its codecs but GoPro's."""

import struct
from collections.abc import Callable
from io import BufferedReader
from itertools import product
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MIN_SIDE
from pocketburst.errors import PocketburstError
from pocketburst.files import damage, libraw
from pocketburst.files.jpeg_segments import find_segment
from pocketburst.files.tags import JPEG, UNCOMPRESSED, Directory

_DEFLATE, _OLD_DEFLATE, _VC5, _LOSSY_JPEG, _JPEG_XL = 8, 32946, 9, 34892, 52546  # Compression
_UNSIGNED, _FLOAT = 1, 3  # SampleFormat
# For each Predictor: whether it is for floating point, and how many pixels back it looks.
_PREDICTORS = {2: (False, 1), 34892: (False, 2), 34893: (False, 4)}
_PREDICTORS |= {3: (True, 1), 34894: (True, 2), 34895: (True, 4)}
_INTERLEAVES = ("RowInterleaveFactor", "ColumnInterleaveFactor")
_MAX_PIXELS_PER_BYTE = 1024  # Deflate reaches no more, nor a lossy codec on a camera's picture.
_SPARE_PIXELS = 2**20  # Tiles may cover four times the image, and this much more.
_JPEG_FRAME = struct.Struct(">BHHB")  # Precision, height, width, components
_JPEG_FRAMES, _LOSSLESS = (0xC0, 0xC1, 0xC2, 0xC3), 0xC3  # Start-of-frame markers
_UNDECODABLE = "damaged or truncated: its image data cannot be decoded"


class _Block(NamedTuple):
    """What a strip or tile holds. `used` is the height and width of its part within the image."""

    shape: tuple[int, int, int]
    used: tuple[int, ...]
    bits: int
    is_float: bool
    order: str
    predictor: int


def is_float(sensor: Directory) -> bool:
    return sensor.number("SampleFormat") == _FLOAT


def stored_shape(sensor: Directory) -> tuple[int, int, int]:
    height, width = int(sensor.number("ImageLength")), int(sensor.number("ImageWidth"))
    return height, width, int(sensor.number("SamplesPerPixel", 1))


def sample_bits(sensor: Directory) -> int:
    """The depth of the samples that `read_samples` gives.

    Adobe's reader stretches JPEG XL of 9 to 15 bits over 16, and Apple's levels count on it.
    """
    bits = int(sensor.number("BitsPerSample"))
    entries = sensor.numbers("LinearizationTable").size
    top_code = entries - 1 if entries else sensor.number("WhiteLevel")
    is_stretched = sensor.number("Compression") == _JPEG_XL and 8 < bits < 16
    return 16 if is_stretched and top_code >= 2**bits else bits


def check_samples(sensor: Directory, file_size: int) -> None:
    """Refuse what can be seen to be wrong without decoding."""
    height, width, planes = stored_shape(sensor)
    compression, bits = sensor.number("Compression", 1), sensor.number("BitsPerSample")
    if compression not in _DECODERS:
        name = "GoPro VC-5" if compression == _VC5 else f"number {compression:g}"
        raise PocketburstError(f"unsupported compression: {name}; {libraw.CONVERT}")
    libraw.check_sensor_size(width, height, MIN_SIDE)
    damage.check_length(sensor, file_size)
    depths = {_UNSIGNED: range(8, 17), _FLOAT: (16, 24, 32)}
    if bits not in depths.get(sensor.number("SampleFormat", 1), ()):  # type: ignore[call-overload]
        raise PocketburstError(
            f"unsupported: its samples of {bits:g} bits are neither unsigned integers of 8 to 16 "
            f"bits nor floating point; {libraw.CONVERT}"
        )
    if (sensor.numbers("SubTileBlockSize") != 1).any():
        raise PocketburstError(f"unsupported: its tiles are stored in blocks; {libraw.CONVERT}")
    offsets, lengths = damage.data_blocks(sensor)
    is_short = compression == UNCOMPRESSED and 8 * lengths.sum() < width * height * planes * bits
    most_pixels = (8 / bits if compression == UNCOMPRESSED else _MAX_PIXELS_PER_BYTE) * file_size
    if not offsets.size or is_short or width * height > most_pixels:
        raise PocketburstError(f"damaged: too little data for {width}x{height} pixels")


def is_plain(sensor: Directory) -> bool:
    """Whether the samples are one run of 16-bit counts, as Android writes them."""
    ones = ("Compression", "SamplesPerPixel", "SampleFormat", *_INTERLEAVES)
    offsets, lengths = damage.data_blocks(sensor)
    return (
        sensor.number("BitsPerSample") == 16
        and all(sensor.number(name, 1) == 1 for name in ones)
        and "TileOffsets" not in sensor
        and bool((np.diff(offsets) == lengths[:-1]).all())
    )


def byte_order(file: BufferedReader) -> str:
    return "<" if file.read(2) == b"II" else ">"


def read_plain(file: BufferedReader, sensor: Directory, top: int, rows: NDArray) -> None:
    """Fills (N, W) from row `top` on. A map of the file would crash if its card were pulled."""
    file.seek(int(sensor.number("StripOffsets")) + int(top) * rows[0].nbytes)
    if file.readinto(rows.data) < rows.nbytes:
        raise PocketburstError("truncated: the bottom of the image is missing")


def read_samples(path: Path, sensor: Directory, is_bayer: bool) -> NDArray:
    """(H, W) or (H, W, 3) uint16 or float32 of the stored image, after any linearisation table."""
    height, width, planes = stored_shape(sensor)
    shape = (height, width, planes)[: 2 + (planes > 1)]
    is_one_run = "TileOffsets" in sensor or sensor.numbers("StripOffsets").size == 1
    if is_bayer and sensor.number("Compression") == JPEG and is_one_run:
        return _by_libraw(path, sensor)
    with path.open("rb") as file:
        order = byte_order(file)
        if is_plain(sensor):
            read_plain(file, sensor, 0, samples := np.empty(shape, order + "u2"))
            samples = samples if samples.dtype.isnative else samples.astype(np.uint16)
        else:
            samples = np.empty(shape, np.float32 if is_float(sensor) else np.uint16)
            _read_blocks(file, sensor, order, np.atleast_3d(samples))
    bits = int(sensor.number("BitsPerSample"))
    if sample_bits(sensor) != bits and samples.max() < 2**bits:
        look_up(np.linspace(0, 65535, 2**bits), samples)
    if (table := sensor.numbers("LinearizationTable")).size and not is_float(sensor):
        look_up(table, samples)
    return _deinterleaved(samples, sensor)


def look_up(table: NDArray, counts: NDArray[np.uint16]) -> None:
    """Maps (H, W, ...) counts in place. Those beyond the table take its last entry."""
    codes = np.nan_to_num(table).clip(0, 65535).round().astype(np.uint16)
    for top in range(0, len(counts), 32):  # NumPy widens the indices to 64 bits.
        counts[top : top + 32] = codes.take(counts[top : top + 32], mode="clip")


def _by_libraw(path: Path, sensor: Directory) -> NDArray[np.uint16]:
    """LibRaw knows how cameras bend lossless JPEG, but finds only the first strip."""
    height, width, _ = stored_shape(sensor)
    libraw.check_sensor_size(width, height)
    damage.check_jpeg_blocks(path, sensor)
    with libraw.unpacked(path) as raw:
        if raw.raw_image.shape != (height, width):
            raise PocketburstError("damaged: its image data does not have the stated size")
        return raw.raw_image.copy()


def _read_blocks(file: BufferedReader, sensor: Directory, order: str, samples: NDArray) -> None:
    """Fills (H, W, planes)."""
    height, width, planes = samples.shape
    rows, columns = int(min(sensor.number("RowsPerStrip", height), height)), width
    if "TileOffsets" in sensor:
        rows, columns = int(sensor.number("TileLength")), int(sensor.number("TileWidth"))
    depth = 1 if sensor.number("PlanarConfiguration") == 2 else planes
    starts = (
        range(0, planes, depth),
        range(0, height, max(rows, 1)),
        range(0, width, max(columns, 1)),
    )
    offsets, lengths = damage.data_blocks(sensor)
    count = len(starts[1]) * len(starts[2])
    covered = count * max(rows, 0) * max(columns, 0)
    if (
        count * len(starts[0]) > offsets.size
        or not 0 < covered <= 4 * height * width + _SPARE_PIXELS
    ):
        raise PocketburstError("damaged: its strips or tiles do not fit its size")
    decode = _DECODERS[int(sensor.number("Compression", 1))]
    form = int(sensor.number("BitsPerSample")), is_float(sensor), order
    predictor = int(sensor.number("Predictor", 1))
    for (plane, top, left), offset, length in zip(product(*starts), offsets, lengths, strict=False):
        target = samples[top : top + rows, left : left + columns, plane : plane + depth]
        block = _Block((rows, columns, depth), target.shape[:2], *form, predictor)
        file.seek(int(offset))
        try:
            target[:] = decode(file.read(int(length)), block)[: len(target), : target.shape[1]]
        except (ValueError, RuntimeError, struct.error):  # The codecs raise the second.
            raise PocketburstError(_UNDECODABLE) from None


def _row_bytes(block: _Block) -> int:
    return -(-block.shape[1] * block.shape[2] * block.bits // 8)


def _uncompressed(data: bytes, block: _Block) -> NDArray:
    rows, (_, columns, planes) = block.used[0], block.shape
    stored = data[: rows * _row_bytes(block)]
    if block.bits == 24:
        samples = imagecodecs.float24_decode(stored, byteorder="<" if block.order == "<" else ">")
    elif block.bits % 8:
        samples = imagecodecs.packints_decode(stored, "u2", block.bits, runlen=columns * planes)
    else:
        kind = "f" if block.is_float else "u"
        samples = np.frombuffer(stored, f"{block.order}{kind}{block.bits // 8}")
    return samples.reshape(rows, columns, planes)


def _deflate(data: bytes, block: _Block) -> NDArray:
    data = bytes(imagecodecs.deflate_decode(data, out=block.shape[0] * _row_bytes(block)))
    if block.predictor == 1:
        return _uncompressed(data, block)
    is_for_floats, distance = _PREDICTORS.get(block.predictor, (None, 0))
    if is_for_floats != block.is_float or block.bits % 8:
        raise ValueError
    rows, (_, columns, planes) = block.used[0], block.shape

    def summed(steps: NDArray) -> NDArray:
        steps = steps.reshape(rows, -1, distance * planes)
        return steps.cumsum(1, steps.dtype.newbyteorder("="))

    if not block.is_float:
        return summed(_uncompressed(data, block)).reshape(rows, columns, planes)
    # A row holds the first byte of every big-endian number, then the second of each, and so on.
    parts = summed(np.frombuffer(data, np.uint8, rows * _row_bytes(block)))
    numbers = parts.reshape(rows, block.bits // 8, -1).mT.tobytes()
    return _uncompressed(numbers, block._replace(order=">"))


def _jpeg(data: bytes, block: _Block) -> NDArray:
    """Lossless JPEG may have any shape with the block's number of samples."""
    if (at := find_segment(data, _JPEG_FRAMES)) is None:
        raise ValueError
    _, height, width, components = _JPEG_FRAME.unpack_from(data, at + 4)
    if height * width * components > np.prod(block.shape):
        raise ValueError
    if data[at + 1] != _LOSSLESS:
        return _whole(np.atleast_3d(imagecodecs.jpeg8_decode(data)), block)
    space = "rgb" if components == 3 else None  # No conversion, whatever its markers say.
    samples = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    return _whole(samples.reshape(-1, *block.shape[1:]), block)


def _whole(samples: NDArray, block: _Block) -> NDArray:
    if np.less(samples.shape, (*block.used, block.shape[2])).any():
        raise ValueError
    return samples


def _jpeg_xl(data: bytes, block: _Block) -> NDArray:
    """Given an array, the decoder refuses any other shape or type before it takes memory."""
    planes = block.shape[2:] if block.shape[2] > 1 else ()
    types = ("f2", "f4") if block.is_float else ("u2", "u1")
    for shape, dtype in product((block.shape[:2], block.used), types):
        try:
            out = np.zeros((*shape, *planes), dtype)
            return np.atleast_3d(imagecodecs.jpegxl_decode(data, 0, keeporientation=True, out=out))
        except ValueError:
            continue
    raise ValueError


def _deinterleaved(samples: NDArray, sensor: Directory) -> NDArray:
    """With a factor of 2, the even rows or columns are stored first, and then the odd ones."""
    for axis, name in enumerate(_INTERLEAVES):
        factor, length = int(sensor.number(name, 1)), samples.shape[axis]
        if 1 < factor < length:
            places = np.argsort(np.arange(length) % factor, kind="stable")
            samples = samples.take(np.argsort(places), axis)
    return samples


_DECODERS: dict[int, Callable[[bytes, _Block], NDArray]] = {
    UNCOMPRESSED: _uncompressed,
    JPEG: _jpeg,
    _LOSSY_JPEG: _jpeg,
    _DEFLATE: _deflate,
    _OLD_DEFLATE: _deflate,
    _JPEG_XL: _jpeg_xl,
}
