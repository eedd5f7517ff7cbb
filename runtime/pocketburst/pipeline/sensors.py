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
from pocketburst.kernels.layout import CUBIC_REACH, PICTURE_WHITE, POOL_FIELDS
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.merge import Merged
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


def _with_colours(image: NDArray[Any]) -> Buffer:
    """(H, W, 1 or 3)."""
    return Buffer(np.require(image, requirements=["C", "A"]).reshape(*image.shape[:2], -1))


@stage("retouch")
def doubled(tile: NDArray[Any]) -> NDArray[Any]:
    """(H, W, 3) codes at twice their size, for a zoom beyond the networks' largest."""
    large = Buffer.empty((2 * len(tile), 2 * tile.shape[1], 3), dtype=tile.dtype)
    return run(f"enlarge_{_depth(tile)}", _with_colours(tile), large).array


def regraded(tile: NDArray[Any], frame: Frame) -> NDArray[Any]:
    """Developed (H, W, 3) codes, grey if the frame is, and in a picture's own range."""
    is_grey = frame.pattern == MONO
    gain = frame.white / np.iinfo(tile.dtype).max if frame.is_encoded else 1.0
    if not is_grey and gain == 1:
        return tile
    with stage("retouch"):
        graded = Buffer(np.empty_like(tile))
        return run(f"regrade_{_depth(tile)}", Buffer(tile), is_grey, gain, graded).array


def may_blend(frame: Frame, motion: Buffer) -> bool:
    """Whether `blended` may change any tile of a burst of such frames."""
    if not frame.is_encoded:
        return False
    with stage("retouch"):
        return bool(run("may_blend", motion, Buffer.empty((1,), dtype=np.int32)).array[0])


@stage("retouch")
def blended(
    tile: NDArray[Any],
    pictures: Sequence[Frame],
    merged: Merged,
    cells: Rect,
    first_cell: tuple[int, int],
    shift: float,
) -> NDArray[Any]:
    """Regraded codes for some cells of a window, with an enlargement of the pictures blended in
    where those are few or did not move."""
    _, placement, weights, noise = merged.window[:4]
    blocks, depth = placement.array.shape[2:], _depth(tile)
    shares = Buffer.empty(blocks, *placement.origin)
    pooled = Buffer.empty((len(pictures), *blocks), *placement.origin)
    is_needed = Buffer.empty((len(pictures),), dtype=np.int32)
    run("plan_blend", placement, weights, noise, shares, pooled, is_needed)
    if not is_needed.array[0]:
        return tile
    area = Rect(*(2 * n for n in cells))
    x, y, width, height = area.grown(CUBIC_REACH + 1)  # The shift is under one pixel.
    sums = Buffer(np.zeros((POOL_FIELDS, height, width), np.float32), y, x)
    for index in np.flatnonzero(is_needed.array).tolist():
        known = _with_colours(pictures[index].mosaic), placement, pooled, merged.trust
        run(f"pool_{depth}", *known, index, 2 * first_cell[0], 2 * first_cell[1], sums)
    place = area.x + shift, area.y + shift, len(tile) // area.height
    inputs = Buffer(tile), sums, shares, *place, pictures[0].white
    return run(f"blend_{depth}", *inputs, Buffer(np.empty_like(tile))).array
