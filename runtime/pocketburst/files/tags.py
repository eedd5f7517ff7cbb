"""TIFF tag directories, the metadata container of DNG, EXIF and most camera RAWs.

docs/files.md says why no library reads or writes them.
"""

import io
import struct
from collections.abc import Mapping
from enum import IntEnum
from fractions import Fraction
from typing import IO, Any

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.files.tag_codes import CODES

CFA = 32803  # PhotometricInterpretation of a mosaic
LINEAR_RAW = 34892  # and of demosaiced camera RGB
UNCOMPRESSED, JPEG = 1, 7  # Compression. In a RAW image, JPEG is the lossless kind.

_MAX_NUMBER_BYTES = 2**19  # A ratio for each of 65,536 rows.
_MAX_ENTRIES = 2**16
_SHARED_BYTES = 2**20  # Tags may share data, so they can add up to more than the file holds.
# One value of each field type in TIFF 6.0 and BigTIFF, as numpy spells it.
_DTYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "2u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4"}
_DTYPES |= {10: "2i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8"}


class Kind(IntEnum):
    """TIFF field types."""

    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    SRATIONAL = 10
    FLOAT = 11
    DOUBLE = 12
    LONG8 = 16


Entries = dict[str, tuple[Kind, Any]]
"""Tags to write: for each name a type, and text, bytes or any array of numbers."""


class Directory:
    """Tags read from a file, by name. A tag of the wrong type reads as absent.

    Attributes:
        intact: False if part of the directory could not be read.
    """

    def __init__(self, values: Mapping[int, Any] | None = None, intact: bool = True) -> None:
        self._values = values or {}
        self.intact = intact

    def __contains__(self, name: str) -> bool:
        return CODES[name] in self._values

    def __or__(self, other: "Directory") -> "Directory":
        return Directory({**self._values, **other._values}, self.intact and other.intact)

    def numbers(self, name: str) -> Floats:
        """(N,) values, empty if absent. A ratio over zero is NaN."""
        value = self._values.get(CODES[name], ())
        try:
            return np.array(list(value) if isinstance(value, bytes) else value, float).ravel()
        except (TypeError, ValueError):
            return np.empty(0)

    def number(self, name: str, default: float = 0) -> float:
        """The first value, or `default` if that is absent or not finite."""
        values = self.numbers(name)
        return float(values[0]) if values.size and np.isfinite(values[0]) else default

    def data(self, name: str) -> bytes:
        value = self._values.get(CODES[name])
        return value if isinstance(value, bytes) else b""

    def text(self, name: str) -> str:
        value = self._values.get(CODES[name])
        return value if isinstance(value, str) else _text(self.data(name))


def read_directory(file: IO[bytes], offset: float | None = None) -> Directory:
    """The directory at `offset`, or the first, of a stream that starts with a TIFF header."""
    end = file.seek(0, io.SEEK_END)

    def read(start: float, length: int) -> bytes:
        if not 0 <= start <= end - length:
            raise EOFError
        file.seek(int(start))
        return file.read(length)

    try:
        # Any magic number but BigTIFF's is taken for TIFF's: Olympus and Panasonic have their own.
        order = "<" if read(0, 2) == b"II" else ">"
        is_big = read(2, 2) == struct.pack(f"{order}H", 43)
        word, total, entry = _layouts(order, is_big)
        start = word.unpack(read(word.size, word.size))[0] if offset is None else offset
        count = min(total.unpack(read(start, total.size))[0], _MAX_ENTRIES)
        entries = entry.iter_unpack(read(start + total.size, count * entry.size))
    except EOFError:
        return Directory(intact=False)

    values, intact, room = {}, True, end + _SHARED_BYTES
    for code, kind, count, field in entries:
        if kind not in _DTYPES or not count:
            continue
        dtype = np.dtype(order + _DTYPES[kind])
        length, (start,) = count * dtype.itemsize, word.unpack(field)
        is_inline = length <= word.size
        if not is_inline and length > min(end - start, room):
            intact = False
        elif length > _MAX_NUMBER_BYTES and _DTYPES[kind] != "u1":
            # Only a colour profile's tables, which are not used, have reason to be so long.
            intact &= kind == Kind.FLOAT
        else:
            room -= length
            values[code] = _decode(
                kind, dtype, field[:length] if is_inline else read(start, length)
            )
    return Directory(values, intact)


