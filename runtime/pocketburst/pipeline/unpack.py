"""A camera's buffers as the arrays that a `Frame` or a `Picture` takes."""

import numpy as np
from numpy.typing import NDArray

from pocketburst.errors import PocketburstError
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run

Bytes = NDArray[np.uint8]


def _plane(name: str, values: Bytes) -> Bytes:
    values = np.asarray(values)
    if values.dtype != np.uint8 or values.ndim != 2 or not values.size:
        raise PocketburstError(f"{name} must be rows of uint8, got {values.shape} {values.dtype}")
    return np.ascontiguousarray(values)


def unpack_raw10(rows: Bytes, width: int) -> NDArray[np.uint16]:
    """(H, width) counts from (H, stride) bytes in MIPI's packing, as Android's RAW10 has it."""
    rows = _plane("RAW10", rows)
    if not 0 < width <= rows.shape[1] // 5 * 4:
        raise PocketburstError(f"RAW10 rows of {rows.shape[1]} bytes do not hold {width} pixels")
    counts = Buffer.empty((len(rows), width), dtype=np.uint16)
    return run("unpack_raw10", Buffer(rows), 0, counts).array


def unpack_yuv(
    luma: Bytes, blue: Bytes, red: Bytes, *, is_bt709: bool = False, is_limited: bool = False
) -> Bytes:
    """(H, W, 3) RGB from (H, W) luma and two planes of half that size, rounded up.

    By default they are full-range BT.601, as from Android's cameras. `is_limited` is video's range.
    """
    planes = list(map(_plane, ("luma", "blue", "red"), (luma, blue, red)))
    size = planes[0].shape
    half = tuple((side + 1) // 2 for side in size)
    if not planes[1].shape == planes[2].shape == half:
        raise PocketburstError(f"blue and red must be of shape {half}, for luma of shape {size}")
    rgb = Buffer.empty((*size, 3), dtype=np.uint8)
    return run("yuv_to_rgb", *map(Buffer, planes), is_bt709, is_limited, rgb).array
