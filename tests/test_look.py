"""The natural look: exposure, tone mapping, and what they must leave alone."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from pocketburst import Burst, enhance, read_burst, super_resolve
from pocketburst.simulate import phone
from scenes import burst_of, scene, shoot

CLEAN = {"shot": 1e-4, "read": 1e-7}
PHOTOS = ["astronaut", "coffee", "chelsea", "rocket"]


def view_of(name):
    return phone.phone_scene(cv2.resize(getattr(data, name)(), (384, 288), interpolation=3))


def finished(view, gain=1.0, fields=None, **options):
    burst = burst_of(view, 3, gain=gain, **CLEAN | (fields or {}))
    return enhance(burst, **{"reference": 0, "model": "fast"} | options).pixels.astype(float)


def grey(light):
    return (light[..., None] * phone.NEUTRAL).astype(np.float32)


@pytest.mark.parametrize("name", PHOTOS)
def test_a_dark_burst_comes_out_like_a_well_exposed_one(name):
    view = view_of(name)
    assert np.abs(finished(view, 2**-2.5) - finished(view)).mean() < 12


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_a_well_exposed_burst_changes_little(name):
    view = view_of(name)
    assert np.abs(finished(view) - finished(view, look="neutral")).mean() < 10


@pytest.mark.parametrize("stops", [-1, 1])
def test_exposure_shifts_the_look(stops):
    view = view_of("coffee")
    usual, shifted = finished(view), finished(view, exposure=stops)
    midtones = (usual.max(2) < 130) & (usual[..., 1] > 60)
    ratios = (shifted / 255 + 0.055)[midtones, 1] / (usual / 255 + 0.055)[midtones, 1]
    assert np.median(2.4 * np.log2(ratios)) == pytest.approx(stops, abs=0.05)


def test_shadows_open_beside_a_bright_sky_without_halos():
    light = np.full((384, 512), 0.008)
    light[:130] = 0.7
    rows = finished(grey(light), fields={"shot": 1e-6, "read": 1e-9})[:, 64:-64, 1].mean(1)
    sky, ground = rows[4:124], rows[144:-4]
    assert ground.min() > 55 and 215 < sky.mean() < 250  # Plain sRGB has 22 and 218.
    assert np.ptp(sky) < 4 and np.ptp(ground) < 4


@pytest.mark.parametrize("seed", range(4))
def test_a_ramp_of_light_never_turns_back(seed):
    rng = np.random.default_rng(seed)
    light = np.kron(np.exp2(rng.uniform(-9, 0, (6, 4))), np.ones((64, 128)))
    light[180:212] = np.exp2(np.linspace(-9, 0, 512))
    ramp = finished(grey(light), fields={"shot": 1e-7, "read": 1e-10})[190:202, 40:-8, 1].mean(0)
    assert (np.maximum.accumulate(ramp) - ramp).max() < 2


def test_brightening_keeps_every_hue():
    hues = np.linspace(0, 340, 18, dtype=np.float32).reshape(3, 6)
    values = np.float32([[0.15], [0.3], [1]]) + 0 * hues
    srgb = cv2.cvtColor(np.stack([hues, 0.6 + 0 * hues, values], -1), cv2.COLOR_HSV2RGB)
    view = phone.phone_scene(np.uint8(255 * srgb).repeat(64, 0).repeat(64, 1))

    def hue(**options):
        codes = finished(view, 0.5, **options).reshape(3, 64, 6, 64, 3)[:, 20:44, :, 20:44]
        light = ((codes.mean((1, 3)) / 255 + 0.055) / 1.055) ** 2.4
        return cv2.cvtColor(np.float32(light), cv2.COLOR_RGB2HSV)[..., 0]

    # The brightest row is now over white, where clipping each colour would turn it by 20 degrees.
    assert np.abs((hue(exposure=1.5) - hue(look="neutral") + 180) % 360 - 180).max() < 3


def test_night_stays_darker_than_the_same_counts_by_day():
    view = view_of("rocket")
    day, night = (np.median(finished(view, 0.2, {"exposure": e})) for e in (0.01, 100))
    assert 25 < night < day - 20


@pytest.mark.parametrize("name", ["coffee", "rocket"])
def test_a_negative_exposure_bias_is_not_undone(name):
    view, tags = view_of(name), {"exif": {"ExposureBiasValue": -2.0}}
    metered, low_key = np.median(finished(view)), np.median(finished(view, 0.25, tags))
    assert 2.4 * np.log2((low_key + 14) / (metered + 14)) == pytest.approx(-2, abs=0.4)


def test_a_manual_exposure_gains_a_stop_at_most():
    view, tags = view_of("coffee"), {"exif": {"ExposureProgram": 1}}
    manual = np.median(finished(view, 0.1, tags))
    plain, raised = (np.median(finished(view, 0.1, look="neutral", exposure=n)) for n in (0, 1))
    assert plain < manual <= raised < np.median(finished(view, 0.1)) - 20


def test_a_brackets_tags_do_not_darken_it():
    view, stops = view_of("coffee"), (-2, 0, 2)
    plain = [shoot(view, 9 + n, gain=0.1 * 2**n, exposure=0.01 * 2**n, **CLEAN) for n in stops]
    tagged = [
        replace(frame, exif={"ExposureProgram": 1, "ExposureBiasValue": bias})
        for frame, bias in zip(plain, stops, strict=True)
    ]
    ours, usual = (enhance(Burst(f), reference=0, model="fast").pixels for f in (tagged, plain))
    np.testing.assert_array_equal(ours, usual)


def test_a_black_sky_is_not_lifted_into_its_noise():
    light = np.zeros((288, 384))
    cv2.circle(light, (200, 120), 40, 0.3, -1)
    photo = finished(grey(light), fields={"read": 2e-6})
    assert photo[200:].mean() < 4 and photo[110:130, 190:210].mean() > 150


def test_the_classical_methods_have_the_look_too():
    burst = burst_of(scene(96, 72), 3, gain=0.2, **CLEAN)
    classical = super_resolve(burst, method="least-squares", reference=0).pixels
    difference = np.float32(classical) - enhance(burst, reference=0).pixels
    assert np.abs(cv2.GaussianBlur(difference, None, 4)).mean() < 2


def test_several_colours_of_one_merge_are_those_of_separate_merges():
    burst, colors = burst_of(scene(96, 72), 3), ["scene", "srgb16", "hdr", "linear"]
    photo = enhance(burst, also=colors)
    for color in colors:
        np.testing.assert_array_equal(photo.also[color].pixels, enhance(burst, color=color).pixels)


def test_a_baseline_exposure_does_not_move_the_automatic_one():
    frames = burst_of(view_of("coffee"), 3, gain=0.2, **CLEAN).frames
    plain, raised = (
        enhance(Burst([replace(f, baseline_exposure=stops) for f in frames]), model="fast").pixels
        for stops in (0, 1)
    )
    assert np.abs(plain.astype(int) - raised).mean() < 3


@pytest.mark.parametrize(("name", "least"), [("bottles", 45), ("window", 36)])
def test_real_dark_bursts_can_be_seen(test_data, name, least):
    burst = read_burst(test_data / "phone_bursts" / name)
    natural, neutral = (
        enhance(burst, scale=1, model="fast", look=look).pixels for look in ("natural", "neutral")
    )
    assert np.median(natural) > least
    assert (natural.min(2) == 255).mean() < (neutral.min(2) == 255).mean() + 0.015
