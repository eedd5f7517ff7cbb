"""The shipped refiner as a user meets it, its losses, and the way from photos to a bundle."""

import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from skimage import data
from torchvision.models import resnet18
from torchvision.models.feature_extraction import create_feature_extractor

from cli import refusal, run, run_without
from pocketburst import PocketburstError, enhance, load_bundle
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.graphs.contract import SCALES
from pocketburst.kernels import library
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import NOISY_CHANNELS, STATE
from pocketburst.simulate.phone import phone_scene
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.photos import Photos
from pocketburst_train.distill import texture
from pocketburst_train.distill.perceptual import BLOCKS, MEAN, SD, Perceptual
from pocketburst_train.distill.stage import DistillConfig, DistillStage
from pocketburst_train.distill.student import refine
from pocketburst_train.distill.texture import dots_loss, grid_loss, texture_loss
from pocketburst_train.fit.follow import following_loss
from pocketburst_train.model.cells import to_cells, to_planes
from pocketburst_train.model.encoded import Encoded
from pocketburst_train.model.model import load_checkpoint, save_checkpoint
from pocketburst_train.model.network import at_scale, trimmed
from pocketburst_train.model.refiner import RefinedNetwork, noised
from pocketburst_train.quantize.calibrate import snr_db
from pocketburst_train.quantize.quantizer import quantize
from pocketburst_train.quantize.tune import adopt
from scenes import burst_of, merged, psnr, scene

CPU = torch.device("cpu")
SCENE = scene(200, 150)
BURST = burst_of(SCENE)
TINY = "--set=crop=8 --set=batch=2 --set=bf16=false --set=workers=0 --steps=3"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    Image.fromarray(data.coffee()).save(folder / "a.png")
    Image.fromarray(data.astronaut()).save(folder / "b.png")
    return folder


def noise_window(seed, level, x, y, side):
    """(1, side, side, STATE) the refiner's unit noise from cell (x, y) on."""
    state, port = Buffer.of(np.zeros((1, 1, STATE))), Buffer.of((1, 0, 0))
    noisy = Buffer.empty((side, side, NOISY_CHANNELS))
    library.run("add_noise_f32", state, port, port, x, y, seed, level, True, noisy)
    return noisy.array[None, ..., :STATE]


def test_noise_is_normal_white_and_fixed_by_seed_level_and_place():
    noise = noise_window(7, 0, 0, 0, 128)[0]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.01)
    others = [noise_window(8, 0, 0, 0, 128)[0], noise_window(7, 1, 0, 0, 128)[0]]
    for other in others + [np.roll(noise, 1, axis) for axis in range(3)]:
        assert abs((noise * other).mean()) < 0.01
    assert np.array_equal(noise_window(7, 0, 126, 5, 4)[0], noise[5:9, [126, 127, 0, 1]])


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_a_seed_gives_one_picture_whatever_the_tiles_threads_or_crop(steps):
    small, large = (
        merged(BURST, steps=steps, seed=3, model=EagerBundle(load_checkpoint(), tile))
        for tile in (24, 128)
    )
    assert np.abs(small - large).max() < 2.5 / 65535
    whole = merged(BURST, steps=steps, seed=3, scale=2, threads=1)
    assert np.array_equal(whole, merged(BURST, steps=steps, seed=3, scale=2, threads=3))
    part = merged(BURST, steps=steps, seed=3, scale=2, crop=(51, 37, 40, 30))
    assert np.array_equal(part, whole[74:134, 102:182])


def test_seeds_differ_in_fine_texture_only():
    base, first, second = (merged(BURST, scale=4, **s) for s in ({"steps": 0}, {}, {"seed": 1}))
    difference = first - second
    assert np.mean(difference**2) / 2 > 0.05 * np.mean((first - base) ** 2)
    assert cv2.GaussianBlur(difference, (0, 0), 3).std() < 0.2 * difference.std()


@pytest.mark.parametrize("shot", [4e-4, 5e-3])
def test_a_clear_sky_gets_under_one_code_of_grain(shot):
    sky = np.linspace((90, 140, 215), (140, 180, 235), 128)[:, None].repeat(128, 1)
    burst = burst_of(phone_scene(sky.astype(np.uint8)), shot=shot, read=3 * shot**2)
    green = enhance(burst, scale=4).pixels[..., 1].astype(np.float32)
    assert (green - cv2.GaussianBlur(green, (0, 0), 2))[16:-16, 16:-16].std() < 0.65


