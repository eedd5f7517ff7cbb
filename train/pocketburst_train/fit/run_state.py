"""Everything that a run needs in order to go on after a stop."""

import copy
import pickle
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst_train.fit.config import TrainConfig
from pocketburst_train.fit.optimizer import Optimizer
from pocketburst_train.model.model import Model, load_checkpoint, save_checkpoint

STATE, CHECKPOINT = "state.pt", "base.safetensors"
VERSION = 1


class Run:
    """A run in a folder: resumed if the folder holds one, else new, from `init` if given."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], init: Path | None, device: torch.device
    ) -> None:
        self.folder = folder
        saved = self._read(device)
        if not saved and (folder / CHECKPOINT).exists():
            raise PocketburstError(
                f"{folder}: has a checkpoint but no {STATE} to resume from; "
                "train into a new folder, with --init to start from that checkpoint"
            )
        start = load_checkpoint(init) if init and not saved else None
        known = saved["config"] if saved else asdict(start.network.config) if start else {}
        before = TrainConfig(**known)
        self.config = replace(before, **settings)
        if known and self.config.network != before.network:
            raise PocketburstError(f"{init or folder}: has another width or number of blocks")

        torch.manual_seed(self.config.seed)
        self.model = start or Model(self.config.network)
        self.model.ranges = {}
        self.model.to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.model).requires_grad_(False)
        self.optimizer = Optimizer(self.model, self.config)
        self.step, self.seconds = 0, 0.0
        if saved:
            self.model.load_state_dict(saved["model"])
            self.average.load_state_dict(saved["average"])
            self.optimizer.load_state_dict(saved["optimizer"])
            self.step, self.seconds = saved["step"], saved["seconds"]
            self.model.history = saved["history"]

    def _read(self, device: torch.device) -> dict[str, Any]:
        path = self.folder / STATE
        if not path.exists():
            return {}
        try:
            saved = torch.load(path, device, weights_only=True)
            version = saved["version"]
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError, TypeError):
            raise PocketburstError(f"{path}: is damaged, or not a training state") from None
        if version > VERSION:
            raise PocketburstError(f"{path}: is from a newer release; upgrade pocketburst")
        return saved

    @property
    def progress(self) -> float:
        """From 0 to 1, by steps or by time, whichever is further on."""
        by_steps = self.step / self.config.steps if self.config.steps else 0
        by_time = self.seconds / (60 * self.config.minutes)
        # Time would make a run of so many steps unrepeatable, so there it only ends the run.
        return by_time if not self.config.steps or by_time >= 1 else by_steps

    def advance(self) -> None:
        """Applies the gradients, and moves the average of the weights after them."""
        self.optimizer.step(self.step, self.progress)
        self.step += 1
        pull = max(1 - self.config.ema, 9 / (self.step + 9))
        with torch.no_grad():
            torch._foreach_lerp_([*self.average.parameters()], [*self.model.parameters()], pull)

    def save(self) -> None:
        config = asdict(self.config)
        state = {
            "version": VERSION,
            "config": config,
            "model": self.model.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "step": self.step,
            "seconds": self.seconds,
            "history": self.model.history,
        }
        with atomic_path(self.folder / STATE) as temporary, temporary.open("wb") as file:
            torch.save(state, file)
        record = {"config": config, "steps": self.step, "seconds": round(self.seconds)}
        self.average.history = [*self.model.history, record]
        save_checkpoint(self.average, self.folder / CHECKPOINT)
