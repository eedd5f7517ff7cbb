"""Quad Bayer samples under tags that state a 2x2 pattern, and Bayer ones that resemble them."""

from itertools import product

import numpy as np
import pytest

from foreign import cfa, dng
from pocketburst import PocketburstError, read_burst
from pocketburst.burst.frame import PATTERNS
from pocketburst.files.card import group_files
from pocketburst.files.hidden_quad import is_hidden_quad
from pocketburst.files.opcode_list import Opcode, pack_opcodes
from pocketburst.simulate import phone
from scenes import BLACK, WHITE, collage, scene, shoot
from test_files_read import read, refused

VIEW = scene(160, 120)
LEVELS = {"BlackLevel": (3, BLACK), "WhiteLevel": (3, WHITE)}


def sites(pattern, side=1):
    colours = np.reshape(["RGB".index(colour) for colour in pattern], (2, 2))
    return cfa(np.kron(colours, np.ones((side, side), int)))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("gain", [1, 0.05])
def test_it_reads_as_a_rightly_tagged_file_does(foreign_raw, pattern, gain):
    mosaic = shoot(VIEW, pattern=pattern, gain=gain, is_quad=True).mosaic
    mosaic[16, 17] = 0
    tags = {"OpcodeList1": (7, pack_opcodes([Opcode("FixBadPixelsConstant", bytes(8), False)]))}
    wrong, right = (
        read(dng(foreign_raw, mosaic, **sites(pattern, side), **LEVELS, **tags)) for side in (1, 2)
    )
    assert (wrong.is_quad, wrong.pattern, wrong.white) == (True, pattern, right.white)
    np.testing.assert_array_equal(wrong.mosaic, right.mosaic)


@pytest.mark.parametrize(
    ("top", "left", "stated"), [(1, 0, "RGGB"), (1, 1, "RGGB"), (0, 0, "GRBG")]
)
def test_squares_that_the_tags_cannot_mean_are_refused(foreign_raw, top, left, stated):
    mosaic = shoot(VIEW, is_quad=True).mosaic[top:, left:]
    refused(dng(foreign_raw, mosaic, **sites(stated), **LEVELS), f"Quad Bayer, .* {stated}")


def test_black_and_blown_frames_follow_their_burst(tmp_path, foreign_raw):
    for index, gain in enumerate([1, 0, 1e4, 1]):
        mosaic = shoot(VIEW + 0.01, index, gain=gain, is_quad=True).mosaic
        dng(foreign_raw, mosaic, name=f"{index}.dng", **LEVELS)
    assert all(frame.is_quad for frame in read_burst(tmp_path).frames)
    assert len(list(group_files(tmp_path.iterdir(), True, "all", 1))) == 1
    other = dng(foreign_raw, shoot(VIEW).mosaic, name="4.dng", **LEVELS)
    with pytest.raises(PocketburstError, match=f"{other}: .*Bayer against Quad Bayer"):
        read_burst(tmp_path)


@pytest.mark.parametrize("keep", ["all", "none"])
def test_a_card_of_them_is_grouped_by_scene(tmp_path, foreign_raw, keep):
    for index, x in enumerate([700, 703, 701, 100, 102, 99]):
        view = phone.phone_scene(collage()[20:320, x : x + 300]).repeat(4, 0).repeat(4, 1)
        dng(foreign_raw, shoot(view, index, is_quad=True).mosaic, name=f"{index}.dng", **LEVELS)
    assert [len(group.files) for group in group_files(tmp_path.iterdir(), True, keep, 1)] == [3, 3]


@pytest.mark.parametrize("period", [2, 4, 4.01, 8])
def test_no_grey_pattern_passes_for_quad_bayer(period):
    for phase, floor in product(range(4), (0, 0.3)):
        down, across = np.float32((np.indices((256, 256)) // 2 + phase) % period < period / 2)
        stripes = down, across, 0 * down
        for light in (*stripes, abs(down - across), (down + across) / 2, down * across):
            frame = shoot(np.float32((floor + 0.6 * light[..., None]) * phone.NEUTRAL), phase)
            assert not is_hidden_quad(frame.mosaic, "RGGB", BLACK, WHITE)


def test_a_dark_frames_fixed_pattern_does_not_pass_for_quad_bayer():
    mosaic = np.tile(np.kron([[0, 2], [2, 1]], np.ones((2, 2), int)), (32, 32)) + BLACK
    assert not is_hidden_quad(mosaic, "RGGB", BLACK, WHITE)


def test_real_bayer_files_stay_so(test_data):
    paths = [*test_data.glob("phone_bursts/*/0.dng"), *test_data.glob("raw_files/[bc]*.dng")]
    assert [read(path).kind for path in paths] == ["Bayer"] * 4
