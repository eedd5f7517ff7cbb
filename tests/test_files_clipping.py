"""White drops to where a sensor clips, and nowhere else."""

import numpy as np
import pytest
from skimage import data

from pocketburst.burst.frame import Frame
from pocketburst.files.clipping import with_true_white
from pocketburst.files.read import read_burst

GREY = np.tile([[0.5, 1], [1, 0.6]], (150, 200))  # An RGGB sensor's view of white.
PHOTO = (data.camera()[:300, :400] / 255) ** 2.2 * GREY * 0.4
SKY = np.indices(GREY.shape)[0] < 60


def shoot(light, clip=1.0, shot=2e-4, white=4095, seed=0):
    light = light + np.sqrt(shot * light) * np.random.default_rng(seed).normal(size=light.shape)
    counts = 64 + np.minimum(light, clip) * (white - 64)
    return Frame(counts.round().astype(np.uint16), "RGGB", 64, white)


def level(frame):
    return (with_true_white([frame])[0].white - 64) / frame.span


@pytest.mark.parametrize("white", [1023, 16383])
@pytest.mark.parametrize("clip", [0.5, 0.75, 0.9, 0.99])
@pytest.mark.parametrize("sky", [1.2, 4], ids=["green alone", "every colour"])
def test_an_early_clip_is_found(white, clip, sky):
    frame = shoot(np.where(SKY, GREY * sky * clip, PHOTO), clip, white=white)
    frame.mosaic[::7, ::23] = white  # Hot pixels reach the stated level.
    assert clip - 0.004 < level(frame) <= clip


def test_the_lowest_of_the_colours_levels_counts():
    clips = np.tile([[1, 0.88], [0.88, 0.94]], (150, 200))
    assert level(shoot(np.where(SKY, 4, PHOTO), clips)) == pytest.approx(0.88, abs=0.004)


def test_a_small_highlight_is_enough():
    light = PHOTO.copy()
    light[100:116, 100:124] = 3
    assert level(shoot(light, 0.9)) == pytest.approx(0.9, abs=0.004)


@pytest.mark.parametrize("white", [1023, 16383])
@pytest.mark.parametrize("shot", [0, 1e-8, 1e-7, 1e-6, 1e-5, 1e-3])
def test_a_bright_flat_scene_keeps_its_white(white, shot):
    for seed, light in enumerate(np.linspace(0.5, 0.97, 12)):
        for scene in (GREY * light, np.where(SKY, GREY * light, PHOTO), GREY * 0 + light):
            assert level(shoot(scene, shot=shot, white=white, seed=seed)) == 1


def test_a_sensor_that_clips_where_it_says_keeps_its_white():
    assert level(shoot(np.where(SKY, 4, PHOTO))) == 1


def test_any_makers_dng_is_checked(foreign_raw):
    mosaic = shoot(np.where(SKY, 4, PHOTO), 0.9).mosaic
    path = foreign_raw(mosaic, BlackLevel=(3, 64), WhiteLevel=(3, 4095))
    assert read_burst(path).frames[0].white == pytest.approx(mosaic.max(), abs=10)
