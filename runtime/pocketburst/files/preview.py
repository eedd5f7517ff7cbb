"""The small sRGB picture that a DNG shows in file browsers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Frame

_MAX_SIDE = 1280


def reduced(pixels: NDArray[Any]) -> NDArray[np.uint16]:
    """(H, W, 3) uint16 linear light, averaged down to a preview's size."""
    factor = -(-max(pixels.shape[:2]) // _MAX_SIDE)
    down, across = (min(factor, side) for side in pixels.shape[:2])
    height, width = pixels.shape[0] // down, pixels.shape[1] // across
    small = np.empty((height, width, 3), np.uint16)
    for y in range(height):
        sums = pixels[y * down : (y + 1) * down].sum(axis=0, dtype=np.uint32)
        small[y] = sum(sums[x : width * across : across] for x in range(across)) // (down * across)
    return small


def plain_preview(pixels: NDArray[Any], frame: Frame) -> NDArray[np.uint8]:
    """Of (H, W, 3) uint16 camera RGB that came without one: only white balance and the matrix."""
    # No gain is under 1, so that a sensor clipped in every colour is clipped to white.
    gains = (frame.neutral.max() / frame.neutral / 65535).astype(np.float32)
    matrix = (frame.camera_to_srgb.T * 2**frame.baseline_exposure).astype(np.float32)

    def codes(row: NDArray[np.uint16]) -> Floats:
        light = ((row * gains).clip(max=1) @ matrix).clip(0, 1)
        return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)

    return np.array([np.rint(255 * codes(row)).astype(np.uint8) for row in reduced(pixels)])
