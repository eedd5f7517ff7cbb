"""Opcodes in whole files: each is applied or refused."""

import struct

import numpy as np
import pytest

from pocketburst import PocketburstError, read_burst

ROWS, COLUMNS = np.indices((60, 80))
CLEAN = (200 + 2 * ROWS + 3 * COLUMNS + 300 * (ROWS % 2) + 100 * (COLUMNS % 2)).astype(np.uint16)


def listed(number, payload=b"", optional=False):
    return 7, struct.pack(">5I", 1, number, 0x01030000, optional, len(payload)) + payload


def bad_pixels(points=(), rectangles=(), **options):
    numbers = np.array([*np.ravel(points), *np.ravel(rectangles)], ">u4").tobytes()
    return listed(5, struct.pack(">3I", 0, len(points), len(rectangles)) + numbers, **options)


def read(path):
    return read_burst(path).frames[0]


@pytest.mark.parametrize("tag", ["OpcodeList2", "OpcodeList3"])
def test_a_radial_vignette_becomes_shading(foreign_raw, tag):
    opcode = listed(3, struct.pack(">7d", 1.5, 0.9, -0.3, 0.2, 0.1, 0.25, 0.6))
    shading = read(foreign_raw(CLEAN, **{tag: opcode})).shading
    y, x = np.meshgrid(*map(np.linspace, (0, 0), (60, 80), shading.shape), indexing="ij")
    r = np.hypot(x - 20, y - 36) / np.hypot(60, 36)
    gains = 1 + 1.5 * r**2 + 0.9 * r**4 - 0.3 * r**6 + 0.2 * r**8 + 0.1 * r**10
    np.testing.assert_allclose(shading, np.dstack([gains] * 3))


@pytest.mark.parametrize(("tag", "origin"), [("OpcodeList1", (2, 4)), ("OpcodeList2", (0, 0))])
def test_listed_pixels_columns_and_clusters_are_filled(foreign_raw, tag, origin):
    points = np.array([(0, 0), (10, 11), (10, 13), (57, 75)])
    rectangles = np.array([(0, 30, 58, 31), (20, 40, 27, 47)])
    mosaic = CLEAN.copy()
    active = mosaic[2:, 4:]
    active[*points.T] = 4000
    active[:, 30] = active[20:27, 40:47] = 0
    opcode = bad_pixels(np.add([*points, (900, 1)], origin), rectangles + origin * 2)
    frame = read(foreign_raw(mosaic, ActiveArea=(4, [2, 4, 60, 80]), **{tag: opcode}))
    np.testing.assert_allclose(frame.mosaic, CLEAN[2:, 4:], atol=10)
    untouched = active == CLEAN[2:, 4:]
    np.testing.assert_array_equal(frame.mosaic[untouched], active[untouched])


@pytest.mark.parametrize("order", [1, -1], ids=["row and column", "android's x and y"])
def test_both_orders_of_an_optional_list(foreign_raw, order):
    points, mosaic = np.array([(10, 31), (41, 70), (22, 8)]), CLEAN.copy()
    mosaic[*points.T] = 4000
    frame = read(foreign_raw(mosaic, OpcodeList2=bad_pixels(points[:, ::order], optional=True)))
    np.testing.assert_array_equal(frame.mosaic, CLEAN)


@pytest.mark.parametrize("table", [None, (3, np.arange(1024) + 5)], ids=["plain", "linearized"])
def test_pixels_of_a_constant_are_filled(foreign_raw, table):
    mosaic = CLEAN.copy()
    mosaic[5:50:7, 5:70:9] = 0
    frame = read(foreign_raw(mosaic, OpcodeList1=listed(4, bytes(8)), LinearizationTable=table))
    np.testing.assert_array_equal(frame.mosaic, CLEAN + (5 if table else 0))


def test_shadows_cut_off_at_the_constant_stay(foreign_raw):
    mosaic = CLEAN * (COLUMNS > 30)
    frame = read(foreign_raw(mosaic, OpcodeList1=listed(4, bytes(8))))
    np.testing.assert_array_equal(frame.mosaic, mosaic)


@pytest.mark.parametrize(
    ("tag", "number", "payload", "cause"),
    [
        ("OpcodeList2", 12, b"", "unsupported: its OpcodeList2 requires the opcode ScalePerRow"),
        ("OpcodeList1", 8, b"", "OpcodeList1 requires the opcode MapPolynomial"),
        ("OpcodeList1", 9, b"", "OpcodeList1 requires the opcode GainMap"),
        ("OpcodeList3", 77, b"", "opcode number 77"),
        ("OpcodeList3", 3, struct.pack(">7d", -2, 0, 0, 0, 0, 0.5, 0.5), "FixVignetteRadial"),
        ("OpcodeList3", 3, struct.pack(">7d", *[np.inf] * 7), "FixVignetteRadial"),
        ("OpcodeList2", 1, b"", "OpcodeList2 requires the opcode WarpRectilinear,"),
        ("OpcodeList3", 1, struct.pack(">I8d", 1, *[np.nan] * 8), "damaged: its WarpRectilinear "),
        ("OpcodeList3", 2, struct.pack(">I6d", 1, *[0] * 6), "damaged: its WarpFisheye"),
        ("OpcodeList3", 14, bytes(2), "damaged: its WarpRectilinear2"),
        ("OpcodeList1", 4, bytes(3), "damaged: its FixBadPixelsConstant"),
        ("OpcodeList1", 5, struct.pack(">3I", 0, 2**31, 0), "damaged: its FixBadPixelsList"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_cannot_be_applied_is_refused_unless_optional(
    foreign_raw, tag, number, payload, cause
):
    with pytest.raises(PocketburstError, match=rf"frame\.dng: .*{cause}"):
        read(foreign_raw(CLEAN, **{tag: listed(number, payload)}))
    frame = read(foreign_raw(CLEAN, **{tag: listed(number, payload, optional=True)}))
    assert frame.shading is None and not frame.warps and np.array_equal(frame.mosaic, CLEAN)


def test_a_list_of_most_of_the_image_is_refused(foreign_raw):
    with pytest.raises(PocketburstError, match="FixBadPixelsList covers"):
        read(foreign_raw(CLEAN, OpcodeList1=bad_pixels(rectangles=[(0, 0, 50, 80)])))
