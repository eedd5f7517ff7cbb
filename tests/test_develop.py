"""Colour, highlights and orientation of the finished photo."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from pocketburst import Burst, Frame, PocketburstError, enhance
from pocketburst.pipeline.develop import Developer, Finish
from pocketburst.pipeline.prepare import prepare
from pocketburst.simulate import phone
from scenes import burst_of, scene

CHART = np.array(
    [[[115, 82, 68], [98, 122, 157], [214, 126, 44]], [[70, 148, 73], [175, 54, 60], [20, 20, 20]]],
    np.uint8,
)


def chart_burst(gain=1.0, **fields):
    view = phone.phone_scene(CHART.repeat(96, 0).repeat(96, 1))
    return burst_of(view, motion=np.zeros((4, 3)), gain=gain, shot=2e-5, read=1e-7, **fields)


def patches(photo):
    return photo.pixels.reshape(2, 96, 3, 96, 3)[:, 32:64, :, 32:64].mean((1, 3))


@pytest.mark.parametrize(("color", "step"), [("srgb", 1), ("srgb16", 257)])
def test_a_chart_comes_back_in_its_own_colours(color, step):
    np.testing.assert_allclose(
        patches(enhance(chart_burst(), color=color, look="neutral")) / step, CHART, atol=0.8
    )


def test_baseline_exposure_and_the_users_add_up():
    photo = enhance(chart_burst(gain=0.25, baseline_exposure=0.5), look="neutral", exposure=1.5)
    np.testing.assert_allclose(patches(photo), CHART, atol=1.5)


@pytest.mark.parametrize("shading", [None, np.linspace(1, 2.5, 12).reshape(2, 2, 3)])
@pytest.mark.parametrize("look", ["natural", "neutral"])
def test_blown_highlights_are_white(shading, look):
    view = scene(128, 128).copy()
    view[64:192, 64:192] = phone.NEUTRAL * 1.3  # Green clips; red and blue do not.
    pixels = enhance(burst_of(view, shading=shading), reference=0, look=look).pixels
    assert pixels[80:176, 80:176].min() >= 253


def grey_codes(light):
    frame, rgb = Frame(np.zeros((16, 16), int), "RGGB", 0, 1), np.repeat(light, 3).reshape(1, -1, 3)
    developer = Developer(prepare([frame]), Finish(("srgb",), "neutral", 0))
    return developer.light(rgb, np.zeros(len(light)), np.zeros(1), "srgb")[0, :, 1]


def test_the_curve_is_srgb():
    light = np.linspace(0, 1, 100_001) ** 2
    exact = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    assert np.abs(grey_codes(light) - exact).max() < 0.08 / 255


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_photo_is_turned_as_exif_defines(orientation):
    frames = burst_of(scene(300, 70), 2).frames
    turned = Burst([replace(frame, orientation=orientation) for frame in frames])
    flat, upright = (enhance(turned, upright=up, frames_used=True) for up in (False, True))
    for name in ("pixels", "frames_used"):
        image = Image.fromarray(getattr(flat, name))
        image.getexif()[0x0112] = orientation
        np.testing.assert_array_equal(getattr(upright, name), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 3}, "scale"),
        ({"scale": 2.0}, "scale"),
        ({"crop": (0, 0, 145, 10)}, "not inside the 144x96"),
        ({"crop": (0, 0, 0, 10)}, "not inside"),
        ({"crop": (0.5, 0, 10, 10)}, "whole numbers"),
        ({"reference": 4}, "0 to 3"),
        ({"reference": -1}, "0 to 3"),
        ({"color": "p3"}, "color"),
        ({"exposure": float("nan")}, "exposure"),
        ({"exposure": 1, "color": "linear"}, "sRGB"),
        ({"look": "vivid"}, "look must be one of natural, neutral"),
        ({"also": ["hdr"], "look": "neutral"}, "natural look"),
        ({"threads": 0}, "threads"),
    ],
)
def test_unusable_options_are_refused(options, message):
    with pytest.raises(PocketburstError, match=message):
        enhance(chart_burst(), **options)


@pytest.mark.parametrize("peak", [255, 65535])
def test_black_and_white_are_the_first_and_last_code(peak):
    assert np.rint(grey_codes([-1, 0, 1, 2]) * peak).tolist() == [0, 0, peak, peak]
