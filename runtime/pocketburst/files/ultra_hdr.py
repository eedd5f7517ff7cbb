"""Ultra HDR: an ordinary JPEG, followed by a second one that holds its gain map.

libultrahdr joins the two, and writes their index (MPF) and the ISO 21496-1 metadata. imagecodecs
ships that library, but wraps only the call that tone-maps a base image of its own, so the C
functions are called here. Its build leaves out the XMP form of the metadata, which version 1.0 of
the format requires, so that is added here.
"""

import ctypes
import re
import struct
from functools import cache
from typing import Any

import imagecodecs

from pocketburst.errors import PocketburstError
from pocketburst.files.gain_map import OFFSET, GainMap
from pocketburst.files.jpeg import with_xmp

MAX_SIDE = 8192  # libultrahdr's limit

_MAP_QUALITY = 90
_BASE_IMAGE, _BT_709, _UNSPECIFIED = 2, 0, -1
_MPF_SEGMENT = re.compile(rb"\xff\xe2(..)MPF\0MM", re.DOTALL)
_MPF_SIZES = struct.Struct(">4xI12xI8x")  # In its two entries, with which that segment ends.
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" '
    'hdrgm:Version="1.0" {}</rdf:Description></rdf:RDF></x:xmpmeta>'
)
_OF_MAP = _XMP.format(
    'hdrgm:GainMapMin="{least:f}" hdrgm:GainMapMax="{most:f}" hdrgm:Gamma="1" '
    'hdrgm:OffsetSDR="{offset}" hdrgm:OffsetHDR="{offset}" hdrgm:HDRCapacityMin="0" '
    'hdrgm:HDRCapacityMax="{most:f}" hdrgm:BaseRenditionIsHDR="False">'
)
_OF_BASE = _XMP.format(
    'xmlns:Container="http://ns.google.com/photos/1.0/container/" '
    'xmlns:Item="http://ns.google.com/photos/1.0/container/item/"><Container:Directory><rdf:Seq>'
    '<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" '
    'Item:Mime="image/jpeg"/></rdf:li>'
    '<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="GainMap" '
    'Item:Mime="image/jpeg" Item:Length="{length}"/></rdf:li></rdf:Seq></Container:Directory>'
)


class _Status(ctypes.Structure):
    """uhdr_error_info_t."""

    _fields_ = (("code", ctypes.c_int), ("has_detail", ctypes.c_int), ("text", ctypes.c_char * 256))


class _Image(ctypes.Structure):
    """uhdr_compressed_image_t. Its colour is a gamut, a transfer function and a range."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("colour", ctypes.c_int * 3),
    )


class _Metadata(ctypes.Structure):
    """uhdr_gainmap_metadata_t, as it is from version 1.4. Gains are factors here, not stops."""

    _fields_ = (
        *((name, ctypes.c_float * 3) for name in ("most", "least", "gamma", "sdr", "hdr")),
        ("capacity", ctypes.c_float * 2),
        ("in_base_gamut", ctypes.c_int),
    )


@cache
def encoder_library() -> ctypes.CDLL:
    """libultrahdr, through the extension module that links to it."""
    try:
        from imagecodecs import _ultrahdr

        library = ctypes.CDLL(_ultrahdr.__file__)
        library.uhdr_create_encoder.restype = ctypes.c_void_p
        library.uhdr_get_encoded_stream.restype = ctypes.POINTER(_Image)
        for name in ("uhdr_enc_set_compressed_image", "uhdr_enc_set_gainmap_image", "uhdr_encode"):
            getattr(library, name).restype = _Status
    except (ImportError, OSError, AttributeError):
        raise PocketburstError(
            "Ultra HDR needs libultrahdr's own functions, which this build of imagecodecs lacks"
        ) from None
    return library


def with_gain_map(base: bytes, gains: GainMap) -> bytes:
    """A JPEG in sRGB as Ultra HDR. Its pixels, EXIF and profile stay as they are."""
    second = bytes(imagecodecs.jpeg8_encode(gains.codes, _MAP_QUALITY, subsampling="444"))
    if b"hdrgm:Version" in _joined(second, second, gains):  # This build writes the XMP itself.
        return _joined(base, second, gains)
    described = with_xmp(second, _OF_MAP.format(offset=OFFSET, **gains._asdict()))
    return _with_directory(_joined(base, described, gains))


def _with_directory(joined: bytes) -> bytes:
    """Gives the base image its XMP, which libultrahdr 2 would drop if it were there before."""
    index = next(_MPF_SEGMENT.finditer(joined))
    entries = index.start(1) + int.from_bytes(index[1]) - _MPF_SIZES.size
    _, length = _MPF_SIZES.unpack_from(joined, entries)
    # The XMP goes before the index, from which offsets count. So only the base's size changes.
    head = with_xmp(joined[: entries + 4], _OF_BASE.format(length=length))
    rest = memoryview(joined)[entries + 8 :]
    return b"".join([head, struct.pack(">I", len(head) + 4 + len(rest) - length), rest])


def _joined(base: bytes, second: bytes, gains: GainMap) -> bytes:
    def image(data: bytes) -> Any:
        address, colour = ctypes.cast(data, ctypes.c_void_p), (_BT_709, _UNSPECIFIED, _UNSPECIFIED)  # type: ignore[arg-type]
        return ctypes.byref(_Image(address, len(data), len(data), colour))

    def check(status: _Status) -> None:
        if status.code:
            raise OSError(f"libultrahdr refused it: {status.text.decode(errors='replace')}")

    each = ((value,) * 3 for value in (2**gains.most, 2**gains.least, 1, OFFSET, OFFSET))
    metadata, library = _Metadata(*each, (1, 2**gains.most), True), encoder_library()
    encoder = ctypes.c_void_p(library.uhdr_create_encoder())
    try:
        check(library.uhdr_enc_set_compressed_image(encoder, image(base), _BASE_IMAGE))
        check(library.uhdr_enc_set_gainmap_image(encoder, image(second), ctypes.byref(metadata)))
        check(library.uhdr_encode(encoder))
        stream = library.uhdr_get_encoded_stream(encoder).contents
        return ctypes.string_at(stream.data, stream.size)
    finally:
        library.uhdr_release_encoder(encoder)
