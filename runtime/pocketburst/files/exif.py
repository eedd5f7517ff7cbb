"""The facts about a shot that pass from a RAW file to the photo.

Only listed tags pass, so thumbnails, maker notes, serial numbers and RAW-only tags stay behind.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pocketburst.burst.frame import ExifValue, Frame
from pocketburst.files.header import SOFTWARE, Header
from pocketburst.files.tags import Entries, Kind

# The type and count that EXIF gives each tag, by directory.
_TEXT, _SHORT, _RATIO = (Kind.ASCII, 0), (Kind.SHORT, 1), (Kind.RATIONAL, 1)
_MAIN = dict.fromkeys(("Make", "Model", "DateTime", "Artist", "Copyright"), _TEXT)
_SHOT = {
    "ExposureTime": _RATIO,
    "FNumber": _RATIO,
    "ISOSpeedRatings": _SHORT,
    "RecommendedExposureIndex": (Kind.LONG, 1),
    "ExposureProgram": _SHORT,
    "ExposureBiasValue": (Kind.SRATIONAL, 1),
    "MeteringMode": _SHORT,
    "Flash": _SHORT,
    "WhiteBalance": _SHORT,
    "FocalLength": _RATIO,
    "FocalLengthIn35mmFilm": _SHORT,
    "LensMake": _TEXT,
    "LensModel": _TEXT,
    "DateTimeOriginal": _TEXT,
    "DateTimeDigitized": _TEXT,
    "SubsecTimeOriginal": _TEXT,
    "OffsetTime": _TEXT,
    "OffsetTimeOriginal": _TEXT,
}
_GPS = {
    "GPSVersionID": (Kind.BYTE, 4),
    "GPSLatitudeRef": _TEXT,
    "GPSLatitude": (Kind.RATIONAL, 3),
    "GPSLongitudeRef": _TEXT,
    "GPSLongitude": (Kind.RATIONAL, 3),
    "GPSAltitudeRef": (Kind.BYTE, 1),
    "GPSAltitude": _RATIO,
    "GPSTimeStamp": (Kind.RATIONAL, 3),
    "GPSDateStamp": _TEXT,
    "GPSImgDirectionRef": _TEXT,
    "GPSImgDirection": _RATIO,
    "GPSMapDatum": _TEXT,
}
_FORMATS = _MAIN | _SHOT | _GPS
_ZERO_IF_UNKNOWN = ("ExposureTime", "FNumber", "ISOSpeedRatings", "FocalLength")
_LARGEST = {Kind.BYTE: 255, Kind.SHORT: 65535}
_MAX_TEXT = 500  # Keeps all the tags within one JPEG segment.


def read_exif(header: Header) -> dict[str, ExifValue]:
    """The listed tags. Android keeps the exposure in the main directory, others in EXIF's."""
    shot = header.main | header.exif
    found: dict[str, Any] = {}
    for name, (kind, _) in _FORMATS.items():
        directory = header.gps if name in _GPS else shot
        found[name] = directory.text(name) if kind == Kind.ASCII else directory.numbers(name)
    return valid_exif(found)


def valid_exif(exif: Mapping[str, Any]) -> dict[str, ExifValue]:
    """The entries of `exif` that are listed and that their tags can hold."""
    checked = {name: _checked(name, exif[name]) for name in _FORMATS if name in exif}
    return {name: value for name, value in checked.items() if value is not None}


def _checked(name: str, value: Any) -> ExifValue | None:
    kind, count = _FORMATS[name]
    if kind == Kind.ASCII:
        return str(value)[:_MAX_TEXT] or None
    try:
        numbers = np.array(value, float).ravel()[:count]
    except (TypeError, ValueError):
        return None
    if name == "ISOSpeedRatings":
        numbers = np.minimum(numbers, 65535)  # EXIF's own rule for higher speeds
    largest = _LARGEST.get(kind, 2**31 - 1)
    smallest = -largest if kind == Kind.SRATIONAL else 0
    if numbers.size != count or not ((numbers >= smallest) & (numbers <= largest)).all():
        return None
    is_ratio = kind in (Kind.RATIONAL, Kind.SRATIONAL)
    values = (numbers if is_ratio else numbers.round().astype(int)).tolist()
    if name in _ZERO_IF_UNKNOWN and values[0] < 1 / largest:  # It would be written as zero.
        return None
    return values[0] if count == 1 else tuple(values)


def camera_of(exif: Mapping[str, ExifValue]) -> str:
    """Make and model, without the maker's name twice."""
    make, model = str(exif.get("Make", "")), str(exif.get("Model", ""))
    repeats = model.lower().split()[:1] == make.lower().split()[:1]
    return model if repeats else f"{make} {model}".strip()


def exposure_of(exif: Mapping[str, Any]) -> float | None:
    """Time x ISO / f-number^2, or None without a time. ISO 100 and f/1 stand in if missing."""
    if "ExposureTime" not in exif:
        return None
    iso = exif.get("ISOSpeedRatings", 100)
    if iso == 65535:
        iso = exif.get("RecommendedExposureIndex") or iso
    return exif["ExposureTime"] * iso / exif.get("FNumber", 1) ** 2


def exif_entries(frame: Frame) -> tuple[Entries, Entries, Entries]:
    """The main, EXIF and GPS tags for an upright picture of `frame`.

    The frame's `camera` and `exposure` overrule its `exif` where they disagree.
    """
    exif = valid_exif(frame.exif)
    if frame.camera and frame.camera != camera_of(exif):
        make, _, model = frame.camera.partition(" ")
        exif |= {"Make": make, "Model": model} if model else {"Make": "", "Model": make}
    if frame.exposure is not None:
        exif["ExposureTime"] = frame.exposure / (exposure_of(exif | {"ExposureTime": 1}) or 1)
    exif = valid_exif(exif)
    main, shot, gps = (
        {name: (kind, exif[name]) for name, (kind, _) in formats.items() if name in exif}
        for formats in (_MAIN, _SHOT, _GPS)
    )
    main["Software"] = (Kind.ASCII, SOFTWARE)
    main["Orientation"] = (Kind.SHORT, 1)
    shot["ExifVersion"] = (Kind.UNDEFINED, b"0232")
    shot["FlashPixVersion"] = (Kind.UNDEFINED, b"0100")
    if gps:
        gps.setdefault("GPSVersionID", (Kind.BYTE, (2, 3, 0, 0)))
    return main, shot, gps


def exif_children(shot: Entries, gps: Entries) -> dict[str, Entries]:
    """The EXIF and GPS directories under the tags that point to them."""
    return {"ExifOffset": shot, "GPSInfo": gps}
