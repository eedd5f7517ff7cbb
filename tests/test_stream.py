"""Frames as they arrive, in Python. test_native.py holds the C library to the same results."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from native import packed
from pocketburst import (
    Burst,
    Cancelled,
    Picture,
    PocketburstError,
    Stream,
    enhance,
    unpack_raw10,
    unpack_yuv,
)
from scenes import burst_of, psnr, scene, shoot


@pytest.fixture(scope="module")
def frames():
    return burst_of(scene(300, 40), 5, orientation=6).frames


def test_a_ring_keeps_copies_of_the_latest_frames(frames):
    stream, buffer = Stream(keep=3), np.empty_like(frames[0].mosaic)
    for frame in frames:
        buffer[:] = frame.mosaic
        stream.add(replace(frame, mosaic=buffer))
    photo, preview = stream.render(scale=1), stream.preview()
    assert len(stream) == 3
    np.testing.assert_array_equal(photo.pixels, enhance(Burst(frames[2:]), scale=1).pixels)
    assert preview.reference is photo.reference
    assert psnr(preview.pixels / 255, photo.pixels / 255) > 25


def test_a_render_uses_what_was_measured_on_arrival(frames, monkeypatch):
    stream = Stream()
    for frame in frames:
        stream.add(frame)
    monkeypatch.setattr("pocketburst.pipeline.reference.survey", None)
    assert (
        stream.render(scale=1, reference=3).reference.mosaic.tolist() == frames[3].mosaic.tolist()
    )
    for call in stream.render, stream.preview:
        with pytest.raises(PocketburstError, match="reference must be from 0 to 4"):
            call(reference=5)


def test_cancelling_ends_one_render_and_frames_may_arrive_meanwhile(frames):
    stream, seen = Stream(), []
    stream.add(frames[0])

    def interrupt(*progress):
        seen.append(progress)
        stream.add(frames[1])
        stream.cancel()

    with pytest.raises(Cancelled):
        stream.render(model="fast", progress=interrupt)
    assert seen == [(1, 2)]
    assert len(stream.render(model="fast").contributions) == 2


def test_bad_frames_are_refused_and_change_nothing(frames):
    stream = Stream()
    with pytest.raises(PocketburstError, match="no frames"):
        stream.preview()
    stream.add(frames[0])
    for frame, message in (
        (shoot(scene(48, 32)), "different size"),
        (Picture(np.zeros((40, 300), np.uint8)), "not both"),
        (frames[0].mosaic, "wrap each array"),
    ):
        with pytest.raises(PocketburstError, match=message):
            stream.add(frame)
    assert len(stream) == 1
    for keep in 0, 33, 2.5:
        with pytest.raises(PocketburstError):
            Stream(keep)


def test_raw10_is_unpacked_as_android_describes_it():
    rows = np.array([[0xFF, 0x00, 0x80, 0x01, 0b00_01_10_11, 9]], np.uint8)
    assert unpack_raw10(rows, 4).tolist() == [[1023, 2, 513, 4]]
    counts = np.random.default_rng(0).integers(0, 1024, (5, 131), np.uint16)
    np.testing.assert_array_equal(unpack_raw10(packed(counts, padding=0), 131), counts)
    with pytest.raises(PocketburstError, match="do not hold 5 pixels"):
        unpack_raw10(rows, 5)


def test_yuv_is_unpacked_as_opencv_does():
    rgb = (cv2.GaussianBlur(scene(32, 24), None, 4).clip(0, 1) ** 0.45 * 255).astype(np.uint8)
    luma, red, blue = np.moveaxis(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), 2, 0)
    half = [cv2.resize(plane, (32, 24), interpolation=cv2.INTER_AREA) for plane in (blue, red)]
    assert psnr(unpack_yuv(luma, *half) / 255, rgb / 255) > 45
    with pytest.raises(PocketburstError, match="must be of shape"):
        unpack_yuv(luma, blue, red)
