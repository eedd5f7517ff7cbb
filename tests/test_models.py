"""The shipped models, and the shapes of network that they stand for."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from bundles import TILE
from cli import refusal, run
from pocketburst import load_bundle
from pocketburst.graphs.bundle import DEMO_BURST, open_backend
from pocketburst.graphs.shipped import BUNDLES
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.export import Exporter
from pocketburst_train.model.model import Model, load_checkpoint
from pocketburst_train.model.network import Network, NetworkConfig
from pocketburst_train.model.refiner import RefinerConfig
from scenes import burst_of, merged, psnr, scene

SCENE = scene(200, 150)
BURST = burst_of(SCENE)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_shipped_bundle_is_within_a_tenth_of_a_db_of_its_checkpoint(name):
    int8 = merged(BURST, model=name)
    exact = merged(BURST, model=EagerBundle(load_checkpoint(Path(name))))
    assert abs(psnr(int8, SCENE) - psnr(exact, SCENE)) < 0.1
    assert psnr(int8, exact) > 50


def test_the_models_cost_and_give_what_their_names_say():
    names = ("fast", "shipped", "best")
    scores = [psnr(merged(BURST, model=name, steps=0), SCENE) for name in names]
    assert scores[0] < scores[1] < scores[2]
    graphs = [load_bundle(name).manifest.graphs for name in names]
    gmacs = [(g.get("refine_x4") or g["network_x4"]).macs / 16e9 for g in graphs]
    assert gmacs[0] < gmacs[1] < 0.4 < gmacs[2] < 2


def test_a_bundle_named_like_a_model_wins_and_another_folder_does_not(tmp_path, monkeypatch):
    shutil.copytree(BUNDLES["shipped"], tmp_path / "fast")
    (tmp_path / "best").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_bundle("fast").folder == Path("fast")
    assert load_bundle("best").folder == BUNDLES["best"]


def test_the_command_line_takes_their_names(tmp_path):
    photos = [tmp_path / f"{name}.png" for name in BUNDLES]
    for photo in photos:
        run("enhance", DEMO_BURST, "-o", photo, "--model", photo.stem)
    assert len({photo.read_bytes() for photo in photos}) == 3
    assert "fast, best" in refusal("enhance", DEMO_BURST, "-o", photos[0], "--model", "fats")


@pytest.mark.parametrize(
    "shape", [(8, 5, 4, False), (8, 1, 2, False), (8, 2, 3, True), (8, 3, 5, True)]
)
def test_no_shape_of_network_leaves_a_seam(shape):
    torch.manual_seed(0)
    model = Model(NetworkConfig(*shape), RefinerConfig(8, 4, 0))
    for head in (model.network.head, model.refiner.head.first):
        torch.nn.init.normal_(head.weight, std=0.3)
    burst = burst_of(scene(96, 64), 3)
    small, large = (merged(burst, scale=1, model=EagerBundle(model, tile)) for tile in (16, 56))
    assert np.abs(small - large).max() < 2.5 / 65535


def test_widening_keeps_the_result_and_lets_every_weight_learn():
    network, features = Network(NetworkConfig(8, 2)), torch.randn(1, 4, 24, 256)
    torch.nn.init.normal_(network.head.weight)
    wide = network.widened(12)
    torch.testing.assert_close(wide(features), network(features), atol=1e-4, rtol=0)
    wide(features).square().mean().backward()
    assert wide.neck.weight.grad[:16, 8:].abs().sum() > 0


@pytest.mark.parametrize("form", ["executorch", "tflite", "coreml"])
def test_the_light_merge_converts(form, tmp_path, light):
    entry = light.graph(form, "merge_4", "float", tmp_path)
    assert entry.outputs["features"][2] == 16
    dark = [
        np.full(shape, name in ("valid", "weights"), "f") for name, shape in entry.inputs.items()
    ]
    assert all(np.isfinite(x).all() for x in open_backend(form).load(tmp_path / entry.file)(*dark))


@pytest.fixture(scope="module")
def light():
    return Exporter("fast", TILE)
