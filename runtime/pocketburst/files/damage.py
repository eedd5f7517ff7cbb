"""Signs of missing data that LibRaw would pass over in silence."""

from pathlib import Path

import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.errors import PocketburstError
from pocketburst.files.tags import Directory

_TAIL_ROWS = 8


def data_blocks(image: Directory) -> tuple[Floats, Floats]:
    """(N,) offsets and (N,) lengths in bytes of an image's tiles or strips; empty if unclear."""
    kind = "Tile" if "TileOffsets" in image else "Strip"
    offsets, lengths = image.numbers(kind + "Offsets"), image.numbers(kind + "ByteCounts")
    usable = offsets.size == lengths.size and (offsets >= 0).all() and (lengths >= 0).all()
    return (offsets, lengths) if usable else (np.empty(0), np.empty(0))


def check_length(image: Directory, file_size: int) -> None:
    offsets, lengths = data_blocks(image)
    needed = (offsets + lengths).max(initial=0)
    if needed > file_size:
        raise PocketburstError(f"truncated: it has {file_size} bytes of {needed:.0f}")


def check_jpeg_blocks(path: Path, image: Directory) -> None:
    """LibRaw stops at a lossless-JPEG tile that has no start marker, and reports success."""
    with path.open("rb", buffering=0) as file:
        for offset in data_blocks(image)[0]:
            file.seek(int(offset))
            if file.read(2) != b"\xff\xd8":
                raise PocketburstError("damaged: part of its compressed image data is missing")


def check_tail(frame: Frame, may_repeat: bool) -> None:
    """Refuse a picture that starts like a sensor's output and ends as none can.

    An interrupted copy can leave zeros, far below black. And at the end of a short file some of
    LibRaw's decoders repeat their last buffer, which noise rules out unless the frame is synthetic.
    """
    x, y, width, height = frame.visible
    picture = frame.mosaic[y : y + height, x : x + width]
    head, tail = picture[:_TAIL_ROWS], picture[-_TAIL_ROWS:]
    zeroed = frame.black.min() >= 16 and head.all() and not tail.any()
    stuck = not may_repeat and (tail[2:] == tail[:-2]).all() and (head[2:] != head[:-2]).any()
    if zeroed or (stuck and tail.max() < 0.75 * frame.white):
        raise PocketburstError("damaged or truncated: the bottom of the image is missing")
