"""Bursts that a frozen base has encoded, each used for several steps, since making one is slow."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.drawings import Drawings
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.model.cells import to_cells
from pocketburst_train.model.encoded import Encoded, encode
from pocketburst_train.model.model import Model

BORDER = 4  # Cells at a crop's edge, where the base sees too little to give its real output.
REUSE, RECENT = 4, 64  # A step draws from this many batches, of which one is new every REUSE steps.
SOFT_SHARE, SOFT_ZOOMS = 0.5, (1.25, 1.8)
DRAWN_SHARE = 0.07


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


def make_examples(
    base: Model,
    photos: Photos,
    key: tuple[int, ...],
    count: int,
    wide_share: float,
    frames: int | None = None,
    zoom: float = 1.0,
    others: tuple[float, float] = (0.0, 0.0),
) -> Examples:
    """With a `zoom`, all are by the protocol, since the wide model has lenses of its own."""
    wide_share, others = (wide_share, others) if zoom == 1 else (0, (0, 0))
    batch = make_batch(photos, key, count, wide_share, frames, zoom, others)
    truth = to_cells(batch.truth)
    inner = slice(BORDER, truth.shape[1] - BORDER)
    encoded = encode(base, base.merge(batch.inputs), inner, inner)
    soft = torch.full((count,), zoom > 1, device=truth.device)
    return Examples(encoded, truth[:, inner, inner], batch.render, soft)


class Pool:
    """Its draws depend only on their key, so a resumed run sees the same data."""

    def __init__(self, base: Model, photos: Photos, config: RunConfig) -> None:
        @lru_cache(RECENT * 2)
        def batch(*key: int) -> tuple[Tensor, ...]:
            rng = np.random.default_rng((*key, 1))
            zoom = rng.uniform(*SOFT_ZOOMS) if rng.random() < SOFT_SHARE else 1.0
            scenes = Drawings(photos) if rng.random() < DRAWN_SHARE else photos
            made = make_examples(
                base, scenes, key, config.batch, config.wide_share, None, zoom, config.other_shares
            )
            return *made.encoded, made.truth.contiguous(), made.render, made.soft

        self.batch, self.count = batch, config.batch

    def draw(self, key: tuple[int, ...]) -> Examples:
        *stream, step = key
        rng, newest = np.random.default_rng((*key, 2)), step // REUSE
        sources = [newest - int(rng.integers(min(newest + 1, RECENT))) for _ in range(self.count)]
        rows = [
            [field[row : row + 1] for field in self.batch(*stream, source)]
            for row, source in enumerate(sources)
        ]
        *encoded, truth, render, soft = (torch.cat(field) for field in zip(*rows, strict=True))
        return Examples(Encoded(*encoded), truth, render, soft)
