"""Mosaics as images and as blocks, and filters that keep the four colour sites apart."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.kernels.layout import BLOCK_PIXELS

REFERENCE_MARGIN = 1


def to_blocks(mosaics: Tensor) -> Tensor:
    """(N, C, H, H) -> (N, blocks, C, 256), blocks and their pixels both row by row."""
    count, channels, side, _ = mosaics.shape
    across = side // BLOCK_PIXELS
    # Two steps of rank 4, since the mobile runtimes do not take more axes.
    rows = mosaics.reshape(count, channels, across, BLOCK_PIXELS * side).transpose(1, 2)
    blocks = rows.reshape(count * across, channels * BLOCK_PIXELS, across, BLOCK_PIXELS).transpose(
        1, 2
    )
    return blocks.reshape(count, across * across, channels, BLOCK_PIXELS * BLOCK_PIXELS)


def from_blocks(blocks: Tensor) -> Tensor:
    """The inverse of `to_blocks`."""
    count, total, channels, _ = blocks.shape
    across = round(total**0.5)
    rows = blocks.reshape(count * across, across, channels * BLOCK_PIXELS, BLOCK_PIXELS).transpose(
        1, 2
    )
    mosaics = rows.reshape(count, across, channels, BLOCK_PIXELS * across * BLOCK_PIXELS).transpose(
        1, 2
    )
    return mosaics.reshape(count, channels, across * BLOCK_PIXELS, across * BLOCK_PIXELS)


def trim(mosaics: Tensor, cells: int) -> Tensor:
    return mosaics[..., 2 * cells : -2 * cells, 2 * cells : -2 * cells] if cells else mosaics


def window_blocks(reference: Tensor) -> Tensor:
    """(N, H + 4, H + 4) window of the reference -> (N, blocks, 256)."""
    return to_blocks(trim(reference[:, None], REFERENCE_MARGIN))[:, :, 0]


def extend(mosaics: Tensor, cells: int) -> Tensor:
    """Mirrors (N, C, H, W) outwards; every pixel keeps its colour."""
    return F.pad(mosaics, (2 * cells,) * 4, mode="reflect")


def site_masks() -> Tensor:
    """(4, 256) 1 where a block's pixel is R, G on red rows, G on blue rows, B."""
    pixel = torch.arange(BLOCK_PIXELS * BLOCK_PIXELS)
    return F.one_hot(pixel // BLOCK_PIXELS % 2 * 2 + pixel % 2).T.float().contiguous()