def test_strength_runs_from_the_base_to_more_texture():
    assert psnr(merged(BURST, strength=0) + 1e-9, merged(BURST, steps=0)) > 70
    base, *refined = (merged(BURST, strength=s, correct=False) for s in (0, 0.5, 1, 1.5))
    half, whole, most = ((each - base).std() for each in refined)
    assert (half / whole, most / whole) == pytest.approx((0.5, 1.5), rel=0.05)


@pytest.mark.parametrize("wrong", [{"steps": 3}, {"seed": -1}, {"strength": 2}, {"steps": 1.0}])
def test_wrong_settings_are_named(wrong):
    with pytest.raises(PocketburstError, match=next(iter(wrong))):
        merged(BURST, **wrong)


def test_the_command_takes_steps_seed_and_strength(tmp_path):
    pictures = set()
    for options in ([], ["--steps=0"], ["--steps=4"], ["--seed=1"], ["--strength=0.5"]):
        run("enhance", DEMO_BURST, "-o", tmp_path / "a.png", "--crop=99,99,64,64", *options)
        pictures.add(Image.open(tmp_path / "a.png").tobytes())
    assert len(pictures) == 5


def test_base_and_refiner_fit_their_budget():
    bundle = load_bundle()
    graph = bundle.manifest.graphs["refine_x4"]
    assert graph.macs / (bundle.tile / 32) ** 2 < 0.4e9
    assert graph.weight_bytes < 2e6


@pytest.mark.parametrize("scale", SCALES)
def test_the_exported_step_is_the_trained_one(scale):
    torch.manual_seed(0)
    model = load_checkpoint().requires_grad_(False)
    both = RefinedNetwork.of(model.network, model.refiner, scale)
    features, noise = torch.randn(both.input_shapes(16, 12)[0]), torch.randn(2, 1, 18, 14, 16)
    early, late = (trimmed(x, both.halo - 1) for x in model.network.encode(features))
    encoded = Encoded(early, late, None, None, None)
    base = model.network.decode(trimmed(late, 1))
    state, change = torch.zeros(1, 16, 12, 16), torch.zeros(1, 16, 12, 192)
    for level, drawn in zip((0, 2), noise, strict=True):
        *made, state = both(features, F.pad(noised(state, drawn, level), (0, 3)))
        change = refine(model.refiner, encoded, change, drawn, level)
        wanted = [at_scale(x.movedim(-1, 0), scale).movedim(0, -1) for x in (base, change)]
        torch.testing.assert_close(made, wanted, atol=1e-4, rtol=0)


def test_a_tuned_graphs_weights_return_to_the_model():
    model, before = load_checkpoint(), load_checkpoint()
    both = RefinedNetwork.of(model.network, model.refiner, 4).requires_grad_(False)
    for parameter in both.parameters():
        parameter += 1
    adopt(model, both)
    for part in ("network", "refiner"):
        new, old = (list(getattr(m, part).parameters()) for m in (model, before))
        torch.testing.assert_close(new, [parameter + 1 for parameter in old])


def test_a_refiner_moves_onto_a_widened_base_with_the_same_picture(tmp_path):
    start, wide = load_checkpoint(), load_checkpoint()
    wide.network, wide.refiner, wide.history = start.network.widened(64), None, []
    save_checkpoint(wide, path := tmp_path / "wide.safetensors")
    config = DistillConfig(consistency=0, perceptual=0)
    moved = DistillStage(config, torch.device("cpu"), path, None, None).build(start)
    assert moved.has_base_of(wide)
    assert "refiner" in [entry["stage"] for entry in moved.history]
    before, after = (merged(BURST, model=EagerBundle(model, 48)) for model in (start, moved))
    assert np.abs(before - after).max() < 2.5 / 65535


def test_a_refiner_moves_only_onto_a_base_that_was_trained_on_from_its_own(tmp_path):
    later, path = load_checkpoint(), tmp_path / "later.safetensors"
    later.network.requires_grad_(False).stem.bias += 0.01
    stage = DistillStage(
        DistillConfig(consistency=0, perceptual=0), torch.device("cpu"), path, None, None
    )
    later.history.append(later.history[0] | {"steps": 1})
    save_checkpoint(later, path)
    assert stage.build(load_checkpoint()).has_base_of(later)
    later.history[0] |= {"steps": 2}
    save_checkpoint(later, path)
    with pytest.raises(PocketburstError, match="another base"):
        stage.build(load_checkpoint())


