"""Holds a converted graph to PyTorch's result, and its operators to the fast path."""

import torch
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import Graph
from pocketburst.graphs.manifest import GraphEntry, Operators
from pocketburst_convert.torch_graph import Converted, TorchGraph, decoded, encoded
from pocketburst_train.quantize.calibrate import snr_db

# Least signal-to-error ratio in dB against float PyTorch. A network's signal is only the detail
# that it adds, so these are far below the photo's.
FLOORS = {"float": 50.0, "fp16": 30.0, "int8": 15.0}
# An int8 graph must also come this close to the figure of PyTorch's own simulation of it.
INT8_SLACK = 3.0


def _as_used(source: TorchGraph, outputs: tuple[Tensor, ...]) -> list[Tensor]:
    """The refiner's change is judged in its sum with the detail: alone, it can be tiny."""
    named = dict(zip(source.outputs, outputs, strict=True))
    return [x + named["detail"] if name == "change" else x for name, x in named.items()]


def _worst_db(name: str, source: TorchGraph, results: tuple[Tensor, ...]) -> float:
    wanted = source.results
    if [got.shape for got in results] != [output.shape for output in wanted]:
        raise PocketburstError(f"{name} has other outputs than in PyTorch")
    ratios = list(map(snr_db, _as_used(source, wanted), _as_used(source, results)))
    return torch.tensor(ratios).min().item()  # It keeps NaN.


def parity_floor(name: str, source: TorchGraph) -> float:
    floor = FLOORS[source.precision]
    if source.precision != "int8":
        return floor
    return max(floor, _worst_db(name, source, source.simulated) - INT8_SLACK)


def check_parity(
    name: str, source: TorchGraph, ports: Converted | GraphEntry, graph: Graph, floor: float
) -> float:
    """The ratio in dB of the worst output. Raises PocketburstError under the floor."""
    codes = graph(*(x.numpy() for x in map(encoded, source.example, ports.inputs.values())))
    results = tuple(map(decoded, map(torch.tensor, codes), ports.outputs.values()))
    if not (ratio := _worst_db(name, source, results)) >= floor:
        raise PocketburstError(
            f"{name} matches PyTorch to only {ratio:.1f} dB, under the floor of {floor:.1f} dB"
        )
    return round(ratio, 1)


def check_operators(name: str, operators: Operators) -> None:
    if operators.left_float:
        raise PocketburstError(f"{name} computes {', '.join(operators.left_float)} in float")
    if count := sum(n for kind, n in operators.off_delegate.items() if "conv" in kind.lower()):
        raise PocketburstError(f"{name} has {count} of its convolutions off the delegate")
