"""Learns the high-resolution dictionary from photos (online learning, Mairal et al. 2009)."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from pocketburst.burst.frame import Floats
from pocketburst.burst.stack import FROM_RGB
from pocketburst.classical.dictionary import SIDE, save_dictionary
from pocketburst.classical.sparse import lasso
from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_output
from pocketburst_train.data.photos import Photos, split_photos

CPU = torch.device("cpu")
BATCH = 2048
MIN_CONTRAST = 3.0  # In 8-bit codes. A flatter patch is mostly noise and compression.
ETA = 0.025  # For patches of unit length.
MEMORY = 0.8  # How much of the earlier batches' statistics each step keeps.


def _patches(photos: Photos, rng: np.random.Generator) -> Floats:
    """(N, 324) patches of brightness with detail, at zero mean and unit length."""
    patches = FROM_RGB[0] @ photos.crops(rng, BATCH).numpy().reshape(BATCH, 3, -1)
    patches -= patches.mean(1, keepdims=True)
    lengths = np.linalg.norm(patches, axis=1, keepdims=True)
    return (patches / lengths.clip(1e-6))[lengths[:, 0] > MIN_CONTRAST * SIDE]


def _code(atoms: Floats, patches: Floats) -> Floats:
    return lasso(atoms, patches, ETA, stiffness=10 * ETA, iterations=15)


def _cost(atoms: Floats, patches: Floats) -> float:
    codes = _code(atoms, patches)
    total = ((patches - codes @ atoms) ** 2).sum() / 2 + ETA * np.abs(codes).sum()
    return float(total / max(len(patches), 1))


def learn_dictionary(
    folder: Path,
    output: Path,
    count: int,
    steps: int,
    seed: int,
    progress: Callable[[int, int], object],
) -> tuple[float, float]:
    """Writes `count` atoms, and returns the lasso's cost on held-out photos before and after."""
    if output.suffix != ".npz":
        raise PocketburstError(f"{output}: a dictionary needs a .npz file")
    check_output(output)
    rng = np.random.default_rng(seed)
    training, held_out = (Photos(part, SIDE, CPU) for part in split_photos(folder, 8))
    probe = _patches(held_out, rng)
    atoms = np.concatenate([_patches(training, rng) for _ in range(8)])[:count]
    if len(atoms) < count:
        raise PocketburstError(f"{folder}: its photos have too little detail for {count} atoms")
    before = _cost(atoms, probe)
    gram, pull = np.zeros((count, count), np.float32), np.zeros_like(atoms)
    for step in range(1, steps + 1):
        patches = _patches(training, rng)
        codes = _code(atoms, patches)
        gram, pull = MEMORY * gram + codes.T @ codes, MEMORY * pull + codes.T @ patches
        for k, atom in enumerate(atoms):
            atom += (pull[k] - gram[k] @ atoms) / (gram[k, k] + 1e-6)
            atom /= np.linalg.norm(atom)
        progress(step, steps)
    save_dictionary(output, atoms.reshape(count, SIDE, SIDE))
    return before, _cost(atoms, probe)
