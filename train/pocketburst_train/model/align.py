"""The alignment graph: refines the motion of one panel at one level of the pyramid.

Patches measured on their own are noisy, so the panel gets one robust affine motion. A
neighbourhood, and then a single patch, departs from it only where its evidence is significant.
"""

import torch
from torch import Tensor, nn

from pocketburst.graphs.contract import PANEL, PATCH
from pocketburst_train.model.measure import Measure, add_diagonal, apply, solve

PRIOR_PRECISION = 0.5  # Of the coarser level's prediction, per square pixel.
RADIUS = PANEL * PATCH / 2  # Positions are in units of this.
# Plausible stretch and shear, and rotation, between two frames of a burst.
STRETCH_SD, ROTATION_SD = 0.001, 0.05
ROUNDS = 3
OUTLIER = 6.0  # Squared standard deviations at which a patch's vote is halved,
SIGNIFICANT = 50.0  # and at which half of a departure is believed.


def _centres(count: int) -> Tensor:
    """(count^2, 2) x and y of a square grid's centres in [-1, 1], row by row."""
    line = (torch.arange(count) + 0.5) * (2 / count) - 1
    return torch.cartesian_prod(line, line).flip(1)


def _homogeneous(points: Tensor) -> Tensor:
    return nn.functional.pad(points, (0, 1), value=1.0)


def _distance(precision: Tensor, difference: Tensor) -> Tensor:
    return (apply(precision, difference) * difference).sum(-1, keepdim=True)


def _believed(precision: Tensor, departure: Tensor) -> Tensor:
    odds = (_distance(precision, departure) / SIGNIFICANT).clamp(0, 100)
    return departure * (1 - 1 / (1 + odds * odds))


class Align(nn.Module):
    patches: Tensor
    blocks: Tensor
    neighbours: Tensor
    parents: Tensor
    ridge: Tensor
    unit: Tensor

    def __init__(self, margin: int) -> None:
        super().__init__()
        self.measure = Measure(margin)
        patches, blocks = _centres(PANEL), _centres(2 * PANEL)
        self.register_buffer("patches", patches)
        self.register_buffer("blocks", _homogeneous(blocks))
        apart = torch.cdist(patches, patches) * (PANEL / 2)
        self.register_buffer("neighbours", torch.exp(-0.5 * apart**2))
        self.register_buffer("parents", (torch.cdist(blocks, patches) < 1 / PANEL).float())
        # Unknowns: the change of x with x and y, and its constant; then the same for y.
        modes = torch.tensor(
            [[1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0], [0, 1, 0, 1, 0, 0], [0, 1, 0, -1, 0, 0.0]]
        )
        modes /= torch.tensor([STRETCH_SD] * 3 + [ROTATION_SD])[:, None] * RADIUS
        self.register_buffer("ridge", modes.T @ modes + 1e-4 * torch.eye(6))
        self.register_buffer("unit", torch.eye(6))

    def _fit(self, points: Tensor, flow: Tensor, precision: Tensor) -> Tensor:
        """Weighted least squares: (F, P, 3), (F, P, 2), (F, P, 3) -> (F, 3, 2) affine maps."""
        xx, xy, yy = (weight * points for weight in precision.split(1, -1))
        pull_x, pull_y = apply(precision, flow).split(1, -1)
        rows = [torch.cat(row, -1) for row in ([xx, xy, pull_x], [xy, yy, pull_y])]
        system = torch.cat([points.transpose(1, 2) @ row for row in rows], 1)
        system = system + nn.functional.pad(self.ridge, (0, 1))
        for i in range(6):  # Gauss-Jordan; a positive definite matrix needs no pivoting.
            row = system[:, i : i + 1] / system[:, i : i + 1, i : i + 1]
            system = system - (system[:, :, i : i + 1] - self.unit[:, i : i + 1]) * row
        return system[:, :, 6].reshape(-1, 2, 3).transpose(1, 2)

    def forward(
        self, reference: Tensor, windows: Tensor, inside: Tensor, whole: Tensor, rest: Tensor
    ) -> Tensor:
        """
        Args:
            reference, windows, inside: As for `Measure`, for the panel's 64 patches.
            whole: (64, F, 2) the whole-pixel shifts, x and y, at which the windows were cut.
            rest: (64, F, 2) the predicted motion less `whole`.

        Returns:
            (F, 256, 2) motion at the centres of the panel's 16x16 blocks, in this level's pixels.
        """
        found = self.measure(reference, windows, inside, rest)
        shift, evidence, centroid, coverage = (field.transpose(0, 1) for field in found)
        whole, rest = whole.transpose(0, 1), rest.transpose(0, 1)
        precision = add_diagonal(evidence, (coverage + 1e-3) * PRIOR_PRECISION)
        miss = solve(precision, apply(evidence, shift - rest))
        flow = whole + rest + miss
        points = _homogeneous(self.patches + centroid / RADIUS)

        for _ in range(ROUNDS):
            vote = 1 / (1 + _distance(precision, miss) / OUTLIER)
            affine = self._fit(points, flow, precision * vote)
            miss = flow - points @ affine

        pooled = self.neighbours @ precision
        local = _believed(pooled, solve(pooled, self.neighbours @ apply(precision, miss)))
        local = local + _believed(precision, miss - local)
        return self.blocks @ affine + self.parents @ local
