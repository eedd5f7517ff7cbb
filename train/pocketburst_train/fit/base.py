"""The stage that trains the base network."""

import copy
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.batches import make_batch
from pocketburst_train.fit.config import Rules, RunConfig
from pocketburst_train.fit.follow import following_loss
from pocketburst_train.fit.guide import load_guide
from pocketburst_train.fit.loss import Target, squared_errors, training_loss
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.fit.pool import Pool
from pocketburst_train.fit.stage import Stage, seeded
from pocketburst_train.model.differentiable import MergedBatch
from pocketburst_train.model.model import Model, load_checkpoint
from pocketburst_train.model.network import NetworkConfig

IMITATED = 0.9  # The share of the target that a larger network gives, and not the truth.
BORDER, BATCHES, BURSTS = 4, 4, 8
# Name -> share of wide bursts, and frames. Motion and noise are the simulation's, not estimated.
SETS = {"protocol_8": (0, 8), "protocol_1": (0, 1), "wide_8": (1, 8)}


@dataclass(frozen=True)
class BaseConfig(RunConfig):
    width: int = NetworkConfig.width
    blocks: int = 3
    kernel: int = 2
    grid: int = NetworkConfig.grid
    coarse_blurs: int = NetworkConfig.coarse_blurs
    rule_every: int = 4

    def fits_rule(self, step: int) -> bool:
        """Whether this step also trains the rejection rule."""
        return bool(self.rule_every) and step % self.rule_every == 0

    @property
    def border(self) -> int:
        """Cells at a crop's edge that the loss leaves out, since a tile never shows its own."""
        return self.crop // 12

    def rules(self) -> Rules:
        rules = dict(super().rules())
        if self.reuse > 1 and self.rule_every:
            rules["reuse"] = False, "1 unless rule_every is 0"
        return rules


class BaseStage(Stage[BaseConfig, Model]):
    file, kind, trains, growing = "base.safetensors", BaseConfig, Model, ("width",)

    def __init__(
        self,
        config: BaseConfig,
        device: torch.device,
        rule: Path | None = None,
        imitate: Path | None = None,
    ) -> None:
        """The paths are the options of `train base`."""
        super().__init__(config, device)
        self.rule, self.picture_loss = rule, self.fused(self._picture_loss)
        self.guide = load_guide(imitate, config.shape(NetworkConfig), device) if imitate else None

    @classmethod
    def shape_of(cls, model: Model) -> dict[str, Any]:
        return asdict(model.network.config)

    def build(self, start: Model | None) -> Model:
        config = self.config
        shape = config.shape(NetworkConfig)
        self.model = model = start or Model(shape)
        if model.refiner:
            self.anchor = copy.deepcopy(model)
        if self.rule and not start:
            source = load_checkpoint(self.rule)
            model.merge.reject, model.history = source.merge.reject, source.history
        if config.width > model.network.config.width:
            model.network = model.network.widened(config.width)
            model.refiner = model.refiner and model.refiner.widened(config.width)
        model.ranges = {}  # They fit only the weights that they came with.
        return model

    def loss(self, model: Model, average: Model, key: tuple[int, ...]) -> Tensor:
        fields = self.pool.draw(key) if self.config.reuse > 1 else self._merged(key)
        merged, target = MergedBatch(*fields[:4]), Target(*fields[4:])
        return self.picture_loss(model, merged, target) + self.refiner_loss(model, merged, key)

    def _picture_loss(self, model: Model, merged: MergedBatch, target: Target) -> Tensor:
        return training_loss(*model.picture(merged, self.config.bf16, self.config.border), target)

    def refiner_loss(self, model: Model, merged: MergedBatch, key: tuple[int, ...]) -> Tensor | int:
        if not self.anchor:
            return 0
        generator = seeded((*key, 3), self.device)
        with self.autocast():
            return following_loss(model, self.anchor, merged.features.detach(), key[-1], generator)

    def _merged(self, key: tuple[int, ...]) -> list[Tensor]:
        """The fields of a `MergedBatch`, and then those of its `Target`."""
        config, batch = self.config, self.mix(key)
        # Nothing moves in the other sensors' scenes, so they would teach the rule to trust all.
        fit_rule = config.fits_rule(key[-1]) and batch.inputs.parts == 1
        merged = self.model.merge(batch.inputs, differentiable=fit_rule)
        target = Target.of(batch, config.border)
        if self.guide and self.mix.order(key).is_usual:
            with torch.no_grad():
                picture, _ = self.guide.picture(merged, config.bf16, config.border)
            target = target.toward(picture, IMITATED)
        features = merged.features.bfloat16() if config.bf16 else merged.features
        return [features, *merged[1:], *target]

    @cached_property
    def pool(self) -> Pool:
        return Pool(self._merged, self.config.batch, self.config.reuse)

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
