"""The merge in PyTorch, for the gradients of the rejection rule and for training on a GPU.

The kernels define the merge, and a test holds this copy to them. Like them, it works on the square
root of light plus a pedestal, and mirrors the window at its edges.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.kernels.layout import BLOCK_CELLS, BLOCK_PIXELS, GROUP_POINTS, SAMPLE_UNIT
from pocketburst_train.data.gathered import Gathered, pedestal_of
from pocketburst_train.model.network import NetworkConfig
from pocketburst_train.model.reject import Reject

MIN_VARIANCE = 2**-22  # Of a root: the shot noise of a well of a million electrons.
SPLAT_SIGMA = 0.46  # In steps of the grid.
PRIOR_WEIGHT = 0.06  # A grid point with less weight than this falls back to the blurred mosaic.
SAMPLED_ROWS = [1, 6, 9, 14]  # These rows stand for a block's trust in the coverage.


class MergedBatch(NamedTuple):
    """What the merge makes of N windows of H x W cells.

    Attributes:
        features: (N, H, W, C) without units, within about +-5.
        lowpass: (N, 1, 2H, 2W) blurred RGGB mosaic, as the root of light plus `pedestal`.
        contrast: Like `lowpass`: the local contrast that the features were divided by.
        pedestal: (N, 1, 1, 1) light that keeps noise above 0.
    """

    features: Tensor
    lowpass: Tensor
    contrast: Tensor
    pedestal: Tensor


def _blurred(mosaics: Tensor, times: int = 1) -> Tensor:
    """(N, 1, H, W) filtered by [1, 2, 1] / 4 each way, among the pixels of each site."""
    for _ in range(times):
        x = F.pad(mosaics, (2, 2, 2, 2), "reflect")
        x = x[..., :-4] + 2 * x[..., 2:-2] + x[..., 4:]
        mosaics = (x[..., :-4, :] + 2 * x[..., 2:-2, :] + x[..., 4:, :]) / 16
    return mosaics


def _blocks(mosaics: Tensor) -> Tensor:
    """(N, F, H, W) -> a view of it as (N, F, H / 16, 16, W / 16, 16)."""
    return mosaics.unflatten(3, (-1, BLOCK_PIXELS)).unflatten(2, (-1, BLOCK_PIXELS))


def _shifted(mosaic: Tensor, offsets: Tensor) -> Tensor:
    """(N, 1, H, W) -> (N, F, H, W) its first-order estimate at each frame's offsets."""
    x = F.pad(mosaic, (2, 2, 2, 2), "reflect")
    across, down = x[..., 2:-2, 4:] - x[..., 2:-2, :-4], x[..., 4:, 2:-2] - x[..., :-4, 2:-2]
    right, below = (offsets / 2)[:, :, :, None, :, None].unbind(-1)
    return mosaic + (right * _blocks(across) + below * _blocks(down)).flatten(4).flatten(2, 3)


def _variance(root: Tensor, noise: Tensor, pedestal: Tensor) -> Tensor:
    """Of the noise in the reference's (N, 1, H, W) roots."""
    rows, columns = (torch.arange(size, device=root.device) % 2 for size in root.shape[2:])
    shot, read = noise[:, :, rows[:, None] + columns].split(1, 1)
    darkness = pedestal / torch.maximum(root.square(), pedestal)
    return (torch.lerp(shot, read / pedestal, darkness) / 4).clamp(min=MIN_VARIANCE)


def _sites(mosaics: Tensor) -> Tensor:
    """(N, C, 2H, 2W) -> (N, H, W, 4, C) by the site within each cell."""
    cells = mosaics.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
    return cells.permute(0, 2, 4, 3, 5, 1).flatten(3, 4)


