"""What training computes in PyTorch, for the sake of gradients, is held to the kernels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from skimage import data

from pocketburst.burst.frame import Frame, Noise, Rect
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import LEVEL_FILL, NOISY_CHANNELS, RULE_SIZE, SAMPLE_UNIT, STATE
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.merge import FLOATS
from pocketburst.pipeline.prepare import prepare
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.defects import cut_off
from pocketburst_train.data.gathered import from_window
from pocketburst_train.data.photos import Photos
from pocketburst_train.data.sensors import picture_batch, quad_batch
from pocketburst_train.model.merge import Merge
from pocketburst_train.model.model import load_checkpoint
from pocketburst_train.model.network import NetworkConfig
from pocketburst_train.model.refiner import noised
from pocketburst_train.model.reject import Reject
from scenes import burst_of, merged, scene


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    Image.fromarray(data.astronaut()).save(path := tmp_path_factory.mktemp("photos") / "a.png")
    return Photos([path], scene_side(24), torch.device("cpu"))


@pytest.mark.parametrize(
    ("frames", "grid", "coarse_blurs"), [(8, 4, 3), (1, 4, 3), (5, 3, 2), (32, 5, 3), (2, 1, 2)]
)
def test_the_differentiable_merge_is_the_kernels(photos, frames, grid, coarse_blurs):
    """On bursts with moving objects, frame edges and clipping, cut so that they are not square."""
    merge = Merge(NetworkConfig(grid=grid, coarse_blurs=coarse_blurs))
    merge.reject = load_checkpoint().merge.reject
    bursts = make_batch(photos, (frames,), 12, 0.75, frames).inputs
    bursts = bursts._replace(
        samples=bursts.samples[:, :, :32],
        valid=bursts.valid[:, :, :32],
        offsets=bursts.offsets[:, :, :2],
    )
    kernels, twin = merge(bursts), merge(bursts, differentiable=True)
    assert twin.features.requires_grad and not kernels.features.requires_grad
    # The kernels round the samples to 16 bits, which shows where the contrast is only faint noise.
    errors = (twin.features - kernels.features).abs()
    code = F.max_pool2d(1 / (SAMPLE_UNIT * kernels.contrast), 2).movedim(1, 3)
    assert (errors < 0.02 + code).all() and errors.mean((0, 1, 2)).max() < 1e-3
    torch.testing.assert_close(twin.lowpass, kernels.lowpass, atol=2e-4, rtol=0)
    torch.testing.assert_close(twin.contrast, kernels.contrast, atol=0.5 / SAMPLE_UNIT, rtol=0.02)


@pytest.mark.parametrize("shoot", [quad_batch, picture_batch])
def test_other_sensors_train_on_parts_that_agree_with_their_truth(photos, shoot):
    rng = np.random.default_rng(0)
    batch, model = shoot(photos.crops(rng, 4), 5, rng), load_checkpoint()
    assert batch.inputs.parts == 4 and batch.weights.shape == (4, 5)
    kernels, twin = model.merge(batch.inputs), model.merge(batch.inputs, differentiable=True)
    assert (twin.features - kernels.features).abs().mean() < 1e-3
    prediction, _ = model(batch.inputs)

    def error(x, y):
        return (prediction - batch.truth.roll((y, x), (2, 3)))[..., 16:-16, 16:-16].square().mean()

    assert error(0, 0) < min(error(1, 0), error(-1, 0), error(0, 1), error(0, -1), 0.01)


@pytest.mark.parametrize("counts", [1, 4, 12])
def test_training_fills_samples_cut_off_at_black_as_the_host_does(counts):
    read = (counts / 1023) ** 2
    rng = np.random.default_rng(0)
    mosaic = rng.normal(0.5, counts, (64, 64)).round().clip(0).astype(np.uint16)
    frame = Frame(mosaic, "RGGB", np.array(0.0), 1023, noise=Noise(1e-4, read))
    burst = prepare([frame])
    filled = cut_off(torch.zeros(1, 1, 2, 2), np.zeros(1), 1 / 1023, burst.noise.array[1, 1:2])
    assert 1023 * filled.mean() == pytest.approx(burst.levels.array[LEVEL_FILL], rel=0.01)
    assert filled.mean() < 0


def test_a_rule_survives_its_flat_form():
    flat = np.random.default_rng(0).random(RULE_SIZE, np.float32)
    assert np.array_equal(Reject.of(flat).flat(), flat)


def test_the_picture_that_training_scores_is_the_one_that_enhance_develops():
    burst, model = burst_of(scene(96, 64), 4), load_checkpoint()
    developed = merged(burst, scale=4, steps=0, correct=False, model=EagerBundle(model))
    area = Rect(-2, -2, 10, 8)
    with torch.no_grad():
        light, _ = model(from_window(prepare(burst.frames, area).window(area)))
    picture = light[0, :, 128:-128, 128:-128].permute(1, 2, 0).clamp(0, 1)
    np.testing.assert_allclose(picture, developed, atol=1 / 65535)


@pytest.mark.parametrize("level", range(4))
def test_the_refiner_is_trained_on_the_noisy_state_that_the_kernel_makes(level):
    def kernel(state, as_unit_noise):
        noisy, port = Buffer.empty((7, 9, NOISY_CHANNELS), -1, -1, 0), records.port(FLOATS)
        run(
            "add_noise_f32",
            Buffer(state[0].numpy()),
            port,
            port,
            0,
            0,
            3,
            level,
            as_unit_noise,
            noisy,
        )
        return torch.tensor(noisy.array[None])

    state = torch.randn(1, 5, 7, STATE, generator=torch.Generator().manual_seed(0)) * (level > 0)
    noise = kernel(state * 0, True)[..., :STATE]
    assert noise.std() == pytest.approx(1, abs=0.1)
    wanted = F.pad(noised(state, noise, level), (0, NOISY_CHANNELS - STATE - 1))
    torch.testing.assert_close(kernel(state, False), wanted)
