"""The stage that trains the base network."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.batches import make_batch
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.fit.loss import squared_errors, training_loss
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.fit.stage import Stage
from pocketburst_train.model.model import Model
from pocketburst_train.model.network import NetworkConfig

BORDER, BATCHES, BURSTS = 4, 4, 8
# Name -> share of wide bursts, and frames. Motion and noise are the simulation's, not estimated.
SETS = {"protocol_8": (0, 8), "protocol_1": (0, 1), "wide_8": (1, 8)}


@dataclass(frozen=True)
class BaseConfig(RunConfig):
    width: int = NetworkConfig.width
    blocks: int = NetworkConfig.blocks
    grid: int = NetworkConfig.grid
    coarse_blurs: int = NetworkConfig.coarse_blurs
    rule_every: int = 4

    def fits_rule(self, step: int) -> bool:
        """Whether this step also trains the rejection rule."""
        return bool(self.rule_every) and step % self.rule_every == 0


class BaseStage(Stage[BaseConfig, Model]):
    file, kind, trains, growing = "base.safetensors", BaseConfig, Model, ("width",)

    @classmethod
    def shape_of(cls, model: Model) -> dict[str, Any]:
        return asdict(model.network.config)

    def build(self, start: Model | None) -> Model:
        config = self.config
        shape = NetworkConfig(config.width, config.blocks, config.grid, config.coarse_blurs)
        model = start or Model(shape)
        if config.width > model.network.config.width:
            model.network = model.network.widened(config.width)
        model.ranges, model.refiner = {}, None  # Both fit only the weights that they came with.
        return model

    def loss(self, model: Model, average: Model, key: tuple[int, ...]) -> Tensor:
        config = self.config
        batch = make_batch(
            self.photos, key, config.batch, config.wide_share, others=config.other_shares
        )
        # Nothing moves in the other sensors' scenes, so they would teach the rule to trust all.
        fit_rule = config.fits_rule(key[-1]) and batch.inputs.parts == 1
        prediction, base = model(batch.inputs, bf16=self.config.bf16, fit_rule=fit_rule)
        return training_loss(prediction, base, batch)

    def validate(self, model: Model) -> Iterator[tuple[str, float | Tensor]]:
        """Mean PSNR of each set. The pictures show one noisy frame, the result and the truth."""
        for name, (wide_share, frames) in SETS.items():
            errors = []
            for index in range(BATCHES):
                batch = make_batch(self.held_out, (index,), BURSTS, wide_share, frames)
                prediction, _ = model(batch.inputs)
                inner = squared_errors(prediction, batch)[:, BORDER:-BORDER, BORDER:-BORDER]
                errors.append(inner.mean((1, 2, 3)))
            yield f"psnr/{name}", -10 * (torch.cat(errors) + 1e-10).log10().mean().item()
            planes = F.pixel_unshuffle(batch.samples[:, :1], 2)
            single = F.interpolate(planes[:, [0, 1, 3]], scale_factor=8)
            yield name, sheet([single, prediction, batch.truth])
