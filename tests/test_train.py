"""Training batches, and `train` through the command line."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cli import refusal, run, run_without
from pocketburst.simulate import camera, protocol
from pocketburst_train.data import protocol as batches
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import SCENE_MARGIN, Rig, scene_side
from pocketburst_train.data.mix import Mix, Shares
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.base import BaseConfig, BaseStage
from pocketburst_train.fit.config import read_settings
from pocketburst_train.fit.loss import Target, squared_errors, training_loss
from pocketburst_train.fit.muon import Muon
from pocketburst_train.fit.pool import RECENT, Pool
from pocketburst_train.fit.run_state import Run
from pocketburst_train.model.model import SHIPPED_CHECKPOINT, load_checkpoint

CPU = torch.device("cpu")
SMALL = ["width=16", "blocks=1", "crop=8", "batch=4", "bf16=false"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    (folder / "more").mkdir()
    Image.fromarray(data.astronaut()).save(folder / "a.JPG")
    Image.fromarray(data.coffee()).save(folder / "more" / "é.png")
    Image.fromarray(data.camera()).save(folder / "grey.png")
    Image.fromarray(data.chelsea()[:60]).save(folder / "small.png")
    (folder / "._a.JPG").write_bytes(b"\0\5\26\7")
    return folder


def arguments(photos, folder, *settings):
    return ["train", "base", photos, "-o", folder, *(f"--set={s}" for s in (*SMALL, *settings))]


def weights(folder):
    return torch.cat(
        [p.flatten() for p in load_checkpoint(folder / "base.safetensors").network.parameters()]
    )


def test_training_samples_are_those_of_the_protocols_frames():
    rng = np.random.default_rng(1)
    cameras, motion = camera.draw_cameras(rng, 1), camera.draw_motion(rng, 1, 6)
    photo = data.astronaut()[:240, 100:340]
    mosaics, _ = protocol.clean_sample(photo, cameras, motion[0])
    cut = camera.MAX_SHIFT - SCENE_MARGIN
    scene = torch.tensor(protocol.camera_scene(photo, cameras)[cut:-cut, cut:-cut])
    scene = scene.permute(2, 0, 1)[None]
    rig = Rig(scene, motion, np.zeros(2))
    middle = batches.clean_frames(scene, rig, rig.positions)[0, :, 16:32, 16:32].numpy()

    affine = camera.frame_to_scene(motion[0], (96, 96))
    flow = (np.einsum("fji,fj->fi", affine[..., :2], 95.5 - affine[..., 2]) - 95.5) / 8
    np.testing.assert_allclose(rig.offsets[0, :, 1, 1], np.rint(flow) - flow, atol=1e-6)
    corners = 16 + 2 * np.rint(flow).astype(int)
    wanted = np.stack([mosaics[i, y : y + 16, x : x + 16] for i, (x, y) in enumerate(corners)])
    assert np.abs(middle - wanted).max() < 1.01 / 255
    assert np.mean(np.abs(middle - wanted) < 1e-6) > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_wide_batches_fit_their_truth_and_give_finite_gradients(photos, seed):
    source = Photos([photos / "a.JPG", photos / "grey.png"], scene_side(16), CPU)
    batch = make_batch(source, (seed,), 8, wide_share=1)
    assert all(map(torch.equal, batch, make_batch(source, (seed,), 8, wide_share=1)))
    model = load_checkpoint()
    prediction, lowpass = model(batch.inputs, fit_rule=True)
    assert squared_errors(prediction, batch).mean((1, 2, 3)).median() < 2e-3
    training_loss(prediction, lowpass, Target.of(batch)).backward()
    trained = [*model.merge.parameters(), *model.network.parameters()]
    assert all(p.grad.isfinite().all() for p in trained)


def test_a_run_learns_with_only_torch_and_logs_pictures(photos, tmp_path):
    absent = ["rawpy", "torchao", "torchvision", "onnxruntime"]
    settings = ["steps=150", "bf16=true", "validate_minutes=60"]
    for pause in (["--pause-after=0"], []):
        result = run_without(absent, *arguments(photos, tmp_path, *settings), *pause)
        assert result.returncode == 0, result.stderr
    events = EventAccumulator(str(tmp_path)).Reload()
    first, last = events.Scalars("psnr/protocol_8")
    assert (first.step, last.step) == (1, 150)
    assert last.value > first.value + 1
    assert "wide_8" in events.Tags()["images"]

    checkpoint, calibrated = tmp_path / "base.safetensors", tmp_path / "int8.safetensors"
    assert "train quantize" in refusal(
        "export", "onnx", "--model", checkpoint, "-o", tmp_path / "b"
    )
    run("train", "quantize", photos, "--model", checkpoint, "-o", calibrated, "--batches", 2)
    low, high = load_checkpoint(calibrated).ranges["features"]
    assert -20 < low < -1 < 1 < high < 20


@pytest.mark.parametrize("settings", [[], ["reuse=2", "rule_every=0"]], ids=["fresh", "reused"])
def test_a_resumed_run_equals_an_unbroken_one(photos, tmp_path, settings):
    run(*arguments(photos, tmp_path / "whole", *settings), "--steps", 6)
    run(*arguments(photos, tmp_path / "parts", "steps=6", *settings), "--pause-after=0")
    run("train", "base", photos, "-o", tmp_path / "parts")
    assert torch.equal(weights(tmp_path / "whole"), weights(tmp_path / "parts"))


def test_workers_make_the_batches_that_the_run_itself_would(photos):
    source = Photos([photos / "a.JPG"], scene_side(8), CPU)
    alone, helped = (Mix(source, Shares(0.5, 0.3, 0.3), 2, workers) for workers in (0, 1))
    try:
        pairs = [(alone((0, index)), helped((0, index))) for index in (2, 0, 3, 4, 5)]
    finally:
        helped.close()
    assert {batch.inputs.parts for batch, _ in pairs} == {1, 4}
    assert all(all(map(torch.equal, *pair)) for pair in pairs)


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (6, 6), (20, 20), (96, 5)])
def test_a_pool_makes_each_batch_once_and_holds_only_recent_ones(count, rows):
    made = []
    pool = Pool(lambda key: made.append(key[-1]) or [torch.full((rows,), key[-1])], count, 4)
    for step in range(400):
        (drawn,) = pool.draw((0, step))
        assert len(drawn) == count and step // 4 - RECENT < drawn.min() <= drawn.max() <= step // 4
    assert len(made) == len(set(made)) > 80 and len(pool.batches) <= RECENT


def test_the_loss_compiles_whole_and_to_the_same_value(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    losses = []
    for compiled in (False, True):
        settings = {"crop": 16, "batch": 2, "bf16": False, "rule_every": 0, "compile": compiled}
        training = Run(BaseStage, tmp_path, settings, None, CPU)
        training.stage.open(photos)
        losses.append(training.stage.loss(training.model, training.average, (0, 0, 0)))
    torch.testing.assert_close(*losses)


def test_a_new_network_takes_another_ones_rule(photos, tmp_path):
    run(*arguments(photos, tmp_path, "steps=2", "rule_every=0"), "--rule=shipped")
    made, source = load_checkpoint(tmp_path / "base.safetensors"), load_checkpoint()
    assert np.array_equal(made.rejection_rule(), source.rejection_rule())
    assert made.history[:-1] == source.history


def test_a_guides_target_keeps_the_truths_error_for_the_guides_own_picture(photos):
    batch = make_batch(Photos([photos / "a.JPG"], scene_side(16), CPU), (0,), 8, 0.5)
    with torch.no_grad():
        picture, lowpass = load_checkpoint()(batch.inputs)
    plain = Target.of(batch)
    losses = [training_loss(picture, lowpass, x) for x in (plain, plain.toward(picture, 0.9))]
    assert losses[0].item() == pytest.approx(losses[1].item(), abs=1e-3)
    assert (plain.toward(picture, 0.9).truth - picture).std() < 0.11 * (batch.truth - picture).std()


def test_a_run_records_its_guide_and_resumes_only_with_it(photos, tmp_path):
    command = arguments(photos, tmp_path, "steps=3")
    run(*command, "--imitate=best", "--pause-after=0")
    assert "imitates best.safetensors" in refusal(*command)
    assert "imitated" in load_checkpoint(tmp_path / "base.safetensors").history[-1]
    assert "has grid = 4" in refusal(*arguments(photos, tmp_path / "b", "grid=3"), "--imitate=best")


def test_two_processes_share_a_run_and_stop_on_time(photos, tmp_path):
    def torchrun(folder, *settings):
        launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [*launch, "-m", "pocketburst", *map(str, arguments(photos, folder, *settings))]
        subprocess.run([*command, "--device=cpu"], check=True, timeout=300)
        return load_checkpoint(folder / "base.safetensors").history[-1]

    assert torchrun(tmp_path / "two", "steps=4")["steps"] == 4
    run(*arguments(photos, tmp_path / "one", "steps=4"))
    # The first process draws the same batches in both runs, so the second's gradients made this.
    assert 1e-5 < (weights(tmp_path / "two") - weights(tmp_path / "one")).abs().max() < 1e-2
    assert torchrun(tmp_path / "timed", "minutes=0.02", "steps=1000000")["steps"] < 1000000


@pytest.mark.parametrize("every", [0, 2])
def test_the_rejection_rule_learns_unless_told_not_to(photos, tmp_path, every):
    options = ["--init", SHIPPED_CHECKPOINT, "--steps=3", "--set=crop=8", "--set=batch=4"]
    run("train", "base", photos, "-o", tmp_path, *options, f"--set=rule_every={every}")
    before, after = (load_checkpoint(x).rejection_rule() for x in (None, tmp_path / BaseStage.file))
    assert np.array_equal(before, after) == (every == 0)


def test_a_new_run_takes_bf16_where_the_processor_has_it_and_keeps_its_choice(
    tmp_path, monkeypatch
):
    def config(folder, has, **settings):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": has})
        (started := Run(BaseStage, tmp_path / folder, {"width": 4, **settings}, None, CPU)).save()
        return started.config

    assert [config("a", True).bf16, config("b", False).bf16] == [True, False]
    assert [config("a", False).bf16, config("c", False, bf16=True).bf16] == [True, True]


@pytest.mark.parametrize(("bf16", "tolerance"), [(True, 0.03), (False, 0.06)])
def test_muon_is_torchs(bf16, tolerance):
    torch.manual_seed(0)
    start = [torch.randn(8, 24), torch.randn(24, 8)]
    ours, theirs = ([matrix.clone() for matrix in start] for _ in range(2))
    optimizers = Muon(ours, bf16), torch.optim.Muon(theirs, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        for optimizer in optimizers:
            optimizer.param_groups[0].update(lr=0.1, weight_decay=0.2)
            optimizer.step()
    for first, a, b in zip(start, ours, theirs, strict=True):
        assert (a - b).norm() < tolerance * (b - first).norm()


def test_light_is_still_a_setting():
    assert read_settings(BaseConfig, None, ["light=true"]) == {"coarse_blurs": 2}
    assert read_settings(BaseConfig, None, ["light=false"]) == {"coarse_blurs": 3}


def test_fine_tuning_starts_from_a_checkpoint(photos, tmp_path):
    (tmp_path / "a.toml").write_text("steps = 2\r\ncrop = 8\r\n", "utf-8-sig")
    options = ["--init", SHIPPED_CHECKPOINT, "--config", tmp_path / "a.toml"]
    run("train", "base", photos, "-o", tmp_path, *options)
    assert 0 < (weights(tmp_path) - weights(SHIPPED_CHECKPOINT.parent)).abs().max() < 1e-3
    assert not load_checkpoint(tmp_path / "base.safetensors").ranges


@pytest.mark.parametrize(
    ("setting", "message"),
    [("stepz=3", "unknown setting stepz"), ("steps=1.5", "of type int"), ("crop=12", "multiple")],
)
def test_bad_settings_are_named(photos, tmp_path, setting, message):
    assert message in refusal(*arguments(photos, tmp_path, setting))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("version", "grid"), [(2, 4), (3, 2), (4, 3), (5, 4)])
def test_later_checkpoints_and_runs_still_open(tmp_path, version, grid):
    frozen = Path(__file__).parent / "frozen"
    model = load_checkpoint(frozen / f"checkpoint-{version}.safetensors")
    assert (model.network.config.width, model.network.config.grid) == (4, grid)
    shutil.copy(frozen / f"state-{version}.pt", tmp_path / "state.pt")
    resumed = Run(BaseStage, tmp_path, {}, None, CPU)
    assert (resumed.step, resumed.config.steps, resumed.config.grid) == (1, 3, grid)
    assert resumed.average.has_base_of(model)
    resumed.advance()  # With no gradient, only the stored moments move the weights.
    resumed.save()
    head = load_checkpoint(resumed.checkpoint).network.head.weight
    assert 1e-6 < (head - model.network.head.weight).abs().max() < 1e-3


@pytest.mark.parametrize("name", ["state-1", "state-2", "state-3", "light-state-3"])
def test_older_moments_move_with_their_weights(tmp_path, name):
    """Each moment is set to its own weight before the upgrade, so it must equal it afterwards."""
    saved = torch.load(Path(__file__).parent / f"frozen/{name}.pt")
    stored = saved["model"]
    kernels = [k for k, v in stored.items() if v.ndim == 4 and "head" not in k]
    rest = [k for k in stored if k not in kernels]
    adam, muon = (part["state"] for part in saved["optimizer"])
    for index, key in enumerate(rest):
        adam[index]["exp_avg"] = stored[key].clone()
    for index, key in enumerate(kernels):
        muon[index]["momentum_buffer"] = stored[key].movedim(1, 3).flatten(1).clone()
    torch.save(saved, tmp_path / "state.pt")

    resumed = Run(BaseStage, tmp_path, {}, None, CPU)
    adam, muon = (part.state for part in resumed.optimizer.parts)
    head = resumed.model.network.head
    assert all(torch.equal(adam[p]["exp_avg"], p) for p in head.parameters())
    assert len(muon) == len(kernels)
    assert all(torch.equal(own["momentum_buffer"], p) for p, own in muon.items())
    assert resumed.config.coarse_blurs == (2 if "light" in name else 3)


def test_version_1_checkpoints_and_runs_still_open(photos, tmp_path):
    frozen = Path(__file__).parent / "frozen"
    model = load_checkpoint(frozen / "checkpoint-1.safetensors")
    assert (model.network.config.width, model.refiner, len(model.history)) == (4, None, 1)
    assert "features" in model.ranges
    shutil.copy(frozen / "state-1.pt", tmp_path / "state.pt")
    assert "from step 1" in run("train", "base", photos, "-o", tmp_path).stderr
    resumed = load_checkpoint(tmp_path / "base.safetensors")
    assert resumed.history[-1]["steps"] == 3
    assert resumed.network.config.grid == 4
    assert 0 < (resumed.network.stem.weight - model.network.stem.weight).abs().max() < 1e-3
