"""The output picture: which part of the sensor it shows, which way up, and pasting tiles in."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pocketburst.burst.frame import Floats, Frame, Rect
from pocketburst.errors import PocketburstError

MAX_OUTPUT_PIXELS = 2**30

# EXIF orientation -> whether to transpose, then mirror left-right, then top-bottom.
_TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def _transposed(rect: Rect) -> Rect:
    return Rect(rect.y, rect.x, rect.height, rect.width)


def _within(box: Floats, bounds: Rect) -> Rect:
    """The whole pixels of `bounds` that a box of x, y, width and height touches."""
    first, last = np.array(bounds[:2]), np.add(bounds[:2], bounds[2:]) - 1
    start = np.floor(box[:2]).clip(first, last)
    end = np.ceil(box[:2] + box[2:]).clip(start + 1, last + 1)
    return Rect(*map(int, (*start, *(end - start))))


class View:
    """A crop of a frame, stretched to square pixels, turned upright and enlarged.

    Attributes:
        frame: The frame that it shows.
        region: What it shows, in sensor pixels.
        area: The same in square pixels, in which `paste` takes its tiles.
        size: Width and height of the output.
    """

    def __init__(self, frame: Frame, crop: Rect | None, scale: int, upright: bool) -> None:
        """`crop` is in pixels of the uncropped output at scale 1."""
        self.frame, self.scale = frame, scale
        self.transpose, self.mirror_x, self.mirror_y = _TURNS[frame.orientation if upright else 1]
        stretch = np.array(frame.stretch * 2)
        visible = Rect(*map(round, frame.visible * stretch))
        _, _, width, height = _transposed(visible) if self.transpose else visible
        crop = crop or Rect(0, 0, width, height)
        x, y, w, h = crop
        if not (0 <= x < x + w <= width and 0 <= y < y + h <= height):
            raise PocketburstError(f"crop {x},{y},{w},{h} is not inside the {width}x{height} photo")
        self.size = (w * scale, h * scale)
        if w * h * scale**2 > MAX_OUTPUT_PIXELS:
            raise PocketburstError(
                f"a {w * scale}x{h * scale} photo is over the limit of {MAX_OUTPUT_PIXELS:,} "
                "pixels; use a smaller scale or a crop"
            )
        region = self._mirrored(crop, width, height)
        region = _transposed(region) if self.transpose else region
        self.area = region._replace(x=region.x + visible.x, y=region.y + visible.y)
        self.region = _within(self.area / stretch, frame.visible)

    def _mirrored(self, rect: Rect, width: int, height: int) -> Rect:
        return rect._replace(
            x=width - rect.x - rect.width if self.mirror_x else rect.x,
            y=height - rect.y - rect.height if self.mirror_y else rect.y,
        )

    def without_warps(self) -> Self:
        """The same view, with the lens's geometry left as it is."""
        view = copy(self)
        view.frame = replace(self.frame, warps=())
        return view

    def blank(self, dtype: DTypeLike, *channels: int) -> NDArray[Any]:
        return np.empty((self.size[1], self.size[0], *channels), dtype)

    def unturned(self, picture: NDArray[Any]) -> NDArray[Any]:
        """The same memory as a picture of the view, of any size, indexed as the sensor is."""
        picture = picture[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]
        return picture.swapaxes(0, 1) if self.transpose else picture

    def paste(self, canvas: NDArray[Any], tile: NDArray[Any], x: int, y: int) -> None:
        """Copies what the view shows of an enlarged tile whose corner is at (x, y)."""
        left, top = (x - self.area.x) * self.scale, (y - self.area.y) * self.scale
        right, bottom = self.area.width * self.scale, self.area.height * self.scale
        tile = tile[max(-top, 0) : bottom - top, max(-left, 0) : right - left]
        place = Rect(max(left, 0), max(top, 0), tile.shape[1], tile.shape[0])
        target = canvas
        if canvas.ndim == 3 and (self.transpose or self.mirror_x):
            # As opaque items, whole pixels are copied several times faster.
            pixel = f"V{canvas.strides[1]}"
            target, tile = canvas.view(pixel), tile.astype(canvas.dtype, copy=False).view(pixel)
        if self.transpose:
            tile, place = tile.swapaxes(0, 1), _transposed(place)
        tile = tile[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]
        left, top, width, height = self._mirrored(place, *self.size)
        target[top : top + height, left : left + width] = tile
