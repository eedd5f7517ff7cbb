"""What the shipped bundle makes of bursts whose truth is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from pocketburst import Burst, Frame, enhance
from pocketburst.burst.frame import PATTERNS
from pocketburst.simulate import phone
from pocketburst.simulate.shading import shading_gains
from scenes import BLACK, WHITE, burst_of, demosaiced, merged, moved, psnr, scene, shake, shoot

SCENE = scene()


@pytest.fixture(scope="module")
def burst():
    return burst_of(SCENE)


@pytest.fixture(scope="module")
def score(burst):
    return psnr(merged(burst), SCENE)


def test_one_frame_beats_a_demosaic_and_more_frames_beat_fewer():
    frames = burst_of(SCENE, 32).frames
    scores = [psnr(merged(Burst(frames[:count])), SCENE) for count in (1, 2, 4, 5, 9, 17, 32)]
    assert scores[0] > psnr(demosaiced(frames[0]), SCENE) + 2.5
    assert (np.diff(scores[:-1]) > 0).all()
    assert scores[-1] > scores[-2] - 0.1  # By now the pixel size is the limit.
    assert scores[-1] > scores[0] + 2.5


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("scale", [1, 2, 4])
def test_every_pattern_and_odd_size_has_half_pixel_centres(pattern, scale):
    soft = cv2.GaussianBlur(scene(161, 123), None, 3)
    photo = merged(burst_of(soft, 4, pattern=pattern, shot=1e-5), scale=scale)
    assert photo.shape == (123 * scale, 161 * scale, 3)
    truth = cv2.resize(soft, photo.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    assert psnr(photo, truth) > 40
    slopes = np.stack(np.gradient(truth, axis=(0, 1)), -1).reshape(-1, 2)
    shift = np.linalg.lstsq(slopes, (photo - truth).ravel())[0]
    assert np.abs(shift).max() / scale < 0.05


def test_borders_are_better_than_a_demosaic(burst):
    border = np.ones(SCENE.shape, bool)
    border[4:-4, 4:-4] = False
    assert psnr(merged(burst), SCENE, border) > psnr(demosaiced(burst.frames[0]), SCENE, border) + 1


@pytest.mark.parametrize("step", [1, 6, 40])
@pytest.mark.parametrize("kind", ["cat", "faint", "thin"])
@pytest.mark.parametrize("model", ["shipped", "fast"])
def test_a_moving_object_leaves_no_ghost(kind, step, model):
    cat = phone.phone_scene(data.chelsea())[60:220, 120:280]
    thing = {"cat": cat, "faint": SCENE[160:320, 200:360] * 0.8, "thin": cat[:, :8]}[kind]
    views = [SCENE.copy() for _ in range(8)]
    for i, view in enumerate(views):
        view[160:320, 200 + step * i :][:, : thing.shape[1]] = thing
    frames = [shoot(moved(views[i], *move), i) for i, move in enumerate(shake(8))]
    photo, single = merged(Burst(frames), model=model), demosaiced(frames[0])
    path = np.s_[150:330, 190 : 210 + thing.shape[1] + 7 * step]
    assert psnr(photo, views[0], path) > psnr(single, views[0], path) + 1
    # A ghost is an error that survives blurring.
    ghost, aliasing = (cv2.GaussianBlur(p - views[0], None, 6)[path] for p in (photo, single))
    assert np.abs(ghost).max() < np.abs(aliasing).max()


def test_stray_frames_cost_no_more_than_their_absence(burst):
    frames = list(burst.frames)
    strays = [shoot(scene(x=400, y=300), 8), shoot(SCENE * 0, 9), shoot(SCENE * 0 + 5, 10)]
    photo = enhance(Burst(frames[:5] + strays), reference=0, color="linear", frames_used=True)
    assert psnr(photo.pixels / 65535, SCENE) > psnr(merged(Burst(frames[:5])), SCENE) - 0.15
    assert np.median(photo.frames_used) == 5


def test_frames_of_other_exposures_help_and_their_clipping_does_not_show(score):
    gains = [1, 0.5, 2, 0.7, 1.4, 0.25, 3, 1.05]
    frames = [shoot(moved(SCENE, *move), i, gain=gains[i]) for i, move in enumerate(shake(8))]
    photo = merged(Burst(frames))
    assert psnr(photo, SCENE) > score - 0.8
    bright = cv2.erode(SCENE, np.ones((9, 9))) > 0.6
    assert photo[bright].mean() == pytest.approx(SCENE[bright].mean(), rel=0.01)


@pytest.mark.parametrize("frames", [range(8), [0], [3]])
def test_hot_pixels_do_not_show(burst, frames):
    hot = [replace(frame, mosaic=frame.mosaic.copy()) for frame in burst.frames]
    for i in frames:
        hot[i].mosaic[170:230:7, 250:310:9] = WHITE
    assert np.abs(merged(Burst(hot)) - merged(burst))[330:470, 490:630].max() < 0.02


def test_lens_shading_is_corrected_at_each_frames_own_place():
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, 9), np.linspace(-1, 1, 7)))
    shading = 1 + radius[..., None] ** 2 * [0.6, 0.5, 0.4]
    centres = [np.arange(2 * side) / 2 - 0.25 for side in (320, 240)]
    gains = shading_gains(shoot(SCENE, shading=shading), *centres).transpose(1, 2, 0)
    motion = shake(8, 12)
    frames = [shoot(moved(SCENE, *m) / gains, i, shading=shading) for i, m in enumerate(motion)]
    photo = merged(Burst(frames))
    assert psnr(photo, SCENE) > psnr(merged(burst_of(SCENE, motion=motion)), SCENE) - 0.4
    assert np.abs(cv2.GaussianBlur(photo - SCENE, None, 12)).max() < 0.01


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_site_has_its_own_black_level(pattern):
    plain = burst_of(SCENE[:200, :200] * 0.5, 3, pattern=pattern)
    lower = np.array([[0, 40], [90, 170]])
    frames = [
        replace(frame, mosaic=frame.mosaic - np.tile(lower, (50, 50)), black=BLACK - lower)
        for frame in plain.frames
    ]
    assert psnr(merged(Burst(frames)), merged(plain)) > 58


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("level", [0, 3, 200, 1023])
@pytest.mark.parametrize("side", [16, 75])
def test_flat_frames_stay_flat(count, level, side):
    frame = Frame(np.full((side, side), level), "GRBG", 0, 1023)
    # Each on a black level of its own, since copies are left out.
    frames = [
        replace(frame, mosaic=frame.mosaic + i, black=i, white=1023 + i) for i in range(count)
    ]
    for steps, counts in ((0, 0.5), (1, 1)):  # At white, a count is a ninth of an 8-bit code.
        picture = merged(Burst(frames), steps=steps)
        np.testing.assert_allclose(picture, level / 1023, atol=counts / 1023)


def test_copies_of_a_frame_change_nothing(burst):
    a, b, c = (replace(frame, noise=None) for frame in burst.frames[:3])
    repeated = Burst([a, replace(b, mosaic=b.mosaic.copy()), b, a, c])
    np.testing.assert_array_equal(merged(repeated, reference=3), merged(Burst([a, b, c])))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pattern", ["RGGB", "BGGR"])
def test_a_crop_is_that_part_of_the_whole(seed, pattern):
    rng = np.random.default_rng(seed)
    fields = {"orientation": 2 * seed + 1, "crop": (5, 3, 301, 232), "noise": None}
    burst = burst_of(SCENE, 3, pattern=pattern, shading=rng.uniform(1, 1.1, (3, 4, 3)), **fields)
    x, y, width, height = rng.integers(1, 115, 4)
    whole, part = enhance(burst).pixels, enhance(burst, crop=(x, y, width, height)).pixels
    same = whole[2 * y : 2 * (y + height), 2 * x : 2 * (x + width)]
    assert np.abs(same.astype(int) - part).max() <= 1


def test_a_crop_merges_only_its_own_tiles():
    burst, totals = burst_of(np.tile(SCENE, (3, 3, 1)), 2), []
    for crop in (None, (400, 300, 100, 100)):
        enhance(burst, crop=crop, progress=lambda done, total: totals.append(total))
    assert (totals[0], totals[-1]) == (12, 1)


def test_threads_do_not_change_the_photo(burst):
    np.testing.assert_array_equal(merged(burst, threads=1), merged(burst, threads=5))
