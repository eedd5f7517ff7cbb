"""Which kind of sensor a DNG describes."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pocketburst.burst.frame import MONO, PATTERNS, RGB, Floats
from pocketburst.errors import PocketburstError
from pocketburst.files.tags import LINEAR_RAW, Directory

_LETTERS: dict[float, str] = {0: "R", 1: "G", 2: "B"}
_LIBRAW_REPEATS = ((2, 2), (4, 2), (8, 2), (6, 6))


class Pattern(NamedTuple):
    """
    Attributes:
        colors, is_quad: As a `Frame`'s `pattern` and `is_quad`.
        start: The row and column at which the first whole square of a Quad Bayer pattern starts.
    """

    colors: str
    is_quad: bool = False
    start: tuple[int, int] = (0, 0)

    @property
    def is_bayer(self) -> bool:
        return self.colors in PATTERNS and not self.is_quad

    def black(self, levels: Floats) -> Floats:
        """A `Frame`'s black, from the (4, 4, planes) levels at the active area's corner."""
        if self.colors not in PATTERNS:
            return levels.mean((0, 1))
        sites = np.roll(levels, [-n for n in self.start], (0, 1)).reshape(2, 2, 2, 2)
        return sites.mean((1, 3) if self.is_quad else (0, 2))


def read_pattern(sensor: Directory) -> Pattern | None:
    """None for a mosaic that LibRaw has to demosaic, such as X-Trans."""
    planes = sensor.number("SamplesPerPixel", 1)
    is_linear = sensor.number("PhotometricInterpretation") == LINEAR_RAW
    if planes not in ((1, 3) if is_linear else (1,)):
        raise _unsupported(f"it has {planes:g} samples for each pixel")
    if is_linear:
        return Pattern(RGB if planes == 3 else MONO)
    repeat, sites = sensor.numbers("CFARepeatPatternDim"), sensor.numbers("CFAPattern")
    is_whole = repeat.size == 2 and (repeat > 0).all() and not (repeat % 1).any()
    if not is_whole or repeat.prod() != sites.size:
        raise PocketburstError("damaged: its colour filter pattern is missing")
    if sensor.number("CFALayout", 1) != 1:
        raise _unsupported("its pixels are staggered")
    grid: Floats = sites.reshape(repeat.astype(int))
    if (grid == grid[0, 0]).all():
        return Pattern(MONO)
    colors = sensor.numbers("CFAPlaneColor")
    if len(grid) in (2, 4) and grid.shape[1] in (2, 4):
        square = np.tile(grid, (2, 2))[:4, :4]
        if (square == np.tile(square[:2, :2], (2, 2))).all() and (name := _bayer(square[:2, :2])):
            return Pattern(name)
        for top, left in product((0, 1), repeat=2):
            moved = np.roll(square, (-top, -left), (0, 1))
            is_quad = (moved == moved[::2, ::2].repeat(2, 0).repeat(2, 1)).all()
            if is_quad and (name := _bayer(moved[::2, ::2])):
                return Pattern(name, True, (top, left))
    if grid.shape in _LIBRAW_REPEATS and _is_dense(grid, colors if colors.size else np.arange(3.0)):
        return None
    raise _unsupported(f"its {repeat[1]:g}x{repeat[0]:g} colour filter pattern is an unusual one")


def _bayer(sites: Floats) -> str | None:
    name = "".join(_LETTERS.get(site, "?") for site in sites.ravel().tolist())
    return name if name in PATTERNS else None


def _is_dense(grid: Floats, colors: Floats) -> bool:
    """Whether every 3x3 pixels hold these colours and no others, as LibRaw's demosaics assume."""
    squares = sliding_window_view(np.pad(grid, 1, "wrap"), (3, 3)).reshape(-1, 9)
    return colors.size in (3, 4) and all(set(square) == set(colors) for square in squares)


def _unsupported(cause: str) -> PocketburstError:
    return PocketburstError(
        f"unsupported sensor: {cause}; shoot at the camera's usual resolution, "
        "or develop the frames to 16-bit TIFF and merge those"
    )
