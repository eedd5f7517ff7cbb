"""Uncompressed TIFF, which is also the container of a DNG."""

from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pocketburst.files.tags import UNCOMPRESSED, Entries, Kind, pack_directories

MAX_CLASSIC_BYTES = 2**32 - 2**24  # Offsets have 32 bits, and the tags need some of that room.
_STRIP_BYTES = 1 << 20


def write_tiff(
    file: IO[bytes],
    pixels: NDArray[np.unsignedinteger],
    main: Entries,
    children: Mapping[str, Entries],
    bits: int | None = None,
) -> None:
    """Write one image, as BigTIFF if it is too large for a classic file.

    Args:
        file: Where to write.
        pixels: (H, W, C) uint8 or uint16.
        main: Its tags, apart from those of size and layout.
        children: As for `pack_directories`.
        bits: Bits to store of each uint16 sample; all by default.
    """
    height, width, channels = pixels.shape
    bits = bits or 8 * pixels.itemsize
    row_bytes = -(-width * channels * bits // 8)
    rows = min(max(1, _STRIP_BYTES // row_bytes), height)
    tops = np.arange(0, height, rows)
    big = height * row_bytes > MAX_CLASSIC_BYTES
    layout = image_entries(pixels, bits, UNCOMPRESSED) | {
        "RowsPerStrip": (Kind.LONG, rows),
        "StripOffsets": (Kind.LONG8 if big else Kind.LONG, tops * row_bytes),
        "StripByteCounts": (Kind.LONG, np.minimum(rows, height - tops) * row_bytes),
    }
    file.write(pack_directories(main | layout, children, big))
    for top in tops:
        strip = pixels[top : top + rows]
        if bits < 8 * pixels.itemsize:
            strip = _pack_bits(strip, bits)
        file.write(np.ascontiguousarray(strip, strip.dtype.newbyteorder("<")).data)


def image_entries(pixels: NDArray, bits: int, compression: int) -> Entries:
    """The tags that describe an (H, W, C) image, apart from where its data lies."""
    height, width, channels = pixels.shape
    return {
        "NewSubfileType": (Kind.LONG, 0),
        "ImageWidth": (Kind.LONG, width),
        "ImageLength": (Kind.LONG, height),
        "BitsPerSample": (Kind.SHORT, [bits] * channels),
        "Compression": (Kind.SHORT, compression),
        "SamplesPerPixel": (Kind.SHORT, channels),
        "PlanarConfiguration": (Kind.SHORT, 1),
    }


def _pack_bits(strip: NDArray[np.unsignedinteger], bits: int) -> NDArray[np.uint8]:
    """(H, W, C) uint16 to (H, bytes): high bits first, each row padded to a whole byte."""
    digits = np.unpackbits(strip.astype(">u2", order="C").view(np.uint8)).reshape(-1, 16)
    return np.packbits(digits[:, 16 - bits :].reshape(len(strip), -1), axis=1)
