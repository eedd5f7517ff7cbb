"""GainMap opcodes."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pocketburst.errors import PocketburstError
from pocketburst.files.header import read_header
from pocketburst.files.opcodes import read_shading

SHAPE = (300, 400)
RAMP = np.array([[1.0, 2.0, 3.0], [2.0, 3.0, 4.0]])


def gain_map(
    gains: np.ndarray,
    area: tuple[int, ...] = (0, 0, *SHAPE),
    pitch: int = 1,
    grid: tuple[float, ...] = (1, 0.5, 0, 0),
    flags: int = 1,
) -> bytes:
    rows, columns, planes = np.atleast_3d(gains).shape
    payload = struct.pack(">10I4dI", *area, 0, planes, pitch, pitch, rows, columns, *grid, planes)
    payload += gains.astype(">f4").tobytes()
    return struct.pack(">4I", 9, 0x01030000, flags, len(payload)) + payload


def listed(*opcodes: bytes) -> bytes:
    return struct.pack(">I", len(opcodes)) + b"".join(opcodes)


def shading(*opcodes: bytes, pattern: str = "RGGB") -> np.ndarray:
    gains = read_shading(listed(*opcodes), b"", pattern, SHAPE)
    assert gains is not None
    return gains


@pytest.mark.parametrize(
    ("pattern", "factors"),
    [("RGGB", (1, 3, 8)), ("GRBG", (2, 4.5, 4)), ("GBRG", (4, 4.5, 2)), ("BGGR", (8, 3, 1))],
)
def test_androids_maps_go_by_site(pattern: str, factors: tuple[float, ...]) -> None:
    maps = [gain_map(RAMP * 2**site, (*divmod(site, 2), *SHAPE), 2) for site in range(4)]
    np.testing.assert_allclose(shading(*maps, pattern=pattern), RAMP[..., None] * factors)


def test_maps_multiply_and_other_opcodes_are_passed_over() -> None:
    other = struct.pack(">4I", 5, 0x01030000, 1, 4) + bytes(4)
    gains = shading(gain_map(RAMP), other, gain_map(np.full((1, 1), 2)))
    np.testing.assert_allclose(gains, 2 * np.dstack([RAMP] * 3))


def test_a_map_with_its_own_origin_and_spacing() -> None:
    gains = shading(gain_map(RAMP, grid=(0.5, 0.25, 0.25, 0.25)))[..., 0]
    down, across = (np.linspace(0, 1, count) for count in gains.shape)
    expected = 1 + (2 * down - 0.5).clip(0, 1)[:, None] + (4 * across - 1).clip(0, 2)
    np.testing.assert_allclose(gains, expected)


def test_a_map_of_part_of_the_image() -> None:
    gains = shading(gain_map(np.full((2, 3), 2), area=(0, 0, 300, 200)))
    middle = gains.shape[1] // 2
    assert (gains[:, :middle] == 2).all() and (gains[:, middle + 1 :] == 1).all()


def test_a_map_of_colour_planes() -> None:
    gains = RAMP[..., None] * [1, 2, 3]
    np.testing.assert_equal(read_shading(b"", listed(gain_map(gains)), "GRBG", SHAPE), gains)


def test_maps_that_change_nothing_or_make_no_sense() -> None:
    for opcodes in (b"", listed(), listed(gain_map(np.ones((1, 1)))), listed(gain_map(0 * RAMP))):
        assert read_shading(opcodes, b"", "RGGB", SHAPE) is None
    with pytest.raises(PocketburstError, match="GainMap"):
        shading(gain_map(np.nan * RAMP, flags=0))


@pytest.mark.filterwarnings("error")
@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 235), st.integers(0, 255)), max_size=6), st.booleans())
def test_fuzz(edits: list[tuple[int, int]], cut: bool) -> None:
    data = bytearray(listed(gain_map(RAMP), gain_map(RAMP, pitch=2)))
    for offset, value in edits:
        data[offset] = value
    with suppress(PocketburstError):
        opcodes = bytes(data[: edits[0][0]] if cut and edits else data)
        gains = read_shading(opcodes, opcodes, "RGGB", SHAPE)
        assert gains is None or (np.isfinite(gains).all() and gains.min() > 0)


def test_a_real_map_brightens_the_corners(test_data: Path) -> None:
    opcodes = read_header(test_data / "raw_files" / "GOPR0024.GPR").main.data("OpcodeList2")
    gains = read_shading(opcodes, b"", "RGGB", (3000, 4000))
    assert gains is not None
    np.testing.assert_allclose(gains[len(gains) // 2, gains.shape[1] // 2], 1, atol=0.05)
    assert gains[0, 0].min() > 1.3 and gains[-1, -1].min() > 1.3
