"""The network's output, the base and the spread -> linear camera RGB."""

import os

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst_train.model.network import MAX_ZOOM

SMOOTH = int(os.environ.get("SMOOTH", 0))


def reduce_zoom(rows: Tensor, zoom: int) -> Tensor:
    """Averages the leading (3 * 8 * 8) axis, ordered (colour, y, x), down to (3 * zoom * zoom)."""
    factor = MAX_ZOOM // zoom
    boxes = rows.reshape(3, zoom, factor, zoom, factor, -1).mean((2, 4))
    return boxes.reshape(3 * zoom * zoom, *rows.shape[1:])


def _bilinear() -> Tensor:
    """(192, 4, 3, 3) weights from the four sites of 3x3 cells to the middle cell's RGB pixels."""
    pixels = (torch.arange(MAX_ZOOM) + 0.5) / MAX_ZOOM - 0.5
    sites = torch.arange(-1, 2) + torch.tensor([[-0.25], [0.25]])
    tent = (1 - (pixels[:, None, None] - sites).abs()).clamp(min=0)
    colours = torch.tensor([[[1, 0], [0, 0]], [[0, 0.5], [0.5, 0]], [[0, 0], [0, 1]]])
    return torch.einsum("cab,yai,xbj->cyxabij", colours, tent, tent).reshape(-1, 4, 3, 3)


class Compose(nn.Module):
    def __init__(self, zoom: int = MAX_ZOOM) -> None:
        super().__init__()
        self.register_buffer("up", reduce_zoom(_bilinear(), zoom), persistent=False)

    def forward(self, detail, base, spread):
        def near(mosaic):
            p = F.pad(F.pixel_unshuffle(mosaic, 2), (1,) * 4, mode="replicate")
            n = p.shape[-1] - 2
            return (
                torch.stack([p[..., i : i + n, j : j + n] for i in range(3) for j in range(3)], 2)
                .flatten(1, 2)
                .flatten(2)
                .mT.contiguous()
            )

        up = self.up.flatten(1).T
        N = len(base)
        col = torch.tensor([[1, 0, 0], [0, 0.5, 0], [0, 0.5, 0], [0, 0, 1.0]])
        cell = lambda m: F.pixel_unshuffle(m, 2).flatten(2).mT @ col
        b = (near(base) @ up).view(N, -1, 3, 64)
        s = (near(spread) @ up).view(b.shape) if SMOOTH else cell(spread)[..., None]
        return torch.addcmul(b, s, detail.permute(0, 2, 3, 1).reshape(b.shape)), cell(base)
