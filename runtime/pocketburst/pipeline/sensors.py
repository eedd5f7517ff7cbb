"""What the host does for frames that are not Bayer mosaics, before the merge and after it.

Such a frame is analysed once, on a Bayer *guide*, and merged as four Bayer *parts*.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import MONO, PATTERNS, RGB, Frame, Rect
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import FEW_PICTURES, PICTURE_WHITE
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


def guide_region(region: Rect, frame: Frame) -> Rect:
    """The pixels of a frame's guide that cover some of its own."""
    x, y = (start // step(frame) for start in region[:2])
    right, bottom = (-(-(region[n] + region[n + 2]) // step(frame)) for n in range(2))
    return Rect(x, y, right - x, bottom - y)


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


def weigh_parts(frame: Frame, weights: Buffer, noise: Buffer) -> tuple[Buffer, Buffer]:
    """The weights of the frames' parts, and the noise by which they are rejected."""
    if frame.is_bayer:
        return weights, noise
    outputs = Buffer.empty(weights.array.shape), Buffer.empty(noise.array.shape)
    colours = 3 if frame.pattern == RGB else 1
    run("weigh_parts", weights, noise, step(frame), colours, peak(frame), *outputs)
    return outputs


def _enlarged(image: NDArray[Any], x: float, y: float, zoom: int, like: Sequence[int]) -> Buffer:
    source = Buffer(np.require(image, requirements=["C", "A"]).reshape(*image.shape[:2], -1))
    large = Buffer.empty((*like[:2], 3), dtype=image.dtype)
    return run(f"enlarge_{_depth(image)}", source, x, y, zoom, large)


@stage("retouch")
def doubled(tile: NDArray[Any]) -> NDArray[Any]:
    """(H, W, 3) codes at twice their size, for a zoom beyond the networks' largest."""
    return _enlarged(tile, 0, 0, 2, [2 * side for side in tile.shape]).array


def regraded(
    tile: NDArray[Any], frames: Sequence[Frame], x: float, y: float, scale: int
) -> NDArray[Any]:
    """Developed (H, W, 3) codes, grey if the frames are, and in a picture's own range.

    `x` and `y` place the tile's corner in the reference, which is the first frame.
    """
    frame = frames[0]
    is_grey, is_blended = frame.pattern == MONO, frame.is_encoded and len(frames) <= FEW_PICTURES
    gain = frame.white / np.iinfo(tile.dtype).max if frame.is_encoded else 1.0
    if not (is_grey or is_blended or gain != 1):
        return tile
    with stage("retouch"):
        cubic = _enlarged(frame.mosaic, x, y, scale, tile.shape) if is_blended else Buffer(tile)
        inputs = Buffer(tile), cubic, is_blended * len(frames), is_grey, gain
        return run(f"regrade_{_depth(tile)}", *inputs, Buffer(np.empty_like(tile))).array
