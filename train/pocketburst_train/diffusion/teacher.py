"""BSRD's denoiser, with either of its two encoders."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from pocketburst_train.burstormer.model import BurstormerShape, Encoder
from pocketburst_train.diffusion.schedule import T
from pocketburst_train.diffusion.unet import UNet, UNetConfig
from pocketburst_train.fit.config import Rules
from pocketburst_train.model.cells import to_cells, to_planes
from pocketburst_train.model.checkpoint import Stored
from pocketburst_train.model.encoded import Encoded
from pocketburst_train.model.model import Model
from pocketburst_train.model.refiner import RESIDUAL_SD

# With the base's encoder an image is its change from the base's picture, in units of this many
# contrasts. The noise then follows local contrast, and tau means about what it does in the paper.
CONTRASTS = 16


@dataclass(frozen=True)
class TeacherShape(UNetConfig, BurstormerShape):
    """docs/diffusion.md describes each field."""

    encoder: str = "base"
    schedule: str = "sigmoid"
    last_step: int = 100

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "encoder": (self.encoder in ("base", "burstormer"), "base or burstormer"),
            "schedule": (self.schedule in ("linear", "sigmoid"), "linear or sigmoid"),
            "last_step": (1 <= self.last_step <= T, f"1 to {T}"),
        }


class Condition(NamedTuple):
    """
    Attributes:
        features: (N, C, h, w) for SFT.
        image, light: From (N, 3, H, W) camera RGB to the image that is diffused, and back.
    """

    features: Tensor
    image: Callable[[Tensor], Tensor]
    light: Callable[[Tensor], Tensor]


class Teacher(Stored):
    kind = "teacher"

    def __init__(self, shape: TeacherShape, base: Model | None) -> None:
        """`base` is for the encoder of that name, and is kept frozen in the checkpoint."""
        super().__init__()
        self.shape, self.base = shape, base
        if base:
            self.history = list(base.requires_grad_(False).history)
            # Each quarter of a cell gets features of its own, which resizing could not give it.
            quarters = nn.Conv2d(2 * base.network.config.width, 4 * shape.features, 3)
            self.encoder: nn.Module = nn.Sequential(quarters, nn.SiLU(), nn.PixelShuffle(2))
        else:
            self.encoder = Encoder(shape.features)
        self.unet = UNet(shape, shape.features * (1 if base else shape.frames))

    def condition(self, burst: Encoded | Tensor) -> Condition:
        """From what the base made of a burst, or from its (N, F, 4, h, w) packed light."""
        if isinstance(burst, Tensor):
            features = self.encoder(burst).flatten(1, 2)
            return Condition(features, lambda light: 2 * light - 1, lambda image: (image + 1) / 2)
        return Condition(
            self.encoder(torch.cat([burst.early, burst.late], 1)),
            lambda light: to_planes(burst.change(to_cells(light)) / CONTRASTS).clamp(-1, 1),
            lambda image: to_planes(burst.light(to_cells(image) * CONTRASTS)),
        )

    def gains(self, sigma: Tensor) -> tuple[Tensor | float, Tensor, Tensor]:
        """For the skip, the network's input and its output, at (N, 1, 1, 1) noise."""
        if not self.base:  # The paper's network predicts the noise.
            return 1.0, (1 + sigma**2).rsqrt(), -sigma
        # A small network does better at predicting the image through a skip (Karras et al. 2022).
        signal = RESIDUAL_SD / CONTRASTS
        inverse = (sigma**2 + signal**2).rsqrt()
        return (signal * inverse) ** 2, inverse, sigma * signal * inverse

    def forward(self, features: Tensor, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor | None]:
        """With the features bound, a `Denoiser`."""
        skip, before, after = self.gains(sigma.view(-1, 1, 1, 1))
        output = self.unet(x * before, sigma, features).float()
        share = (output[:, 3:] + 1) / 2 if self.shape.learn_variance else None
        return skip * x + after * output[:, :3], share

    def header(self) -> dict[str, Any]:
        return {"shape": asdict(self.shape), "base": self.base and self.base.header()}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        base = header["base"] and Model.from_header(header["base"])
        return cls(TeacherShape(**header["shape"]), base)

    def upgraded(self, name: str, tensor: Tensor, version: int, is_moment: bool) -> Tensor:
        return self.base.upgraded(name, tensor, version, is_moment) if self.base else tensor
