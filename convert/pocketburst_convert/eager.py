"""A checkpoint run as a bundle by float PyTorch: the reference that exports are held to."""

from collections.abc import Sequence

import torch

from pocketburst.graphs.backend import Array, Graph, Runtime
from pocketburst.graphs.bundle import Bundle
from pocketburst.graphs.contract import SCALES, TILE, Ports, float_ports
from pocketburst_convert.torch_graph import as_tuple
from pocketburst_train.model.model import Model


class EagerBundle(Bundle):
    flexible = True
    runtime = Runtime("PyTorch", torch.__version__, "CPU")

    def __init__(self, model: Model, tile: int = TILE) -> None:
        self.networks = {
            name: network
            for scale in SCALES
            for name, network in model.tile_networks(scale).items()
        }
        self.names, self.tile = tuple(self.networks), tile
        self.grid, self.coarse_blurs = model.network.config.grid, model.network.config.coarse_blurs
        self.rejection = model.rejection_rule()

    def halo(self, name: str) -> int:
        return self.networks[name].halo

    def ports(self, name: str) -> tuple[Ports, Ports]:
        return float_ports(name, self.tile, self.halo(name), self.grid)

    def graph(self, name: str) -> Graph:
        @torch.no_grad()
        def run(*inputs: Array) -> Sequence[Array]:
            outputs = as_tuple(self.networks[name](*map(torch.tensor, inputs)))
            return [output.contiguous().numpy() for output in outputs]

        return run