def test_fine_tuning_keeps_the_refiner_working_and_resumes(photos, tmp_path):
    options = ["--init=shipped", "--steps=60", "--set=crop=16", "--set=learning_rate=3e-4"]
    for pause in (["--pause-after=0"], []):
        run("train", "base", photos, "-o", tmp_path, "--set=bf16=false", *options, *pause)
    start, tuned = load_checkpoint(), load_checkpoint(tmp_path / "base.safetensors")

    def change(model):
        bundle = EagerBundle(model)
        return merged(BURST, model=bundle) - merged(BURST, model=bundle, steps=0)

    assert (change(tuned) - change(start)).std() < 0.3 * change(start).std()


def test_a_refiner_follows_its_base_when_the_hidden_maps_move(photos):
    torch.manual_seed(0)
    start, model = load_checkpoint(), load_checkpoint()
    batch = make_batch(Photos([photos / "a.png"], scene_side(16), CPU), (0,), 16, 0.5)
    features = start.merge(batch.inputs).features
    with torch.no_grad():
        model.network.stem.weight *= 1 + 0.3 * torch.randn(model.network.config.width, 1, 1, 1)

    def loss(step):
        return following_loss(model, start, features, step, torch.Generator().manual_seed(step))

    before, optimizer = loss(0).item(), torch.optim.Adam(model.refiner.parameters(), 1e-3)
    for step in range(1, 80):
        loss(step).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss(0) < before / 2


def test_a_student_that_only_imitates_comes_near_its_guide(photos, tmp_path):
    options = ["--steps=250", "--set=imitation_steps=250", "--set=learning_rate=5e-3"]
    options += ["--set=consistency=0", "--set=perceptual=0", "--set=crop=8", "--set=bf16=false"]
    run("train", "distill", photos, "-o", tmp_path, "--imitate=shipped", *options)
    base = merged(BURST, model=EagerBundle(load_checkpoint()), steps=0)
    wanted, made = (
        (merged(BURST, model=EagerBundle(load_checkpoint(path))) - base).ravel()
        for path in (None, tmp_path / "refiner.safetensors")
    )
    assert np.corrcoef(wanted, made)[0, 1] > 0.5
    assert "no refiner" in refusal(
        "train", "distill", photos, "-o", tmp_path / "no", "--imitate=fast", *options
    )


def test_a_version_2_refiner_gives_its_old_output_quantizes_and_resumes(photos, tmp_path):
    frozen = Path(__file__).with_name("frozen")
    model = load_checkpoint(frozen / "refiner-2.safetensors")
    stored = load_file(frozen / "refiner-2-outputs.safetensors")
    # The inputs that gave those outputs. The features were 3x3 blocks of 24 mosaics, with a halo
    # of 8 cells, and the state had a rim.
    rng, shapes = np.random.default_rng(0), [(3, 3, 24, 8, 2, 8, 2), *[(1, 10, 10, 16)] * 2, 1, 1]
    blocks, state, noise, level, strength = (torch.tensor(rng.random(s, "f")) for s in shapes)
    sites = blocks.permute(0, 3, 1, 5, 2, 4, 6).reshape(1, 24, 24, 24, 4)[:, 5:-5, 5:-5]
    means, coverage, rest = sites.split([16, 4, 4], 3)
    features = torch.cat([x.flatten(3) for x in (means.mT, coverage, rest.mT)], 3)
    noisy = noised(state, F.pad(noise, (0, 0, 1, 1, 1, 1)), level.item())[:, 1:-1, 1:-1]
    inputs = features, F.pad(noisy, (0, 3))

    def detail(outputs):
        return (outputs[0] + strength * outputs[1]).unflatten(3, (3, 16)).mT.flatten(3)

    both = RefinedNetwork.of(model.network, model.refiner, 2)
    torch.testing.assert_close(detail(both(*inputs)), stored["detail"])
    torch.testing.assert_close(both(*inputs)[2], stored["state"][:, 1:-1, 1:-1])
    assert snr_db(stored["detail"], detail(quantize(both, model.ranges, inputs)(*inputs))) > 15
    shutil.copy(frozen / "refiner-state-2.pt", tmp_path / "state.pt")
    assert "from step 1" in run("train", "distill", photos, "-o", tmp_path).stderr


@pytest.mark.parametrize(("adaptation", "most"), [(0, 0.07), (texture.ADAPTATION, 0.3)])
def test_the_texture_loss_wants_the_same_grain_but_not_in_the_same_place(
    monkeypatch, adaptation, most
):
    """Adaptation forgives a part of an error that all bands share, such as a flat area's."""
    monkeypatch.setattr(texture, "ADAPTATION", adaptation)
    torch.manual_seed(0)
    truth, other = 0.5 + 0.05 * torch.randn(2, 2, 1, 64, 64).expand(-1, -1, 3, -1, -1)
    same, flat = (texture_loss(x, truth) for x in (other, truth * 0 + 0.5))
    assert same < most * flat


