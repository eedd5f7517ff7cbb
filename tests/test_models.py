"""The shipped models, and the shapes of network that they stand for."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from skimage import data

from cli import refusal, run
from pocketburst import load_bundle
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.graphs.shipped import BUNDLES
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.loss import squared_errors
from pocketburst_train.model.model import Model, load_checkpoint
from pocketburst_train.model.network import Network, NetworkConfig
from pocketburst_train.model.refiner import RefinerConfig
from pocketburst_train.model.upgrade import upgraded_tensor
from scenes import burst_of, merged, psnr, scene

SCENE = scene(200, 150)
BURST = burst_of(SCENE)
LIGHT = Path(__file__).with_name("frozen") / "light-checkpoint-3.safetensors"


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
    "shape", [(8, 5, 4, 3, 3), (8, 1, 2, 3, 2), (8, 2, 3, 2, 3), (8, 10, 5, 2, 2)]
)
def test_no_shape_of_network_leaves_a_seam(shape):
    torch.manual_seed(0)
    model = Model(NetworkConfig(*shape), RefinerConfig(8, 4, 0, kernel=shape[-1]))
    for head in (model.network.head, model.refiner.head.first):
        torch.nn.init.normal_(head.weight, std=0.3)
    burst = burst_of(scene(96, 64), 3)
    small, large = (merged(burst, scale=1, model=EagerBundle(model, tile)) for tile in (16, 56))
    assert np.abs(small - large).max() < 2.5 / 65535


def test_widening_keeps_the_result_and_lets_every_weight_learn():
    network, features = Network(NetworkConfig(8, 2)), torch.randn(1, 16, 16, 96)
    torch.nn.init.normal_(network.head.weight)
    wide = network.widened(12)
    torch.testing.assert_close(wide(features), network(features), atol=1e-4, rtol=0)
    wide(features).square().mean().backward()
    assert wide.neck.weight.grad[:16, 8:].abs().sum() > 0


@pytest.mark.parametrize("grid", range(1, 9))
def test_an_older_stem_reads_the_same_features_in_their_new_places(grid):
    """The places are those of docs/bundle.md."""
    torch.manual_seed(0)
    config, points = NetworkConfig(4, 1, grid), grid**2
    channels = points + -(-points // 4) + 4
    old, features = torch.randn(4, channels, 2, 2), torch.randn(channels, 4)
    new = torch.randn(config.groups, 96)
    for q in range(points):
        new[q // 16, q % 16 : 64 : 16] = features[q]
    for q, coverage in enumerate(features[points:-4].flatten()):
        new[q // 16, 64 + q % 16] = coverage
    new[:, 80:] = features[-4:].T.flatten()
    stem = upgraded_tensor("network.stem.weight", old, config, False)
    torch.testing.assert_close(stem.flatten(1) @ new.flatten(), old.flatten(1) @ features.flatten())


def test_a_model_of_the_light_merge_still_rejects_moving_objects(tmp_path):
    Image.fromarray(data.astronaut()).save(tmp_path / "a.png")
    photos = Photos([tmp_path / "a.png"], scene_side(16), torch.device("cpu"))
    batch, model = make_batch(photos, (0,), 48, 1, 8), load_checkpoint(LIGHT)

    @torch.no_grad()
    def scores():
        return -10 * squared_errors(model(batch.inputs)[0], batch).mean((1, 2, 3)).log10()

    upgraded, stored = scores(), load_file(LIGHT)
    model.load_state_dict({k: v for k, v in stored.items() if "reject" in k}, strict=False)
    gains = upgraded - scores()
    assert gains.max() > 3 and gains.mean() > 0.3
