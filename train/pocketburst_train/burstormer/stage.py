"""The stage that trains the Burstormer-style base."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pocketburst_train.burstormer.model import Burstormer, BurstormerShape
from pocketburst_train.data.frames import MARGIN, make_frames
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.fit.loss import MSE_FLOOR
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.fit.stage import Stage

BORDER = 16


@dataclass(frozen=True)
class BurstormerConfig(RunConfig, BurstormerShape):
    batch: int = 2
    crop: int = 16
    wide_share: float = 0.0


class BurstormerStage(Stage[BurstormerConfig, Burstormer]):
    file, kind, trains = "burstormer.safetensors", BurstormerConfig, Burstormer

    def scene_cells(self) -> int:
        return self.config.crop + MARGIN

    @classmethod
    def shape_of(cls, model: Burstormer) -> dict[str, Any]:
        return {"features": model.shape.features}

    def build(self, start: Burstormer | None) -> Burstormer:
        return start or Burstormer(BurstormerShape(self.config.features, self.config.frames))

    def loss(self, model: Burstormer, average: Burstormer, key: tuple[int, ...]) -> Tensor:
        frames, truth = make_frames(self.photos, key, self.config.batch, self.config.frames)
        with self.autocast():
            prediction = model(frames)
        return ((prediction - truth).square().mean((1, 2, 3)) + MSE_FLOOR).log().mean()

    def validate(self, model: Burstormer) -> Iterator[tuple[str, float | Tensor]]:
        frames, truth = make_frames(self.held_out, (0,), 8, self.config.frames)
        prediction = model(frames)
        errors = (prediction - truth)[..., BORDER:-BORDER, BORDER:-BORDER].square().mean((1, 2, 3))
        yield "psnr", -10 * (errors + 1e-10).log10().mean().item()
        yield "pictures", sheet([prediction, truth])
