"""What the training loop needs to know of one kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.mix import Mix
from pocketburst_train.data.photos import Photos, split_photos
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.model.checkpoint import Stored

VALIDATION_CELLS = 32


def seeded(key: tuple[int, ...], device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(np.random.default_rng(key).integers(2**62)))


class Stage[Config: RunConfig, Trained: Stored](ABC):
    """
    Attributes:
        file: The name of the checkpoint in the run's folder.
        kind: Its settings' class.
        trains: Its model's class.
        growing: The settings of `shape_of` that a new run may raise above its start's.
        anchor: A model from the run's first step, if `build` keeps one for the loss to read.
        resources: What `open` has taken, for the loop to release.
    """

    file: ClassVar[str]
    kind: ClassVar[type[RunConfig]]
    trains: ClassVar[type[Stored]]
    growing: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Config, device: torch.device) -> None:
        self.config, self.device = config, device
        self.resources = ExitStack()
        self.anchor: Trained | None = None

    def open(self, folder: Path) -> str:
        """Loads the training data, and says what it is."""
        training, held_out = split_photos(folder, self.config.held_out)
        self.photos, self.held_out = (
            Photos(paths, scene_side(cells), self.device, self.config.sensor)
            for paths, cells in (
                (training, self.scene_cells()),
                (held_out, self.validation_cells()),
            )
        )
        config = self.config
        self.mix = Mix(self.photos, config.shares, config.batch, config.workers)
        self.resources.callback(self.mix.close)
        return f"{len(training)} photos, {len(held_out)} held out"

    def scene_cells(self) -> int:
        return self.config.crop

    def validation_cells(self) -> int:
        return VALIDATION_CELLS

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.config.bf16)

    def fused[**Inputs, Result](
        self, function: Callable[Inputs, Result]
    ) -> Callable[Inputs, Result]:
        """The function, compiled if the run asks for that. Its inputs must keep their shapes."""
        return torch.compile(function, dynamic=False) if self.config.compile else function

    @classmethod
    @abstractmethod
    def shape_of(cls, model: Trained) -> dict[str, Any] | None:
        """The settings that a model fixes, or None if a run cannot start from it."""

    @abstractmethod
    def build(self, start: Any) -> Trained:
        """The model, from the one that `shape_of` accepted or from None.

        Its parameters that need no gradient are left alone.
        """

    @abstractmethod
    def loss(self, model: Trained, average: Trained, key: tuple[int, ...]) -> Tensor:
        """The loss on a batch that depends only on the key, whose last item is the step."""

    @abstractmethod
    def validate(self, model: Trained) -> Iterator[tuple[str, float | Tensor]]:
        """Named scores, and (3, H, W) pictures in [0, 1], from the held-out photos."""
