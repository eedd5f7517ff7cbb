"""Motion, exposure, noise and the choice of reference, against what was planted."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pocketburst.burst.hot_pixels import without_hot_pixels
from pocketburst.burst.quantile import quantiles
from pocketburst.burst.reference import sharpest
from pocketburst.pipeline.noise import estimate_noise

from pocketburst import Burst, load_bundle
from pocketburst.burst.frame import PATTERNS, Rect
from pocketburst.burst.squares import Squares, square
from pocketburst.pipeline.prepare import prepare
from pocketburst.simulate import phone
from pocketburst.simulate.camera import frame_to_scene
from scenes import READ, SHOT, WHITE, burst_of, collage, moved, scene, shake, shoot


def flow_errors(burst, motion, area):
    """(blocks, frames) distances in sensor pixels between the found motion and the true one."""
    flow = prepare(burst, 0, load_bundle()).flow
    flow.compute([area])
    height, width = burst.frames[0].mosaic.shape
    affine = frame_to_scene(motion * [1, 1, np.pi / 180], (width / 2, height / 2))
    rows, columns = np.indices((area.height, area.width))
    centres = np.stack([columns + area.x, rows + area.y], -1)[:, :, None] * 16 + 7.5
    true = np.einsum("fji,yxfj->yxfi", affine[..., :2], centres - affine[..., 2]) - centres
    return np.linalg.norm(2 * flow.blocks(area) - true, axis=-1).reshape(-1, len(motion))[:, 1:]


@pytest.mark.parametrize(("pixels", "degrees"), [(3, 0), (6, 2), (100, 0.5)])
def test_hand_shake_is_found_to_a_tenth_of_a_pixel(pixels, degrees):
    motion = shake(10, pixels, degrees)
    motion[1, :2] = pixels, -pixels
    burst = burst_of(phone.phone_scene(collage()), motion=motion)
    errors = flow_errors(burst, motion, Rect(8, 8, 18, 9))
    assert np.median(errors) < 0.1
    assert np.quantile(errors, 0.95) < 0.3


def with_near_object(motion, ratio):
    far = phone.phone_scene(collage())
    near, mask = far[::-1].copy(), np.zeros_like(far)
    mask[192:640, 256:832] = 1
    views = []
    for move in motion:
        cover = moved(mask, *ratio * move)
        views.append(cover * moved(near, *ratio * move) + (1 - cover) * moved(far, *move))
    return Burst([shoot(view, i) for i, view in enumerate(views)])


def test_a_near_object_gets_its_own_motion():
    motion = shake(6, 4, 0)
    burst = with_near_object(motion, 2)
    assert np.median(flow_errors(burst, 2 * motion, Rect(10, 8, 14, 10))) < 0.3
    assert np.median(flow_errors(burst, motion, Rect(1, 1, 32, 3))) < 0.3


@pytest.mark.parametrize("ratio", [1, 5])
def test_the_lowest_levels_search_only_where_the_motion_is_torn(ratio):
    flow, called = prepare(with_near_object(shake(3, 4, 0), ratio), 0, load_bundle()).flow, []
    flow.bundle = SimpleNamespace(graph=lambda n: called.append(n) or load_bundle().graph(n))
    flow.compute([Rect(0, 0, 35, 25)])
    assert len(called) == 2 + 6
    assert ("align_coarse" in called) == (ratio > 1)


@pytest.mark.parametrize("tags", ["none", "right", "wrong"])
def test_exposures_are_measured_whatever_the_tags_say(tags):
    gains = np.array([1, 0.25, 0.5, 1.04, 1, 2])
    stated = {"none": [None] * 6, "right": gains, "wrong": gains[::-1]}[tags]
    frames = [
        shoot(moved(scene(), *move), i, gain=gains[i], exposure=stated[i])
        for i, move in enumerate(shake(6))
    ]
    found = prepare(Burst(frames), 0, load_bundle()).flow.exposures
    np.testing.assert_allclose(found, gains, rtol=0.01)


@pytest.mark.parametrize("frames", [1, 2, 8])
@pytest.mark.parametrize(("shot", "read"), [(SHOT, READ), (5e-3, 4e-5), (1e-4, 4e-4)])
def test_noise_is_estimated(frames, shot, read):
    burst = burst_of(scene(), frames, shot=shot, read=read, noise=None)
    found = estimate_noise(prepare(burst, 0, load_bundle()))
    for level in (0.05, 0.2):
        ratio = (found.shot[1] * level + found.read[1]) / (shot * level + read)
        assert (
            0.65 < ratio < {1: 2.5, 2: 1.4, 8: 1.25}[frames]
        )  # One frame cannot tell texture apart.


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_sharpest_frame_is_not_the_noisiest_nor_a_stray(pattern):
    views = [moved(scene(), *move) for move in shake(5)]
    blurs = [2.5, 2.0, 0.8, 1.6, 2.0]
    views = [cv2.GaussianBlur(view, None, blur) for view, blur in zip(views, blurs, strict=True)]
    frames = [shoot(view, i, pattern) for i, view in enumerate(views)]
    frames[3] = shoot(views[3], 3, pattern, gain=0.2, shot=3e-3)
    busy = np.random.default_rng(0).random((60, 80, 1), np.float32).repeat(3, 2)
    frames[4] = shoot(cv2.resize(busy, (640, 480), interpolation=cv2.INTER_NEAREST), 4, pattern)
    assert sharpest(frames) == 2


@pytest.mark.parametrize("frames", [1, 6])
def test_hot_pixels_are_filled_and_stars_are_kept(frames):
    sky = np.full((480, 640, 3), 0.02, np.float32)
    sky[40::80, 41::80] = 30
    clean = burst_of(cv2.GaussianBlur(sky, None, 1.3), motion=np.zeros((frames, 3))).frames
    hot = np.s_[0:240:40, 1:320:40]
    damaged = [replace(frame, mosaic=frame.mosaic.copy()) for frame in clean]
    for frame in damaged:
        frame.mosaic[hot] = WHITE
    for before, filled, truth in zip(
        damaged, without_hot_pixels(damaged, False, map), clean, strict=True
    ):
        assert np.abs(filled.mosaic.astype(int) - truth.mosaic).max() < 80
        assert (before.mosaic[hot] == WHITE).all()


@pytest.mark.parametrize("seed", range(8))
def test_squares_equal_cuts_from_a_mirrored_image(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(65536, size=rng.integers(2, 40, 2), dtype=np.uint16)[::-1]
    padded, corners = np.pad(image, 80, "reflect"), rng.integers(-50, 50, (40, 2))
    for (x, y), taken in zip(corners, Squares(image, 16).take(corners), strict=True):
        np.testing.assert_array_equal(taken, padded[y + 80 : y + 96, x + 80 : x + 96])
        np.testing.assert_array_equal(taken, square(image, x, y, 16))


@pytest.mark.parametrize("side", [4, 12, 40])
def test_squares_of_a_stack_are_those_of_its_images(side):
    rng = np.random.default_rng(side)
    stack = rng.integers(65536, size=(5, 23, 31), dtype=np.uint16)
    corners, planes = rng.integers(-9, 30, (20, 3, 2)), np.array([4, 0, 2])
    taken = Squares(stack, side).take(corners, planes)
    for i, plane in enumerate(planes):
        np.testing.assert_array_equal(taken[:, i], Squares(stack[plane], side).take(corners[:, i]))


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_quantiles_are_numpys(count):
    values, shares = np.random.default_rng(count).normal(size=(3, count)), (0, 0.05, 0.5, 0.75, 1)
    np.testing.assert_allclose(quantiles(values, *shares), np.quantile(values, shares, axis=1))
