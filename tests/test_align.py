"""Motion, exposure, noise and the choice of reference, against what was planted."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from pocketburst import Burst, Frame, PocketburstError
from pocketburst.burst.frame import PATTERNS, Rect
from pocketburst.burst.squares import Squares
from pocketburst.kernels.buffer import Buffer
from pocketburst.pipeline.align import build_pyramids
from pocketburst.pipeline.bad_pixels import without_bad_pixels
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.records import calibrations
from pocketburst.pipeline.reference import merging_order
from pocketburst.simulate import phone
from pocketburst.simulate.camera import frame_to_scene
from scenes import READ, SHOT, WHITE, burst_of, collage, moved, scene, shake, shoot


def flow_errors(burst, motion, area):
    """(blocks, frames) distances in sensor pixels between the found motion and the true one."""
    found = prepare(burst.frames).motion.array[:, :2].transpose(2, 3, 0, 1)
    found = found[area.y :, area.x :][: area.height, : area.width]
    height, width = burst.frames[0].mosaic.shape
    affine = frame_to_scene(motion * [1, 1, np.pi / 180], (width / 2, height / 2))
    rows, columns = np.indices((area.height, area.width))
    centres = np.stack([columns + area.x, rows + area.y], -1)[:, :, None] * 16 + 7.5
    true = np.einsum("fji,yxfj->yxfi", affine[..., :2], centres - affine[..., 2]) - centres
    return np.linalg.norm(2 * found - true, axis=-1).reshape(-1, len(motion))[:, 1:]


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
    torn = prepare(with_near_object(shake(3, 4, 0), ratio).frames).motion.array[1:, 2]
    assert torn.any() == (ratio > 1)
    assert not torn.all()


def test_a_crop_has_the_motion_of_the_whole_and_none_elsewhere():
    frames = burst_of(np.tile(phone.phone_scene(collage()), (2, 2, 1)), 3).frames
    whole, part = prepare(frames), prepare(frames, Rect(34, 20, 4, 4))
    assert part.motion.origin == (16, 32)
    np.testing.assert_array_equal(part.motion.array, whole.motion.array[..., 16:32, 32:48])
    with pytest.raises(PocketburstError, match="motion is accessed"):
        part.window(Rect(0, 0, 4, 4))


@pytest.mark.parametrize("size", [(16, 16), (17, 300), (97, 51), (128, 130)])
def test_pyramids_are_opencvs(size):
    finer = np.random.default_rng(0).integers(65536, size=size, dtype=np.uint16)
    frames = [Frame(finer, "RGGB", 0, 65535)]
    for level in build_pyramids(frames, calibrations(frames), Buffer.of([1]), map):
        finer = cv2.pyrDown(finer)
        reach = min(min(finer.shape) - 1, 32)
        shown = level.array[0, 32 - reach : -32 + reach or None, 32 - reach : -32 + reach or None]
        np.testing.assert_array_equal(shown, np.pad(finer, reach, "reflect"))


@pytest.mark.parametrize("tags", ["none", "right", "wrong"])
def test_exposures_are_measured_whatever_the_tags_say(tags):
    gains = np.array([1, 0.25, 0.5, 1.04, 1, 2])
    stated = {"none": [None] * 6, "right": gains, "wrong": gains[::-1]}[tags]
    frames = [
        shoot(moved(scene(), *move), i, gain=gains[i], exposure=stated[i])
        for i, move in enumerate(shake(6))
    ]
    found = prepare(frames).light.exposures.array
    np.testing.assert_allclose(found, gains, rtol=0.01)


@pytest.mark.parametrize("frames", [1, 2, 8])
@pytest.mark.parametrize(("shot", "read"), [(SHOT, READ), (5e-3, 4e-5), (1e-4, 4e-4)])
def test_noise_is_estimated(frames, shot, read):
    burst = burst_of(scene(), frames, shot=shot, read=read, noise=None)
    found = prepare(burst.frames).noise.array[:, 1]
    for level in (0.05, 0.2):
        ratio = (found[0] * level + found[1]) / (shot * level + read)
        assert (
            0.65 < ratio < {1: 2.5, 2: 1.4, 8: 1.25}[frames]
        )  # One frame cannot tell texture apart.


@pytest.mark.parametrize("textured", [0, 0.85])
def test_one_frames_noise_is_measured_where_it_is_flat(textured):
    rng = np.random.default_rng(0)
    is_textured = np.kron(rng.random((32, 32)) < textured, np.ones((32, 32)))
    grain = 1 + 0.3 * is_textured * cv2.resize(rng.uniform(-1, 1, (512, 512)), (1024, 1024))
    view = np.float32(grain * np.linspace(0.05, 0.5, 1024))[..., None].repeat(3, 2)
    shot, read = prepare([shoot(view, noise=None)]).noise.array[:, 1]
    assert shot * 0.2 + read == pytest.approx(SHOT * 0.2 + READ, rel=0.12)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_sharpest_frame_is_not_the_noisiest_nor_a_stray(pattern):
    views = [moved(scene(), *move) for move in shake(5)]
    blurs = [2.5, 2.0, 0.8, 1.6, 2.0]
    views = [cv2.GaussianBlur(view, None, blur) for view, blur in zip(views, blurs, strict=True)]
    frames = [shoot(view, i, pattern) for i, view in enumerate(views)]
    frames[3] = shoot(views[3], 3, pattern, gain=0.2, shot=3e-3)
    busy = np.random.default_rng(0).random((60, 80, 1), np.float32).repeat(3, 2)
    frames[4] = shoot(cv2.resize(busy, (640, 480), interpolation=cv2.INTER_NEAREST), 4, pattern)
    assert merging_order(frames)[0] == 2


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
        damaged, without_bad_pixels(damaged, damaged, False, map), clean, strict=True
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


@pytest.mark.parametrize("side", [4, 12, 40])
def test_squares_of_a_stack_are_those_of_its_images(side):
    rng = np.random.default_rng(side)
    stack = rng.integers(65536, size=(5, 23, 31), dtype=np.uint16)
    corners, planes = rng.integers(-9, 30, (20, 3, 2)), np.array([4, 0, 2])
    taken = Squares(stack, side).take(corners, planes)
    for i, plane in enumerate(planes):
        np.testing.assert_array_equal(taken[:, i], Squares(stack[plane], side).take(corners[:, i]))
