"""A Burstormer-style encoder, and with its head a deterministic base. Neither can be exported."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst_train.burstormer.blocks import (
    OFFSET_GROUPS,
    Alignment,
    Enrichment,
    FeatureAttention,
    conv,
)
from pocketburst_train.fit.config import Rules, Settings
from pocketburst_train.model.checkpoint import Stored
from pocketburst_train.model.network import MAX_WIDTH, MAX_ZOOM

LEVELS = 3


@dataclass(frozen=True)
class BurstormerShape(Settings):
    features: int = 48
    frames: int = 8

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "features": (
                self.features in range(OFFSET_GROUPS, MAX_WIDTH + 1, OFFSET_GROUPS),
                f"a multiple of {OFFSET_GROUPS} up to {MAX_WIDTH}",
            ),
            "frames": (1 <= self.frames <= MAX_FRAMES, f"1 to {MAX_FRAMES}"),
        }


def _like(small: Tensor, large: Tensor) -> Tensor:
    return F.interpolate(small, large.shape[2:], mode="bilinear")


class Encoder(nn.Module):
    """Extraction, then alignment and enrichment at each level of a pyramid and once more."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = conv(4, width)
        self.attend = nn.ModuleList(
            nn.Sequential(
                conv(width, width, stride=2) if level else nn.Identity(),
                FeatureAttention(width),
                FeatureAttention(width),
            )
            for level in range(LEVELS)
        )
        stages = range(LEVELS + 1)
        self.align = nn.ModuleList(Alignment(width, 0 < stage < LEVELS) for stage in stages)
        self.enrich = nn.ModuleList(Enrichment(width) for _ in stages)
        self.join = nn.ModuleList(conv(2 * width, width) for _ in range(LEVELS - 1))

    def forward(self, frames: Tensor) -> Tensor:
        """(N, F, 4, H, W) packed RGGB light -> (N, F, C, H, W), aligned to frame 0."""
        burst = frames.shape[:2]
        hidden, pyramid = self.stem(frames.flatten(0, 1)), []
        for attend in self.attend:
            pyramid.append(hidden := attend(hidden))

        def stage(index: int, hidden: Tensor, coarse: Tensor | None) -> tuple[Tensor, Tensor]:
            reference = hidden[:: burst[1]].repeat_interleave(burst[1], 0)
            aligned, motion = self.align[index](hidden, reference, coarse)
            return self.enrich[index](reference, aligned), motion

        aligned, motion = stage(0, pyramid.pop(), None)
        for index, join in enumerate(self.join, 1):
            hidden = pyramid.pop()
            finer, motion = stage(index, hidden, 2 * _like(motion, hidden))
            aligned = join(torch.cat([finer, _like(aligned, hidden)], 1))
        return (stage(LEVELS, aligned, None)[0] + aligned).unflatten(0, burst)


class Burstormer(Stored):
    """Takes any number of frames, whatever it was trained on."""

    kind = "burstormer"

    def __init__(self, shape: BurstormerShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.features
        self.encoder = Encoder(width)
        self.neighbours = Enrichment(width)
        self.enlarge = nn.Sequential(
            FeatureAttention(width),
            FeatureAttention(width),
            *(
                nn.Sequential(conv(width, 4 * width, kernel), nn.PixelShuffle(2), nn.GELU())
                for kernel in (3, 3, 1)
            ),
        )
        self.head = conv(width, 3)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, frames: Tensor) -> Tensor:
        """(N, F, 4, H, W) packed RGGB light -> (N, 3, 8H, 8W) camera RGB."""
        aligned = self.encoder(frames)
        pairs = self.neighbours(aligned.flatten(0, 1), aligned.roll(1, 1).flatten(0, 1))
        detail = self.head(self.enlarge(pairs.view(aligned.shape).mean(1)))
        red, green, other, blue = frames[:, 0].unbind(1)
        colours = torch.stack([red, (green + other) / 2, blue], 1)
        return F.interpolate(colours, scale_factor=MAX_ZOOM, mode="bilinear") + detail.float() / 16

    def header(self) -> dict[str, Any]:
        return {"shape": asdict(self.shape)}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return cls(BurstormerShape(**header["shape"]))
