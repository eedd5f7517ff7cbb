"""Baseline JPEG, encoded on all cores.

A restart marker resets all that a JPEG decoder remembers. So strips that are encoded separately
with the same tables join into the very image that one encoder would have made.
"""

import struct
from typing import IO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from pocketburst.files.threads import map_in_order

MAX_SIDE = 65_500  # libjpeg's limit

_SOF, _RST, _SOI, _EOI, _SOS, _DRI = 0xC0, 0xD0, 0xD8, 0xD9, 0xDA, 0xDD
_APP0, _APP1, _APP2 = 0xE0, 0xE1, 0xE2
# Each sampling with the side of its blocks in pixels.
_FULL_CHROMA = ("444", 8)
_HALF_CHROMA = ("420", 16)
# Whole blocks, and at the largest width still under the 65536 that a restart interval can count.
_STRIP_ROWS = 64
_PROFILE_BYTES = 65_519  # What one segment holds of an ICC profile.


def write_jpeg(
    file: IO[bytes],
    pixels: NDArray[np.unsignedinteger],
    exif: bytes,
    profile: bytes | None,
    quality: int,
    threads: int | None,
) -> None:
    """Write (H, W, 1 or 3) uint8 with an EXIF block in TIFF form and an ICC profile."""
    height, width, channels = pixels.shape
    sampling, block = _FULL_CHROMA if quality > 95 or channels == 1 else _HALF_CHROMA
    planes = pixels if channels == 3 else pixels[..., 0]

    def encode(top: int) -> bytes:
        strip = np.ascontiguousarray(planes[top : top + _STRIP_ROWS])
        # Optimised Huffman tables would differ from strip to strip.
        return bytes(imagecodecs.jpeg8_encode(strip, quality, subsampling=sampling, optimize=False))

    for index, strip in enumerate(map_in_order(encode, range(0, height, _STRIP_ROWS), threads)):
        segments, scan = _split(strip)
        if index == 0:
            file.write(bytes([0xFF, _SOI]))
            file.write(_segment(_APP1, b"Exif\0\0" + exif))
            file.writelines(_profile_segments(profile or b""))
            interval = -(-width // block) * (_STRIP_ROWS // block)
            for marker, body in segments:
                if marker == _SOF:
                    body = body[:1] + struct.pack(">H", height) + body[3:]
                if marker == _SOS:
                    file.write(_segment(_DRI, struct.pack(">H", interval)))
                if marker != _APP0:  # An EXIF file has no JFIF segment.
                    file.write(_segment(marker, body))
        else:
            file.write(bytes([0xFF, _RST + (index - 1) % 8]))
        file.write(scan)
    file.write(bytes([0xFF, _EOI]))


def with_xmp(jpeg: bytes, packet: str) -> bytes:
    """With an XMP packet after its first segment, which is JFIF's or EXIF's and must stay first."""
    end = 4 + int.from_bytes(jpeg[4:6])
    segment = _segment(_APP1, b"http://ns.adobe.com/xap/1.0/\0" + packet.encode())
    return b"".join([jpeg[:end], segment, memoryview(jpeg)[end:]])


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _profile_segments(profile: bytes) -> list[bytes]:
    parts = [profile[at : at + _PROFILE_BYTES] for at in range(0, len(profile), _PROFILE_BYTES)]
    return [
        _segment(_APP2, b"ICC_PROFILE\0" + bytes([number, len(parts)]) + part)
        for number, part in enumerate(parts if len(parts) < 256 else [], 1)
    ]


def _split(jpeg: bytes) -> tuple[list[tuple[int, bytes]], memoryview]:
    """The encoder's header segments as (marker, body), and the coded pixels that follow them."""
    segments, offset, marker = [], 2, _SOI
    while marker != _SOS:
        _, marker, length = struct.unpack_from(">BBH", jpeg, offset)
        segments.append((marker, jpeg[offset + 4 : offset + 2 + length]))
        offset += 2 + length
    return segments, memoryview(jpeg)[offset:-2]
