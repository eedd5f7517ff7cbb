"""Frames and bursts built from arrays."""

import subprocess
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from pocketburst.burst.frame import Burst, Frame, Noise, Rect
from pocketburst.errors import PocketburstError

MOSAIC = np.zeros((16, 18), np.uint16)


def frame(**fields: Any) -> Frame:
    return Frame(**{"mosaic": MOSAIC, "pattern": "RGGB", "black": 64, "white": 1023, **fields})


def test_plain_values_take_the_documented_shapes() -> None:
    made = frame(
        mosaic=MOSAIC.tolist(),
        pattern="grbg",
        black=[1, -2, 3.5, 4],
        neutral=[1, 2, 1.5],
        noise=(1e-3, [0, 1e-6, 0]),
        crop=[1, 2, 8, 9],
        shading=[[[1, 2, 3]]],
    )
    assert made.mosaic.dtype == np.uint16 and made.pattern == "GRBG"
    assert made.black.tolist() == [[1, -2], [3.5, 4]]
    assert made.neutral.tolist() == [0.5, 1, 0.75]
    assert made.noise is not None and made.noise.shot.tolist() == [1e-3] * 3
    assert made.visible == Rect(x=1, y=2, width=8, height=9)
    assert made.shading is not None and made.shading.tolist() == [[[1, 2, 3]] * 2] * 2


def test_a_uint16_mosaic_is_not_copied() -> None:
    assert frame().mosaic is MOSAIC
    assert frame().black.tolist() == [[64, 64], [64, 64]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mosaic", np.zeros((15, 16), np.uint16)),
        ("mosaic", np.zeros((16, 16, 3), np.uint16)),
        ("mosaic", np.zeros((16, 16))),
        ("mosaic", np.full((16, 16), -1)),
        ("mosaic", [[1, 2], [3]]),
        ("pattern", "RGBG"),
        ("black", [1, 2, 3]),
        ("black", np.nan),
        ("white", 64),
        ("white", "bright"),
        ("white", None),
        ("neutral", [1, 0, 1]),
        ("neutral", [-1, -1, -1]),
        ("camera_to_srgb", 2 * np.eye(3)),
        ("camera_to_srgb", np.ones((3, 3)) / 3),
        ("noise", Noise(np.array(-1e-3), np.array(0))),
        ("noise", (np.inf, 0)),
        ("noise", 0.01),
        ("exposure", 0),
        ("baseline_exposure", 1000),
        ("crop", (4, 0, 16, 16)),
        ("crop", (0, 0, 0, 4)),
        ("crop", (0.5, 0, 4, 4)),
        ("orientation", 0),
        ("shading", np.ones((4, 4))),
        ("shading", np.zeros((4, 4, 3))),
    ],
)
def test_nonsense_is_refused_by_name(name: str, value: Any) -> None:
    with pytest.raises(PocketburstError, match=f"^third: {name} must"):
        frame(name="third", **{name: value})


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"mosaic": MOSAIC.T}, "size"), ({"camera": "B"}, "camera"), ({"pattern": "BGGR"}, "Bayer")],
)
def test_frames_must_match(change: dict[str, Any], cause: str) -> None:
    with pytest.raises(PocketburstError, match=f"^odd: different {cause}"):
        Burst([frame(), replace(frame(), name="odd", **change)])


def test_a_burst_has_1_to_32_frames() -> None:
    assert len(Burst([frame()] * 32).frames) == 32
    for count in (0, 33):
        with pytest.raises(PocketburstError, match=f"1 to 32 frames, got {count}"):
            Burst([frame()] * count)


def test_training_needs_no_rawpy() -> None:
    modules = "pocketburst.burst.frame, pocketburst.files.image, pocketburst.photo.rendering"
    code = f"import sys; sys.modules['rawpy'] = None; import {modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
