"""Fine-tuning on BurstSR, and for one sensor."""

import json
import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from burstsr_set import write_crop
from cli import refusal, run
from pocketburst import PocketburstError
from pocketburst.evaluate.sets.burstsr import BurstSR
from pocketburst.files.dng import write_raw_dng
from pocketburst.simulate import phone
from pocketburst.simulate.lens import edge_blurs
from pocketburst.simulate.sensor import read_sensor
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.burstsr import load_crop, real_batch
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.burstsr import BurstSRConfig, BurstSRStage, aligned_loss
from pocketburst_train.model.model import SHIPPED_CHECKPOINT, load_checkpoint

CPU = torch.device("cpu")
FROZEN = Path(__file__).parent / "frozen/sensor-v1.json"


@pytest.fixture(scope="module")
def burstsr(test_data, tmp_path_factory):
    """Its phone is softer than its Canon, and looks elsewhere."""
    root = tmp_path_factory.mktemp("burstsr")
    for i, shift in enumerate([(9, -6), (-4, 3)]):
        write_crop(
            root / f"train/000{i}_0000", test_data / "burstsr_fragments", 8, i, shift, blur=2.5
        )
    (root / "val/0002_0000/canon").mkdir(parents=True)  # Reading it would fail.
    return root


def test_the_aligned_loss_is_lowest_where_the_burst_saw_the_scene(burstsr):
    crop = load_crop(BurstSR(burstsr, "train"), "0000_0000", 24)
    batch = real_batch([crop] * 6, 24, 8, np.random.default_rng(0), CPU)
    with torch.no_grad():
        picture = load_checkpoint()(batch.inputs)[0]
    others = [picture.roll(way, axis) for way in (1, -1) for axis in (2, 3)]
    others += [picture * 1.03, picture * 0.97]
    assert all(aligned_loss(picture, batch) < aligned_loss(other, batch) for other in others)
    assert batch.valid.mean() > 0.5
    assert aligned_loss(picture, batch._replace(valid=batch.valid * 0)) == 0


def test_fine_tuning_on_burstsr_raises_the_held_out_score(burstsr, tmp_path):
    options = "--init", SHIPPED_CHECKPOINT, "--steps", 50, "--set", "batch=4"
    log = run("train", "base", burstsr, "-o", tmp_path, *options).stderr
    before, after = map(float, re.findall(r"psnr/aligned_8 ([\d.]+)", log))
    assert "1 BurstSR crops" in log and after > before + 0.1


def test_the_validation_split_is_never_trained_on(burstsr, tmp_path):
    (tmp_path / "val").mkdir()
    for crop in (burstsr / "train").iterdir():
        (tmp_path / "val" / crop.name).symlink_to(crop)
    for folder in (tmp_path, tmp_path / "val"):
        with pytest.raises(PocketburstError, match="needs train/"):
            BurstSRStage(BurstSRConfig(), CPU).open(folder)


def chart(blur, iso=50):
    """An S8's frame of a tilted checkerboard, through a lens of so many pixels' blur."""
    y, x = np.indices((1536, 1536), np.float32)
    squares = ((x + 0.11 * y) // 300 + (y - 0.11 * x) // 300) % 2
    view = cv2.GaussianBlur(0.1 + 0.6 * squares, (0, 0), 8 * blur)
    scene = cv2.resize(view, (384, 384), interpolation=cv2.INTER_AREA)[..., None] * phone.NEUTRAL
    return phone.phone_frame(scene.astype(np.float32), np.zeros(3), iso, np.random.default_rng(0))


@pytest.mark.parametrize("blur", [0.25, 0.6, 1.2])
def test_a_lens_is_measured_on_a_chart(blur):
    assert np.percentile(edge_blurs(chart(blur)), [10, 90]) == pytest.approx([blur] * 2, abs=0.07)


def test_a_sensors_profile_narrows_the_training_bursts(tmp_path):
    write_raw_dng(tmp_path / "raws/stated.dng", chart(1.0, 100))
    write_raw_dng(tmp_path / "raws/silent.dng", replace(chart(1.0, 400), noise=None))
    profile = tmp_path / "sensor.json"
    run(
        "train", "sensor", tmp_path / "raws", "--chart", tmp_path / "raws/stated.dng", "-o", profile
    )
    sensor, levels = read_sensor(profile), phone.SHOT_NOISE_PER_ISO * np.array([400, 100])
    assert [shot.shot for shot in sensor.shots] == pytest.approx(levels, rel=0.2)
    assert sensor.blur == pytest.approx((1, 1), abs=0.1)

    Image.fromarray(data.astronaut()).save(tmp_path / "photo.png")
    batch = make_batch(Photos([tmp_path / "photo.png"], 96, CPU, profile), (0,), 32, 1, frames=1)
    shots, counts = batch.noise[:, 0, 1], batch.samples * 1023
    assert levels[1] / 2.5 < shots.min() < shots.max() < levels[0] * 2.5
    lit, filled = counts[counts > 0], counts.flatten(1).clamp(max=0)
    assert (lit - lit.round()).abs().max() < 1e-3
    assert all(len(burst[burst < 0].unique()) <= 1 for burst in filled)  # It cuts off at black.
    grey = batch.render @ torch.tensor(phone.NEUTRAL, dtype=torch.float32)
    assert (grey / grey.mean(1, keepdim=True) - 1).abs().max() < 0.5


def test_unusable_files_for_a_sensor_are_refused_by_name(tmp_path):
    frame = chart(0.5)
    write_raw_dng(tmp_path / "a.dng", frame)
    write_raw_dng(tmp_path / "b.dng", replace(frame, camera="Acme One", mosaic=frame.mosaic * 0))
    options = "train", "sensor", "-o", tmp_path / "sensor.json"
    assert "b.dng: is from 'Acme One'" in refusal(*options, tmp_path)
    assert "too few sharp" in refusal(*options, tmp_path / "a.dng", "--chart", tmp_path / "b.dng")
    assert "no noise" in refusal(*options, tmp_path / "b.dng", "--estimate-noise")
    assert not (tmp_path / "sensor.json").exists()


def test_a_stored_profile_opens_and_a_damaged_one_is_refused(tmp_path):
    sensor, fields = read_sensor(FROZEN), json.loads(FROZEN.read_text())
    assert (sensor.blur, sensor.shots[0].levels) == ((0.4, 0.6), 1023)
    for name, value in (("shot", 0), ("neutral", [1, 1]), ("camera_to_srgb", [[0] * 3] * 3)):
        damaged = fields | {"shots": [fields["shots"][0] | {name: value}]}
        (tmp_path / "sensor.json").write_text(json.dumps(damaged))
        with pytest.raises(PocketburstError, match=r"sensor\.json: is damaged"):
            read_sensor(tmp_path / "sensor.json")
