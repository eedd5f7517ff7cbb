"""Finds sensor pixels that read far too high, and fills them from their neighbours."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from pocketburst.align.gather import Counts, Ints, mirror
from pocketburst.align.pyramid import span
from pocketburst.burst.frame import Frame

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
STRIP_ROWS = 128  # Keeps the temporaries in cache.

_TOUCHING = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])
_WIDER = np.array([(y, x) for y in range(-4, 5, 2) for x in range(-4, 5, 2) if x or y])
_SAME_COLOUR = np.zeros((5, 5), np.uint8)
_SAME_COLOUR[*(2 + 2 * _TOUCHING).T] = 1


def _at(mosaic: Counts, places: Ints) -> Ints:
    """(..., 2) rows and columns -> (...) counts."""
    places = mirror(places, np.array(mosaic.shape))
    return mosaic[places[..., 0], places[..., 1]].astype(np.int32)


def _expected(mosaic: Counts, places: Ints) -> Ints:
    """The median of each place's neighbours of the same colour."""
    return np.median(_at(mosaic, places[..., None, :] + 2 * _TOUCHING), axis=-1).astype(np.int32)


def _find(mosaics: Sequence[Counts], top: int, min_excess: float) -> Ints:
    """(N, 2) rows and columns, within one strip, that are hot in all of the mosaics."""
    start = max(top - 4, 0)
    rows = slice(start, top + STRIP_ROWS + 4)
    darkest = mosaics[0][rows].copy()
    for mosaic in mosaics[1:]:
        np.minimum(darkest, mosaic[rows], out=darkest)
    high = cv2.dilate(darkest, _SAME_COLOUR, borderType=cv2.BORDER_CONSTANT)
    low = cv2.erode(darkest, _SAME_COLOUR, borderType=cv2.BORDER_CONSTANT)
    limit = cv2.addWeighted(high, 1 + RANGES, low, -RANGES, min_excess)
    found = np.flatnonzero((darkest > limit)[top - start :][:STRIP_ROWS])
    places = np.stack(np.divmod(found, darkest.shape[1]), -1) + np.array([top - start, 0])
    if len(places):
        touching = places[:, None] + _TOUCHING
        spill = (_at(darkest, touching) - _expected(darkest, touching)).mean(1)
        rise = _at(darkest, places) - _expected(darkest, places)
        # At an edge the mirror shows the pixel itself, which must not count as a neighbour.
        around = places[:, None] + _WIDER
        others = (mirror(around, np.array(darkest.shape)) != places[:, None]).any(-1)
        deviation = _at(mosaics[0][rows], around).std(1, where=others)
        needed = DEVIATIONS_REPEATED + (DEVIATIONS_ALONE - DEVIATIONS_REPEATED) / len(mosaics)
        places = places[(spill < MAX_SPILL * rise) & (rise > needed * deviation)]
    return places + np.array([start, 0])


def _filled(frame: Frame, places: Ints, in_place: bool) -> Frame:
    if not len(places):
        return frame
    mosaic = frame.mosaic if in_place else frame.mosaic.copy()
    mosaic[*places.T] = _expected(mosaic, places)
    return replace(frame, mosaic=mosaic)


def without_hot_pixels(
    frames: Sequence[Frame], in_place: bool, mapper: Callable[..., Iterable]
) -> list[Frame]:
    """Fills what is hot in every frame, and what is hot in the reference, which comes first.

    The merge itself rejects a spike in any other single frame.
    """
    min_excess = MIN_EXCESS * span(frames[0])

    def find(mosaics: Sequence[Counts]) -> Ints:
        tops = range(0, len(mosaics[0]), STRIP_ROWS)
        return np.concatenate(list(mapper(lambda top: _find(mosaics, top, min_excess), tops)))

    everywhere = find([frame.mosaic for frame in frames])
    places = [everywhere] * len(frames)
    if len(frames) > 1:
        places[0] = np.concatenate([everywhere, find([frames[0].mosaic])])
    return list(mapper(_filled, frames, places, [in_place] * len(frames)))
