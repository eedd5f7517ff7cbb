"""Linear camera RGB as a viewer shows it."""

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame
from pocketburst.photo.rendering import Color

_MAX_SIDE = 1280  # Of a preview
_STRIP_PIXELS = 2**13


def to_srgb(pixels: NDArray, frame: Frame, color: Color = "srgb", exposure: float = 0) -> NDArray:
    """(H, W, 3) uint16 linear camera RGB to uint8 or uint16 sRGB, with the colours of `frame`."""
    # No gain is under 1, so that a sensor clipped in every colour is clipped to white.
    gains = (frame.neutral.max() / frame.neutral / 65535).astype(np.float32)
    matrix = (frame.camera_to_srgb * 2 ** (frame.baseline_exposure + exposure)).astype(np.float32)
    codes = np.empty(pixels.shape, np.uint8 if color == "srgb" else np.uint16)
    rows = max(_STRIP_PIXELS // pixels.shape[1], 1)
    for top in range(0, len(pixels), rows):
        light = ((pixels[top : top + rows] * gains).clip(max=1) @ matrix.T).clip(0, 1)
        encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        codes[top : top + rows] = np.rint(encoded * np.iinfo(codes.dtype).max)
    return codes


def preview(pixels: NDArray, frame: Frame) -> NDArray[np.uint8]:
    """(H, W, 3) uint16 linear camera RGB to a small sRGB copy."""
    factor = -(-max(pixels.shape[:2]) // _MAX_SIDE)
    down, across = (min(factor, side) for side in pixels.shape[:2])
    height, width = pixels.shape[0] // down, pixels.shape[1] // across
    small = np.empty((height, width, 3), np.uint16)
    for y in range(height):
        sums = pixels[y * down : (y + 1) * down].sum(axis=0, dtype=np.uint32)
        small[y] = sum(sums[x : width * across : across] for x in range(across)) // (down * across)
    return to_srgb(small, frame)
