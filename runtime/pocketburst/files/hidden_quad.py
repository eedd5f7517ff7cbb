"""Finds Quad Bayer samples under tags that state a 2x2 pattern, as some phones write them.

Averaged over patches from all over the frame, the scene cancels, and what is left at each of the
4x4 sites is the colour filter. Bayer's repeats after two pixels, and Quad Bayer's has even squares
of 2x2. A scene could imitate those only by being locked to the pixels across the whole frame, in
just the colour to which all three filters respond alike.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Frame
from pocketburst.errors import PocketburstError

_PATCH, _PATCHES = 16, 16  # Pixels across a patch, and the most patches across a frame
_FIT = 4  # The colours differ by this many times what a filter's layout leaves unexplained,
_COLOUR = 0.02  # by this share of the light,
_DARKEST = 0.001  # and the light is this share of the range, unlike a dark frame's fixed pattern.
_AGREEMENT = 4  # Standard deviations by which the patches show the layout; it takes 17 of them.
_EVEN = 0.12  # The sites of one colour differ by at most this share of the brightest colour.
_CLIPPED = 0.95  # Of the range
_GREENS = 1.5  # The stated greens may differ by this many times as much as the other two squares.

_ROWS, _COLUMNS = np.indices((4, 4))
_BAYER = 2 * (_ROWS % 2) + _COLUMNS % 2
_SQUARES = 2 * (_ROWS // 2) + _COLUMNS // 2
# Each site's colour, as a number, with the greens on one diagonal or on the other.
_QUADS = np.where(_SQUARES == 2, 1, _SQUARES), np.where(_SQUARES == 3, 0, _SQUARES)


def is_hidden_quad(counts: NDArray, pattern: str, black: float, white: float) -> bool:
    """Whether (H, W) counts are Quad Bayer, with squares in the colours of the stated pattern.

    Raises:
        PocketburstError: They are Quad Bayer, but the pattern cannot be that of their squares.
    """
    sites = _sites(counts, black)
    for start in product((0, 1), repeat=2):
        moved = np.roll(sites, [-n for n in start], (1, 2))
        if any(_shows(moved, colours, white - black) for colours in _QUADS):
            squares = moved.reshape(-1, 2, 2, 2, 2).mean((2, 4)).reshape(-1, 4)
            gaps = np.abs(squares[:, :2] - squares[:, :1:-1]).mean(0)  # Along each diagonal
            greens = pattern.index("G")
            if any(start) or gaps[greens] > _GREENS * gaps[1 - greens]:
                raise PocketburstError(
                    f"its samples are Quad Bayer, but its tags state the Bayer pattern {pattern}, "
                    "which does not tell their colours; shoot at the camera's usual resolution"
                )
            return True
    return False


def with_one_layout(frames: Sequence[Frame]) -> list[Frame]:
    """Among Quad Bayer frames, those that are too dark or blown to show a filter are such too."""

    def may_be_quad(frame: Frame) -> bool:
        sites = _sites(frame.mosaic, float(frame.black.mean()))
        return len(sites) > _AGREEMENT**2 and not _shows(sites, _BAYER, frame.span)

    if not any(frame.is_quad for frame in frames):
        return list(frames)
    return [replace(f, is_quad=True) if f.is_bayer and may_be_quad(f) else f for f in frames]


def _sites(counts: NDArray, black: float) -> Floats:
    """(N, 4, 4) each site's mean counts over black, in evenly spread patches."""
    rows, columns = (side // _PATCH for side in counts.shape)
    grid = counts[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)
    down, across = (max(-(-count // _PATCHES), 1) for count in (rows, columns))
    patches = grid[down // 2 :: down, :, across // 2 :: across].transpose(1, 3, 0, 2)
    patches = np.ascontiguousarray(patches, np.float32).reshape(_PATCH // 4, 4, _PATCH // 4, 4, -1)
    return np.moveaxis(patches.mean((0, 2)), 2, 0) - black


def _shows(sites: Floats, colours: NDArray[np.integer], span: float) -> bool:
    """Whether patches show a filter whose (4, 4) sites have these colours."""
    sites = sites[sites.min((1, 2)) < _CLIPPED * span]
    if len(sites) <= _AGREEMENT**2:
        return False
    means = sites.mean(0)
    is_alike = colours.reshape(-1, 1) == colours.ravel()
    fitted = (is_alike @ means.ravel() / is_alike.sum(1)).reshape(4, 4)
    light, spread = means.mean(), fitted.std()
    errors = np.abs(means - fitted)
    is_clear = light > _DARKEST * span and spread > max(_FIT * errors.mean(), _COLOUR * light)
    if not is_clear or errors.max() > _EVEN * fitted.max():
        return False
    own = sites - sites.mean((1, 2), keepdims=True)
    votes = (own * (fitted - light)).sum((1, 2))
    return bool(votes.sum() > _AGREEMENT * np.linalg.norm(votes))
