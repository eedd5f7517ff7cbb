"""Aligned blocks of any number of frames -> a fixed set of features for the network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.graphs.contract import FEATURE_RADIUS
from pocketburst_train.model.blocks import (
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


def _interpolators(offsets: Tensor) -> Tensor:
    """(..., 2) offsets in cells -> (..., 3) weights for the output of `slopes`."""
    return F.pad(offsets * 0.5, (1, 0), value=1.0)


class Merge(nn.Module):
    """Rejects, normalises and splats. Samples are never resampled; each keeps its offset."""

    grid: Tensor
    sites: Tensor
    colours: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.reject = Reject()
        line = (torch.arange(GRID) + 0.5) / GRID - 0.5
        self.register_buffer("grid", torch.cartesian_prod(line, line).flip(1), persistent=False)
        sites = site_masks()
        self.register_buffer("sites", sites, persistent=False)
        colours = torch.stack([sites[0], sites[1] + sites[2], sites[3]])
        self.register_buffer("colours", colours, persistent=False)

    def forward(
        self,
        reference: Tensor,
        samples: Tensor,
        valid: Tensor,
        offsets: Tensor,
        weights: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """All mosaics are RGGB, linear, with black at 0 and the reference's white at 1.

        Args:
            reference: (N, H + 4, H + 4) the reference's window with one cell around it.
            samples: (N, blocks, F, 256) each frame's nearest samples; frame 0 is the reference.
            valid: Like `samples`: 0 where one is clipped or outside its frame, else 1.
            offsets: (N, blocks, F, 2) x and y of the samples from their cells, in [-0.5, 0.5].
            weights: (N, F) inverse noise variance relative to the reference's; 0 for no frame.
            noise: (N, 2, 3) the reference's shot and read variance for R, G, B.

        Returns:
            features: (N, 24, H, H), without units, within about +-5.
            base: (N, 1, H, H) blurred mean mosaic.
            spread: (N, 1, H, H) the local contrast that the features were divided by.
            used: (N, 1, H, H) how many frames each sample's position was given.
        """
        shot, read = (noise[:, None].clamp(min=MIN_VARIANCE) @ self.colours).split(1, 2)
        weights = weights[:, None, :, None]
        reference = reference[:, None]
        smooth = blur(reference)
        known = to_blocks(torch.cat([slopes(reference), smooth], 1))
        detail = known[:, :, :1] - known[:, :, 3:]
        variance = shot * known[:, :, 3:].relu() + read

        relative = offsets - offsets[:, :, :1]
        error = (samples - _interpolators(relative) @ known[:, :, :3]) * valid
        trust = self.reject(error, detail * detail, variance, relative, weights)
        is_reference = torch.arange(samples.shape[2], device=samples.device)[:, None] == 0
        trust = torch.maximum(trust, is_reference.float()) * valid

        by_frame = weights.transpose(2, 3)
        mean = from_blocks((by_frame @ (trust * samples)) / (by_frame @ trust))
        used = from_blocks(by_frame.sign() @ trust)
        wide = blur(extend(mean, FEATURE_RADIUS))
        base = trim(wide, 2)
        coarse = base - blur(blur(wide))
        contrast = mean - base
        contrast = 2 * contrast * contrast + 0.5 * (trim(reference, 1) - base) ** 2
        maps = [slopes(trim(wide, 1)), coarse, blur(blur(extend(contrast, 2)))]
        maps = to_blocks(torch.cat(maps, 1))
        level, coarse, contrast = maps[:, :, :1].relu(), maps[:, :, 3:4], maps[:, :, 4:]

        variance = shot * level + read
        contrast = contrast + 0.5 * variance
        shared = self._cell_mean(contrast)
        spread = (contrast + 0.02 * shared).sqrt()
        inverse = 1 / spread
        residual = (samples - _interpolators(offsets) @ maps[:, :, :3]) * trust * inverse

        x, y = (offsets[..., i][:, :, None] - self.grid[:, i : i + 1] for i in range(2))
        kernel = torch.exp((x * x + y * y) * (-0.5 / SPLAT_SIGMA**2)) * by_frame
        total = kernel @ trust + PRIOR_WEIGHT
        means = (kernel @ residual) / total
        # Coverage hardly differs between a cell's four sites, so each reports a quarter of it.
        count, blocks = total.shape[:2]
        cover = (total.view(count * blocks, 4, 4, -1) * self.sites[:, None]).sum(1)
        cover = cover.view(count, blocks, 4, -1)
        features = [
            means,
            1.5 - 3 / (cover + 1),
            coarse * inverse,
            variance.sqrt() * inverse * 2 - 1.5,
            spread * shared.rsqrt() * 2 - 2,
            spread / (spread + level) * 3 - 1,
        ]
        return from_blocks(torch.cat(features, 2)), base, from_blocks(spread), used

    @staticmethod
    def _cell_mean(blocks: Tensor) -> Tensor:
        """Gives each pixel of (N, blocks, 1, 256) the mean of its cell."""
        pairs = torch.eye(8, device=blocks.device).repeat_interleave(2, 0)
        mean = torch.kron(torch.full((2, 2), 0.25, device=blocks.device), pairs @ pairs.T)
        return (blocks.reshape(-1, 32) @ mean).view(blocks.shape)
