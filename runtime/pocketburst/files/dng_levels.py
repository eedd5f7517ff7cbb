"""A DNG's black and white levels, and the curves that its opcodes lay over its samples."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.files.dng_samples import is_float, look_up, sample_bits, stored_shape
from pocketburst.files.opcode_list import CURVES, Opcode, parse_opcodes
from pocketburst.files.tags import Directory

_PERIOD = 4  # Of a Quad Bayer pattern, and so twice that of a Bayer one.
_FULL = 65535
_PEDESTAL = 1024  # The black of rescaled samples, which leaves room for noise below it.
_MAX_CURVES, _MAX_DEGREE = 16, 8
# Top, left, bottom, right, first plane, planes, row pitch, column pitch; table size or degree.
_CURVE_HEAD = struct.Struct(">9I")


class Counts(NamedTuple):
    """(H, W) or (H, W, 3) uint16 linear counts, their (4, 4, planes) black, and their white."""

    samples: NDArray[np.uint16]
    black: Floats
    white: float


def linear_counts(samples: NDArray, sensor: Directory) -> Counts:
    """The active area's samples as they are, if they are integers on one linear scale."""
    black, white = black_levels(sensor), _white_levels(sensor)
    curves = [op for op in parse_opcodes(sensor.data("OpcodeList2")) if op.name in CURVES]
    if not curves and not is_float(sensor) and white.min() == white.max():
        return Counts(samples, black, float(white[0]))
    if len(curves) > _MAX_CURVES:
        raise PocketburstError(f"has {len(curves)} curve opcodes; the limit is {_MAX_CURVES}")
    span = white - black.max((0, 1))
    if not ((span > 1e-9) & (span < 1e30)).all() or np.abs(black).max() > 1e30:
        raise PocketburstError("damaged: its white level is not above its black level")
    pedestal = 0 if curves else _PEDESTAL  # A curve starts at black.
    counts = np.empty(samples.shape, np.uint16)
    source, target = np.atleast_3d(samples, counts)
    blacks = np.tile(black, (1, -(-source.shape[1] // _PERIOD), 1))[:, : source.shape[1]]
    with np.errstate(all="ignore"):  # The DNG specification clips what lies over white.
        for row, (stored, out) in enumerate(zip(source, target, strict=True)):
            scaled = (stored - blacks[row % _PERIOD]) * ((_FULL - pedestal) / span) + pedestal
            out[:] = np.fmin(np.fmax(scaled + 0.5, 0), _FULL)  # Unlike `clip`, these remove NaN.
        for curve in curves:
            _apply(curve, target)
    return Counts(counts, np.full_like(black, pedestal), _FULL)


def black_levels(sensor: Directory) -> Floats:
    """(4, 4, planes) for the active area's corner. What does not repeat so is averaged."""
    planes = stored_shape(sensor)[2]
    levels, repeat = sensor.numbers("BlackLevel"), sensor.numbers("BlackLevelRepeatDim")
    fits = repeat.size == 2 and (repeat % 1 == 0).all() and (repeat > 0).all()
    if levels.size <= 1:
        pattern = np.full((1, 1, 1), sensor.number("BlackLevel"))
    elif fits and levels.size in (repeat.prod(), repeat.prod() * planes):
        pattern = levels.reshape(*repeat.astype(int), -1)
    elif levels.size == (4 if planes == 1 else planes):
        pattern = levels.reshape(-1, 2 if planes == 1 else 1, planes)
    else:
        raise PocketburstError("damaged: its black levels do not fill their pattern")
    black = _site_means(pattern) + np.zeros(planes)
    for name, shape in (("BlackLevelDeltaV", (-1, 1, 1)), ("BlackLevelDeltaH", (1, -1, 1))):
        if (deltas := sensor.numbers(name)).size:
            # They do not repeat, so a few more at the end would shift the phase.
            whole = deltas.size // _PERIOD * _PERIOD or deltas.size
            black = black + _site_means(deltas[:whole].reshape(shape))
    return black


def _site_means(pattern: Floats) -> Floats:
    """(4, 4, N) means of a repeating (h, w, N) pattern."""
    rows, columns, depth = pattern.shape
    tiled = np.tile(pattern, (_PERIOD, _PERIOD, 1))
    return tiled.reshape(rows, _PERIOD, columns, _PERIOD, depth).mean(axis=(0, 2))


def _white_levels(sensor: Directory) -> Floats:
    """(planes,) the stated levels, unless the samples cannot reach them."""
    planes, table = stored_shape(sensor)[2], sensor.numbers("LinearizationTable")
    stated = sensor.numbers("WhiteLevel")
    if stated.size != planes or not (stated > 0).all():
        stated = np.full(planes, sensor.number("WhiteLevel"))
    if is_float(sensor):
        return np.where(stated, stated, 1)
    largest = float(table.max()) if table.size else 2 ** sample_bits(sensor) - 1
    return np.minimum(np.where(stated, stated, largest), largest)


def _apply(curve: Opcode, counts: NDArray[np.uint16]) -> None:
    """MapTable or MapPolynomial, in place on (H, W, planes) counts from 0 to 65535."""
    head = curve.payload[: _CURVE_HEAD.size].ljust(_CURVE_HEAD.size, b"\0")
    top, left, bottom, right, plane, planes, down, across, size = _CURVE_HEAD.unpack(head)
    body = curve.payload[_CURVE_HEAD.size :]
    if curve.name == "MapTable" and 0 < len(body) == 2 * size <= 2 * (_FULL + 1):
        table = np.frombuffer(body, ">u2").astype(float)
    elif curve.name == "MapPolynomial" and size <= _MAX_DEGREE and len(body) == 8 * (size + 1):
        table = _FULL * np.polyval(np.frombuffer(body, ">f8")[::-1], np.linspace(0, 1, _FULL + 1))
    else:
        return curve.reject()
    if not (down and across and np.isfinite(table).all()):
        return curve.reject()
    # An empty rectangle stands for the whole image.
    area = counts[top:bottom, left:right] if bottom > top and right > left else counts
    look_up(table, area[::down, ::across, plane : plane + planes])
