"""Finds sensor pixels that read far too high, and fills them from their neighbours."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from pocketburst.burst.frame import Frame
from pocketburst.burst.squares import Counts, Ints, Squares, mirror

# A hot pixel tops its eight neighbours of the same colour by this many times their range,
RANGES = 1.5
# and by this share of the white level,
MIN_EXCESS = 0.01
# while the pixels that touch it rise by less than this share of its rise. A lens spreads a real
# point of light further than that.
MAX_SPILL = 0.12
# It must also stand out from a wider neighbourhood, by this many standard deviations in one
# frame, and by fewer in many: chance seldom puts a spike in the same place twice.
DEVIATIONS_ALONE, DEVIATIONS_REPEATED = 10.0, 2.5
STRIP_ROWS = 256  # Keeps the temporaries in cache.
REACH = 4  # Pixels around a candidate that the tests read.

_SIDE = 2 * REACH + 1
_MIDDLE = _SIDE**2 // 2
# Steps within a flattened square to the pixels that touch one.
_TOUCHING = np.array([y * _SIDE + x for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])
_WIDER = np.arange(-REACH, REACH + 1, 2)
_SAME_COLOUR = np.zeros((5, 5), np.uint8)
_SAME_COLOUR[::2, ::2] = 1
_SAME_COLOUR[2, 2] = 0


def _around(mosaic: Counts, places: Ints) -> Ints:
    """(N, 2) x and y -> (N, 81) counts of the squares about them."""
    return Squares(mosaic, _SIDE).take(places - REACH).reshape(-1, _SIDE**2).astype(np.int32)


def _expected(squares: Ints, at: Ints | int = _MIDDLE) -> Ints:
    """The median of some pixels' neighbours of the same colour."""
    ranked = np.sort(squares[:, np.add.outer(at, 2 * _TOUCHING)])
    return (ranked[..., 3] + ranked[..., 4]) // 2


def _find(mosaics: Sequence[Counts], top: int, min_excess: float) -> Ints:
    """(N, 2) x and y, within one strip, that are hot in all of the mosaics."""
    start = max(top - REACH, 0)
    first, *others = (mosaic[start : top + STRIP_ROWS + REACH] for mosaic in mosaics)
    darkest = first.copy() if others else first
    for other in others:
        np.minimum(darkest, other, out=darkest)
    high = cv2.dilate(darkest, _SAME_COLOUR, borderType=cv2.BORDER_CONSTANT)
    low = cv2.erode(darkest, _SAME_COLOUR, borderType=cv2.BORDER_CONSTANT)
    limit = cv2.addWeighted(high, 1 + RANGES, low, -RANGES, min_excess, high)
    found = np.flatnonzero((darkest > limit)[top - start :][:STRIP_ROWS])
    rows, columns = np.divmod(found, darkest.shape[1])
    places = np.stack([columns, rows + top - start], -1)
    if len(places):
        squares = _around(darkest, places)
        rise = squares[:, _MIDDLE] - _expected(squares)
        # At an edge the mirror shows the pixel itself, which must not count as a neighbour.
        size = np.array(darkest.shape[::-1])[:, None]
        elsewhere = mirror(places[..., None] + _WIDER, size) != places[..., None]
        distinct = elsewhere[:, 1, :, None] | elsewhere[:, 0, None]
        wider = _around(first, places).reshape(-1, _SIDE, _SIDE)[:, ::2, ::2]
        deviation = wider.reshape(len(places), -1).std(1, where=distinct.reshape(len(places), -1))
        needed = DEVIATIONS_REPEATED + (DEVIATIONS_ALONE - DEVIATIONS_REPEATED) / len(mosaics)
        clear = rise > needed * deviation
        places, squares, rise = places[clear], squares[clear], rise[clear]
        touching = _MIDDLE + _TOUCHING
        spill = (squares[:, touching] - _expected(squares, touching)).mean(1)
        places = places[spill < MAX_SPILL * rise]
    return places + np.array([0, start])


def _filled(frame: Frame, places: Ints, in_place: bool) -> Frame:
    if not len(places):
        return frame
    mosaic = frame.mosaic if in_place else frame.mosaic.copy()
    mosaic[places[:, 1], places[:, 0]] = _expected(_around(mosaic, places))
    return replace(frame, mosaic=mosaic)


def without_hot_pixels(
    frames: Sequence[Frame], in_place: bool, mapper: Callable[..., Iterable]
) -> list[Frame]:
    """Fills what is hot in every frame, and what is hot in the reference, which comes first.

    The merge itself rejects a spike in any other single frame.
    """
    min_excess = MIN_EXCESS * frames[0].span

    def find(mosaics: Sequence[Counts]) -> Ints:
        tops = range(0, len(mosaics[0]), STRIP_ROWS)
        return np.concatenate(list(mapper(lambda top: _find(mosaics, top, min_excess), tops)))

    everywhere = find([frame.mosaic for frame in frames])
    places = [everywhere] * len(frames)
    if len(frames) > 1:
        places[0] = np.concatenate([everywhere, find([frames[0].mosaic])])
    return list(mapper(_filled, frames, places, [in_place] * len(frames)))
