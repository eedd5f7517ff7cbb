"""The refiner's steps on training crops, and what the teacher says they should give."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import STEP_PLANS
from pocketburst.kernels.layout import STATE, STATE_RADIUS
from pocketburst_train.diffusion.schedule import sigmas
from pocketburst_train.diffusion.teacher import CONTRASTS, Teacher
from pocketburst_train.model.cells import to_cells, to_planes
from pocketburst_train.model.checkpoint import read_checkpoint
from pocketburst_train.model.encoded import Encoded
from pocketburst_train.model.refiner import (
    FALL,
    FIRST_SIGMA,
    TEXTURE,
    Refiner,
    noise_of,
    noised,
    state_of,
)

LAST_LEVEL = max(STEP_PLANS[max(STEP_PLANS)])
_INNER = slice(STATE_RADIUS, -STATE_RADIUS)


def load_teacher(path: Path, device: torch.device) -> Teacher:
    teacher = read_checkpoint(path, Teacher)
    if not teacher.base:
        raise PocketburstError(f"{path}: is not a teacher with the base's encoder")
    if sigmas(teacher.shape.schedule)[teacher.shape.last_step] * CONTRASTS < FIRST_SIGMA:
        raise PocketburstError(
            f"{path}: was not trained up to the refiner's noise; raise last_step"
        )
    teacher.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return teacher.requires_grad_(False)


def refine(
    refiner: Callable[..., Tensor], encoded: Encoded, last: Tensor, noise: Tensor, level: int
) -> Tensor:
    """One step: from the (N, H, H, 192) change so far and (N, H + 2, H + 2, 16) noise, the next."""
    noisy = noised(state_of(last).float() / TEXTURE, noise.float(), level)
    return refiner(encoded.early, encoded.late, noisy).float()


def sample(
    refiner: Refiner, encoded: Encoded, levels: Sequence[int], generator: torch.Generator
) -> Tensor:
    """The change after a step at each of some levels."""
    change = torch.zeros_like(encoded.root)
    shape = len(change), *encoded.late.shape[2:], STATE
    for level in levels:
        noise = torch.randn(shape, generator=generator, device=change.device)
        change = refine(refiner, encoded, change, noise, level)
    return change


@torch.no_grad()
def consistency_target(
    teacher: Teacher, average: Refiner, encoded: Encoded, last: Tensor, noise: Tensor, level: int
) -> Tensor:
    """Consistency distillation (Song et al. 2023), for a step with (N, H + 2, H + 2, 192) noise.

    The teacher takes the noisy picture one level down its deterministic path, and the averaged
    student goes on from there. From the last level the teacher finishes alone.
    """
    sigma = FIRST_SIGMA * FALL**level
    x = last / TEXTURE + sigma * noise[:, _INNER, _INNER]
    features, told = teacher.condition(encoded).features, x.new_full((len(x),), sigma / CONTRASTS)
    x_0 = to_cells(teacher(features, to_planes(x / CONTRASTS), told)[0]) * CONTRASTS
    if level == LAST_LEVEL:
        return TEXTURE * x_0
    # A DDIM step keeps the noise that the teacher infers. The rim, unseen by it, keeps its own.
    kept = noise.clone()
    kept[:, _INNER, _INNER] = (x - x_0) / sigma
    return refine(average, encoded, TEXTURE * x_0, noise_of(kept), level + 1)
