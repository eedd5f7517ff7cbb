"""Muon for the hidden convolutions and AdamW for the rest, on one schedule."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from pocketburst.errors import PocketburstError
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.fit.muon import Muon

WARMUP_STEPS = 50
GPU_CHECK_STEPS = 50  # Reading a value makes the processor wait for the GPU.
DECAY_SHARE = 0.8  # The rate falls linearly to zero over this last part of the run.


class Optimizer:
    def __init__(self, model: nn.Module, config: RunConfig) -> None:
        self.rate, self.decay = config.learning_rate, config.weight_decay
        named = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.parameters = list(named.values())
        self.last = 0, torch.zeros(())  # The last step, and the norm of its gradients.
        kernels = {
            name: p
            for name, p in named.items()
            if config.optimizer == "muon" and p.ndim == 4 and p.shape[1] > 1 and "head" not in name
        }
        rest = {name: p for name, p in named.items() if name not in kernels}
        self.kernels, self.names = list(kernels.values()), (list(rest), list(kernels))
        # Muon takes matrices only, so it is given flat views of the channels-last kernels.
        self.matrices = [p.data.permute(0, 2, 3, 1).view(len(p), -1) for p in self.kernels]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest.values(), betas=(0.9, 0.99), weight_decay=0, fused=True)
        ]
        if self.matrices:
            self.parts.append(Muon(self.matrices, config.bf16))

    def check(self) -> None:
        """Refuses to go on from a step whose gradients were not finite."""
        step, norm = self.last
        if not norm.isfinite():
            raise PocketburstError(f"training diverged at step {step}; lower learning_rate")

    def step(self, step: int, progress: float) -> None:
        """Applies and clears the gradients; `progress` runs from 0 to 1."""
        for p in self.parameters:
            if p.grad is None:
                p.grad = torch.zeros_like(p)
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        self.last = step, norm
        if norm.is_cpu or step % GPU_CHECK_STEPS == 0:
            self.check()
        nn.utils.clip_grads_with_norm_(self.parameters, 1.0, norm)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        share = min((step + 1) / WARMUP_STEPS, 1, (1 - progress) / DECAY_SHARE)
        self.parts[-1].param_groups[0]["weight_decay"] = self.decay
        for part in self.parts:
            part.param_groups[0]["lr"] = self.rate * share
            part.step()
        for p in self.parameters:
            p.grad = None

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(
        self, states: list[dict[str, Any]], upgraded: Callable[[str, torch.Tensor], torch.Tensor]
    ) -> None:
        """Takes the moments, each through `upgraded` with its parameter's name.

        The settings stay this run's own.
        """
        for part, stored, names in zip(self.parts, states, self.names[: len(states)], strict=True):
            state = {
                index: {k: v if k == "step" else upgraded(names[index], v) for k, v in own.items()}
                for index, own in stored["state"].items()
            }
            part.load_state_dict(part.state_dict() | {"state": state})
            for p, moments in part.state.items():
                # The fused kernels trust these shapes.
                wanted = {"step": (), "exp_avg": p.shape, "exp_avg_sq": p.shape}
                if isinstance(part, Muon):
                    wanted = {"momentum_buffer": p.shape}
                if {name: value.shape for name, value in moments.items()} != wanted:
                    raise ValueError("the optimizer's moments do not fit the weights")
