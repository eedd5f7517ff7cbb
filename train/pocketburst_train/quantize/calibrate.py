"""Finds the range that each activation of the network needs in 8 bits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    MERGE_RADIUS,
    NOISY_CHANNELS,
    STATE,
    STATE_RADIUS,
)
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.photos import Photos
from pocketburst_train.fit.stage import seeded
from pocketburst_train.model.model import Model, Ranges
from pocketburst_train.model.network import MAX_ZOOM
from pocketburst_train.model.refiner import RefinedNetwork, noised
from pocketburst_train.quantize.quantizer import activation_names, trace

TILE, BURSTS, WIDE_SHARE = 16, 8, 0.5
# The range reaches the most extreme value of all but this share of the bursts. Rare values are
# the sharpest edges and points of light, where clipping would show, so few are given up.
CLIPPED_BURSTS = 0.02


class _Extremes(Interpreter):
    """Runs a graph and keeps each burst's lowest and highest value of every activation."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.names = activation_names(graph)
        self.seen: dict[Node, list[Tensor]] = {node: [] for node in self.names}

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n in self.names:
            self.seen[n].append(torch.stack(value.flatten(1).aminmax(dim=1), 1))
        return value

    def ranges(self) -> Ranges:
        ranges: Ranges = {}
        for node, name in self.names.items():
            low, high = torch.cat(self.seen[node]).T
            low, high = low.quantile(CLIPPED_BURSTS), high.quantile(1 - CLIPPED_BURSTS)
            ranges.setdefault(name, (min(low.item(), 0.0), max(high.item(), 0.0)))
        return ranges


def window_cells(model: Model) -> int:
    """Whole blocks across a crop that holds a tile, with all that the merge and networks read."""
    halo = MERGE_RADIUS + model.network.config.blocks + STATE_RADIUS
    return -(-(TILE + 2 * halo) // BLOCK_CELLS) * BLOCK_CELLS


class Tiles:
    """Inputs for the largest graph that gets quantized: the refiner's if the model has one."""

    def __init__(self, model: Model, photos: Photos, seed: int) -> None:
        self.merge, self.photos, self.seed = model.merge, photos, seed
        *_, self.network = model.tile_networks(MAX_ZOOM // 2).values()

    @torch.no_grad()
    def __call__(self, index: int) -> tuple[Tensor, ...]:
        """Every second batch is for a later step of the refiner, with the state that it gets."""
        key = self.seed, index
        features = self.merge(make_batch(self.photos, key, BURSTS, WIDE_SHARE).inputs).features
        spare = (features.shape[1] - TILE) // 2 - self.network.halo
        features = features[:, spare:-spare, spare:-spare].contiguous()
        if not isinstance(self.network, RefinedNetwork):
            return (features,)
        state, generator = torch.zeros(BURSTS, TILE, TILE, STATE), seeded(key, features.device)
        side, last = TILE + 2 * STATE_RADIUS, index % 2 * (1 + index // 2 % 3)
        for level in range(last + 1):
            noise = torch.randn(BURSTS, side, side, STATE, generator=generator)
            noisy = F.pad(noised(state, noise, level), (0, NOISY_CHANNELS - STATE - 1))
            if level < last:
                state = self.network(features, noisy)[2]
        return features, noisy


@torch.no_grad()
def calibrate(tiles: Tiles, batches: int) -> Ranges:
    extremes = _Extremes(trace(tiles.network, tiles(0)))
    for index in range(batches):
        extremes.run(*tiles(index))
    return extremes.ranges()


def snr_db(wanted: Tensor, got: Tensor) -> float:
    error = (got - wanted).double().square().mean()
    return 10 * ((wanted.double().square().mean() + 1e-20) / (error + 1e-30)).log10().item()
