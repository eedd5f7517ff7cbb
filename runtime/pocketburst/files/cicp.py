"""ICC profiles for the colour spaces that video and HEIF name by number (ITU-T H.273)."""

import struct
from functools import cache

import imagecodecs
import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.files.srgb import undated

_BT709, _PQ, _HLG, _LINEAR = 1, 16, 18, 8
_D65 = (0.3127, 0.3290, 1.0)
_PRIMARIES = {  # x and y of red, green and blue
    _BT709: (0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    5: (0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # BT.601, 625 lines
    6: (0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
_WHITE_NITS = 203  # Diffuse white in HDR, by ITU-R BT.2408.
_KNEE = 0.5  # Of that white. Brighter light is rolled off for an ordinary screen.
_HEADER_BYTES, _ENTRY = 128, struct.Struct(">4sII")


@cache
def cicp_profile(primaries: int, transfer: int) -> bytes | None:
    """None for what passes for sRGB, as BT.709 and unknown numbers do.

    The profile of HLG or PQ has a curve for ordinary screens, and states the true one in a `cicp`
    tag, for viewers that show HDR.
    """
    primaries = primaries if primaries in _PRIMARIES else _BT709
    if primaries == _BT709 and transfer not in (_PQ, _HLG, _LINEAR):
        return None
    corners = np.column_stack([np.reshape(_PRIMARIES[primaries], (3, 2)), np.ones(3)])
    curve = np.rint(65535 * _shown(np.linspace(0, 1, 1024), transfer)).astype(np.uint16)
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=_D65, primaries=corners.ravel().tolist(), transferfunction=curve
    )
    if transfer in (_PQ, _HLG):
        profile = _with_tag(profile, b"cicp", bytes((primaries, transfer, 0, 1)))  # Full-range RGB
    return undated(profile)


def _shown(codes: Floats, transfer: int) -> Floats:
    """The light on an ordinary screen for codes, both in [0, 1]. PQ and HLG follow BT.2100."""
    if transfer == _PQ:
        root = codes ** (32 / 2523)
        nits = 10_000 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** 6.27739
    elif transfer == _HLG:
        upper = (np.exp((codes - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(codes <= 0.5, codes**2 / 3, upper) ** 1.2
    elif transfer == _LINEAR:
        return codes
    else:
        return np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)
    over = (nits / _WHITE_NITS - _KNEE).clip(0)
    return np.minimum(nits / _WHITE_NITS, _KNEE) + over / (1 + over / (1 - _KNEE))


def _with_tag(profile: bytes, name: bytes, value: bytes) -> bytes:
    count = int.from_bytes(profile[_HEADER_BYTES : _HEADER_BYTES + 4])
    end = _HEADER_BYTES + 4 + count * _ENTRY.size
    tag = name + bytes(4) + value
    entries = [
        *_ENTRY.iter_unpack(profile[_HEADER_BYTES + 4 : end]),
        (name, len(profile), len(tag)),
    ]
    table = b"".join(_ENTRY.pack(key, start + _ENTRY.size, size) for key, start, size in entries)
    rest = profile[4:_HEADER_BYTES] + len(entries).to_bytes(4) + table + profile[end:] + tag
    return (4 + len(rest)).to_bytes(4) + rest
