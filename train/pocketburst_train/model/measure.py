"""One patch's motion on its own evidence: block matching, then a Lucas-Kanade step."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.graphs.contract import PATCH

# Patches are compared through a Gaussian, which suppresses aliasing and, unlike a bilinear or
# cubic kernel, blurs the same at every sub-pixel position.
SIGMA = 0.65
KERNEL_RADIUS = 2
# The blur leaves about this many pixels to each independent sample of the residual.
PIXELS_PER_SAMPLE = 10.0
NOISE_GRADIENT = 0.3  # Squared slope of the reference's noise for each unit of squared residual.
MOST_NOISE = 0.75  # Of the weaker direction's gradients, at most this share is put down to noise.
MAX_STEP = 2.0
# Always a floor, never a term: the ONNX exporter drops the addition of so small a number.
TINY = 1e-12


class Measurement(NamedTuple):
    """Per patch and frame, each (patches, F, ...).

    Attributes:
        shift: (2,) where the patch lies in its window, from the middle.
        precision: (3,) xx, xy and yy of the inverse covariance of `shift`.
        centroid: (2,) the point of the patch that `shift` speaks for, from its centre.
        coverage: (1,) share of the patch that both frames show.
    """

    shift: Tensor
    precision: Tensor
    centroid: Tensor
    coverage: Tensor


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    """Symmetric 2x2 matrices (..., 3) times vectors (..., 2)."""
    return matrix[..., :2] * vector[..., :1] + matrix[..., 1:] * vector[..., 1:]


def solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """The inverse of `apply`."""
    xx, xy, yy = matrix.split(1, -1)
    return apply(torch.cat([yy, -xy, xx], -1), vector) / (xx * yy - xy * xy)


def add_diagonal(matrix: Tensor, value: Tensor) -> Tensor:
    return matrix + torch.cat([value, torch.zeros_like(value), value], -1)


def _shifted_copies(patch: Tensor, count: int) -> Tensor:
    """(P, 16, 16) -> (P, count^2, side^2): the patch at each place in a window of zeros."""
    last = count - 1
    rows = torch.stack([F.pad(patch, (x, last - x)) for x in range(count)], 1).flatten(2)
    side = PATCH + last
    return torch.cat([F.pad(rows, (y * side, (last - y) * side)) for y in range(count)], 1)


class Match(nn.Module):
    """The whole-pixel shift with the least squared difference, where it clearly beats none."""

    boxes: Tensor
    shifts: Tensor
    penalty: Tensor

    def __init__(self, radius: int) -> None:
        super().__init__()
        self.count = 2 * radius + 1
        boxes = _shifted_copies(torch.ones(1, PATCH, PATCH), self.count)[0]
        self.register_buffer("boxes", boxes.T.contiguous())
        line = torch.arange(-radius, radius + 1.0)
        self.register_buffer("shifts", torch.cartesian_prod(line, line).flip(1))
        # The small ramp breaks ties between shifts of one length.
        ramp = torch.arange(self.count**2) * 1e-4
        self.register_buffer("penalty", 1 + 0.2 * self.shifts.norm(dim=1) + ramp)

    def forward(self, patch: Tensor, windows: Tensor, slack: Tensor, start: Tensor) -> Tensor:
        """(P, 16, 16), (P, F, S, S), (P, 1, 1) cost of any sub-pixel shift -> (P, F, 2)."""
        mean = patch.flatten(1).mean(1)[:, None, None]
        patch, windows = patch - mean, windows.flatten(2) - mean
        sums = windows @ self.boxes
        cost = (windows * windows) @ self.boxes - sums * sums * (1 / PATCH**2)
        cost = cost - 2 * (windows @ _shifted_copies(patch, self.count).transpose(1, 2))
        energy = (patch * patch).flatten(1).sum(1)[:, None, None]
        cost = ((cost + energy).relu() + slack) * self.penalty
        best = (cost <= cost.amin(-1, keepdim=True)).float()
        shift = best @ self.shifts / best.sum(-1, keepdim=True)
        return shift + start * best[..., self.count**2 // 2, None]


class Measure(nn.Module):
    """Finds each reference patch in the windows that the host cut from the other frames."""

    taps: Tensor
    bands: Tensor
    smooth: Tensor
    slope: Tensor
    x: Tensor
    y: Tensor

    def __init__(self, margin: int) -> None:
        super().__init__()
        self.side = PATCH + 2 * margin
        self.match = Match(margin - KERNEL_RADIUS) if margin > KERNEL_RADIUS else None
        self.register_buffer("taps", torch.arange(-margin, margin + 1.0))
        bands = [F.pad(torch.eye(PATCH), (k, 2 * margin - k)) for k in range(2 * margin + 1)]
        self.register_buffer("bands", torch.stack(bands).flatten(1))
        zero, step = torch.zeros(1), 0.25
        self.register_buffer("smooth", self._sampler(zero))
        slope = (self._sampler(zero + step) - self._sampler(zero - step)) / (2 * step)
        self.register_buffer("slope", slope)
        line = torch.arange(PATCH) - (PATCH - 1) / 2
        self.register_buffer("x", line.repeat(PATCH))
        self.register_buffer("y", line.repeat_interleave(PATCH))

    def _sampler(self, shift: Tensor) -> Tensor:
        """(..., 1) shifts -> (..., 16, S) matrices that blur a window's line and shift it."""
        distance = self.taps - shift
        kernel = torch.exp(distance * distance * (-0.5 / SIGMA**2))
        kernel = kernel / kernel.sum(-1, keepdim=True)
        return (kernel @ self.bands).reshape(*shift.shape[:-1], PATCH, self.side)

    def forward(
        self, reference: Tensor, windows: Tensor, inside: Tensor, start: Tensor
    ) -> Measurement:
        """
        Args:
            reference: (P, S, S) grey patches with their margin, linear, white at 1.
            windows: (P, F, S, S) the same from the other frames, at whole-pixel shifts.
            inside: (P, F, 2, 16) 1 for a patch's columns, then rows, that both frames show.
            start: (P, F, 2) the predicted rest of the shift, in [-0.5, 0.5].
        """
        smooth = reference @ self.smooth.T
        patch = (self.smooth @ smooth).flatten(1)[:, None]
        gy = (self.slope @ smooth).flatten(1)[:, None]
        gx = (self.smooth @ (reference @ self.slope.T)).flatten(1)[:, None]
        gxx, gyy = gx * gx, gy * gy
        energy = gxx + gyy
        if self.match is not None:
            edge = (self.side - PATCH) // 2
            cut = slice(KERNEL_RADIUS, -KERNEL_RADIUS)
            slack = (energy.sum(-1, keepdim=True) * 0.5).clamp(min=TINY)
            middle = reference[:, edge:-edge, edge:-edge]
            start = self.match(middle, windows[..., cut, cut], slack, start)

        across, down = self._sampler(start[..., :1]), self._sampler(start[..., 1:])
        mask = (inside[:, :, 1, :, None] @ inside[:, :, :1]).flatten(2)
        error = (patch - (down @ windows @ across.transpose(2, 3)).flatten(2)) * mask
        linear = torch.cat([torch.ones_like(gx), gx, gy], 1)
        moments = torch.cat([linear, gxx, gx * gy, gyy, energy * self.x, energy * self.y], 1)
        pixels, slopes, hessian, centroid = (mask @ moments.transpose(1, 2)).split([1, 2, 3, 2], -1)
        total, pull = (error @ linear.transpose(1, 2)).split([1, 2], -1)
        squares = (error * error).sum(-1, keepdim=True)
        scale = (hessian[..., :1] + hessian[..., 2:]).clamp(min=TINY)

        # A change of brightness is fitted alongside the shift.
        share = 1 / pixels.clamp(min=1)
        outer = torch.cat([slopes * slopes[..., :1], slopes[..., 1:] * slopes[..., 1:]], -1)
        hessian = (hessian - outer * share) / scale
        pull = (pull - slopes * total * share) / scale
        squares = (squares - total * total * share) / scale
        damped = add_diagonal(hessian, torch.full_like(scale, 2e-3))
        left = (squares - (solve(damped, pull) * pull).sum(-1, keepdim=True)).relu()
        # Noise has gradients too. Left in, they would shorten every step and feign precision.
        xx, xy, yy = damped.split(1, -1)
        least = (xx + yy) / 2 - (((xx - yy) / 2) ** 2 + xy * xy).sqrt()
        noise = torch.minimum(left * NOISE_GRADIENT, least * MOST_NOISE)
        signal = add_diagonal(damped, -noise)
        step = solve(signal, pull).clamp(-MAX_STEP, MAX_STEP)
        kept = [solve(damped, row) for row in (signal[..., :2], signal[..., 1:])]
        first, second = (apply(signal, column) for column in kept)
        samples = (pixels / PIXELS_PER_SAMPLE - 3).relu()
        precision = torch.cat([first, second[..., 1:]], -1) * (samples / (left + 2e-3))
        return Measurement(start + step, precision, centroid / scale, pixels / PATCH**2)
