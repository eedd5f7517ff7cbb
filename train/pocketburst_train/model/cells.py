"""Pictures as the networks hold them, with each cell's 3 x 8 x 8 values in one vector."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.model.network import MAX_ZOOM


def to_planes(cells: Tensor) -> Tensor:
    """(N, H, W, 192) -> (N, 3, 8H, 8W)."""
    return F.pixel_shuffle(cells.permute(0, 3, 1, 2).contiguous(), MAX_ZOOM)


def to_cells(planes: Tensor) -> Tensor:
    """The inverse of `to_planes`."""
    return F.pixel_unshuffle(planes, MAX_ZOOM).permute(0, 2, 3, 1).contiguous()


def recoloured(matrices: Tensor, planes: Tensor) -> Tensor:
    """(N, 3, 3) colour matrices applied to (N, 3, H, W) linear RGB."""
    if torch.compiler.is_compiling():  # The compiler fuses sums, but never a matrix product.
        return (matrices[..., None, None] * planes[:, None]).sum(2)
    return (matrices @ planes.flatten(2)).view(planes.shape)
