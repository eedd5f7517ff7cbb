"""The refiner's host: its noise, and the loop over its steps."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.graphs.bundle import Bundle, Graph
from pocketburst.graphs.contract import (
    BLOCK,
    MAX_STRENGTH,
    STATE,
    STATE_RADIUS,
    STEP_PLANS,
)

# Cells after which the noise repeats. The picture shapes it anew everywhere, so that does not
# show, and tiles of this size all share one window.
NOISE_PERIOD = 128


def _mix(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """MurmurHash3's finalizer, which any host can repeat bit for bit."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return words ^ words >> np.uint32(16)


@lru_cache(maxsize=8)
def noise_window(seed: int, level: int, x: int, y: int, side: int) -> Floats:
    """(1, side, side, STATE) nearly normal noise from cell (x, y) on. Do not write to it."""
    rows, columns = ((start + np.arange(side)) % NOISE_PERIOD for start in (y, x))
    cells = (level * NOISE_PERIOD + rows[:, None]) * NOISE_PERIOD + columns
    index = (cells[None, ..., None] * STATE + np.arange(STATE)).astype(np.uint32)
    words = _mix(index ^ _mix(np.array([seed], np.uint32)))
    total = sum((words >> shift) & 255 for shift in (0, 8, 16, 24))
    return (np.asarray(total, np.float32) - 510) / np.float32(147.8)


class Sampler:
    """What a user chose of the refiner, checked against a bundle.

    Attributes:
        margin: Cells at each side of a tile that later steps get wrong, for lack of a halo.
    """

    def __init__(self, bundle: Bundle, steps: int | None, seed: int, strength: float) -> None:
        steps = int(bundle.has_refiner) if steps is None else steps
        if not isinstance(steps, int | np.integer) or steps not in STEP_PLANS:
            raise PocketburstError(f"steps must be 0, 1, 2 or 4, got {steps}")
        if steps and not bundle.has_refiner:
            raise PocketburstError("the bundle has no refiner, so steps must be 0")
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise PocketburstError(f"seed must be from 0 to {2**32 - 1}, got {seed}")
        if not 0 <= strength <= MAX_STRENGTH:
            raise PocketburstError(f"strength must be from 0 to {MAX_STRENGTH}, got {strength}")
        self.levels, self.seed = STEP_PLANS[int(steps)], int(seed)
        self.strength = np.array([strength], np.float32)
        self.margin = BLOCK // 2 if steps > 1 else 0
        self.side = bundle.tile + 2 * STATE_RADIUS
        self.start = np.zeros((1, self.side, self.side, STATE), np.float32)

    def graph_name(self, scale: int) -> str:
        return f"refine_x{scale}" if self.levels else f"network_x{scale}"

    def detail(self, graph: Graph, features: Floats, x: int, y: int) -> Floats:
        """The (1, T, T, C) detail of the tile whose output starts at cell (x, y)."""
        if not self.levels:
            return graph(features)[0]
        x, y = (x - STATE_RADIUS) % NOISE_PERIOD, (y - STATE_RADIUS) % NOISE_PERIOD
        state: Floats = self.start
        for level in self.levels:
            noise = noise_window(self.seed, level, x, y, self.side)
            step = np.array([level], np.float32)
            detail, state = graph(features, state, noise, step, self.strength)
        return detail
