"""Muon for the hidden convolutions and AdamW for the rest, on one schedule."""

from typing import Any

import torch

from pocketburst.errors import PocketburstError
from pocketburst_train.fit.config import TrainConfig
from pocketburst_train.model.model import Model

WARMUP_STEPS = 50
DECAY_SHARE = 0.8  # The rate falls linearly to zero over this last part of the run.


class Optimizer:
    def __init__(self, model: Model, config: TrainConfig) -> None:
        self.model = model
        self.rate, self.decay = config.learning_rate, config.weight_decay
        named = dict(model.named_parameters())
        self.kernels = [p for name, p in named.items() if p.ndim == 4 and "head" not in name]
        rest = [p for p in named.values() if all(p is not kernel for kernel in self.kernels)]
        # Muon takes matrices only, so it is given flat views of the channels-last kernels.
        self.matrices = [p.data.permute(0, 2, 3, 1).view(len(p), -1) for p in self.kernels]
        self.parts = [
            torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True),
            torch.optim.Muon(
                self.matrices, weight_decay=config.weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
        ]

    def step(self, step: int, progress: float) -> None:
        """Applies and clears the gradients; `progress` runs from 0 to 1."""
        if not torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite():
            raise PocketburstError(f"training diverged at step {step}; lower learning_rate")
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        share = min((step + 1) / WARMUP_STEPS, 1, (1 - progress) / DECAY_SHARE)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.rate * share
            part.step()
        self.model.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
        self.parts[1].param_groups[0]["weight_decay"] = self.decay
