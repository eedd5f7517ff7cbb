"""Aligned blocks of any number of frames -> a fixed set of features for the network."""

from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.kernels.layout import BLOCK_PIXELS
from pocketburst_train.model.blocks import extend, from_blocks, site_masks, trim
from pocketburst_train.model.filters import BLUR, SAME, SLOPE, Filters, chained
from pocketburst_train.model.reject import Reject, is_reference
from pocketburst_train.model.roots import GAIN, Roots

SPLAT_SIGMA = 0.46  # In steps of the grid.
PRIOR_WEIGHT = 0.06  # A grid point with less weight than this falls back to the base.
FULL_TRUST = 0.5  # From here up, a frame counts as wholly used.


def feature_count(grid: int) -> int:
    return grid**2 + -(-(grid**2) // 4) + 4


def squared(values: Tensor) -> Tensor:
    return values * values  # A third of the time of a power.


def interpolators(offsets: Tensor) -> Tensor:
    """(..., 2) offsets in cells -> (..., 3) weights for a value and its slopes in x and y."""
    return F.pad(offsets, (1, 0), value=1.0)


def frames_used(weights: Tensor, trust: Tensor) -> Tensor:
    """(N, 1, 1, F) weights and (N, blocks, F, P) trust -> (N, blocks, 1, P)."""
    # ONNX Runtime would fold a factor that came last into a slower kind of product.
    return (weights * (1 / FULL_TRUST) / weights.clamp(min=2**-14)) @ trust.clamp(max=FULL_TRUST)


class Spread(NamedTuple):
    """Each is (N, blocks, 1, 256). `features` describe the noise and the contrast."""

    spread: Tensor
    inverse: Tensor
    features: list[Tensor]


class Merge(nn.Module):
    """Rejects, normalises and splats. Samples are never resampled; each keeps its offset.

    Attributes:
        radius: Cells that a feature has looked around itself.
    """

    radius: ClassVar[int] = 3
    grid: Tensor
    sites: Tensor
    colours: Tensor
    cell_mean: Tensor

    def __init__(self, grid: int) -> None:
        """Samples are sorted onto `grid` x `grid` points within each cell."""
        super().__init__()
        self.sharpness = -0.5 * (grid / SPLAT_SIGMA) ** 2
        self.reject = Reject()
        self._add_filters()
        line = (torch.arange(grid) + 0.5) / grid - 0.5
        self.register_buffer("grid", torch.cartesian_prod(line, line).flip(1), persistent=False)
        sites = site_masks()
        self.register_buffer("sites", sites, persistent=False)
        colours = torch.stack([sites[0], sites[1] + sites[2], sites[3]])
        self.register_buffer("colours", colours, persistent=False)
        cell = torch.arange(2 * BLOCK_PIXELS) % BLOCK_PIXELS // 2  # Of each pixel in two rows.
        self.register_buffer("cell_mean", (cell[:, None] == cell) / 4, persistent=False)

    def _add_filters(self) -> None:
        slope, twice, thrice = chained(BLUR, SLOPE), chained(BLUR, BLUR), chained(BLUR, BLUR, BLUR)
        self.known = Filters((SAME, SAME), (SLOPE, SAME), (SAME, SLOPE))
        self.base = Filters((BLUR, BLUR), (slope, BLUR), (BLUR, slope))
        self.smooth, self.wide = Filters((BLUR, BLUR)), Filters((thrice, thrice))
        self.local = Filters((twice, twice))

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
            features: (N, blocks, `feature_count`, 256), without units, within about +-5.
            base: (N, 1, H, H) blurred mosaic.
            spread: (N, 1, H, H) the local contrast that the features were divided by.
            lift: (N, 1, 1, 1) the pedestal; `base` and `spread` are in roots of light plus this.
            used: (N, 1, H, H) how many frames each sample's position was given.
        """
        roots = Roots(noise, self.colours)
        features, base, spread, used = self._fuse(
            roots.of(reference[:, None]),
            roots.of(samples),
            valid,
            offsets,
            weights[:, None, None],
            roots,
        )
        base, spread = base * (1 / GAIN), from_blocks(spread) * (1 / GAIN)
        return torch.cat(features, 2), base, spread, roots.lift, from_blocks(used)

    def _fuse(
        self,
        reference: Tensor,
        samples: Tensor,
        valid: Tensor,
        offsets: Tensor,
        weights: Tensor,
        roots: Roots,
    ) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        """From roots: the features, the base as a mosaic, and the spread and `used` as blocks."""
        known, smooth = self.known(reference), self.smooth(reference)
        first, relative = known[:, :, :1], offsets - offsets[:, :, :1]
        error = (samples - interpolators(relative) @ known) * valid
        logits = self.reject(
            error, squared(first - smooth), roots.variance(smooth), relative, weights
        )
        trust = self.reject.trust(logits) @ self.reject.spread * valid
        total = weights @ trust

        mean = weights @ (trust * samples) / total
        mosaic = extend(from_blocks(mean), self.wide.radius)
        plane = self.base(trim(mosaic, self.wide.radius - self.base.radius))
        wide = self.wide(mosaic)
        level = plane[:, :, :1]
        variance = roots.variance(level)
        spread, inverse, extras = self._spread(mean - level, first - level, level, variance)
        residual = (samples - interpolators(offsets) @ plane) * trust * inverse

        kernel, usual = self._kernel(offsets, weights), trust.mean(-1, keepdim=True)
        # The reference's trust is 1 everywhere, so its column can carry the prior.
        means = (kernel @ residual) / ((kernel + PRIOR_WEIGHT * is_reference(trust)) @ trust)
        usual = usual.reshape(*usual.shape[:2], 1, -1)
        usual = usual / (weights * usual).sum(-1, keepdim=True)
        cover = self._by_site((kernel * usual).sum(-1, keepdim=True)) * (total * (1 / 3))
        features = [means, 1.5 - (cover + 1 / 3).reciprocal(), (level - wide) * inverse, *extras]
        return features, from_blocks(level), spread, frames_used(weights, trust)

    def _kernel(self, offsets: Tensor, weights: Tensor) -> Tensor:
        """(N, blocks, points, F) how much each frame's samples count at each grid point."""
        x, y = (offsets[..., i][:, :, None] - self.grid[:, i : i + 1] for i in range(2))
        return torch.exp((x * x + y * y) * self.sharpness) * weights

    def _by_site(self, values: Tensor) -> Tensor:
        """(N, blocks, points, 1) -> (N, blocks, points / 4, 256); each site reports a quarter."""
        if spare := -len(self.grid) % 4:
            values = F.pad(values, (0, 0, 0, spare))
        return values.reshape(*values.shape[:2], -1, 4) @ self.sites

    def _spread(self, mean: Tensor, first: Tensor, level: Tensor, variance: Tensor) -> Spread:
        """From the frames' mean and the reference, both less the base; the base; and its noise."""
        contrast = from_blocks(2.0 * squared(mean) + 0.5 * squared(first))
        contrast = self.local(extend(contrast, self.local.radius)) + 0.5 * variance
        # Each colour has its own spread, so that a dim one is not drowned by the others' errors.
        shared = (contrast.reshape(-1, 2 * BLOCK_PIXELS) @ self.cell_mean).reshape(contrast.shape)
        spread = (contrast + 0.02 * shared).sqrt()
        inverse = spread.reciprocal()
        features = [
            variance.sqrt() * inverse * 2.0 - 1.5,
            spread * shared.rsqrt() * 2.0 - 2.0,
            spread / (spread + level) * 6.0 - 1.0,
        ]
        return Spread(spread, inverse, features)
