"""Aligned blocks of any number of frames -> a fixed set of features for the network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.graphs.contract import BLOCK_PIXELS
from pocketburst_train.model.blocks import extend, from_blocks, site_masks
from pocketburst_train.model.filters import BLUR, SAME, SLOPE, Filters, chained
from pocketburst_train.model.reject import Reject, is_reference

SPLAT_SIGMA = 0.46  # In steps of the grid.
PRIOR_WEIGHT = 0.06  # A grid point with less weight than this falls back to the base.
FULL_TRUST = 0.5  # From here up, a frame counts as wholly used.
MIN_PEDESTAL = 0.003
# Roots of light are taken times this, so that fp16 holds the squares of both noise and contrast.
GAIN = 32.0
MIN_VARIANCE = 2**-12  # In those units: the shot noise of a well of a million electrons.
NOISE_GAIN = 4096.0  # Lifts a sensor's variances out of fp16's subnormal numbers.


def pedestal(noise: Tensor) -> Tensor:
    """(N, 2, 3) noise levels -> (N,) light added before the square root, to keep noise above 0."""
    return MIN_PEDESTAL + 2.0 * noise[:, 0, 1] + 3.0 * noise[:, 1, 1].sqrt()


def feature_count(grid: int) -> int:
    return grid**2 + -(-(grid**2) // 4) + 4


def _squared(values: Tensor) -> Tensor:
    return values * values  # A third of the time of a power.


def _interpolators(offsets: Tensor) -> Tensor:
    """(..., 2) offsets in cells -> (..., 3) weights for a value and its slopes in x and y."""
    return F.pad(offsets, (1, 0), value=1.0)


class Merge(nn.Module):
    """Rejects, normalises and splats. Samples are never resampled; each keeps its offset.

    It works on the square root of light. The network's errors grow with local contrast, and in
    linear light they would show as a dotted halo on the dark side of every bright edge.
    """

    grid: Tensor
    sites: Tensor
    colours: Tensor
    cell_mean: Tensor

    def __init__(self, grid: int) -> None:
        """Samples are sorted onto `grid` x `grid` points within each cell."""
        super().__init__()
        self.sharpness = -0.5 * (grid / SPLAT_SIGMA) ** 2
        self.reject = Reject()
        self.known = Filters((SAME, SAME), (SLOPE, SAME), (SAME, SLOPE), (BLUR, BLUR))
        slope, twice, thrice = chained(BLUR, SLOPE), chained(BLUR, BLUR), chained(BLUR, BLUR, BLUR)
        self.base = Filters((BLUR, BLUR), (slope, BLUR), (BLUR, slope), (thrice, thrice))
        self.local = Filters((twice, twice))
        line = (torch.arange(grid) + 0.5) / grid - 0.5
        self.register_buffer("grid", torch.cartesian_prod(line, line).flip(1), persistent=False)
        sites = site_masks()
        self.register_buffer("sites", sites, persistent=False)
        colours = torch.stack([sites[0], sites[1] + sites[2], sites[3]])
        self.register_buffer("colours", colours, persistent=False)
        cell = (
            torch.arange(2 * BLOCK_PIXELS) % BLOCK_PIXELS // 2
        )  # Of each pixel in two rows of a block.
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
            features: (N, blocks, `feature_count`, 256), without units, within about +-5.
            base: (N, 1, H, H) blurred mean mosaic.
            spread: (N, 1, H, H) the local contrast that the features were divided by.
            lift: (N, 1, 1, 1) the pedestal; `base` and `spread` are in roots of light plus this.
            used: (N, 1, H, H) how many frames each sample's position was given.
        """
        lift = pedestal(noise).view(-1, 1, 1, 1)
        reference, samples = (
            (x + lift).relu().sqrt() * GAIN for x in (reference[:, None], samples)
        )
        shot, read = ((noise[:, None] * NOISE_GAIN) @ self.colours).split(1, 2)
        bright, dark = (level * (GAIN**2 / 4 / NOISE_GAIN) for level in (shot, read / lift))
        black = lift * GAIN**2
        weights = weights[:, None, None]

        def variance_at(root: Tensor) -> Tensor:
            darkness = black / torch.maximum(root * root, black)
            return (bright + (dark - bright) * darkness).clamp(min=MIN_VARIANCE)

        known, smooth = self.known(reference).split(3, 2)
        relative = offsets - offsets[:, :, :1]
        error = (samples - _interpolators(relative) @ known) * valid
        first = known[:, :, :1]
        texture = _squared(first - smooth)
        trust = (
            self.reject(error, texture, variance_at(smooth), relative, weights.transpose(2, 3))
            * valid
        )
        total = weights @ trust
        used = (weights / weights.clamp(min=2**-14) * (1 / FULL_TRUST)) @ trust.clamp(
            max=FULL_TRUST
        )

        mean = weights @ (trust * samples) / total
        plane, wide = self.base(extend(from_blocks(mean), self.base.radius)).split(3, 2)
        level = plane[:, :, :1]
        contrast = 2.0 * _squared(mean - level) + 0.5 * _squared(first - level)
        variance = variance_at(level)
        contrast = self.local(extend(from_blocks(contrast), self.local.radius)) + 0.5 * variance
        # Each colour has its own spread, so that a dim one is not drowned by the others' errors.
        shared = (contrast.reshape(-1, 2 * BLOCK_PIXELS) @ self.cell_mean).reshape(contrast.shape)
        spread = (contrast + 0.02 * shared).sqrt()
        inverse = spread.reciprocal()

        residual = (samples - _interpolators(offsets) @ plane) * trust * inverse
        means, cover = self._splat(residual, trust, offsets, weights)
        features = [
            means,
            1.5 - (cover * (total * (1 / 3)) + 1 / 3).reciprocal(),
            (level - wide) * inverse,
            variance.sqrt() * inverse * 2.0 - 1.5,
            spread * shared.rsqrt() * 2.0 - 2.0,
            spread / (spread + level) * 6.0 - 1.0,
        ]
        base, spread = from_blocks(level) * (1 / GAIN), from_blocks(spread) * (1 / GAIN)
        return torch.cat(features, 2), base, spread, lift, from_blocks(used)

    def _splat(
        self, residual: Tensor, trust: Tensor, offsets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Sorts (N, blocks, F, 256) trusted residuals onto the grid within each cell.

        Returns:
            means: (N, blocks, points, 256) the weighted mean at each grid point.
            cover: (N, blocks, points / 4, 256) their weights per unit of trust. They are the same
                throughout a block, so each of a cell's four sites reports a quarter of them.
        """
        x, y = (offsets[..., i][:, :, None] - self.grid[:, i : i + 1] for i in range(2))
        kernel = torch.exp((x * x + y * y) * self.sharpness) * weights
        # The reference's trust is 1 everywhere, so its column can carry the prior.
        means = (kernel @ residual) / ((kernel + PRIOR_WEIGHT * is_reference(trust)) @ trust)
        usual = trust.mean(-1, keepdim=True)
        cover = kernel @ usual / (weights @ usual)
        if spare := -len(self.grid) % 4:
            cover = F.pad(cover, (0, 0, 0, spare))
        return means, cover.reshape(*kernel.shape[:2], -1, 4) @ self.sites
