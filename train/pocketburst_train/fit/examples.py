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
        guided: The `early` and `late` maps of a model to imitate, if there is one.
    """

    encoded: Encoded
    truth: Tensor
    render: Tensor
    soft: Tensor
    guided: tuple[Tensor, ...] = ()


def make_examples(
    base: Model, batch: Batch, is_soft: bool = False, guide: Model | None = None
) -> Examples:
    truth = to_cells(batch.truth)
    inner = slice(BORDER, truth.shape[1] - BORDER)
    merged = base.merge(batch.inputs)
    encoded = encode(base, merged, inner, inner)
    guided = encode(guide, merged, inner, inner)[:2] if guide else ()
    soft = torch.full((len(truth),), is_soft, device=truth.device)
    return Examples(encoded, truth[:, inner, inner].contiguous(), batch.render, soft, guided)


class ExamplePool:
    def __init__(self, base: Model, mix: Mix, reuse: int, guide: Model | None = None) -> None:
        def make(key: Key) -> list[Tensor]:
            encoded, *rest, guided = make_examples(base, mix(key), mix.order(key).is_soft, guide)
            return [*rest, *(field.clone() for field in (*encoded, *guided))]

        self.pool = Pool(make, mix.count, reuse)

    def draw(self, key: Key) -> Examples:
        truth, render, soft, *maps = self.pool.draw(key)
        own = len(Encoded._fields)
        return Examples(Encoded(*maps[:own]), truth, render, soft, tuple(maps[own:]))
