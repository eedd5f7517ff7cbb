"""The stage that trains the teacher, on steps 1 to `last_step` only."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import on_device
from pocketburst_train.data.frames import MARGIN, make_frames
from pocketburst_train.diffusion.schedule import reverse, sigmas, step_log_variance, step_mean
from pocketburst_train.diffusion.teacher import Teacher, TeacherShape
from pocketburst_train.fit.config import Rules, RunConfig
from pocketburst_train.fit.examples import BORDER, ExamplePool, make_examples
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.fit.stage import VALIDATION_CELLS, Stage, seeded
from pocketburst_train.model.cells import to_planes
from pocketburst_train.model.encoded import Encoded
from pocketburst_train.model.model import load_checkpoint
from pocketburst_train.model.network import MAX_ZOOM


@dataclass(frozen=True)
class TeacherConfig(RunConfig, TeacherShape):
    minutes: float = 9.0
    batch: int = 6
    crop: int = 16
    wide_share: float = 0.25
    soft_share: float = 0.5
    drawn_share: float = 0.07
    reuse: int = 4
    learning_rate: float = 2e-3
    ema: float = 0.995

    def rules(self) -> Rules:
        rules = dict(super().rules())
        if MAX_ZOOM * self.crop % self.levels[-1]:
            rules["crop"] = False, f"a multiple of {self.levels[-1] // MAX_ZOOM} for these widths"
        return rules


def denoising_loss(
    teacher: Teacher, features: Tensor, image: Tensor, steps: NDArray[np.int64], noise: Tensor
) -> Tensor:
    """The squared error of the network's own output, plus the variational term in bits."""
    levels = sigmas(teacher.shape.schedule).numpy()[np.stack([steps, steps - 1])]
    sigma, lower = on_device(levels, image.device)[..., None, None, None]
    x = image + sigma * noise
    x_0, share = teacher(features, x, sigma.flatten())
    loss = ((x_0 - image) / teacher.gains(sigma)[2]).square().mean()
    if share is None:
        return loss
    # The last step adds no noise, so it has no variance to learn.
    counts, lower = lower > 0, torch.where(lower > 0, lower, sigma / 2)
    true, told = step_log_variance(sigma, lower), step_log_variance(sigma, lower, share)
    miss = step_mean(x, x_0.detach(), sigma, lower) - step_mean(x, image, sigma, lower)
    divergence = (told - true + (true.exp() + miss**2) / told.exp() - 1) / 2
    return loss + (divergence * counts).mean() / math.log(2)


class TeacherStage(Stage[TeacherConfig, Teacher]):
    file, kind, trains = "teacher.safetensors", TeacherConfig, Teacher

    def __init__(self, config: TeacherConfig, device: torch.device, model: Path | None) -> None:
        """`model` is the checkpoint that the base's encoder is taken from."""
        super().__init__(config, device)
        self.base = model

    def scene_cells(self) -> int:
        return self.config.crop + (2 * BORDER if self.config.encoder == "base" else MARGIN)

    def validation_cells(self) -> int:
        step = max(self.config.levels[-1] // MAX_ZOOM, 8)
        return self.scene_cells() - self.config.crop + max(VALIDATION_CELLS, step)

    @classmethod
    def shape_of(cls, model: Teacher) -> dict[str, Any]:
        return asdict(model.shape)

    def build(self, start: Teacher | None) -> Teacher:
        base = None
        if self.config.encoder != "base" and self.base:
            raise PocketburstError("--model is for the base's encoder, not for the burstormer")
        if self.config.encoder == "base" and not start:
            base = load_checkpoint(self.base)
            base.refiner, base.ranges = None, {}
        own = start and start.base
        if own and self.base and not own.has_base_of(load_checkpoint(self.base)):
            raise PocketburstError(f"{self.base}: is not this teacher's base; start a new run")
        self.teacher = start or Teacher(self.config.shape(TeacherShape), base)
        return self.teacher

    @cached_property
    def pool(self) -> ExamplePool:
        assert self.teacher.base
        return ExamplePool(self.teacher.base, self.mix, self.config.reuse)

    def loss(self, model: Teacher, average: Teacher, key: tuple[int, ...]) -> Tensor:
        burst: Encoded | Tensor
        if model.base:
            burst, cells, *_ = self.pool.draw(key)
            truth = to_planes(cells)
        else:
            burst, truth = make_frames(self.photos, key, self.config.batch, self.config.frames)
        steps = np.random.default_rng(key).integers(1, self.config.last_step + 1, len(truth))
        noise = torch.randn(truth.shape, generator=seeded(key, self.device), device=self.device)
        with self.autocast():
            features, image, _ = model.condition(burst)
            return denoising_loss(model, features, image(truth), steps, noise)

    def validate(self, model: Teacher) -> Iterator[tuple[str, float | Tensor]]:
        """The loss at three steps, and a sample from the truth noised to the middle one."""
        burst: Encoded | Tensor
        if model.base:
            burst, cells, *_ = make_examples(model.base, make_batch(self.held_out, (0,), 4, 0, 8))
            truth = to_planes(cells)
        else:
            burst, truth = make_frames(self.held_out, (0,), 4, self.config.frames)
        generator, last = seeded((0,), self.device), self.config.last_step
        noise = torch.randn(truth.shape, generator=generator, device=self.device)
        with self.autocast():
            features, image, light = model.condition(burst)
            for step in sorted({1, -(-last // 2), last}):
                steps = np.full(len(truth), step)
                loss = denoising_loss(model, features, image(truth), steps, noise)
                yield f"loss/step_{step}", loss.item()
            denoise, schedule = partial(model, features), self.config.schedule
            sample = reverse(denoise, image(truth), schedule, -(-last // 2), "ddpm", 4, generator)
        yield "pictures", sheet([light(sample), truth])
