"""Resampling a merged picture to undo its lens's distortion and fringes, and its pixels' shape."""

from dataclasses import replace
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Rect
from pocketburst.burst.warp import through
from pocketburst.photo.view import View

# Tiles lie on the whole sensor's grid, so that a crop equals that part of the whole.
_TILE = 384  # Output pixels; every scale divides it.
_STEP = 8  # Output pixels between exact positions. Those between are interpolated.
_REACH = 5  # Pixels that the widest filter reads around a position, with one to spare.
_PROBE = 16  # Sensor pixels between the points that find what a view reads.


class Corrector:
    """Makes a view's pictures from uncorrected ones; any number of threads may call it.

    Where a warp reaches past the sensor, the edge is repeated, as in Adobe's DNG SDK.

    Attributes:
        source: The unturned view that has to be merged for it.
        tiles: The corners, in output pixels from the sensor's, that `paste` takes.
    """

    def __init__(self, view: View) -> None:
        self.view, self.frame, scale = view, view.frame, view.scale
        x, y, width, height = view.area
        xs, ys = (
            np.linspace(start, start + side, side // _PROBE + 2)
            for start, side in ((x, width), (y, height))
        )
        places, size = self._places(xs, ys), np.array(self.frame.mosaic.shape[1::-1])
        low, high = _bounds(places, _REACH + 1, size)
        area = Rect(*low, *(end - start for start, end in zip(low, high, strict=True)))
        self.source = View(replace(self.frame, crop=None, aspect=1), area, scale, upright=False)
        across, down = (
            range(start * scale // _TILE * _TILE, (start + side) * scale, _TILE)
            for start, side in ((x, width), (y, height))
        )
        self.tiles = [(left, top) for top, left in product(down, across)]
        self.has_fringes = bool(np.ptp(places, axis=0).any())

    def _places(self, xs: Floats, ys: Floats) -> Floats:
        """(3, H, W, 2) sensor x and y of each colour, for corrected positions (W,) and (H,)."""
        x, y = np.meshgrid(xs, ys)
        warps, (across, down) = self.frame.warps, self.frame.stretch
        shape = len(self.frame.mosaic) * down, self.frame.mosaic.shape[1] * across
        places = [np.dstack(through(warps, plane, x, y, shape)) for plane in range(3)]
        return np.array(places) / (across, down)

    def paste(
        self, canvas: NDArray[Any], source: NDArray[Any], layer: str, tile: tuple[int, int]
    ) -> None:
        """Fills one tile of the view's canvas from the source's: a `Color`, or counts."""
        scale = self.view.scale
        steps = (np.arange(_TILE // _STEP + 2) - 0.5) * _STEP
        places = self._places(*((start + steps) / scale for start in tile)) * scale - 0.5
        corner = np.array(self.source.region[:2]) * scale
        (left, top), (right, bottom) = _bounds(places - corner, _REACH, self.source.size)
        origin = corner + np.array([left, top])

        def positions(plane: int) -> Floats:
            # On a grid of 1/16384 pixel, all sums are exact, wherever the origin lies.
            coarse = (np.rint(places[plane] * 64) / 64 - origin).astype(np.float32)
            fine = cv2.resize(coarse, None, fx=_STEP, fy=_STEP, interpolation=cv2.INTER_LINEAR)
            return np.ascontiguousarray(fine[_STEP:-_STEP, _STEP:-_STEP])

        patch, green = source[top:bottom, left:right], positions(1)
        if source.ndim == 2:
            codes = _remap(patch, green, cv2.INTER_NEAREST)
        else:
            maps = [positions(0), green, positions(2)] if self.has_fringes else [green] * 3
            codes = self._resampled(patch, layer, maps)
        self.view.paste(canvas, codes, tile[0] // scale, tile[1] // scale)

    def _resampled(self, patch: NDArray[Any], color: str, maps: list[Floats]) -> NDArray[Any]:
        # In linear light the filter's ringing would draw dark rims around highlights.
        is_linear = not color.startswith("srgb")
        values: Any = np.sqrt(patch, dtype=np.float32) if is_linear else patch.astype(np.float32)
        # The fringes are between the camera's colours, which the matrix to sRGB has mixed.
        is_mixed = self.has_fringes and color not in ("linear", "scene")
        if is_mixed:
            values = cv2.transform(values, np.linalg.inv(self.frame.camera_to_srgb))
        # An enlarged photo has so little at the highest frequencies that a shorter filter will do.
        kind = cv2.INTER_LANCZOS4 if self.view.scale == 1 else cv2.INTER_CUBIC
        planes = zip(cv2.split(values), maps, strict=True)
        values = cv2.merge([_remap(plane, places, kind) for plane, places in planes])
        if is_mixed:
            values = cv2.transform(values, self.frame.camera_to_srgb)
        values = np.square(values.clip(0), out=values) if is_linear else values
        values += 0.5
        return values.clip(0, np.iinfo(patch.dtype).max, out=values).astype(patch.dtype)


def _remap(plane: NDArray[Any], places: Floats, kind: int) -> NDArray[Any]:
    return cv2.remap(plane, places, None, kind, borderMode=cv2.BORDER_REPLICATE)


def _bounds(places: Floats, margin: int, size: Any) -> tuple[list[int], list[int]]:
    """The corners of the pixels around (..., 2) positions, within a width and height; not empty."""
    axes, last = (places[..., 0], places[..., 1]), np.array(size) - 1
    low = np.clip(np.floor([axis.min() for axis in axes]) - margin, 0, last)
    high = np.clip(np.ceil([axis.max() for axis in axes]) + margin, 0, last) + 1
    return low.astype(int).tolist(), high.astype(int).tolist()
