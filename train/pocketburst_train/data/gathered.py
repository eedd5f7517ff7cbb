"""Aligned samples as the merge takes them in training, whether simulated or real."""

from typing import NamedTuple

import torch
from torch import Tensor

from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
    PLACEMENT_OFFSET_X,
    PLACEMENT_OFFSET_Y,
    SAMPLE_UNIT,
)
from pocketburst.pipeline.merge import Window

MIN_PEDESTAL = 0.003
OFFSET_FIELDS = [PLACEMENT_OFFSET_X, PLACEMENT_OFFSET_Y]


class Gathered(NamedTuple):
    """N windows of H x W pixels, in whole blocks, from F frames with the reference first.

    Frames that are not Bayer mosaics come in P parts, as in `Window`. Then all but the weights have
    P * F in place of F.

    Attributes:
        samples: (N, F, H, W) RGGB, linear, with black at 0 and the reference's white at 1. Each
            block holds the frame's nearest samples, which are never resampled.
        valid: Like `samples`: 0 where one is clipped or outside its frame, else 1.
        offsets: (N, F, H / 16, W / 16, 2) x and y of the samples from their cells, in [-0.5, 0.5].
        weights: (N, F) inverse noise variance relative to the reference's; 0 for no frame.
        noise: (N, 2, 3) the reference's shot and read variance for R, G and B.
    """

    samples: Tensor
    valid: Tensor
    offsets: Tensor
    weights: Tensor
    noise: Tensor

    @property
    def parts(self) -> int:
        return self.samples.shape[1] // self.weights.shape[1]


def pedestal_of(noise: Tensor) -> Tensor:
    """(N, 2, 3) noise -> (N, 1, 1, 1) light added before a square root, to keep noise above 0."""
    return (MIN_PEDESTAL + 2 * noise[:, 0, 1] + 3 * noise[:, 1, 1].sqrt()).view(-1, 1, 1, 1)


def from_window(window: Window) -> Gathered:
    """A batch of one, from what the host has gathered of a real burst."""
    top, left = (-start for start in window.samples.origin[-2:])
    codes = torch.tensor(window.samples.array[None, :, top:, left:].astype("f"))
    codes = codes[:, :, : window.rows * BLOCK_PIXELS, : window.columns * BLOCK_PIXELS]
    top, left = (-start for start in window.placement.origin[-2:])
    offsets = torch.tensor(window.placement.array[None, :, OFFSET_FIELDS, top:, left:])
    offsets = offsets[..., : window.rows, : window.columns].movedim(2, -1)
    weights, noise = (torch.tensor(x.array[None]) for x in (window.weights, window.noise))
    samples = (codes / SAMPLE_UNIT).square() - pedestal_of(noise)
    return Gathered(samples, (codes > 0).float(), offsets, weights, noise)
