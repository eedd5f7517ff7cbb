"""Fills the pixels that a DNG's FixBadPixelsConstant and FixBadPixelsList opcodes name."""

import struct

import numpy as np
from numpy.typing import NDArray

from pocketburst.errors import PocketburstError
from pocketburst.files.opcode_list import Opcode, parse_opcodes
from pocketburst.files.tags import Directory

Counts = NDArray[np.uint16]
Places = NDArray[np.int64]  # (N, 2) rows and columns

_LIST_HEAD = struct.Struct(">3I")  # Bayer phase, points, rectangles
_MAX_RECTANGLES = 2**16
_MAX_RINGS = 64  # Steps inward from a defect's edge, of one period each.
_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])


def fill_bad_pixels(mosaic: Counts, sensor: Directory, period: int = 2) -> None:
    """Gives each bad pixel of the (H, W) active area the mean of its good neighbours, in place.

    The colour filter repeats after `period` pixels.
    """
    area = sensor.numbers("ActiveArea")
    # The first list counts from the corner of the stored image, the second from the active area's.
    origins = {"OpcodeList1": area[:2] if area.size == 4 else (0, 0), "OpcodeList2": (0, 0)}
    found = [
        (tag, opcode)
        for tag in origins
        for opcode in parse_opcodes(sensor.data(tag))
        if opcode.name.startswith("FixBadPixels")
    ]
    if not found:
        return
    bad = np.zeros(mosaic.shape, bool)
    for tag, opcode in found:
        if opcode.name == "FixBadPixelsList":
            may_swap = tag == "OpcodeList2" and opcode.is_optional
            _mark_listed(bad, mosaic, opcode, np.array(origins[tag], int), may_swap, period)
        elif tag == "OpcodeList1":
            _mark_constant(bad, mosaic, opcode, sensor)
    _fill(mosaic, bad, period)


def _mark_constant(bad: NDArray, mosaic: Counts, opcode: Opcode, sensor: Directory) -> None:
    if len(opcode.payload) != 8:
        return opcode.reject()
    code, table = struct.unpack_from(">I", opcode.payload)[0], sensor.numbers("LinearizationTable")
    marked = mosaic == (table[min(code, table.size - 1)] if table.size else code)
    # That many pixels are not defects, but shadows or highlights that are cut off at that value.
    if np.count_nonzero(marked) <= marked.size / 16:
        bad |= marked


def _mark_listed(
    bad: NDArray, mosaic: Counts, opcode: Opcode, origin: Places, may_swap: bool, period: int
) -> None:
    head = opcode.payload[: _LIST_HEAD.size].ljust(_LIST_HEAD.size)
    _, points, rectangles = _LIST_HEAD.unpack(head)
    size = _LIST_HEAD.size + 8 * points + 16 * rectangles
    if len(opcode.payload) != size or rectangles > _MAX_RECTANGLES:
        return opcode.reject()
    pairs = np.frombuffer(opcode.payload, ">i4", offset=_LIST_HEAD.size).reshape(-1, 2) - origin
    places = _inside(pairs[:points], mosaic)
    if may_swap:
        # Android's DngCreator writes x and y where the specification has row and column.
        swapped = _inside(pairs[:points, ::-1], mosaic)
        places = max(places, swapped, key=lambda choice: _deviation(mosaic, bad, choice, period))
    bad[*places.T] = True
    room = bad.size
    for top, left, bottom, right in pairs[points:].reshape(-1, 4).clip(min=0):
        bad[top:bottom, left:right] = True
        if (room := room - bad[top:bottom, left:right].size) < 0:
            raise PocketburstError("damaged: its FixBadPixelsList covers the whole image")


def _inside(places: Places, mosaic: Counts) -> Places:
    return places[((places >= 0) & (places < mosaic.shape)).all(axis=1)]


def _deviation(mosaic: Counts, bad: NDArray, places: Places, period: int) -> float:
    """How far some pixels lie from their neighbours, in counts and in all."""
    return np.nansum(np.abs(mosaic[*places.T] - _neighbours_mean(mosaic, bad, places, period)))


def _neighbours_mean(
    mosaic: Counts, bad: NDArray, places: Places, period: int
) -> NDArray[np.floating]:
    """(N,) mean of the good pixels of the same colour around each place; NaN if there is none."""
    total, count = np.zeros((2, len(places)))
    for step in period * _NEIGHBOURS:
        near = places + step
        held = near.clip(0, np.subtract(mosaic.shape, 1))
        is_good = (near == held).all(axis=1) & ~bad[*held.T]
        total += mosaic[*held.T] * is_good
        count += is_good
    return total / np.where(count, count, np.nan)


def _fill(mosaic: Counts, bad: NDArray, period: int) -> None:
    places = np.stack(np.divmod(np.flatnonzero(bad), bad.shape[1]), axis=1)
    if len(places) > bad.size / 4:
        raise PocketburstError("damaged: its FixBadPixelsList covers over a quarter of the image")
    for _ in range(_MAX_RINGS):
        if not len(places):
            return
        means = _neighbours_mean(mosaic, bad, places, period)
        is_known = ~np.isnan(means)
        mosaic[*places[is_known].T] = means[is_known].round()
        bad[*places[is_known].T] = False
        places = places[~is_known]
    if len(places):
        raise PocketburstError("damaged: its FixBadPixelsList names an area too wide to be filled")
