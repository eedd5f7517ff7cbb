"""Muon (Jordan et al. 2024): momentum whose every update is made nearly orthogonal.

This is `torch.optim.Muon` with its rate matched to AdamW's. That one always iterates in bfloat16,
which takes a fifth of a training step on a processor without it.
"""

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Of the odd quintic that pushes singular values to 1.
ITERATIONS = 5


def _orthogonalized(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    (a, b, c), x = NEWTON_SCHULZ, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], bf16: bool) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": 0.0})
        self.dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            nesterov = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            rate = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(_orthogonalized(nesterov.to(self.dtype)), alpha=rate)
