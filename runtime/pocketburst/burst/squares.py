"""Copies squares out of an image, for the classical methods and the lens's measurement."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Counts = NDArray[np.uint16]
Ints = NDArray[np.integer]


def mirror(index: Ints, size: Ints | int) -> Ints:
    """Reflects indices into [0, size) about the end pixels, which keeps their Bayer colour."""
    period = np.maximum(2 * size - 2, 1)
    index = index % period
    return np.minimum(index, period - index)


def within(starts: Ints, side: int, size: Ints | int) -> NDArray[np.bool_]:
    """(...) starts of runs -> (..., side) whether each pixel of the run is in [0, size)."""
    index = starts[..., None] + np.arange(side)
    return (index >= 0) & (index < size)


class Squares:
    """All squares of one size in an (H, W) image, or in each of a stack of them."""

    def __init__(self, image: Counts, side: int) -> None:
        self.image = image
        self.side = side
        self.last = np.array(image.shape[:-3:-1]) - side
        self.view = None
        if self.last.min() >= 0:
            # Each row of a square is one opaque item, which numpy copies twice as fast.
            windows = sliding_window_view(np.ascontiguousarray(image), (side, side), (-2, -1))
            self.view = windows.view(f"V{side * image.itemsize}")[..., 0]

    def take(self, corners: Ints, *planes: Ints) -> Counts:
        """(..., 2) top-left x and y -> (..., side, side), mirrored past the image's edges.

        For a stack, `planes` gives each square's image, and broadcasts to (...).
        """
        if self.view is None:
            return self._mirrored(corners, *planes)
        clamped = np.minimum(np.maximum(corners, 0), self.last)
        rows = self.view[*planes, clamped[..., 1], clamped[..., 0]]
        squares = rows[..., None].view(self.image.dtype)
        if (moved := clamped != corners).any():
            edge = moved.any(-1)
            theirs = (np.broadcast_to(plane, edge.shape)[edge] for plane in planes)
            squares[edge] = self._mirrored(corners[edge], *theirs)
        return squares

    def _mirrored(self, corners: Ints, *planes: Ints) -> Counts:
        height, width = self.image.shape[-2:]
        index = corners[..., None] + np.arange(self.side)
        rows, columns = mirror(index[..., 1, :, None], height), mirror(index[..., :1, :], width)
        return self.image[*(plane[..., None, None] for plane in planes), rows, columns]
