"""The step of back-projection that follows the networks."""

import cv2
import numpy as np
import pytest
import tifffile

from cli import run
from pocketburst import Burst, Stack, enhance
from pocketburst.files.dng import write_raw_dng
from scenes import burst_of, collage, merged, moved, psnr, scene, shake, shoot

SCENE = scene(300, 280)
INSIDE = np.s_[16:-16, 16:-16]


def gain(burst, truth, **options):
    with_it, without = (merged(burst, correct=correct, **options) for correct in (True, False))
    return psnr(with_it, truth, INSIDE) - psnr(without, truth, INSIDE)


@pytest.mark.parametrize("model", ["shipped", "fast", "best"])
def test_it_recovers_detail_that_a_quad_bayer_sensor_aliases(model):
    assert gain(burst_of(SCENE, is_quad=True), SCENE, model=model) > 0.5


def test_it_adds_no_noise_to_a_flat_scene():
    flat = 0 * SCENE + 0.1
    assert gain(burst_of(flat), flat) > -0.1


def test_it_does_not_bring_back_the_blur_of_a_lens():
    burst = burst_of(cv2.GaussianBlur(SCENE, (0, 0), 1.2), shot=1e-4)
    assert gain(burst, SCENE, steps=0) > -0.05


def test_it_keeps_out_what_the_merge_rejects():
    frames = burst_of(SCENE, 2).frames
    strangers = [shoot(moved(SCENE[::-1], *move), 9 + i) for i, move in enumerate(shake(4))]
    assert gain(Burst([*frames, *strangers]), SCENE) > -0.05


@pytest.mark.parametrize("seed", range(6))
def test_a_crop_equals_that_part_of_the_photo(seed):
    rng, scale = np.random.default_rng(seed), (2, 4)[seed % 2]
    burst = burst_of(SCENE, int(rng.integers(1, 9)), is_quad=seed > 3)
    (x, y), (width, height) = rng.integers(150, size=2), rng.integers(1, 130, 2)
    options = {"scale": scale, "steps": (0, 1, 4)[seed % 3]}
    whole = merged(burst, **options)[scale * y :, scale * x :][: scale * height, : scale * width]
    np.testing.assert_array_equal(merged(burst, crop=(x, y, width, height), **options), whole)


def test_it_is_on_where_there_is_a_refiner_and_never_for_pictures(tmp_path):
    burst = burst_of(SCENE[:128, :128], 3)
    for index, frame in enumerate(burst.frames):
        write_raw_dng(tmp_path / f"{index}.dng", frame)

    def photo(*options):
        run("enhance", *sorted(tmp_path.glob("*.dng")), "-o", tmp_path / "a.tif", *options)
        return tifffile.imread(tmp_path / "a.tif").tobytes()

    assert photo() == photo("--correct") != photo("--no-correct")
    assert photo("--model=fast") != photo("--model=fast", "--correct")
    stack = Stack([collage()[n : n + 64, :64] for n in range(5)])
    np.testing.assert_array_equal(*(enhance(stack, correct=c).pixels for c in (True, False)))
