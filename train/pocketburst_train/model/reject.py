"""How far each sample of each frame may be trusted to show what the reference shows."""

import torch
from torch import Tensor, nn

from pocketburst.burst.frame import Floats
from pocketburst.kernels.layout import BLOCK_PIXELS

ZONES = 4  # A block is judged in 4x4 zones.
HIDDEN = 32


def _zone_kernels(sigma: float) -> Tensor:
    """(256, 16) Gaussians of `sigma` sensor pixels about each zone's centre."""
    centres = (torch.arange(ZONES) + 0.5) * (BLOCK_PIXELS / ZONES) - 0.5
    line = torch.exp(-0.5 * ((torch.arange(BLOCK_PIXELS)[:, None] - centres) / sigma) ** 2)
    return torch.kron(line, line)


def is_reference(blocks: Tensor) -> Tensor:
    """(N, blocks, F, 256) -> (F,) 1 for frame 0, else 0."""
    return (torch.arange(blocks.shape[2], device=blocks.device) == 0).to(blocks.dtype)


class Reject(nn.Module):
    """Compares a frame's mismatch with what noise and aliasing explain, by a small learned rule.

    It looks at one block at a time, so it adds nothing to a tile's halo.
    """

    near: Tensor
    wide: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        near, wide = _zone_kernels(1.6), _zone_kernels(3.0)
        self.register_buffer("near", near / near.sum(0), persistent=False)
        self.register_buffer("wide", wide / wide.sum(0), persistent=False)
        self.register_buffer("spread", (near / near.sum(1, True)).T.contiguous(), persistent=False)
        zones = ZONES * ZONES
        self.mismatch = nn.Linear(2 * zones + 1, HIDDEN)
        self.context = nn.Linear(zones, HIDDEN, bias=False)
        self.verdict = nn.Linear(HIDDEN, zones)
        nn.init.zeros_(self.verdict.weight)
        nn.init.zeros_(self.verdict.bias)
        self.aliasing = nn.Parameter(torch.tensor(-2.0))
        self.slope = nn.Parameter(torch.tensor(2.0))

    def forward(
        self, error: Tensor, texture: Tensor, variance: Tensor, offsets: Tensor, weights: Tensor
    ) -> Tensor:
        """
        Args:
            error: (N, blocks, F, 256) samples less the reference at their positions.
            texture: (N, blocks, 1, 256) squared fine detail of the reference.
            variance: (N, blocks, 1, 256) noise variance of the reference.
            offsets: (N, blocks, F, 2) cells from the reference's samples to these.
            weights: (N, 1, 1, F) inverse noise variance relative to the reference's.

        Returns:
            (N, blocks, F, 16) logits of trust in each zone. `spread` leads from zones to pixels.
        """
        noise, detail = (torch.cat([variance, texture], 2) @ self.near).split(1, 2)
        share = 1.0 + 1.0 / weights.transpose(2, 3).clamp(min=1 / 64)
        expected = noise * share + detail * self.aliasing.exp()
        # Differences of logarithms, since the ratios themselves overflow in fp16.
        drift, floor, unit = error @ self.wide, expected * 0.25, expected.log()
        energy = ((error * error) @ self.near + floor).log() - unit
        bias = (drift * drift * 16.0 + floor).log() - unit
        distance = (offsets * offsets).sum(-1, keepdim=True) * 4.0
        hidden = self.mismatch(torch.cat([energy, bias, distance], -1))
        # LiteRT's converter fails on a product straight after the loss of an axis of 1.
        context = ((detail + noise).log() - noise.log())[:, :, 0] * 0.5
        hidden = hidden + self.context(context)[:, :, None]
        return self.verdict(hidden.relu()) * 4.0 + (4.0 - self.slope * energy)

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
    def of(cls, flat: Floats) -> "Reject":
        """The inverse of `flat`."""
        rule = cls()
        values = torch.tensor(flat).split([part.numel() for part in rule._parts()])
        for part, value in zip(rule._parts(), values, strict=True):
            part.copy_(value.view(part.shape))
        return rule

    @staticmethod
    def trust(logits: Tensor) -> Tensor:
        """(N, blocks, F, Z) logits -> trust in [0, 1]; 1 for the reference."""
        return torch.maximum(logits.sigmoid(), is_reference(logits)[:, None])
