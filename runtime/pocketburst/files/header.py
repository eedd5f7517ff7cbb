"""What a file's tags say, read without touching its pixels."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pocketburst import __version__
from pocketburst.files.tags import CFA, LINEAR_RAW, Directory, read_directory

SOFTWARE = f"pocketburst {__version__}"
UNKNOWN_CAMERA = "Unknown camera"  # A DNG has to name one.

_MAGIC_BYTES, _SEARCH_BYTES = 16, 1 << 18
_MAX_SUB_DIRECTORIES = 16
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TIFF = rb"(?=II\*\0|MM\0\*)"


@dataclass(frozen=True)
class Header:
    """The tag directories of a file. Those that it lacks are empty.

    Attributes:
        size: Length of the file in bytes.
        main: The first directory.
        images: `main` and its sub-directories, if the file as a whole is a TIFF.
    """

    size: int
    main: Directory = field(default_factory=Directory)
    exif: Directory = field(default_factory=Directory)
    gps: Directory = field(default_factory=Directory)
    images: tuple[Directory, ...] = ()

    @property
    def is_dng(self) -> bool:
        return bool(self.images) and "DNGVersion" in self.main

    @property
    def is_ours(self) -> bool:
        return self.main.text("Software").startswith("pocketburst ")

    @property
    def is_merged_dng(self) -> bool:
        """Whether this is a linear DNG that `Photo.save` wrote."""
        kinds = (image.number("PhotometricInterpretation") for image in self.images)
        return self.is_ours and LINEAR_RAW in kinds

    @property
    def sensor(self) -> Directory | None:
        """The directory that describes the sensor's data at full size, if one does."""
        for kind in (CFA, LINEAR_RAW):
            for image in self.images:
                is_preview = image.number("NewSubfileType") != 0
                if image.number("PhotometricInterpretation") == kind and not is_preview:
                    return image
        return None


def read_header(path: Path) -> Header:
    """The tags of a TIFF-based file, or the EXIF that another format embeds. May raise OSError."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_MAGIC_BYTES)
        if head[:2] in (b"II", b"MM") and head[6:10] != b"HEAP":  # Canon's CRW only starts alike.
            main = read_directory(file)
            offsets = main.numbers("SubIFDs")[:_MAX_SUB_DIRECTORIES]
            images = (main, *(read_directory(file, offset) for offset in offsets))
            return Header(size, main, *_exif_and_gps(file, main), images)
        head += file.read(_SEARCH_BYTES)
    if is_heif(head):  # Its EXIF may lie anywhere.
        from pocketburst.files.heif import heif_exif

        head = b"Exif\0\0" + heif_exif(path).removeprefix(b"Exif\0\0")
    if head[4:12] == b"ftypcrx ":  # Canon's CR3 keeps each directory in a box of its own.
        main, exif, gps = (read_directory(_after(box, head)) for box in (b"CMT1", b"CMT2", b"CMT4"))
        return Header(size, main, exif, gps)
    block = _after(rb"Exif\0\0|eXIf|\0TTW....", head)  # JPEG, Fujifilm's RAF, PNG, Minolta's MRW
    main = read_directory(block)
    return Header(size, main, *_exif_and_gps(block, main))


def peek_header(path: Path) -> Header:
    """Like `read_header`, but empty for anything other than a readable file."""
    try:
        return read_header(path) if path.is_file() else Header(0)
    except OSError:
        return Header(0)


def is_heif(head: bytes) -> bool:
    """By a file's first 12 bytes, since some phones give HEIF the suffix of a JPEG."""
    return head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS


def _after(marker: bytes, head: bytes) -> IO[bytes]:
    found = re.search(b"(?:" + marker + b")" + _TIFF, head, re.DOTALL)
    return io.BytesIO(head[found.end() :] if found else b"")


def _exif_and_gps(file: IO[bytes], main: Directory) -> tuple[Directory, Directory]:
    exif, gps = (
        read_directory(file, main.number(name)) if main.number(name) else Directory()
        for name in ("ExifOffset", "GPSInfo")
    )
    return exif, gps
