"""Keeps a refiner working while its base is fine-tuned.

The refiner reads the base's hidden maps, which fine-tuning moves. So it is trained along, to go on
giving the change that it gave at the start of the run.
"""

import torch
from torch import Tensor

from pocketburst.kernels.layout import NOISE_LEVELS, STATE, STATE_RADIUS
from pocketburst_train.model.model import Model
from pocketburst_train.model.refiner import TEXTURE, noised, state_of

FOLLOWED = 4  # One in so many of a batch's bursts.


def following_loss(
    model: Model, start: Model, features: Tensor, step: int, generator: torch.Generator
) -> Tensor:
    """The squared difference of the two refiners' changes, for (N, H, W, C) features.

    Every second step trains the first level of noise, and the others take turns at the rest.
    """
    assert model.refiner and start.refiner
    features = features[::FOLLOWED]
    count, height, width, _ = features.shape
    noise = torch.randn(2, count, height, width, STATE, generator=generator, device=features.device)
    with torch.no_grad():
        maps, first_maps = (each.network.encode(features) for each in (model, start))
        state = torch.zeros_like(noise[0, :, 2 * STATE_RADIUS :, 2 * STATE_RADIUS :])
        noisy = noised(state, noise[0], 0)
        if step % 2:
            state = state_of(start.refiner(*first_maps, noisy)).float() / TEXTURE
            noisy = noised(state, noise[1], 1 + step // 2 % (NOISE_LEVELS - 1))
        wanted = start.refiner(*first_maps, noisy)
    return (model.refiner(*maps, noisy) - wanted).float().square().mean()
