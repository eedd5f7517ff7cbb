"""Muon (Jordan et al. 2024): momentum whose every update is made nearly orthogonal.

This is `torch.optim.Muon` with its rate matched to AdamW's. That one always iterates in bfloat16,
which takes a fifth of a training step on a processor without it.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Of the odd quintic that pushes singular values to 1.
ITERATIONS = 5


def _orthogonalized(matrices: Tensor) -> Tensor:
    """(N, rows, columns) -> the same, with singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalized(matrices.mT).mT
    norms = torch.linalg.matrix_norm(matrices, keepdim=True)
    (a, b, c), x = NEWTON_SCHULZ, matrices / norms.clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x.bmm(x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Matrices of one shape go together, since a GPU's time here is that of starting kernels."""

    def __init__(self, matrices: list[Tensor], bf16: bool) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": 0.0})
        self.dtype = torch.bfloat16 if bf16 else torch.float32
        self.by_shape: dict[torch.Size, list[Any]] = {}
        for matrix in matrices:
            self.by_shape.setdefault(matrix.shape, []).append(matrix)

    def _momentum(self, matrix: Tensor) -> Tensor:
        if not self.state[matrix]:
            self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        return self.state[matrix]["momentum_buffer"]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for shape, matrices in self.by_shape.items():
            gradients, momenta = [m.grad for m in matrices], [self._momentum(m) for m in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
            updates = _orthogonalized(nesterov.to(self.dtype)).float().contiguous().unbind()
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, updates, alpha=group["lr"] * 0.2 * max(shape) ** 0.5)
