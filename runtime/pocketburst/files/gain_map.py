"""The gain map that turns an sRGB photo into its HDR rendition."""

from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.files.threads import map_in_order
from pocketburst.photo.rendering import Rendering

OFFSET = 1 / 64  # Added to both renditions, so that black has a gain. It is the format's default.
_MAX_SIDE = 2048
_STRIP_ROWS = 16  # Of the map
_LEAST_RANGE = 1 / 16  # In stops; the format wants a range that is not empty.
_FLOOR = -2  # Only the weakest colour of a vivid highlight falls further, and would waste codes.


class GainMap(NamedTuple):
    """HDR + OFFSET = (SDR + OFFSET) * 2^stops, in linear sRGB with the SDR photo's white at 1.

    Attributes:
        codes: (h, w, 3) uint8, from `least` stops at 0 to `most` at 255. Each colour has its own
            gain, which restores the saturation that SDR highlights lose.
    """

    codes: NDArray[np.uint8]
    least: float
    most: float


def gain_map(sdr: Rendering, hdr: Rendering, threads: int | None) -> GainMap:
    """From an "srgb" photo and the "hdr" one of the same merge."""
    height, width, _ = sdr.pixels.shape
    factor = -(-max(height, width) // _MAX_SIDE)
    rows, columns = (max(round(side / factor), 1) for side in (height, width))
    levels = np.arange(256, dtype=np.float32) / 255
    decoding = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    stops = np.empty((rows, columns, 3), np.float32)

    def fill(span: tuple[int, int]) -> None:
        def reduced(light: Any) -> Any:
            return cv2.resize(light, (columns, span[1] - span[0]), interpolation=cv2.INTER_AREA)

        strip = slice(*(round(row * height / rows) for row in span))
        dim = reduced(cv2.LUT(sdr.pixels[strip], decoding))
        bright = reduced(hdr.pixels[strip].astype(np.float32)) * (2**hdr.headroom / 65535)
        np.log2((bright + OFFSET) / (dim + OFFSET), out=stops[slice(*span)])

    list(map_in_order(fill, pairwise([*range(0, rows, _STRIP_ROWS), rows]), threads))
    stops.clip(_FLOOR, out=stops)
    least, most = min(float(stops.min()), 0), max(float(stops.max()), _LEAST_RANGE)
    slope = 255 / (most - least)
    codes: Any = cv2.convertScaleAbs(stops, alpha=slope, beta=-least * slope)
    return GainMap(codes, least, most)
