"""What the host does for frames that are not Bayer mosaics, before the merge and after it.

Such a frame is analysed once, on a Bayer *guide*, and merged as four Bayer *parts*.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MONO, PATTERNS, RGB, Frame
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import PICTURE_WHITE
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.spans import stage


def step(frame: Frame) -> int:
    """The frame's pixels across one of its guide's."""
    return 2 if frame.is_quad else 1


def peak(frame: Frame) -> float:
    """A picture's code for white, or 0 for a sensor's counts."""
    return frame.white if frame.is_encoded else 0.0


def _depth(pixels: NDArray[Any]) -> str:
    return f"u{8 * pixels.itemsize}"


def pixel_format(frame: Frame) -> str:
    """What the names of the kernels that read the frame end in."""
    return f"{'quad' if frame.is_quad else frame.pattern.lower()}_{_depth(frame.mosaic)}"


@stage("guides")
def guide(frame: Frame) -> Frame:
    """A Bayer frame that shows what this one does. A Bayer frame is its own."""
    if frame.is_bayer:
        return frame
    white = PICTURE_WHITE if frame.is_encoded else frame.white
    height, width = (side // step(frame) for side in frame.mosaic.shape[:2])
    mosaic = Buffer.empty((height, width), dtype=np.uint16)
    run(f"guide_{pixel_format(frame)}", records.mosaic(frame), peak(frame), white, mosaic)
    pattern = PATTERNS[0] if frame.pattern in (RGB, MONO) else frame.pattern
    plain: dict[str, Any] = {"crop": None, "is_quad": False, "is_encoded": False}
    return replace(frame, mosaic=mosaic.array, pattern=pattern, white=white, **plain)


@stage("retouch")
def retouched(tile: NDArray[Any], frame: Frame, is_enlarged: bool) -> NDArray[Any]:
    """Developed (H, W, 3) codes, grey if the frame is, and in a picture's own range and shape."""
    if is_enlarged:
        large = Buffer.empty((2 * tile.shape[0], 2 * tile.shape[1], 3), dtype=tile.dtype)
        tile = run(f"enlarge_{_depth(tile)}", Buffer(tile), large).array
    is_grey = frame.pattern == MONO
    gain = frame.white / np.iinfo(tile.dtype).max if frame.is_encoded else 1.0
    if is_grey or gain != 1:
        channels = 1 if is_grey and frame.is_encoded else 3
        graded = Buffer.empty((*tile.shape[:2], channels), dtype=tile.dtype)
        run(f"regrade_{_depth(tile)}", Buffer(tile), is_grey, gain, graded)
        tile = graded.array if channels == 3 else graded.array[..., 0]
    return tile