def _splat(
    residual: Tensor, trust: Tensor, offsets: Tensor, weights: Tensor, config: NetworkConfig
) -> tuple[Tensor, Tensor]:
    """Gaussian-weighted means of (N, F, 2H, 2W) residuals about the points of a grid in each cell.

    Returns:
        (N, H, W, 4, P) means for each site, and (N, H, W, P) how well each point is covered. P is
        padded to whole groups with points that no sample reaches.
    """
    line = (torch.arange(config.grid, device=trust.device) + 0.5) / config.grid - 0.5
    distances = (offsets[..., None, :] - torch.cartesian_prod(line, line).flip(1)).square().sum(-1)
    kernel = torch.exp(-0.5 * (config.grid / SPLAT_SIGMA) ** 2 * distances)
    weights = weights[..., None, None, None]
    kernel = F.pad(kernel * weights, (0, config.groups * GROUP_POINTS - config.grid**2))

    def by_block(mosaics: Tensor) -> Tensor:
        cells = _sites(mosaics).unflatten(2, (-1, BLOCK_CELLS)).unflatten(1, (-1, BLOCK_CELLS))
        return cells.transpose(2, 3)  # (N, H / 8, W / 8, 8, 8, 4, F)

    def by_cell(blocks: Tensor) -> Tensor:
        return blocks.transpose(2, 3).flatten(3, 4).flatten(1, 2)

    sums, totals = (
        torch.einsum("nijyxsf,nfijp->nijyxsp", by_block(x), kernel)
        for x in (residual * trust, trust)
    )
    means = sums / (totals + PRIOR_WEIGHT)

    # A point's share of the block's trusted weight, times the weight at one site of each cell.
    rows = [_blocks(trust)[:, :, :, row] for row in SAMPLED_ROWS]
    usual = torch.stack(rows, -1).mean((4, 5))[..., None]
    share = (kernel * usual).sum(1) / (weights * usual).sum(1)
    total = by_block((weights[..., 0] * trust).sum(1, keepdim=True))[..., 0]
    coverage = share[:, :, :, None, None] * total.tile(share.shape[-1] // 4)
    return by_cell(means), by_cell(1.5 - 3 / (coverage + 1))


def differentiable_merge(bursts: Gathered, reject: Reject, config: NetworkConfig) -> MergedBatch:
    """Rejects, normalises and splats."""
    samples, valid, offsets, weights, noise = bursts
    pedestal = pedestal_of(noise)
    roots = (samples.clamp(max=1) + pedestal).clamp(min=SAMPLE_UNIT**-2).sqrt()
    reference, relative = roots[:, :1], offsets - offsets[:, :1]

    smooth, error = _blurred(reference), (roots - _shifted(reference, relative)) * valid
    texture = (reference - smooth).square()
    first = slice(weights.shape[1])  # A frame's first part is judged for all of its parts.
    judged = error[:, first], texture, _variance(smooth, noise, pedestal), relative[:, first]
    trust = reject(*judged, weights).repeat(1, bursts.parts, 1, 1) * valid
    weights = weights.repeat(1, bursts.parts)

    trusted = weights[..., None, None] * trust
    mean = (trusted * roots).sum(1, keepdim=True) / trusted.sum(1, keepdim=True)
    lowpass = _blurred(mean)
    variance = _variance(lowpass, noise, pedestal)
    energy = _blurred(2 * (mean - lowpass).square() + (reference - lowpass).square() / 2, 2)
    energy = energy + variance / 2
    # Each colour has its own contrast, so that a dim one is not drowned by the others' errors.
    shared = F.interpolate(F.avg_pool2d(energy, 2), scale_factor=2)
    contrast = (energy + 0.02 * shared).sqrt()

    residual = (roots - _shifted(lowpass, offsets)) / contrast
    means, coverage = _splat(residual, trust, offsets, weights, config)
    context = [
        (lowpass - _blurred(lowpass, config.coarse_blurs - 1)) / contrast,
        2 * variance.sqrt() / contrast - 1.5,
        2 * contrast / shared.sqrt() - 2,
        6 * contrast / (contrast + lowpass) - 1,
    ]
    groups = zip(means.split(GROUP_POINTS, -1), coverage.split(GROUP_POINTS, -1), strict=True)
    each = _sites(torch.cat(context, 1)).flatten(3)
    features = [part for own, cover in groups for part in (own.flatten(3), cover, each)]
    return MergedBatch(torch.cat(features, -1), lowpass, contrast, pedestal)
