"""8- and 16-bit grey or RGB PNG, compressed on all cores.

Pillow has no 16-bit RGB, and OpenCV uses one thread and a swapped copy. Deflate streams that end
on a byte boundary can simply be joined, so each strip is compressed on its own.
"""

import struct
import zlib
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pocketburst.files.srgb import srgb_profile
from pocketburst.files.threads import map_in_order

MAX_SIDE = 1_000_000  # libpng's default limit

_STRIP_BYTES = 1 << 20
_GREY, _RGB, _FILTER_SUB = 0, 2, 1
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"


def write_png(
    file: IO[bytes],
    pixels: NDArray[np.unsignedinteger],
    exif: bytes,
    profile: bytes | None,
    threads: int | None,
) -> None:
    """Write (H, W, 1 or 3) uint8 or uint16 with an EXIF block in TIFF form and an ICC profile."""
    height, width, channels = pixels.shape
    rows = max(1, _STRIP_BYTES // pixels[0].nbytes)

    def chunk(kind: bytes, body: bytes) -> None:
        crc = zlib.crc32(body, zlib.crc32(kind))
        file.writelines([struct.pack(">I", len(body)), kind, body, struct.pack(">I", crc)])

    def compress(top: int) -> tuple[NDArray[np.uint8], bytes]:
        lines = _filtered(pixels[top : top + rows])
        # In photographs, looking for repeats beyond runs costs much and saves little.
        deflate = zlib.compressobj(1, wbits=-15, strategy=zlib.Z_RLE)
        return lines, deflate.compress(lines.data) + deflate.flush(zlib.Z_SYNC_FLUSH)

    file.write(b"\x89PNG\r\n\x1a\n")
    kind = _RGB if channels == 3 else _GREY
    chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, kind))
    chunk(b"eXIf", exif)
    if profile == srgb_profile():
        chunk(b"sRGB", b"\0")
    elif profile:
        chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    chunk(b"IDAT", _ZLIB_HEADER)
    checksum = 1
    for lines, compressed in map_in_order(compress, range(0, height, rows), threads):
        checksum = zlib.adler32(lines.data, checksum)
        chunk(b"IDAT", compressed)
    chunk(b"IDAT", _LAST_BLOCK + struct.pack(">I", checksum))
    chunk(b"IEND", b"")


def _filtered(strip: NDArray[np.unsignedinteger]) -> NDArray[np.uint8]:
    """(H, W, C) pixels to (H, 1 + bytes) scan lines, each byte less that of the pixel before."""
    step = strip.shape[2] * strip.itemsize
    big_endian = np.ascontiguousarray(strip, strip.dtype.newbyteorder(">"))
    data = big_endian.view(np.uint8).reshape(len(strip), -1)
    lines = np.empty((len(data), 1 + data.shape[1]), np.uint8)
    lines[:, 0] = _FILTER_SUB
    lines[:, 1 : 1 + step] = data[:, :step]
    np.subtract(data[:, step:], data[:, :-step], out=lines[:, 1 + step :])
    return lines
