"""What `--model` takes."""

import json

import numpy as np
import pytest
import tifffile

from cli import refusal, run, run_without
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.graphs.shipped import BUNDLES, CHECKPOINTS
from scenes import psnr

NAMES = [word for name in BUNDLES for word in ("--model", name)]


def test_profile_and_check_take_the_shipped_names(tmp_path):
    run("profile", *NAMES, "--size", "64x64", "--runs", 1, "--json", tmp_path / "profile.json")
    rows = json.loads((tmp_path / "profile.json").read_text())["results"]
    assert [row["model"] for row in rows] == list(BUNDLES)
    assert len({row["macs"] for row in rows}) == len(BUNDLES)
    run("check", *NAMES, "--baseline", tmp_path / "baseline.json", "--update", "--only", "graphs")
    assert len(json.loads((tmp_path / "baseline.json").read_text())["bundles"]) == len(BUNDLES)


def test_enhance_takes_a_checkpoint_and_says_how_it_ran(tmp_path):
    pictures, notes = [], []
    for model in ("shipped", CHECKPOINTS["shipped"]):
        options = "--model", model, "--linear", "--crop", "100,60,96,96"
        notes.append(run("enhance", DEMO_BURST, *options, "-o", tmp_path / "a.tif").stderr)
        pictures.append(tifffile.imread(tmp_path / "a.tif") / 65535)
    assert ["float32 on PyTorch" in note for note in notes] == [False, True]
    assert not np.array_equal(*pictures)
    assert psnr(*pictures) > 45


@pytest.mark.parametrize(
    ("options", "message"), [((), "junk.safetensors"), (("--accelerator", "gpu"), "for a bundle")]
)
def test_a_checkpoint_that_cannot_run_is_refused(tmp_path, options, message):
    (junk := tmp_path / "junk.safetensors").write_bytes(b"junk")
    command = "enhance", DEMO_BURST, "--model", junk, "-o", tmp_path / "a.jpg"
    assert message in refusal(*command, *options)
    assert ".[train]" in run_without(["torch"], *command).stderr
    assert not (tmp_path / "a.jpg").exists()
