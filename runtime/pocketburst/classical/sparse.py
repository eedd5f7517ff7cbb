"""Sparse coding of stacked observations (Kato, Hino and Murata 2015).

The patches of a block share their shifts, and so one stacked dictionary. That makes every step of
the lasso a matrix product.
"""

from dataclasses import replace

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.classical.dictionary import PATCH, SPAN
from pocketburst.classical.operator import (
    BLOCK_SAMPLES,
    MARGIN,
    PAD,
    Observed,
    add_windows,
    windows,
)
from pocketburst.classical.solve import smoothness, solve

ITERATIONS = 14
RELAXATION = 1.4
# The lasso's weight, and ADMM's penalty, for a patch whose variance equals the noise's. Both fall
# as a power of that variance: detail is expected where there is some already.
ETA, ETA_POWER = 0.65, 0.35
STIFFNESS, STIFFNESS_POWER = 0.015, 0.4
NOISE_VARIANCE, MIN_VARIANCE = 0.8, 0.1  # What is taken off a patch's variance, and always left.
TAPER = 1.0  # Standard deviation, in input pixels, of the window that blends patches.
# The contrast of what the codes miss, as a factor and a power of the scene's.
MISSED, MISSED_POWER = 0.42, 0.65
BACK_PROJECTIONS = 10


def lasso(
    atoms: Floats, signals: Floats, eta: Floats | float, stiffness: Floats | float, iterations: int
) -> Floats:
    """Minimises |signal - code @ atoms|^2 / 2 + eta |code|_1 by ADMM.

    Args:
        atoms: (..., K, M).
        signals: (..., N, M).
        eta: A number, or (..., N, 1).
        stiffness: ADMM's penalty: a number, or (..., 1, 1).

    Returns:
        (..., N, K) codes.
    """
    identity = np.eye(atoms.shape[-1], dtype=np.float32)
    back = np.linalg.inv(atoms.mT @ atoms + stiffness * identity) @ atoms.mT * RELAXATION
    limit = eta / stiffness
    # `state` is the code plus its scaled dual, so that one soft threshold parts them.
    state = signals @ back
    for _ in range(iterations - 1):
        dual = np.minimum(np.maximum(state, -limit), limit)
        state -= dual
        state += (signals - (state - dual) @ atoms) @ back
        dual *= 1 - RELAXATION
        state += dual
    return state - np.clip(state, -limit, limit)


def code_patches(tile: Observed, pilot: Floats, atoms: Floats) -> Floats:
    """The picture whose brightness is the blend of all patches' sparse reconstructions.

    Args:
        pilot: (C, H, W) an earlier estimate. It supplies what the codes do not model: colour,
            light from outside a patch, and the samples that were left out.
        atoms: (K, 6 * scale, 6 * scale).
    """
    camera, scale = tile.camera, tile.camera.scale
    rows, columns, frames = camera.offsets.shape[:3]
    side = SPAN * scale
    atoms = atoms.reshape(len(atoms), -1)
    shares = tile.weights.mean((-2, -1)) + 1e-6
    errors = (tile.samples - replace(camera, margin=MARGIN)(pilot))[0]
    errors *= np.minimum(tile.weights / shares[..., None, None], 1)
    first = MARGIN - PATCH // 2
    errors = windows(errors, PATCH, 1)[
        ..., first : first + BLOCK_SAMPLES, first : first + BLOCK_SAMPLES, :, :
    ]
    across, down = camera.lines(PATCH, (SPAN - PATCH) // 2)

    total, cover = np.zeros((2, *camera.shape), np.float32)
    border = (PAD - SPAN // 2) * scale

    def patches(picture: Floats) -> Floats:
        return windows(picture, side, scale, border)[
            : rows * BLOCK_SAMPLES, : columns * BLOCK_SAMPLES
        ]

    line = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / (TAPER * scale)) ** 2)
    taper = np.outer(line, line).astype(np.float32)
    coded = np.empty((rows, BLOCK_SAMPLES, columns, BLOCK_SAMPLES, side, side), np.float32)
    known = patches(pilot[0]).reshape(rows, BLOCK_SAMPLES, columns, BLOCK_SAMPLES, side, side)
    for row in range(rows):
        # Row by row, so that the codes stay in the cache.
        roots = np.sqrt(shares[row]).repeat(PATCH**2, -1)[:, None]
        lens = down[row, :, :, :, None, :, None] * across[row, :, :, None, :, None, :]
        lens = lens.reshape(columns, frames * PATCH**2, -1).mT
        seen = known[row].swapaxes(0, 1).reshape(columns, BLOCK_SAMPLES**2, -1) @ lens
        seen += errors[row].transpose(0, 2, 3, 1, 4, 5).reshape(seen.shape)
        stacked = atoms @ lens  # The low-resolution dictionary of every frame, side by side.
        mean = roots.mT**2 / (roots**2).sum(-1, keepdims=True)
        level, atom_levels = seen @ mean, stacked @ mean
        seen, stacked = (seen - level) * roots, (stacked - atom_levels) * roots
        variance = (seen**2).sum(-1, keepdims=True) / (roots**2).sum(-1, keepdims=True)
        variance = np.maximum(variance - NOISE_VARIANCE, MIN_VARIANCE)
        stiffness = STIFFNESS / variance.mean(1, keepdims=True) ** STIFFNESS_POWER
        codes = lasso(stacked, seen, ETA / variance**ETA_POWER, stiffness, ITERATIONS)
        result = codes @ atoms + (level - codes @ atom_levels)
        coded[row] = (
            result.reshape(columns, BLOCK_SAMPLES, BLOCK_SAMPLES, side, side).swapaxes(0, 1) * taper
        )
    add_windows(patches(total), coded.reshape(patches(total).shape), scale)
    add_windows(patches(cover), np.broadcast_to(taper, patches(cover).shape), scale)
    brightness = (total + 1e-2 * pilot[0]) / (cover + 1e-2)
    return np.concatenate([brightness[None], pilot[1:]])


def back_project(tile: Observed, picture: Floats, contrast: Floats) -> Floats:
    """Restores what the frames show and the codes left out."""
    anchor = np.concatenate([picture[:1], np.zeros_like(picture[1:])])
    missed = np.append(MISSED * contrast[0] ** MISSED_POWER, contrast[1:])
    return solve(tile, smoothness(missed, tile.camera.scale), picture, BACK_PROJECTIONS, anchor)
