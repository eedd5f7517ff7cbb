"""Bilinear demosaicing to the output's size, as the `develop` kernel does for the merge's maps."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.model.network import MAX_ZOOM, trimmed


@cache
def _weights(device: torch.device) -> Tensor:
    """(36, 192) from 3x3 cells of a mosaic to the middle cell's 3 x 8 x 8 values."""
    pixels = (torch.arange(MAX_ZOOM, device=device) + 0.5) / MAX_ZOOM - 0.5
    sites = pixels.new_tensor([[-1.25, -0.25, 0.75], [-0.75, 0.25, 1.25]])
    tent = (1 - (pixels[:, None, None] - sites).abs()).clamp(min=0)
    colours = pixels.new_tensor([[[1, 0], [0, 0]], [[0, 0.5], [0.5, 0]], [[0, 0], [0, 1]]])
    weights = torch.einsum("cab,yai,xbj->cyxiajb", colours, tent, tent)
    return weights.reshape(-1, 36).T.contiguous()


def enlarge(mosaics: Tensor, border: int = 0) -> Tensor:
    """(N, 1, 2H, 2W) RGGB -> (N, H, W, 192) RGB by cells, mirrored at the edges, less a border."""
    padded = trimmed(F.pad(mosaics, (2, 2, 2, 2), "reflect"), 2 * border)
    around = padded[:, 0].unfold(1, 6, 2).unfold(2, 6, 2)
    return around.flatten(3) @ _weights(mosaics.device)
