"""A DNG's three lists of opcodes: corrections that its reader is asked to make.

OpcodeList1 applies to the stored image, OpcodeList2 to the active area after black is subtracted,
and OpcodeList3 to the demosaiced picture. All are big-endian.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pocketburst.errors import PocketburstError
from pocketburst.files.tags import Directory

_NAMES = (  # In the order of their numbers, from 1.
    "WarpRectilinear", "WarpFisheye", "FixVignetteRadial", "FixBadPixelsConstant",
    "FixBadPixelsList", "TrimBounds", "MapTable", "MapPolynomial", "GainMap", "DeltaPerRow",
    "DeltaPerColumn", "ScalePerRow", "ScalePerColumn", "WarpRectilinear2",
)  # fmt: skip
CURVES = ("MapTable", "MapPolynomial")
_SHADING = ("FixVignetteRadial", "GainMap")
_APPLIED = {
    "OpcodeList1": ("FixBadPixelsConstant", "FixBadPixelsList"),
    "OpcodeList2": ("FixBadPixelsList", *CURVES, *_SHADING),
    "OpcodeList3": _SHADING,
}
# Without these the photo is still right but for the lens's geometry, so they earn only a warning.
_WARPS = ("WarpRectilinear", "WarpRectilinear2", "WarpFisheye")

_COUNT = struct.Struct(">I")
_HEAD = struct.Struct(">4I")  # number, DNG version, flags, payload bytes
_DNG_1_3 = 0x01030000
_OPTIONAL = 1


class Opcode(NamedTuple):
    name: str
    payload: bytes
    is_optional: bool = True

    def reject(self) -> None:
        """To be called if the payload makes no sense: refuses the file unless it may be skipped."""
        if not self.is_optional:
            raise PocketburstError(f"damaged: its {self.name} opcode is not usable")


def parse_opcodes(data: bytes) -> Iterator[Opcode]:
    if not data:
        return
    damaged = PocketburstError("damaged: its opcode list is cut short")
    try:
        offset = _COUNT.size
        for _ in range(_COUNT.unpack_from(data)[0]):
            number, _, flags, size = _HEAD.unpack_from(data, offset)
            offset += _HEAD.size + size
            if offset > len(data):
                raise damaged
            name = _NAMES[number - 1] if 1 <= number <= len(_NAMES) else f"number {number}"
            yield Opcode(name, data[offset - size : offset], bool(flags & _OPTIONAL))
    except struct.error:
        raise damaged from None


def pack_opcodes(opcodes: Sequence[Opcode]) -> bytes:
    return _COUNT.pack(len(opcodes)) + b"".join(
        _HEAD.pack(_NAMES.index(name) + 1, _DNG_1_3, _OPTIONAL * is_optional, len(payload))
        + payload
        for name, payload, is_optional in opcodes
    )


def check_opcodes(sensor: Directory, has_samples: bool = True) -> None:
    """Refuse a file with a mandatory opcode that is not applied, unless that is a warp.

    Without its samples, which LibRaw keeps when it demosaics, only lens shading can be applied.
    """
    for tag, opcode in _mandatory(sensor):
        is_applied = opcode.name in _APPLIED[tag] and (has_samples or opcode.name in _SHADING)
        if not is_applied and opcode.name not in _WARPS:
            raise PocketburstError(
                f"unsupported: its {tag} requires the opcode {opcode.name}, which is not applied; "
                "develop the frames to 16-bit TIFF and merge those"
            )


def skipped_warp(sensor: Directory) -> str | None:
    """The name of a mandatory opcode that would correct the lens's distortion, if there is one."""
    return next((opcode.name for _, opcode in _mandatory(sensor) if opcode.name in _WARPS), None)


def _mandatory(sensor: Directory) -> Iterator[tuple[str, Opcode]]:
    for tag in _APPLIED:
        for opcode in parse_opcodes(sensor.data(tag)):
            if not opcode.is_optional:
                yield tag, opcode
