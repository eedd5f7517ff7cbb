"""The simulated phone."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from cli import refusal, run
from pocketburst import read_burst
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.simulate import phone, scenes
from pocketburst.simulate.sensor import Sensor, Shot, read_sensor, write_sensor


@pytest.mark.parametrize("pixels", [1, 700, 5000])
def test_frames_do_not_depend_on_the_strips_that_they_are_made_in(pixels, monkeypatch):
    def mosaics():
        photo = scenes.repeated("coffee", 202, 150)
        frames = phone.phone_burst(photo, 3, 400, np.random.default_rng(0))
        return np.array([frame.mosaic for frame in frames], int)

    whole = mosaics()
    monkeypatch.setattr(phone, "STRIP_PIXELS", pixels)
    errors = np.abs(mosaics() - whole)
    assert errors.max() <= 1 and errors.mean() < 1e-3


@pytest.fixture
def profile(tmp_path):
    """A 14-bit camera with a soft lens, and a photo of a tilted checkerboard."""
    matrix = np.array([[1.6, -0.4, -0.2], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]])
    shot = Shot(4e-5, 2e-8, 15871, -512 / 15871, np.array([0.45, 1, 0.7]), matrix)
    write_sensor(tmp_path / "sensor.json", Sensor("Acme", [shot], (0.7, 0.7)))
    y, x = np.indices((2560, 2560))
    squares = ((x + 0.09 * y) // 320 + (y - 0.09 * x) // 320) % 2
    light = cv2.resize(0.05 + 0.6 * squares, (640, 640), interpolation=cv2.INTER_AREA)
    Image.fromarray(np.uint8(255 * light ** (1 / 2.2))).convert("RGB").save(tmp_path / "chart.png")
    return shot, (tmp_path / "chart.png", "--sensor", tmp_path / "sensor.json")


def test_a_profile_comes_back_from_the_frames_that_it_makes(profile, tmp_path):
    shot, arguments = profile
    run("simulate", *arguments, "--frames", 2, "-o", tmp_path / "burst")
    chart = "--chart", tmp_path / "burst/frame_00.dng"
    run("train", "sensor", tmp_path / "burst", *chart, "-o", tmp_path / "found.json")
    found = read_sensor(tmp_path / "found.json")
    for measured, given in zip(found.shots[0], shot, strict=True):
        np.testing.assert_allclose(measured, given, rtol=0.01, atol=0.01 * (np.ndim(given) == 2))
    assert np.mean(found.blur) == pytest.approx(0.7, abs=0.1)

    frame = read_burst(tmp_path / "burst").frames[0]
    green = (frame.mosaic[50:74:2, 8:32:2] - 512.0) / frame.span  # Inside one square.
    assert green.var() == pytest.approx(shot.shot * green.mean() + shot.read, rel=0.35)
    assert "its own noise" in refusal("simulate", *arguments, "--iso", 100, "-o", tmp_path / "b")


def test_a_data_set_has_the_profiles_camera_and_a_sharp_truth(profile, tmp_path):
    shot, arguments = profile
    run("simulate", *arguments, "--camera", "synthetic", "--frames", 1, "-o", tmp_path / "set")
    (facts,) = json.loads((tmp_path / "set/truth.json").read_text())
    assert facts["noise"] == [shot.shot, shot.read]
    burst, truth, look = open_dataset(tmp_path / "set").read("0000")
    np.testing.assert_allclose(look.neutral, shot.neutral)
    np.testing.assert_allclose(look.to_srgb, shot.camera_to_srgb, atol=1e-9)
    assert np.abs(np.diff(truth[..., 1])).max() > 0.8 * np.ptp(truth[..., 1])
    green = burst.frames[0].mosaic[::2, 1::2].astype(float)
    assert np.abs(np.diff(green)).max() < 0.92 * np.ptp(green)
