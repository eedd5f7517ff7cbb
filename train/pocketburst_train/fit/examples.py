"""What a frozen base makes of simulated bursts, for the teacher and the refiner to learn from."""

from typing import NamedTuple

import torch
from torch import Tensor

from pocketburst_train.data.capture import Batch
from pocketburst_train.data.mix import Key, Mix
from pocketburst_train.fit.pool import Pool
from pocketburst_train.model.cells import to_cells
from pocketburst_train.model.encoded import Encoded, encode
from pocketburst_train.model.model import Model

BORDER = 4  # Cells at a crop's edge, where the base sees too little to give its real output.


class Examples(NamedTuple):
    """
    Attributes:
        truth: (N, H, H, 192) camera RGB in [0, 1].
        render: (N, 3, 3) camera RGB to linear sRGB.
        soft: (N,) whether the photo was enlarged first.
    """

    encoded: Encoded
    truth: Tensor
    render: Tensor
    soft: Tensor


def make_examples(base: Model, batch: Batch, is_soft: bool = False) -> Examples:
    truth = to_cells(batch.truth)
    inner = slice(BORDER, truth.shape[1] - BORDER)
    encoded = encode(base, base.merge(batch.inputs), inner, inner)
    soft = torch.full((len(truth),), is_soft, device=truth.device)
    return Examples(encoded, truth[:, inner, inner].contiguous(), batch.render, soft)


class ExamplePool:
    def __init__(self, base: Model, mix: Mix, reuse: int) -> None:
        def make(key: Key) -> list[Tensor]:
            encoded, *rest = make_examples(base, *mix(key))
            return [*(field.clone() for field in encoded), *rest]

        self.pool = Pool(make, mix.count, reuse)

    def draw(self, key: Key) -> Examples:
        *encoded, truth, render, soft = self.pool.draw(key)
        return Examples(Encoded(*encoded), truth, render, soft)
