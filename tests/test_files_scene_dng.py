"""The merged DNG: its headroom, as LibRaw and two editors see it, and its preview."""

import shutil
import subprocess

import cv2
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

from pocketburst import Burst, enhance
from pocketburst.simulate.phone import NEUTRAL
from scenes import burst_of, psnr, scene, shoot

# Grey patches, 64 pixels wide. The short frame holds all but the last.
LEVELS = np.array([0.2, 1.5, 3, 30])


@pytest.fixture(scope="module")
def bracket(tmp_path_factory):
    light = np.tile(LEVELS.repeat(128)[:, None] * NEUTRAL, (128, 1, 1)).astype(np.float32)
    frames = [shoot(light, n, gain=gain, exposure=gain) for n, gain in enumerate((1, 1 / 4))]
    path = tmp_path_factory.mktemp("bracket") / "a.dng"
    enhance(Burst(frames), scale=1, reference=0, color="scene").save(path)
    return path


def patches(picture):
    return np.asarray(picture)[16:48].reshape(32, 4, 64, 3)[:, :, 16:48].mean((0, 2))


def in_libraw(path):
    """Linear sRGB, scaled by BaselineExposure."""
    with rawpy.imread(str(path)) as raw, tifffile.TiffFile(path) as file:
        plain = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1)}
        light = raw.postprocess(use_camera_wb=True, output_bps=16, **plain) / 65535
        return light * 2 ** np.divide(*file.pages.first.tags["BaselineExposure"].value)


def test_libraw_finds_a_brackets_highlights(bracket):
    np.testing.assert_allclose(patches(in_libraw(bracket)).T, [LEVELS.clip(max=4)] * 3, rtol=0.05)


def test_libraw_finds_bright_corners_and_a_blown_sky_stays_grey(tmp_path):
    light = np.tile(np.repeat([0.7, 0.7, 9, 9], 128)[:, None] * NEUTRAL, (128, 1, 1))
    shading = np.array([[(2, 2, 2), (1, 1, 1), (2.4, 2, 1.8)]]).repeat(2, 0)
    burst = burst_of(light.astype(np.float32), 2, shading=shading)
    enhance(burst, scale=1, color="scene").save(tmp_path / "a.dng")
    seen = patches(in_libraw(tmp_path / "a.dng"))
    np.testing.assert_allclose(seen[0], 0.7 * 1.75, rtol=0.04)
    np.testing.assert_allclose(seen / seen[:, 1:2], 1, atol=0.04)


@pytest.mark.parametrize(
    "line",
    ["darktable-cli a.dng b.png --core --configdir .", "rawtherapee-cli -n -o b.png -c a.dng"],
)
def test_editors_keep_the_highlights_apart_and_grey(bracket, tmp_path, line):
    if not shutil.which(line.split()[0]):
        pytest.skip(f"{line.split()[0]} is not installed")
    shutil.copy(bracket, tmp_path)
    subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    with Image.open(tmp_path / "b.png") as image:
        seen = patches(image.convert("RGB"))
    assert np.diff(seen[:3, 1]).min() > 20 and np.ptp(seen, axis=1).max() < 8


@pytest.mark.parametrize(("orientation", "scale"), [(1, 1), (6, 1), (7, 4)])
def test_the_preview_has_the_look_of_the_jpeg(tmp_path, orientation, scale):
    shading = np.array([[1, 2], [1.5, 1]])[..., None].repeat(3, 2)
    burst = burst_of(scene(340, 120) / 8, 2, orientation=orientation, shading=shading)
    options = {"scale": scale, "model": "fast"}
    enhance(burst, color="scene", **options).save(tmp_path / "a.dng")
    small = tifffile.imread(tmp_path / "a.dng")
    jpeg = cv2.resize(
        enhance(burst, **options).pixels, small.shape[1::-1], None, 0, 0, cv2.INTER_AREA
    )
    assert max(small.shape) <= 1280 and psnr(small / 255, jpeg / 255) > 30
