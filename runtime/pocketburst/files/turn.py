"""Pixels turned by an EXIF orientation."""

import cv2
from numpy.typing import NDArray

# OpenCV's flip, which follows a transposition from orientation 5 on.
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}


def turned(pixels: NDArray, orientation: int) -> NDArray:
    """Stored (H, W, ...) pixels, upright."""
    pixels = cv2.transpose(pixels) if orientation > 4 else pixels
    return cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels


def turned_back(pixels: NDArray, orientation: int) -> NDArray:
    """Upright (H, W, ...) pixels, as they were stored."""
    return turned(pixels, {6: 8, 8: 6}.get(orientation, orientation))  # The others undo themselves.
