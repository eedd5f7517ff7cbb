"""The stage that fine-tunes the base network on BurstSR, by the aligned loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.sets.burstsr import BurstSR
from pocketburst.files.threads import map_in_order
from pocketburst_train.data.batches import draw_frames
from pocketburst_train.data.burstsr import CropPool, RealBatch, load_crop, real_batch
from pocketburst_train.fit.base import BaseConfig, BaseStage
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.model.model import Model

ERROR_FLOOR = 5e-4  # Keeps flat, clean windows from outweighing the others under the logarithm.
VALIDATION_FRAMES, VALIDATION_WINDOWS = 8, 8


def aligned(prediction: Tensor, batch: RealBatch) -> Tensor:
    """(N, 3, 8S, 8S) camera RGB -> the same, in the truth's place and colours."""
    warped = F.grid_sample(prediction, batch.places, align_corners=False)
    return (batch.matrix @ warped.flatten(2)).view(warped.shape)


def _mean(errors: Tensor, batch: RealBatch) -> Tensor:
    """(N, 3, 8S, 8S) -> the mean over valid pixels, for each window that has any."""
    counts = batch.valid.sum((1, 2))
    return (errors.mean(1) * batch.valid).sum((1, 2))[counts > 0] / counts[counts > 0]


def aligned_loss(prediction: Tensor, batch: RealBatch) -> Tensor:
    """The log of each window's absolute error, which what is left of misalignment sways least."""
    errors = _mean((aligned(prediction, batch) - batch.truth).abs(), batch)
    return 2 * (errors + ERROR_FLOOR).log().sum() / len(prediction)


@dataclass(frozen=True)
class BurstSRConfig(BaseConfig):
    learning_rate: float = 3e-4


class BurstSRStage(BaseStage):
    kind = BurstSRConfig

    def open(self, folder: Path) -> str:
        """Whole scenes of the training split are held out, and the other splits are not read."""
        files, cells = BurstSR(folder, "train"), self.config.crop
        scenes = sorted(set(map(files.scene, files.names)))
        if files.root.resolve().name in ("val", "test") or len(scenes) < 2:
            raise PocketburstError(f"{folder}: training needs train/, with two scenes or more")
        count = max(1, min(self.config.held_out, len(scenes) // 10))
        held_out = scenes[:: len(scenes) // count][:count]
        names = [name for name in files.names if files.scene(name) not in held_out]
        self.crops = CropPool(files, names, cells)
        crops = [[name for name in files.names if files.scene(name) == s] for s in held_out]
        middles = [names[len(names) // 2] for names in crops]
        self.held_crops = list(map_in_order(lambda n: load_crop(files, n, cells), middles, None))
        return f"{len(names)} BurstSR crops, {count} scenes held out"

    def loss(self, model: Model, average: Model, key: tuple[int, ...]) -> Tensor:
        rng = np.random.default_rng(key)
        crops = self.crops.draw(key, self.config.batch, rng)
        batch = real_batch(crops, self.config.crop, draw_frames(rng), rng, self.device)
        fit_rule = self.config.fits_rule(key[-1])
        merged = model.merge(batch.inputs, differentiable=fit_rule)
        prediction, _ = model.picture(merged, self.config.bf16)
        return aligned_loss(prediction, batch) + self.refiner_loss(model, merged, key)

    def validate(self, model: Model) -> Iterator[tuple[str, float | Tensor]]:
        """Aligned PSNR of fixed windows. The picture shows the result and the truth."""
        rng, errors = np.random.default_rng(0), []
        for crop in self.held_crops:
            crops = [crop] * VALIDATION_WINDOWS
            batch = real_batch(crops, self.config.crop, VALIDATION_FRAMES, rng, self.device)
            picture = aligned(model(batch.inputs)[0], batch)
            errors.append(_mean((picture - batch.truth) ** 2, batch))
        yield "psnr/aligned_8", -10 * (torch.cat(errors) + 1e-10).log10().mean().item()
        yield "aligned_8", sheet([picture, batch.truth])
