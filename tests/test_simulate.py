"""The simulated phone."""

import numpy as np
import pytest

from pocketburst.simulate import phone, scenes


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
