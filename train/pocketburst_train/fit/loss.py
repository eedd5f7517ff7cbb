"""What training minimises."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.capture import CELL, Batch
from pocketburst_train.model.cells import recoloured
from pocketburst_train.model.network import trimmed

MSE_FLOOR = 4e-6  # Keeps flat, clean crops from outweighing the others under the logarithm.
DISPLAY_TOE = 0.01  # Below this level a display shows errors no more clearly.


class Target(NamedTuple):
    """The fields of a `Batch` that the loss reads.

    Attributes:
        floor: (N, S, S, 3) squared errors that a picture equal to `truth` would still have.
    """

    truth: Tensor
    display: Tensor
    perceptual: Tensor
    floor: Tensor

    @classmethod
    def of(cls, batch: Batch, border: int = 0) -> Self:
        """Without so many cells at each side."""
        truth = trimmed(batch.truth, CELL * border).contiguous()
        cells = truth.shape[-1] // CELL
        floor = truth.new_zeros(len(truth), cells, cells, 3)
        return cls(truth, batch.display, batch.perceptual, floor)

    def toward(self, picture: Tensor, share: float) -> Self:
        """Knowledge distillation, from a larger network's (N, 3, 8S, 8S) camera RGB.

        Most of a picture's error is detail that no network could know, and in the gradient that is
        only noise. The larger network's picture lacks it. The floor stands in for it, so that
        crops keep the weights that the truth would give them.
        """
        floor = squared_errors(picture, self) * (1 - (1 - share) ** 2)
        return self._replace(truth=self.truth.lerp(picture, share), floor=floor)


def squared_errors(prediction: Tensor, batch: Batch | Target) -> Tensor:
    """(N, 3, 8S, 8S) camera RGB -> (N, S, S, 3) mean squared error of each cell, by colour."""
    errors = recoloured(batch.display, prediction - batch.truth).square()
    rows = errors.unflatten(2, (-1, CELL)).mean(3)
    return rows.unflatten(3, (-1, CELL)).mean(4).permute(0, 2, 3, 1)


def training_loss(prediction: Tensor, lowpass: Tensor, batch: Target) -> Tensor:
    """The mean log of each crop's squared error, so that every crop counts by its PSNR.

    Bursts from the wide model are judged as an eye would: in display colours, with dark ones
    weighing more, and by the root of each cell's error, so that a faint pattern in a smooth
    area is not outweighed by the edge beside it.
    """
    errors = squared_errors(prediction, batch) + batch.floor
    red, green, _, blue = F.pixel_unshuffle(lowpass.detach(), 2).unbind(1)
    level = recoloured(batch.display, torch.stack([red, green, blue], 1)).permute(0, 2, 3, 1).relu()
    level = level + 0.1 * level.mean(-1, keepdim=True) + DISPLAY_TOE
    seen = ((errors * 0.2 / level).mean(-1) + MSE_FLOOR).sqrt().mean((1, 2)) ** 2
    return torch.lerp(errors.mean((1, 2, 3)) + MSE_FLOOR, seen, batch.perceptual).log().mean()
