"""TIFF tag directories, the metadata container of DNG, EXIF and most camera RAWs."""

import struct
import warnings
from collections.abc import Mapping
from enum import IntEnum
from fractions import Fraction
from typing import IO, Any

import numpy as np
from PIL import ExifTags
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v1, ImageFileDirectory_v2

from pocketburst.burst.frame import Floats

CFA = 32803  # PhotometricInterpretation of a mosaic
LINEAR_RAW = 34892  # and of demosaiced camera RGB

_MAX_NUMBER_BYTES = 2**19  # A ratio for each of 65,536 rows.

_CODES = {
    **{name: int(code) for name, code in ExifTags.Base.__members__.items()},
    **{name: int(code) for name, code in ExifTags.GPS.__members__.items()},
    "CFAPattern": 33422,  # The one that DNG uses. Pillow gives this name to EXIF's.
}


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
        return _CODES[name] in self._values

    def __or__(self, other: "Directory") -> "Directory":
        return Directory({**self._values, **other._values}, self.intact and other.intact)

    def numbers(self, name: str) -> Floats:
        """(N,) values, empty if absent. A ratio over zero is NaN."""
        value = self._values.get(_CODES[name], ())
        try:
            return np.array(list(value) if isinstance(value, bytes) else value, float).ravel()
        except (TypeError, ValueError):
            return np.empty(0)

    def number(self, name: str, default: float = 0) -> float:
        """The first value, or `default` if that is absent or not finite."""
        values = self.numbers(name)
        return float(values[0]) if values.size and np.isfinite(values[0]) else default

    def data(self, name: str) -> bytes:
        value = self._values.get(_CODES[name])
        return value if isinstance(value, bytes) else b""

    def text(self, name: str) -> str:
        value = self._values.get(_CODES[name])
        # Pillow decodes text as Latin-1, but cameras that go beyond ASCII write UTF-8.
        data = value.encode("latin-1", "replace") if isinstance(value, str) else self.data(name)
        return data.partition(b"\0")[0].decode("utf-8", "replace").strip()


def read_directory(file: IO[bytes], offset: float | None = None) -> Directory:
    """The directory at `offset`, or the first, of a stream that starts with a TIFF header.

    Call from one thread at a time: Pillow reports damage by warnings, and their filters are global.
    """
    file.seek(0)
    head = file.read(16)
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        try:
            directory = ImageFileDirectory_v2(_standard_header(head))
            file.seek(directory.next if offset is None else int(offset))
            directory.load(file)
            long = _too_long(directory)
            # Only a colour profile's tables, which are not used, have reason to be so long.
            intact = not complaints and all(directory.tagtype[tag] == Kind.FLOAT for tag in long)
            return Directory({tag: directory[tag] for tag in directory if tag not in long}, intact)
        except Exception:  # Pillow fails on damaged tags in many ways of its own.
            return Directory(intact=False)


def _too_long(directory: ImageFileDirectory_v2) -> set[int]:
    """Tags of so many numbers that Pillow would take seconds and gigabytes to make them."""
    return {
        tag
        for tag, data in ImageFileDirectory_v1.from_v2(directory).tagdata.items()
        if len(data) > _MAX_NUMBER_BYTES
        and directory.tagtype[tag] not in (Kind.BYTE, Kind.ASCII, Kind.UNDEFINED)
    }


def _standard_header(head: bytes) -> bytes:
    """Olympus and Panasonic use TIFF's structure under magic numbers of their own."""
    if head.startswith(b"II+\0"):
        return head
    return head[:2] + (b"*\0" if head.startswith(b"II") else b"\0*") + head[4:8]


def pack_directories(main: Entries, children: Mapping[str, Entries], big: bool = False) -> bytes:
    """A little-endian TIFF header and its tags, to be followed directly by any pixel data.

    Args:
        main: The first directory. Its StripOffsets count from the end of the returned bytes.
        children: Further directories, by the name of the tag in `main` that points to each.
        big: Use BigTIFF's 64-bit offsets.
    """
    magic, pointer = (b"II+\0\x08\0\0\0", "<Q") if big else (b"II*\0", "<I")
    blank = magic + struct.pack(pointer, 0)
    main, body = dict(main), b""
    for name, entries in children.items():
        if entries:
            main[name] = (Kind.LONG, len(blank + body))
            body += _pack(entries, blank, len(blank + body))
    start = len(blank + body)
    return magic + struct.pack(pointer, start) + body + _pack(main, blank, start)


def _pack(entries: Entries, header: bytes, offset: int) -> bytes:
    directory = ImageFileDirectory_v2(header)
    for name, (kind, value) in entries.items():
        directory.tagtype[_CODES[name]] = int(kind)
        directory[_CODES[name]] = _encode(kind, value)
    return directory.tobytes(offset)


def _encode(kind: Kind, value: Any) -> Any:
    if kind == Kind.ASCII:
        return value.encode("utf-8", "replace")
    if kind in (Kind.BYTE, Kind.UNDEFINED):
        return value if isinstance(value, bytes) else bytes(np.ravel(value).tolist())
    numbers = np.ravel(value).tolist()
    if kind in (Kind.RATIONAL, Kind.SRATIONAL):
        return tuple(_ratio(number) for number in numbers)
    return tuple(map(float if kind == Kind.DOUBLE else round, numbers))


def _ratio(number: float) -> IFDRational:
    """The nearest ratio of 31-bit integers, so that 1/455 is written as just that."""
    largest = 2**31 - 1
    number = min(max(number, -largest), largest)
    ratio = Fraction(number).limit_denominator(max(1, int(largest / (abs(number) + 1))))
    return IFDRational(ratio.numerator, ratio.denominator)
