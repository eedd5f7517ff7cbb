"""Scores and pictures on the held-out photos."""

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.loss import squared_errors
from pocketburst_train.model.develop import to_image
from pocketburst_train.model.model import Model

CELLS, BORDER = 32, 4
BATCHES, BURSTS = 4, 8
# Name -> share of wide bursts, and frames. Motion and noise are the simulation's, not estimated.
SETS = {"protocol_8": (0, 8), "protocol_1": (0, 1), "wide_8": (1, 8)}


def _sheet(rows: list[Tensor]) -> Tensor:
    """Rows of (N, 3, H, W) camera RGB -> one (3, rows * H, N * W) picture for the eye."""
    white = rows[-1].mean((2, 3), keepdim=True) * 4 + 1e-4
    return torch.cat([torch.cat(list(row / white), -1) for row in rows], -2).clamp(0, 1) ** 0.45


@torch.no_grad()
def validate(model: Model, photos: Photos, writer: SummaryWriter, step: int) -> dict[str, float]:
    """Mean PSNR of each set. The pictures show one noisy frame, the result and the truth."""
    scores = {}
    for name, (wide_share, frames) in SETS.items():
        errors = []
        for index in range(BATCHES):
            batch = make_batch(photos, (index,), BURSTS, wide_share, frames)
            prediction, _ = model(*batch.inputs)
            inner = squared_errors(prediction, batch)[:, BORDER:-BORDER, BORDER:-BORDER]
            errors.append(inner.mean((1, 2, 3)))
        scores[name] = -10 * (torch.cat(errors) + 1e-10).log10().mean().item()
        planes = torch.nn.functional.pixel_unshuffle(batch.reference[:, None], 2)
        single = torch.nn.functional.interpolate(planes[:, [0, 1, 3], 1:-1, 1:-1], scale_factor=8)
        result = torch.stack([to_image(cells[None]) for cells in prediction]).permute(0, 3, 1, 2)
        writer.add_scalar(f"psnr/{name}", scores[name], step)
        writer.add_image(name, _sheet([single, result, batch.truth]), step)
    writer.flush()
    return scores
