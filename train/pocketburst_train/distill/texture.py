"""Losses on texture, which ask for the right amount and kind of detail but not for its place."""

import math
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.capture import tensor
from pocketburst_train.model.cells import recoloured, to_planes
from pocketburst_train.model.network import MAX_ZOOM

WINDOW, SPOT = 32, 6  # Pixels across what the bands, and the speckle, are measured in.
PERIODS = (22, 15, 10, 6.5, 4.5, 3.2, 2.3)  # Of the bands, in pixels,
ORIENTATIONS = 10  # each in this many directions.
OPPONENTS = ((0.3, 0.55, 0.15), (0.5, -0.5, 0.0), (-0.25, -0.25, 0.5))
COLOUR_WEIGHT = 0.3
POWER = 0.15  # Energies are compared at this power, so that faint texture counts too.
FAINTEST = 0.007  # Contrast well below this counts as none, so a clear sky gains nothing by grain.
ADAPTATION = 0.6  # The share forgiven of an error that all bands have alike.


def displayed(light: Tensor, render: Tensor) -> Tensor:
    """(N, H, H, 192) camera RGB and (N, 3, 3) matrices -> (N, 3, 8H, 8H) sRGB at gamma 2.2."""
    linear = recoloured(render, to_planes(light))
    return (linear.clamp(1e-4, 1).log() / 2.2).exp()


@cache
def _bank(device: torch.device) -> tuple[Tensor, Tensor]:
    """A window of unit energy, and weights from its spectrum's squared parts to each band."""
    line = torch.hann_window(WINDOW + 2, periodic=False)[1:-1]
    window = line[:, None] * line
    y, x = torch.cartesian_prod(torch.fft.fftfreq(WINDOW), torch.fft.rfftfreq(WINDOW)).T[..., None]
    rings = (-0.5 * ((y.hypot(x) * torch.tensor(PERIODS)).log() / 0.22) ** 2).exp()
    angles = y.atan2(x) - torch.arange(ORIENTATIONS) * math.pi / ORIENTATIONS
    fans = (0.7 * ORIENTATIONS * ((2 * angles).cos() - 1)).exp()
    bands = (rings[:, :, None] * fans[:, None]).flatten(1)
    bands = (bands / bands.sum(0)).repeat_interleave(2, 0)
    return (window / window.norm()).to(device), bands.to(device)


def band_energies(pictures: Tensor) -> Tensor:
    """(N, 3, H, H) sRGB -> (N, 3, windows, bands) for grey and two colour differences."""
    window, bands = _bank(pictures.device)
    planes = (pictures.permute(0, 2, 3, 1) @ tensor(OPPONENTS, pictures).T).permute(0, 3, 1, 2)
    half = WINDOW // 2
    parts = planes.unflatten(3, (-1, half)).unflatten(2, (-1, half)).transpose(3, 4)
    parts = torch.cat([parts[:, :, :, :-1], parts[:, :, :, 1:]], -1)
    parts = torch.cat([parts[:, :, :-1], parts[:, :, 1:]], -2).flatten(2, 3) * window
    parts = parts - window * (parts.sum((-1, -2), keepdim=True) / window.sum())
    return torch.view_as_real(torch.fft.rfft2(parts)).square().flatten(-3) @ bands


def texture_loss(pictures: Tensor, truth: Tensor) -> Tensor:
    """The squared difference in local band energies of (N, 3, H, H) sRGB, H a multiple of 16."""
    made, true = (
        ((band_energies(x) / FAINTEST**2 + 1).log() * POWER).exp() for x in (pictures, truth)
    )
    errors = (made - true) / POWER
    errors = errors - ADAPTATION * errors.mean(-1, keepdim=True)
    grey, first, second = errors.square().mean((0, 2, 3))
    return grey + COLOUR_WEIGHT * (first + second)


def speckle_loss(pictures: Tensor, truth: Tensor) -> Tensor:
    """How much rougher (N, 3, H, H) sRGB is than the truth, in spots of a few pixels.

    The bands' windows are wide enough to be satisfied by grain beside an edge. This is not.
    """

    def roughness(x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        across, down = x[:, 1:-1, 2:] + x[:, 1:-1, :-2], x[:, 2:, 1:-1] + x[:, :-2, 1:-1]
        middle = 2 * x[:, 1:-1, 1:-1]
        bends = ((across - middle) ** 2 + (down - middle) ** 2) @ x.new_full((3,), 1 / 36)
        return (F.avg_pool2d(bends, SPOT, SPOT // 2) + FAINTEST**2 / 4).log()

    return (roughness(pictures) - roughness(truth)).relu().square().mean()


def dots_loss(change: Tensor) -> Tensor:
    """The energy of a (N, H, H, 192) change in checkerboards of single pixels.

    Those are finer than any band, and without this they gather on strong diagonal edges.
    """
    planes = to_planes(change)
    finest = torch.eye(planes.shape[-1], device=change.device).diff(4, dim=0) / 16
    return (finest @ planes @ finest.T).square().mean()


def variety_loss(change: Tensor, opposite: Tensor, share: float) -> Tensor:
    """How far the noise falls short of making a share of a change, given that of opposite noise.

    Left alone, the refiner learns to draw its texture from regular patterns instead.
    """
    made = ((change - opposite) / 2).square().mean() / change.square().mean().detach()
    return 0.5 * (1 - made / share).relu().square() if share else made * 0


def grid_loss(change: Tensor, rng: np.random.Generator) -> Tensor:
    """How much the statistics of a (N, H, H, 192) change depend on the place within a cell.

    A fixed pattern is the cheapest way to add texture, and this is what forbids it. The measure
    is the product of two halves of the batch, so that chance differences cancel.
    """
    green = to_planes(change)[:, 1]
    fine = 2 * green[:, :-1, :-1] - green[:, 1:, :-1] - green[:, :-1, 1:]
    fine = fine * (fine.square().mean((1, 2), keepdim=True) + 1e-4).rsqrt()
    cells = change.shape[1] - 1

    def moments(top: int, left: int) -> Tensor:
        part = fine[:, top : top + MAX_ZOOM * cells, left : left + MAX_ZOOM * cells]
        squares = part.reshape(-1, MAX_ZOOM, cells, MAX_ZOOM).transpose(1, 2)
        halves = squares.reshape(-1, 2, cells * cells, MAX_ZOOM**2).transpose(0, 1).flatten(1, 2)
        return halves.mT @ halves / halves.shape[1]

    here, there = rng.integers(MAX_ZOOM, size=(2, 2))
    first, second = moments(*here) - moments(*there)
    return (first * second).sum() / MAX_ZOOM**2
