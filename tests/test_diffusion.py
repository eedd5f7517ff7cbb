"""The teacher: its schedules, samplers and networks, and training and scoring it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torchvision.ops import deform_conv2d

import pocketburst_train.diffusion
from cli import refusal, run
from pocketburst_train.burstormer.blocks import deformed
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.frames import MARGIN, make_frames
from pocketburst_train.data.photos import Photos
from pocketburst_train.diffusion.schedule import reverse, sigmas, step_log_variance
from pocketburst_train.diffusion.stage import TeacherConfig
from pocketburst_train.diffusion.teacher import Teacher, TeacherShape
from pocketburst_train.diffusion.unet import UNet, UNetConfig
from pocketburst_train.fit.config import read_settings
from pocketburst_train.model.checkpoint import read_checkpoint, save_checkpoint

PAPER = Path(pocketburst_train.diffusion.__file__).parent / "configs/paper.toml"
TINY = ["--set=crop=8", "--set=batch=2", "--set=bf16=false", "--steps=2"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    Image.fromarray(data.coffee()).save(folder / "a.png")
    Image.fromarray(data.astronaut()).save(folder / "b.png")
    return folder


@pytest.fixture(scope="module")
def dataset(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("set") / "set"
    run("simulate", photos / "b.png", "--camera=synthetic", "--frames=3", "-o", folder)
    return folder


def scores(dataset, *options):
    path = dataset.parent / "scores.json"
    run("eval", dataset, "--metrics=none", "--json", path, *options)
    return json.loads(path.read_text())["results"]


@pytest.mark.parametrize(
    ("schedule", "index", "sigma"),
    [
        ("linear", 1, 0.0148),
        ("linear", 100, 0.3423),
        ("sigmoid", 5, 0.0191),
        ("sigmoid", 60, 0.071),
    ],
)
def test_schedules_have_the_noise_of_the_authors_code(schedule, index, sigma):
    assert sigmas(schedule)[index + 1] == pytest.approx(sigma, abs=6e-5)


def test_variance_bounds_are_those_of_ddpm():
    lower, sigma = sigmas("linear")[[499, 500]].double()
    beta, kept, before = 1e-4 + 0.0199 * 499 / 999, 1 / (1 + sigma**2), 1 / (1 + lower**2)
    least, most = (step_log_variance(sigma, lower, share).exp() * before for share in (0, 1))
    assert most.item() == pytest.approx(beta, rel=1e-3)
    assert least.item() == pytest.approx(float(beta * (1 - before) / (1 - kept)), rel=1e-3)


@pytest.mark.parametrize("sampler", ["ddpm", "ddim"])
@pytest.mark.parametrize("schedule", ["linear", "sigmoid"])
def test_the_exact_denoiser_of_a_gaussian_samples_that_gaussian(sampler, schedule):
    def denoise(x, sigma):
        return torch.lerp(torch.full_like(x, 0.3), x, 0.04 / (0.04 + sigma[0] ** 2)), None

    generator = torch.Generator().manual_seed(0)
    x = reverse(denoise, torch.zeros(1, 3, 48, 48), schedule, 1000, sampler, 1000, generator)
    assert (x.mean(), x.std()) == pytest.approx((0.3, 0.2), abs=0.01)


def test_the_papers_config_has_the_papers_size():
    config = TeacherConfig(**read_settings(TeacherConfig, PAPER, []))
    with torch.device("meta"):
        unet = UNet(config, config.frames * config.features)
        output = unet(torch.empty(1, 3, 256, 256), torch.empty(1), torch.empty(1, 384, 32, 32))
    assert output.shape == (1, 6, 256, 256)
    blocks = [*unet.down, *unet.middle, *unet.up]
    assert len(blocks) == 42
    assert sum(bool(block.attention) for block in blocks) == 16
    assert sum(bool(block.sft) for block in blocks) == 22
    # The authors' 662.0 million, less their encoder's 2.37.
    assert sum(p.numel() for p in unet.parameters()) == pytest.approx(659.6e6, abs=0.1e6)


def test_sft_is_at_the_levels_that_the_config_names():
    unet = UNet(UNetConfig(patch=1, widths=(32, 32, 32), sft=(1, 4)), 8)
    assert {block.level for block in (*unet.down, *unet.up) if block.sft} == {1, 4}


def test_deformable_taps_match_torchvisions():
    torch.manual_seed(0)
    hidden, kernel = torch.randn(2, 8, 7, 9), torch.randn(5, 8, 3, 3)
    offsets, masks = 2 * torch.randn(2, 36, 7, 9), torch.rand(2, 18, 7, 9)
    ours = torch.conv2d(deformed(hidden, offsets, masks), kernel.view(5, 72, 1, 1))
    theirs = deform_conv2d(hidden, offsets, kernel, padding=1, mask=masks)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_whole_frames_sit_on_their_truth_as_the_protocols_do(photos):
    source = Photos([photos / "b.png"], scene_side(16 + MARGIN), torch.device("cpu"))
    frames, truth = make_frames(source, (0,), 8, 2)
    assert frames.shape == (8, 2, 4, 16, 16)

    def error(y, x):
        return (frames[:, 0, 3, :-1, :-1] - truth[:, 2, y::8, x::8][:, :15, :15]).square().mean()

    assert min(np.ndindex(8, 8), key=lambda place: error(*place)) == (4, 4)


def test_a_teacher_starts_from_any_image(photos, dataset, tmp_path):
    run("train", "teacher", photos, "-o", tmp_path, *TINY, "--set=widths=[32,32]")
    model = ["--model", tmp_path / "teacher.safetensors"]
    base, cubic = scores(dataset, "--model=shipped", "--steps=0", "--baseline=bicubic")
    start, near, far = scores(dataset, *model, "--tau=0,2,100", "--calls=3")
    assert start["psnr"] == pytest.approx(base["psnr"], abs=0.15)
    assert start["psnr"] > near["psnr"] > far["psnr"] > cubic["psnr"]
    assert (near["steps"], far["steps"], far["tau"]) == (2, 3, 100)

    run("eval", dataset, "--metrics=none", "--baseline=bicubic", "--save", tmp_path / "cubic")
    (row,) = scores(dataset, *model, "--tau=0", "--start", tmp_path / "cubic")
    assert row["psnr"] == pytest.approx(cubic["psnr"], abs=0.1)
    assert "trained up to step 2" in refusal(
        "eval", dataset, *model, "--schedule=linear", "--tau=99"
    )
    assert "holds a teacher" in refusal("export", "onnx", *model, "-o", tmp_path / "bundle")


def test_the_papers_kind_of_teacher_and_base_train_and_score(photos, dataset, tmp_path):
    small = [*TINY, "--set=features=8", "--set=frames=2"]
    run("train", "burstormer", photos, "-o", tmp_path / "base", *small)
    shape = ["patch=2", "widths=[32,32,64]", "attention=[8]", "sft=[8]", "sft_width=8", "blocks=1"]
    options = ["--config", PAPER, *small, *(f"--set={setting}" for setting in shape)]
    run("train", "teacher", photos, "-o", tmp_path / "teacher", *options)
    models = [tmp_path / "base/burstormer.safetensors", tmp_path / "teacher/teacher.safetensors"]
    base, teacher = scores(dataset, *(f"--model={path}" for path in models), "--tau=1")
    assert 18 < base["psnr"] < teacher["psnr"] < 45


def test_a_header_that_claims_a_huge_teacher_is_refused_before_it_is_built(tmp_path):
    teacher = Teacher(TeacherShape(encoder="burstormer", features=8), None)
    teacher.shape = TeacherShape(encoder="burstormer", widths=(4096,) * 8, blocks=8)
    save_checkpoint(teacher, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match="not a usable"):
        read_checkpoint(tmp_path / "a.safetensors", Teacher)