def test_the_grid_loss_finds_patterns_and_seams_but_not_grain():
    torch.manual_seed(0)
    grain = torch.randn(4, 16, 16, 192)
    assert torch.equal(to_cells(to_planes(grain)), grain)
    pattern, tiles = grain + torch.randn(192), grain[..., :1].expand_as(grain)
    none, *found = (
        np.mean([grid_loss(x, np.random.default_rng(seed)) for seed in range(4)])
        for x in (grain, pattern, tiles)
    )
    assert abs(none) < 0.02 < 0.5 < min(found)


def test_the_dots_loss_finds_a_checkerboard_but_not_lines_or_coarser_grain():
    signs = (-1.0) ** torch.arange(32)
    board, lines = signs * signs[:, None], signs.expand(32, 32)
    coarser = board.repeat_interleave(2, 0).repeat_interleave(2, 1)[:32, :32]
    losses = [dots_loss(to_cells(x.expand(1, 3, 32, 32))).item() for x in (board, lines, coarser)]
    assert losses == pytest.approx([1, 0, 0], abs=0.01)


def test_the_perceptual_features_are_resnets(tmp_path):
    torch.manual_seed(0)
    network, pictures = resnet18(), torch.rand(2, 3, 64, 64)
    network(pictures)  # Gives its normalisation some statistics.
    save_file(network.eval().state_dict(), tmp_path / "resnet.safetensors")
    ours = Perceptual(tmp_path / "resnet.safetensors", torch.device("cpu")).features(pictures)
    mean, sd = torch.tensor([MEAN, SD])[..., None, None]
    names = ["layer1.0", *(f"{block}.relu" for block in BLOCKS)]
    theirs = create_feature_extractor(network, names)((pictures - mean) / sd)
    torch.testing.assert_close(ours, [theirs[name] for name in names], atol=1e-4, rtol=1e-4)


def test_make_weights_goes_from_photos_to_a_bundle_with_a_refiner(photos, tmp_path):
    save_file(resnet18().state_dict(), tmp_path / "resnet.safetensors")
    tiny = f"{TINY} --set=compile=false"
    settings = {
        "PHOTOS": photos,
        "RUN": tmp_path / "a run",
        "SHIPPED": tmp_path / "shipped",
        "BASE_OPTIONS": f"{tiny} --set=width=8 --set=blocks=1",
        "TEACHER_OPTIONS": f"{TINY} --set=widths=[32,32]",
        "DISTILL_OPTIONS": f"{tiny} --set=width=8 --backbone={tmp_path}/resnet.safetensors",
        "QUANTIZE_OPTIONS": "--batches=4 --tune=2 --sensitivity",
    }
    command = [
        "make",
        "-o",
        ".venv/dev",
        "weights-best",
        "weights-default",
        *(f"{k}={v}" for k, v in settings.items()),
    ]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "refiner.sft.filters.weight" in result.stdout
    for name, stages in (("best", "teacher refiner"), ("base", "refiner")):
        history = load_checkpoint(tmp_path / f"shipped/{name}.safetensors").history
        assert " ".join(entry["stage"] for entry in history).startswith(f"base base {stages}")
    bundle = load_bundle(tmp_path / "shipped/onnx-int8")
    assert (
        25 < psnr(merged(BURST, model=bundle, steps=4), merged(BURST, model=bundle, steps=0)) < 80
    )

    teacher = ["train", "teacher", photos, "-o", tmp_path / "a run/teacher"]
    assert "is finished" in run(*teacher).stderr
    assert "not this teacher's base" in refusal(
        *teacher, "--model", DEMO_BURST.parent / "base.safetensors"
    )


def test_distilling_resumes_exactly_and_with_only_torch(photos, tmp_path):
    absent = ["rawpy", "torchao", "torchvision", "onnxruntime"]
    command = ["train", "distill", photos, *TINY.split(), "--set=perceptual=0"]
    assert "--teacher" in refusal(*command, "-o", tmp_path / "none")
    for name, pause in (("whole", []), ("parts", ["--pause-after=0"]), ("parts", [])):
        result = run_without(absent, *command, "--set=consistency=0", "-o", tmp_path / name, *pause)
        assert result.returncode == 0, result.stderr
    whole, parts = (
        load_checkpoint(tmp_path / n / "refiner.safetensors") for n in ("whole", "parts")
    )
    assert all(map(torch.equal, whole.parameters(), parts.parameters()))
    assert whole.has_base_of(load_checkpoint())
