"""How far each sample of each frame may be trusted to show what the reference shows."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.burst.frame import Floats
from pocketburst.kernels.layout import (
    BLOCK_PIXELS,
    BLURRED_GAIN,
    RED_BLUE_GAIN,
    RULE_HIDDEN,
    TINT_GREENS,
    TINT_NOISE,
    TINT_TEXTURE,
    ZONES,
)

NEAR_SIGMA, WIDE_SIGMA = 1.6, 3.0  # Of the Gaussians about a zone's centre, in sensor pixels.


def _gaussians(sigma: float, like: Tensor) -> Tensor:
    """(16, 4) along one side of a block: each pixel's weight for each zone."""
    pixels = torch.arange(BLOCK_PIXELS, device=like.device)
    centres = pixels.view(ZONES, -1).float().mean(1)
    return torch.exp(-0.5 * ((pixels[:, None] - centres) / sigma) ** 2)


def _pooled(mosaics: Tensor, sigma: float, across: bool = False, down: bool = False) -> Tensor:
    """(N, F, H, W) -> (N, F, H / 16, W / 16, 16) the weighted mean about each zone of a block.

    `across` and `down` make it half the difference between the even and odd columns or rows.
    """
    pairs = _gaussians(sigma, mosaics).view(-1, 2, ZONES)
    signed = pairs / pairs.sum(0) * (0.5 - torch.arange(2, device=pairs.device)[:, None])
    x, y = ((signed if s else pairs / pairs.sum((0, 1))).flatten(0, 1) for s in (across, down))
    rows = (mosaics.unflatten(3, (-1, BLOCK_PIXELS)) @ x).unflatten(2, (-1, BLOCK_PIXELS))
    return torch.einsum("nfiyjv,yu->nfijuv", rows, y).flatten(4)


def _blurred(mosaics: Tensor) -> Tensor:
    """(N, F, H, W) by [1, 2, 1] / 4 each way, mirrored at the edges of each block."""
    identity = F.pad(torch.eye(BLOCK_PIXELS, device=mosaics.device), (1, 1), "reflect")
    taps = (identity[:, :-2] + 2 * identity[:, 1:-1] + identity[:, 2:]) / 4
    rows = (mosaics.unflatten(3, (-1, BLOCK_PIXELS)) @ taps).flatten(3)
    return (taps.T @ rows.unflatten(2, (-1, BLOCK_PIXELS))).flatten(2, 3)


def _interpolated(zones: Tensor) -> Tensor:
    """(N, F, H / 16, W / 16, 16) -> (N, F, H, W) each pixel's blend of its block's zones."""
    line = _gaussians(NEAR_SIGMA, zones)
    line = line / line.sum(1, keepdim=True)
    down = torch.einsum("nfijuv,yu->nfiyjv", zones.unflatten(4, (ZONES, ZONES)), line)
    return (down @ line.T).flatten(4).flatten(2, 3)


class Reject(nn.Module):
    """Compares a frame's mismatch with what noise and aliasing explain, by a small learned rule.

    It looks at one block at a time, so it adds nothing to a tile's halo.
    """

    def __init__(self) -> None:
        super().__init__()
        zones = ZONES * ZONES
        self.mismatch = nn.Linear(2 * zones + 1, RULE_HIDDEN)
        self.context = nn.Linear(zones, RULE_HIDDEN, bias=False)
        self.verdict = nn.Linear(RULE_HIDDEN, zones)
        nn.init.zeros_(self.verdict.weight)
        nn.init.zeros_(self.verdict.bias)
        self.aliasing = nn.Parameter(torch.tensor(-2.0))
        self.slope = nn.Parameter(torch.tensor(2.0))

    def forward(
        self, error: Tensor, texture: Tensor, variance: Tensor, offsets: Tensor, weights: Tensor
    ) -> Tensor:
        """
        Args:
            error: (N, F, H, W) roots of the samples less the reference's at their positions.
            texture: (N, 1, H, W) squared fine detail of the reference.
            variance: (N, 1, H, W) noise variance of the reference.
            offsets: (N, F, H / 16, W / 16, 2) cells from the reference's samples to these.
            weights: (N, F) inverse noise variance relative to the reference's.

        Returns:
            (N, F, H, W) trust in [0, 1]; 1 for the reference.
        """
        noise, detail = _pooled(variance, NEAR_SIGMA), _pooled(texture, NEAR_SIGMA)
        share = 1 + 1 / weights.clamp(min=1 / 64)[..., None, None, None]
        squares, blurred = (_pooled(x.square(), NEAR_SIGMA) for x in (error, _blurred(error)))
        finest = squares - BLURRED_GAIN * blurred - noise * share
        expected = noise * share + detail * self.aliasing.exp() + finest.relu()
        energy = (squares / expected + 0.25).log()
        drift = (16 * _pooled(error, WIDE_SIGMA).square() / expected + 0.25).log()
        distance = 4 * offsets.square().sum(-1, keepdim=True)
        hidden = self.mismatch(torch.cat([energy, drift, distance], -1))
        hidden = hidden + self.context((detail / noise).log1p() / 2)
        trust = (4 * self.verdict(hidden.relu()) + 4 - self.slope * energy).sigmoid()

        # That drift is over all four sites, in which a change of colour cancels.
        signs = (True, False), (False, True), (True, True)
        across, down, diagonal = (_pooled(error, WIDE_SIGMA, *sign) for sign in signs)
        greens, red_blue = (across - down).square() / 2, (across + down).square() / 2
        beats = (finest - RED_BLUE_GAIN * red_blue - diagonal**2).relu()
        usual = TINT_NOISE * noise * share + TINT_TEXTURE * _pooled(texture, WIDE_SIGMA)
        tint = (red_blue + diagonal**2) / (usual + TINT_GREENS * greens + beats)
        trust = trust / (1 + tint.clamp(max=100) ** 4)
        return _interpolated(torch.cat([torch.ones_like(trust[:, :1]), trust[:, 1:]], 1))

    def _parts(self) -> list[Tensor]:
        """Views of the parameters, in the order of `pocketburst.kernels.layout`."""
        parts = [self.mismatch.weight.T, self.context.weight.T, self.mismatch.bias]
        return [*parts, self.verdict.weight.T, self.verdict.bias, self.aliasing, self.slope]

    @torch.no_grad()
    def flat(self) -> Floats:
        """(RULE_SIZE,) the rule as the kernels take it."""
        return torch.cat([part.flatten() for part in self._parts()]).cpu().numpy()

    @classmethod
    @torch.no_grad()
    def of(cls, flat: Floats) -> Self:
        """The inverse of `flat`."""
        rule = cls()
        values = torch.tensor(flat).split([part.numel() for part in rule._parts()])
        for part, value in zip(rule._parts(), values, strict=True):
            part.copy_(value.view(part.shape))
        return rule
