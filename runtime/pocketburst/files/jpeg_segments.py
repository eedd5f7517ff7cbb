"""What libjpeg does not check: it takes any size, and invents a missing end."""

from collections.abc import Container

_END = b"\xff\xd9"


def find_segment(data: bytes, markers: Container[int]) -> int | None:
    """Where the first segment with one of these markers starts; None unless the image ends later.

    Other segments are skipped whole, since a thumbnail has markers of its own.
    """
    at = 2
    while at + 4 < len(data) and data[at] == 0xFF:
        if data[at + 1] in markers:
            return at if data.rfind(_END, at) >= 0 else None
        is_fill = data[at + 1] == 0xFF
        at += 1 if is_fill else 2 + int.from_bytes(data[at + 2 : at + 4])
    return None
