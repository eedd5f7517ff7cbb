"""A DNG's WarpRectilinear, WarpRectilinear2 and WarpFisheye opcodes, read and written.

Each holds a count of planes, a row of doubles for each plane, and the centre. WarpRectilinear2
ends with a flag for its reciprocal model.
"""

import struct
from collections.abc import Iterator

import numpy as np

from pocketburst.burst.warp import RADIAL_TERMS, Warp
from pocketburst.errors import PocketburstError
from pocketburst.files.opcode_list import Opcode, pack_opcodes, parse_opcodes

_WORD = struct.Struct(">I")
_MAX_WARPS = 4
# A whole row has the radial terms, the two tangential ones and the two valid radii. These are the
# parts of it that each opcode stores; the older two have only even powers.
_PLAIN_ROW = np.eye(1, RADIAL_TERMS + 4, RADIAL_TERMS + 3)
_STORED = {
    "WarpFisheye": [0, 2, 4, 6],
    "WarpRectilinear": [0, 2, 4, 6, RADIAL_TERMS, RADIAL_TERMS + 1],
    "WarpRectilinear2": list(range(RADIAL_TERMS + 4)),
}


def read_warps(rgb_opcodes: bytes) -> tuple[Warp, ...]:
    """Those of OpcodeList3, as in `Frame.warps`."""
    return tuple(step for step in with_warps(rgb_opcodes) if isinstance(step, Warp))


def with_warps(rgb_opcodes: bytes) -> Iterator[Opcode | Warp]:
    """OpcodeList3 in order, with each warp that takes effect parsed and the others left out."""
    count, is_fallback = 0, False
    for opcode in parse_opcodes(rgb_opcodes):
        if opcode.name not in _STORED:
            is_fallback = False
            yield opcode
        elif is_fallback and opcode.name != "WarpRectilinear2":
            continue  # It is there for readers that skip the optional WarpRectilinear2 before it.
        elif not (warp := _parse(opcode)):
            opcode.reject()
        elif not warp.moves_nothing:
            is_fallback = opcode.name == "WarpRectilinear2" and opcode.is_optional
            if (count := count + 1) > _MAX_WARPS:
                raise PocketburstError(f"has over {_MAX_WARPS} warp opcodes")
            yield warp


def _parse(opcode: Opcode) -> Warp | None:
    stored, payload = _STORED[opcode.name], opcode.payload
    flag = b""
    if opcode.name == "WarpRectilinear2":
        payload, flag = payload[: -_WORD.size], payload[-_WORD.size :]
    planes = int.from_bytes(payload[: _WORD.size])
    if planes not in (1, 3) or len(payload) != _WORD.size + 8 * (planes * len(stored) + 2):
        return None
    numbers, rows = np.frombuffer(payload, ">f8", offset=_WORD.size), _PLAIN_ROW.repeat(planes, 0)
    rows[:, stored] = numbers[:-2].reshape(planes, -1)
    radial, tangential, valid = np.split(rows, [RADIAL_TERMS, RADIAL_TERMS + 2], axis=1)
    parts = radial, tangential, numbers[-2:], valid
    try:
        if opcode.name == "WarpFisheye":
            return Warp(*parts, "fisheye")
        return Warp(*parts, "reciprocal" if any(flag) else "polynomial")
    except PocketburstError:
        return None


def warp_opcodes(warps: tuple[Warp, ...]) -> bytes:
    """OpcodeList3, with each warp in the oldest opcode that holds it."""
    opcodes = []
    for warp in warps:
        rows, flag = np.hstack([warp.radial, warp.tangential, warp.valid]), b""
        name = "WarpFisheye" if warp.model == "fisheye" else "WarpRectilinear"
        if warp.model == "reciprocal" or np.delete(rows - _PLAIN_ROW, _STORED[name], 1).any():
            if warp.model == "fisheye":
                raise PocketburstError("a DNG holds only a fisheye's even powers, up to the sixth")
            name, flag = "WarpRectilinear2", _WORD.pack(warp.model == "reciprocal")
        numbers = np.append(rows[:, _STORED[name]], warp.centre).astype(">f8")
        opcodes.append(Opcode(name, _WORD.pack(3) + numbers.tobytes() + flag, is_optional=False))
    return pack_opcodes(opcodes)
