"""The level at which a sensor really clips.

Many sensors saturate below the white level that their files state; Canon's do so at a level that
changes with ISO and aperture. Clipped green then passes for a measurement, and highlights turn
pink.

Clipped samples pile up at the top of their colour's histogram. So do those of an evenly lit wall,
but they keep their noise, which is how the two are told apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import PATTERNS, Frame

_ROWS = 96  # About so many rows of each kind are sampled.
_LOWEST = 0.45  # Of the stated range. It admits a file that overstates its depth by one bit.
# A *pile* is the histogram's peak of clipped samples. Read noise after the clipping gives it this
# width, as a share of the white level.
_PILE_WIDTH = 0.002
_BELOW = 6  # A band of this many such widths under the top holds fewer samples than the pile.
_MIN_CLIPPED = 24
_MAX_COMPARED = 4096
_SAME_LEVEL = 0.85  # A sensor's colours clip at least this close to each other.


def with_true_white(frames: Sequence[Frame]) -> list[Frame]:
    """The frames, with `white` lowered to any level at which one of them is clipped.

    Frames that state the same level get the same correction, so that they stay equally bright.
    """
    levels: dict[float, float] = {}
    for frame in frames:
        levels[frame.white] = min(levels.get(frame.white, frame.white), _clipping_level(frame))
    return [
        frame if levels[frame.white] == frame.white else replace(frame, white=levels[frame.white])
        for frame in frames
    ]


def _clipping_level(frame: Frame) -> float:
    """The lowest level at which a Bayer site clips, or else the stated one."""
    if frame.pattern not in PATTERNS:
        return frame.white
    mosaic = frame.mosaic[::2, ::2] if frame.is_quad else frame.mosaic
    step = 2 * max(len(mosaic) // (2 * _ROWS), 1)
    width = mosaic.shape[1] // 2 * 2
    pile_width = max(round(_PILE_WIDTH * frame.white), 1)
    levels, highest = [frame.white], 0
    for row in (0, 1):
        rows = mosaic[row::step, :width]
        # The least of three neighbours of one colour, which no hot pixel raises.
        least = np.minimum(rows[:, :-4], rows[:, 2:-2])
        peaks = np.minimum(least, rows[:, 4:], out=least).max(axis=0)
        for column in (0, 1):
            own, own_peaks = least[:, column::2], peaks[column::2]
            top = int(np.sort(own_peaks)[-3])
            highest = max(highest, top)
            if (
                frame.white - (1 - _LOWEST) * frame.span < top < frame.white
                and _is_pile(own[:, own_peaks >= top - _BELOW * pile_width], top, pile_width)
                and _is_noiseless(rows, own, column, top, pile_width)
            ):
                levels.append(top - pile_width)
    return min(level for level in levels if level >= _SAME_LEVEL * min(highest, frame.white))


def _is_pile(counts: NDArray, top: int, pile_width: int) -> bool:
    """Whether more samples lie at `top` than in a far wider band below it."""
    piled = np.count_nonzero(counts >= top - pile_width)
    below = np.count_nonzero(counts >= top - _BELOW * pile_width) - piled
    return bool(piled >= _MIN_CLIPPED and piled > below)


def _is_noiseless(rows: NDArray, least: NDArray, column: int, top: int, pile_width: int) -> bool:
    """Whether the pile of the site in `column` of (N, W) rows lacks the noise that others have."""

    def triples(where: NDArray, site: int) -> NDArray:
        places = np.flatnonzero(where)
        ys, xs = np.divmod(places[:: len(places) // _MAX_COMPARED + 1], where.shape[1])
        return rows[ys[:, None], 2 * xs[:, None] + site + [0, 2, 4]].astype(float)

    def roughness(counts: NDArray) -> float:
        return float(np.median(np.abs(counts @ [1, -2, 1]))) if len(counts) else 0

    in_pile = least >= top - pile_width
    beside = triples(in_pile, 1 - column)
    noise = roughness(beside)
    if beside.mean() > _SAME_LEVEL * top:  # The other colour may be clipped too: look elsewhere.
        noise = max(noise, roughness(triples(least < top - _BELOW * pile_width, column)))
    return noise > 3 * roughness(triples(in_pile, column)) + 1  # The 1 allows for rounding.
