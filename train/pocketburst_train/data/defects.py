"""What the stages before the merge get wrong, so that training sees it too."""

import numpy as np
from torch import Tensor

from pocketburst.burst.frame import Floats
from pocketburst.kernels.layout import BLOCK_CELLS, FLOOR_LEVEL
from pocketburst.simulate.camera import log_uniform
from pocketburst_train.data.capture import CELL, SCENE_MARGIN, Rig, tensor


def flow_error(
    rng: np.random.Generator, scene_side: int, frames: int, shot: Floats, local: bool
) -> Floats:
    """(N, F, blocks, 2) cells of misalignment; with `local`, some blocks miss on their own."""
    count, blocks = len(shot), ((scene_side - 2 * SCENE_MARGIN) // (CELL * BLOCK_CELLS)) ** 2
    spread = (0.008 + 0.2 * np.sqrt(shot)) * log_uniform(rng, 0.5, 2, count)
    error = rng.normal(size=(count, frames, 1, 2)) * spread[:, None, None, None]
    shape = (count, frames, blocks, 2)
    own = 0.004 * rng.normal(size=shape)
    if local:
        own *= log_uniform(rng, 0.5, 10, (count, 1, 1, 1))
        own *= np.where(rng.random((*shape[:3], 1)) < 0.02, 20, 1)
    error = error + own.clip(-1, 1)
    error[:, 0] = 0
    return error


def frame_edges(rng: np.random.Generator, rig: Rig) -> Tensor:
    """(N, F, W, W) 1 inside each frame, 0 past its edge; a fifth of bursts meet edges."""
    count, frames = rig.positions.shape[:2]
    normal = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])[rng.integers(4, size=count)]
    edge = rng.uniform(-0.2, 0.8, (count, frames)) + normal.sum(1, keepdims=True) / 2
    edge[rng.random(count) > 0.2] = edge[:, 0] = np.inf
    normal_x, normal_y = tensor(normal.T, rig.positions)[..., None, None, None]
    along = rig.positions[:, :, 0] * normal_x + rig.positions[:, :, 1] * normal_y
    return (along < tensor(edge * rig.scene_side, along)[..., None, None]).float()


def cut_off(samples: Tensor, darkest: Floats, count: Floats | float, read: Floats) -> Tensor:
    """(N, F, W, W) light, where all that a sensor cannot tell from its darkest has been filled in.

    The fill is the host's: the mean of the read noise's lost tail, as `_floor` in the kernels'
    `levels.py` has it.

    Args:
        darkest, count, read: (N,) the light of the lowest count, that of one count, and the read
            variance.
    """
    floor, sigma = darkest + count / 2, np.sqrt(read)
    edge = floor / sigma.clip(1e-7) - FLOOR_LEVEL
    fill = np.minimum(sigma * (FLOOR_LEVEL - (np.sqrt(edge**2 + 2.55) - edge) / 2), darkest)
    floors, fills = (tensor(values, samples).view(-1, 1, 1, 1) for values in (floor, fill))
    return samples.where(samples >= floors, fills)


def noise_guess(rng: np.random.Generator, shot: Floats, read: Floats) -> Floats:
    """(N, 2, 3) shot and read variances for R, G, B, as wrong as a tag or an estimate can be."""
    count = len(shot)
    levels = np.stack([shot, read], 1) * np.exp(rng.normal(0, 0.15, (count, 1, 1)))
    levels[:, 1] *= np.exp(rng.normal(0, 0.5, (count, 1)))
    return np.broadcast_to(levels, (count, 2, 3)).copy()
