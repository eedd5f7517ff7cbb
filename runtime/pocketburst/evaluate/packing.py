"""A mosaic as four planes of half its size, which is how the data sets store frames."""

import numpy as np
from numpy.typing import NDArray


def unpack(planes: NDArray) -> NDArray:
    """(h, w, 4) R, G, G, B -> (2h, 2w) RGGB mosaic."""
    height, width, _ = planes.shape
    return planes.reshape(height, width, 2, 2).transpose(0, 2, 1, 3).reshape(2 * height, 2 * width)


def pack(mosaic: NDArray) -> NDArray:
    """The inverse of `unpack`."""
    return np.stack([mosaic[y::2, x::2] for y in (0, 1) for x in (0, 1)], -1)
