"""What training minimises."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.capture import CELL, Batch

MSE_FLOOR = 4e-6  # Keeps flat, clean crops from outweighing the others under the logarithm.
DISPLAY_TOE = 0.01  # Below this level a display shows errors no more clearly.


def squared_errors(prediction: Tensor, batch: Batch) -> Tensor:
    """(N, S, S, 192) from the model -> (N, S, S, 3) mean squared error of each cell, by colour."""
    count, side = prediction.shape[:2]
    truth = batch.truth.view(count, 3, side, CELL, side, CELL).permute(0, 2, 4, 3, 5, 1)
    errors = prediction - truth.reshape(prediction.shape)
    # A row of a cell at a time, since a product only three wide wastes the vector unit.
    row = torch.eye(CELL, device=errors.device)
    errors = errors.reshape(count, -1, 3 * CELL) @ torch.kron(
        row[None], batch.display.mT.contiguous()
    )
    mean = torch.eye(3, device=errors.device).repeat(CELL**2, 1) / CELL**2
    return (errors * errors).view(prediction.shape) @ mean


def training_loss(prediction: Tensor, base: Tensor, batch: Batch) -> Tensor:
    """The mean log of each crop's squared error, so that every crop counts by its PSNR.

    Bursts from the wide model are judged as an eye would: in display colours, with dark ones
    weighing more, and by the root of each cell's error, so that a faint pattern in a smooth
    area is not outweighed by the edge beside it.
    """
    errors = squared_errors(prediction, batch)
    level = F.pixel_unshuffle(base.detach(), 2)[:, [0, 1, 3]].permute(0, 2, 3, 1)
    level = (level @ batch.display.mT[:, None]).relu()
    level = level + 0.1 * level.mean(-1, keepdim=True) + DISPLAY_TOE
    seen = ((errors * 0.2 / level).mean(-1) + MSE_FLOOR).sqrt().mean((1, 2)) ** 2
    return torch.lerp(errors.mean((1, 2, 3)) + MSE_FLOOR, seen, batch.perceptual).log().mean()
