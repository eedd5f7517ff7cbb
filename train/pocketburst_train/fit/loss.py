"""What training minimises."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.capture import CELL, Batch

MSE_FLOOR = 4e-6  # Keeps flat, clean crops from outweighing the others under the logarithm.


def squared_errors(prediction: Tensor, batch: Batch) -> Tensor:
    """(N, S, S, 192) from the model -> (N, S, S, 3) mean squared error of each cell and colour."""
    count, side = prediction.shape[:2]
    truth = batch.truth.view(count, 3, side, CELL, side, CELL).permute(0, 2, 4, 3, 5, 1)
    errors = F.mse_loss(prediction, truth.reshape(prediction.shape), reduction="none")
    return errors @ (torch.eye(3, device=errors.device).repeat(CELL**2, 1) / CELL**2)


def training_loss(prediction: Tensor, base: Tensor, batch: Batch) -> Tensor:
    """The mean log of each crop's MSE, so that every crop counts by its PSNR.

    Errors in dark pixels and dark colours show most on a display, so bursts from the wide model
    weigh each by the inverse of its level.
    """
    level = F.pixel_unshuffle(base.detach(), 2)[:, [0, 1, 3]].permute(0, 2, 3, 1).relu()
    weight = 1 + batch.perceptual.view(-1, 1, 1, 1) * (0.2 / (level + 0.02) - 1)
    return ((squared_errors(prediction, batch) * weight).mean((1, 2, 3)) + MSE_FLOOR).log().mean()
