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
_WARPS = ("WarpFisheye", "WarpRectilinear", "WarpRectilinear2")
_APPLIED = {
    "OpcodeList1": ("FixBadPixelsConstant", "FixBadPixelsList"),
    "OpcodeList2": ("FixBadPixelsList", *CURVES, *_SHADING),
    "OpcodeList3": _SHADING + _WARPS,
}

_COUNT = struct.Struct(">I")
_HEAD = struct.Struct(">4I")  # number, DNG version, flags, payload bytes
_DNG_1_3, _DNG_1_6 = 0x01030000, 0x01060000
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
    packed = _COUNT.pack(len(opcodes))
    for name, payload, is_optional in opcodes:
        version = _DNG_1_6 if name == "WarpRectilinear2" else _DNG_1_3
        packed += _HEAD.pack(_NAMES.index(name) + 1, version, _OPTIONAL * is_optional, len(payload))
        packed += payload
    return packed


def check_opcodes(sensor: Directory, has_samples: bool = True) -> None:
    """Refuse a file with a mandatory opcode that is not applied.

    Without its samples, which LibRaw keeps when it demosaics, only the lens can be corrected.
    """
    for tag, applied in _APPLIED.items():
        for name, _, is_optional in parse_opcodes(sensor.data(tag)):
            is_applied = name in applied and (has_samples or name in _SHADING + _WARPS)
            if not (is_optional or is_applied):
                raise PocketburstError(
                    f"unsupported: its {tag} requires the opcode {name}, which is not applied; "
                    "develop the frames to 16-bit TIFF and merge those"
                )