def _layouts(order: str, is_big: bool) -> list[struct.Struct]:
    """Those of an offset, of a directory's number of entries, and of an entry."""
    layouts = ("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s")
    return [struct.Struct(order + layout) for layout in layouts]


def _decode(kind: int, dtype: np.dtype, data: bytes) -> bytes | str | Floats:
    if _DTYPES[kind] == "u1":
        return _text(data) if kind == Kind.ASCII else data
    with np.errstate(invalid="ignore"):  # Of a signalling NaN.
        numbers = np.frombuffer(data, dtype).astype(float)
    if kind in (Kind.RATIONAL, Kind.SRATIONAL):
        return numbers[:, 0] / np.where(numbers[:, 1], numbers[:, 1], np.nan)
    return numbers


def _text(data: bytes) -> str:
    """Cameras that go beyond ASCII write UTF-8."""
    return data.partition(b"\0")[0].decode("utf-8", "replace").strip()


def pack_directories(main: Entries, children: Mapping[str, Entries], big: bool = False) -> bytes:
    """A little-endian TIFF header and its tags, to be followed directly by any pixel data.

    Every directory's StripOffsets and TileOffsets count from the end of the returned bytes.

    Args:
        main: The first directory.
        children: Further directories, by the name of the tag in `main` that points to each.
        big: Use BigTIFF's 64-bit offsets.
    """
    magic = b"II+\0\x08\0\0\0" if big else b"II*\0"
    word = _layouts("<", big)[0]
    start = len(magic) + word.size

    def pack(data_start: int) -> bytes:
        body, pointers = b"", {}
        for name, entries in children.items():
            if entries:
                pointers[name] = (Kind.LONG, start + len(body))
                body += _pack(entries, start + len(body), data_start, big)
        first = start + len(body)
        return magic + word.pack(first) + body + _pack(main | pointers, first, data_start, big)

    return pack(len(pack(0)))  # The length does not depend on where the pixel data starts.


def _pack(entries: Entries, start: int, data_start: int, big: bool) -> bytes:
    """One directory for the offset `start`, followed by the values too long for their entries."""
    word, total, entry = _layouts("<", big)
    table, values = total.pack(len(entries)), b""
    values_start = start + total.size + len(entries) * entry.size + word.size
    for name in sorted(entries, key=CODES.__getitem__):
        kind, value = entries[name]
        is_offset = name in ("StripOffsets", "TileOffsets")
        field = _encode(kind, np.add(value, data_start) if is_offset else value)
        count = len(field) // np.dtype(_DTYPES[kind]).itemsize
        if len(field) > word.size:
            padded = field + bytes(len(field) % 2)  # Offsets have to be even.
            field, values = word.pack(values_start + len(values)), values + padded
        table += entry.pack(CODES[name], kind, count, field)
    return table + word.pack(0) + values


def _encode(kind: Kind, value: Any) -> bytes:
    if kind == Kind.ASCII:
        return value.encode("utf-8", "replace") + b"\0"
    if isinstance(value, bytes):
        return value
    numbers = np.ravel(value).tolist()
    if kind in (Kind.RATIONAL, Kind.SRATIONAL):
        numbers = [part for number in numbers for part in _ratio(number)]
    elif kind != Kind.DOUBLE:
        numbers = [round(number) for number in numbers]
    return np.array(numbers, np.dtype("<" + _DTYPES[kind]).base).tobytes()


def _ratio(number: float) -> tuple[int, int]:
    """The nearest ratio of 31-bit integers, so that 1/455 is written as just that."""
    largest = 2**31 - 1
    number = min(max(number, -largest), largest)
    ratio = Fraction(number).limit_denominator(max(1, int(largest / (abs(number) + 1))))
    return ratio.numerator, ratio.denominator
