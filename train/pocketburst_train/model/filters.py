"""Filters on mosaics that keep the four colour sites apart."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.kernels.layout import BLOCK_PIXELS

Taps = Sequence[float]  # An odd number of them, one cell apart.

SAME = (1.0,)
BLUR = (0.25, 0.5, 0.25)
SLOPE = (-0.5, 0.0, 0.5)  # The change for each cell.


def chained(first: Taps, *others: Taps) -> Taps:
    """One filter that does what several do in turn."""
    if not others:
        return first
    rest = chained(*others)
    taps = [0.0] * (len(first) + len(rest) - 1)
    for i, a in enumerate(first):
        for j, b in enumerate(rest):
            taps[i + j] += a * b
    return taps


class Filters(nn.Module):
    """Several separable filters at once.

    The 16 pixels across a block are taken as channels, which makes each filter two convolutions
    that fill a vector unit. On one channel they would be several times slower.
    """

    across: Tensor
    down: Tensor

    def __init__(self, *filters: tuple[Taps, Taps]) -> None:
        """Each filter is its taps across, then down."""
        super().__init__()
        self.radius = max(len(taps) for pair in filters for taps in pair) // 2
        across, down = (
            torch.stack([F.pad(torch.tensor(t), [self.radius - len(t) // 2] * 2) for t in side])
            for side in zip(*filters, strict=True)
        )
        pixels = torch.eye(2 * BLOCK_PIXELS)[:BLOCK_PIXELS]
        shifts = torch.stack([pixels.roll(2 * tap, 1) for tap in range(2 * self.radius + 1)])
        bands = torch.einsum("ft,toi->foi", across, shifts).reshape(-1, 1, 2, BLOCK_PIXELS)
        self.register_buffer("across", bands.permute(0, 3, 1, 2).contiguous(), persistent=False)
        down = down.repeat_interleave(BLOCK_PIXELS, 0)[:, None, :, None]
        self.register_buffer("down", down, persistent=False)

    def forward(self, mosaics: Tensor) -> Tensor:
        """(N, 1, H, H) with `radius` more cells all round -> (N, blocks, filters, 256)."""
        count, _, rows, _ = mosaics.shape
        side = rows // BLOCK_PIXELS
        runs = F.pad(mosaics, (0, BLOCK_PIXELS - 4 * self.radius))
        runs = runs.reshape(count, rows, side + 1, BLOCK_PIXELS).permute(0, 3, 1, 2)
        runs = F.conv2d(runs, self.across)
        runs = F.conv2d(runs, self.down, dilation=(2, 1), groups=len(self.down))
        runs = runs.permute(0, 2, 3, 1).reshape(count * side, BLOCK_PIXELS, -1, BLOCK_PIXELS)
        return runs.transpose(1, 2).reshape(count, side * side, -1, BLOCK_PIXELS**2)
