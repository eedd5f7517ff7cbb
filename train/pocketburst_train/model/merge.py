"""Aligned blocks of any number of frames -> a fixed set of features for the network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.graphs.contract import FEATURE_RADIUS
from pocketburst_train.model.blocks import (
    SIDE,
    blur,
    extend,
    from_blocks,
    site_masks,
    slopes,
    to_blocks,
    trim,
)
from pocketburst_train.model.reject import Reject

GRID = 4  # Samples are sorted onto a 4x4 grid within each cell.
SPLAT_SIGMA = 0.115
PRIOR_WEIGHT = 0.06  # A grid point with less weight than this falls back to the base.
MIN_VARIANCE = 1e-9
MIN_PEDESTAL = 0.003


def pedestal(noise: Tensor) -> Tensor:
    """(N, 2, 3) noise levels -> (N,) light added before the square root, to keep noise above 0."""
    return MIN_PEDESTAL + 2 * noise[:, 0, 1] + 3 * noise[:, 1, 1].sqrt()


def _interpolators(offsets: Tensor) -> Tensor:
    """(..., 2) offsets in cells -> (..., 3) weights for the output of `slopes`."""
    return F.pad(offsets * 0.5, (1, 0), value=1.0)


class Merge(nn.Module):
    """Rejects, normalises and splats. Samples are never resampled; each keeps its offset.

    It works on the square root of light. The network's errors grow with local contrast, and in
    linear light they would show as a dotted halo on the dark side of every bright edge.
    """

    grid: Tensor
    sites: Tensor
    colours: Tensor
    cell_mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.reject = Reject()
        line = (torch.arange(GRID) + 0.5) / GRID - 0.5
        self.register_buffer("grid", torch.cartesian_prod(line, line).flip(1), persistent=False)
        sites = site_masks()
        self.register_buffer("sites", sites, persistent=False)
        colours = torch.stack([sites[0], sites[1] + sites[2], sites[3]])
        self.register_buffer("colours", colours, persistent=False)
        cell = torch.arange(2 * SIDE) % SIDE // 2  # Of each pixel in two rows of a block.
        self.register_buffer("cell_mean", (cell[:, None] == cell) / 4, persistent=False)

    def forward(
        self,
        reference: Tensor,
        samples: Tensor,
        valid: Tensor,
        offsets: Tensor,
        weights: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """All mosaics are RGGB, linear, with black at 0 and the reference's white at 1.

        Args:
            reference: (N, H + 4, H + 4) the reference's window with one cell around it.
            samples: (N, blocks, F, 256) each frame's nearest samples; frame 0 is the reference.
            valid: Like `samples`: 0 where one is clipped or outside its frame, else 1.
            offsets: (N, blocks, F, 2) x and y of the samples from their cells, in [-0.5, 0.5].
            weights: (N, F) inverse noise variance relative to the reference's; 0 for no frame.
            noise: (N, 2, 3) the reference's shot and read variance for R, G, B.

        Returns:
            features: (N, blocks, 24, 256), without units, within about +-5.
            base: (N, 1, H, H) blurred mean mosaic.
            spread: (N, 1, H, H) the local contrast that the features were divided by.
            lift: (N, 1, 1, 1) the pedestal; `base` and `spread` are in roots of light plus this.
            used: (N, 1, H, H) how many frames each sample's position was given.
        """
        shot, read = (noise[:, None].clamp(min=MIN_VARIANCE) @ self.colours).split(1, 2)
        weights = weights[:, None, :, None]
        lift = pedestal(noise).view(-1, 1, 1, 1)
        reference, samples = ((x + lift).relu().sqrt() for x in (reference[:, None], samples))

        def variance_at(root: Tensor) -> Tensor:
            light = torch.maximum(root * root, lift)
            return (shot * (light - lift) + read) / (4 * light)

        smooth = blur(reference)
        known = to_blocks(torch.cat([slopes(reference), smooth], 1))
        detail = known[:, :, :1] - known[:, :, 3:]
        variance = variance_at(known[:, :, 3:])

        relative = offsets - offsets[:, :, :1]
        error = (samples - _interpolators(relative) @ known[:, :, :3]) * valid
        is_reference = (torch.arange(samples.shape[2], device=samples.device) == 0).float()
        zones = self.reject(error, detail * detail, variance, relative, weights)
        trust = torch.maximum(zones, is_reference[:, None]) @ self.reject.spread * valid
        usual = trust.mean(-1, keepdim=True)

        by_frame = weights.transpose(2, 3)
        total = by_frame @ trust
        mean = from_blocks((by_frame @ (trust * samples)) / total)
        used = from_blocks(by_frame.sign() @ trust)
        wide = blur(extend(mean, FEATURE_RADIUS))
        base = trim(wide, 2)
        coarse = base - blur(blur(wide))
        contrast = mean - base
        contrast = 2 * contrast * contrast + 0.5 * (trim(reference, 1) - base) ** 2
        maps = [slopes(trim(wide, 1)), coarse, blur(blur(extend(contrast, 2)))]
        maps = to_blocks(torch.cat(maps, 1))
        level, coarse, contrast = maps[:, :, :1], maps[:, :, 3:4], maps[:, :, 4:]

        variance = variance_at(level)
        contrast = contrast + 0.5 * variance
        shared = (contrast.reshape(-1, 2 * SIDE) @ self.cell_mean).reshape(contrast.shape)
        deviation = variance.sqrt()
        spread = (contrast + 0.02 * shared).sqrt()
        inverse = 1 / spread
        residual = (samples - _interpolators(offsets) @ maps[:, :, :3]) * trust * inverse

        x, y = (offsets[..., i][:, :, None] - self.grid[:, i : i + 1] for i in range(2))
        kernel = torch.exp((x * x + y * y) * (-0.5 / SPLAT_SIGMA**2)) * by_frame
        # The reference's trust is 1 everywhere, so its column can carry the prior.
        means = (kernel @ residual) / ((kernel + PRIOR_WEIGHT * is_reference) @ trust)
        # Coverage is the block's, scaled by each pixel's share of the trust. Each of a cell's
        # four sites reports a quarter of the grid.
        cover = (kernel @ usual).reshape(*kernel.shape[:2], 4, 4) / (by_frame @ usual)
        cover = (cover @ self.sites) * total
        features = [
            means,
            1.5 - 3 / (cover + 1),
            coarse * inverse,
            deviation * inverse * 2 - 1.5,
            spread * shared.rsqrt() * 2 - 2,
            spread / (spread + level) * 6 - 1,
        ]
        return torch.cat(features, 2), base, from_blocks(spread), lift, used
