"""The one PT2E quantizer, whose graph every export format converts.

Weights are symmetric int8 per output channel, and activations 8 bits per tensor.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import FakeQuantize, PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e
from torchao.quantization.pt2e.quantizer import (
    FixedQParamsQuantizationSpec,
    QuantizationAnnotation,
    QuantizationSpec,
    Quantizer,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from pocketburst.errors import PocketburstError
from pocketburst_train.model.model import Ranges

aten = torch.ops.aten

# x86 CPUs without VNNI add pairs of 8-bit products in 16 bits, which saturate if weights use all
# of theirs. Seven bits give the same picture on every CPU.
WEIGHT_LIMIT = 63
DESCRIPTION = {
    "weights": f"int8, symmetric, per output channel, within +-{WEIGHT_LIMIT}",
    "activations": "8 bits, asymmetric, per tensor",
}

_WEIGHTS = QuantizationSpec(
    dtype=torch.int8,
    quant_min=-WEIGHT_LIMIT,
    quant_max=WEIGHT_LIMIT,
    qscheme=torch.per_channel_symmetric,
    ch_axis=0,
    observer_or_fake_quant_ctr=PerChannelMinMaxObserver.with_args(eps=2**-20),
)
_TUNED_WEIGHTS = replace(
    _WEIGHTS,
    observer_or_fake_quant_ctr=FakeQuantize.with_args(
        observer=PerChannelMinMaxObserver, eps=2**-20
    ),
)
_MOVES = (aten.slice.Tensor, aten.permute.default)
_INPUT_RANGES = {"features": "features", "noisy": "refiner.noised"}  # Their names in a checkpoint.


class Coding(NamedTuple):
    """A real value is scale * (code - zero_point)."""

    scale: float
    zero_point: int


def _coding(node: Node) -> Coding:
    """Of a quantize or dequantize operator."""
    arguments: tuple[Any, ...] = node.args
    return Coding(*arguments[1:3])


def trace(network: nn.Module, inputs: tuple[Tensor, ...]) -> GraphModule:
    return torch.export.export(network, inputs).module(check_guards=False)


def activation_names(graph: GraphModule) -> dict[Node, str]:
    """The tensors that are held in 8 bits, by the module that makes them.

    A ReLU stands for its convolution, and whatever only moves values shares its input's range.
    """
    names: dict[Node, str] = {}
    for node in graph.graph.nodes:
        if node.op == "placeholder":
            names[node] = _INPUT_RANGES[node.name]
        elif node.target in (aten.conv2d.default, aten.add.Tensor, aten.mul.Tensor):
            names[node] = _module(node)
        elif node.target == aten.relu.default:
            names[node] = names.pop(node.args[0])
        elif node.target in _MOVES:
            names[node] = names[node.args[0]]
    return names


def _module(node: Node) -> str:
    return list(node.meta["nn_module_stack"].values())[-1][0]


def _fixed(low: float, high: float, dtype: torch.dtype) -> FixedQParamsQuantizationSpec:
    first = torch.iinfo(dtype).min
    scale = max(high - low, 1e-6) / 255
    return FixedQParamsQuantizationSpec(
        dtype, scale, first + round(-low / scale), first, first + 255, torch.per_tensor_affine
    )


class NetworkQuantizer(Quantizer):
    """Puts every operator of a `Network` in int8, with the activation ranges it is given."""

    def __init__(self, ranges: Ranges, activations: torch.dtype, weights: QuantizationSpec) -> None:
        super().__init__()
        self.weights = weights
        self.specs = {name: _fixed(*bounds, activations) for name, bounds in ranges.items()}

    def annotate(self, model: GraphModule) -> GraphModule:
        names = activation_names(model)
        if missing := sorted(set(names.values()) - self.specs.keys()):
            raise PocketburstError(
                f"the checkpoint's int8 ranges lack {missing[0]}; calibrate it again"
            )
        specs = {node: self.specs[name] for node, name in names.items()}
        for node in model.graph.nodes:
            fused = node.target == aten.conv2d.default
            if node.op != "call_function" or not (node in specs or fused):
                continue
            inputs = {source: specs[source] for source in node.all_input_nodes if source in specs}
            if node.target == aten.conv2d.default:
                inputs[node.args[1]] = self.weights
            node.meta[Q_ANNOTATION_KEY] = QuantizationAnnotation(
                inputs, specs.get(node), _annotated=True
            )
        return model

    def validate(self, model: GraphModule) -> None:
        """Every graph that `Network` can make is supported."""


def quantize(
    network: nn.Module,
    ranges: Ranges,
    inputs: tuple[Tensor, ...],
    activations: torch.dtype = torch.int8,
    fold: bool = True,
) -> GraphModule:
    """The network with quantize and dequantize operators in place.

    Its inputs and outputs are float32, and pass through 8 bits; see `use_integer_ports`.

    Args:
        inputs: Examples of the shapes to trace.
        activations: int8, or uint8 for runtimes that are faster on it; the values are the same.
        fold: Whether weights are stored as integers, or as floats with a quantize operator.
    """
    prepared = prepare_pt2e(trace(network, inputs), NetworkQuantizer(ranges, activations, _WEIGHTS))
    for node in prepared.graph.find_nodes(op="get_attr"):
        for user in node.users:
            if user.op == "call_module":  # A weight's observer, which has to see it once.
                prepared.get_submodule(user.target)(prepared.get_parameter(node.target))
    return convert_pt2e(prepared, fold_quantize=fold)


def use_integer_ports(graph: GraphModule) -> tuple[list[Coding], list[Coding]]:
    """Makes the result of `quantize` take and give 8-bit codes, and says how each is coded."""
    nodes, inputs, outputs = graph.graph, [], []
    for placeholder in nodes.find_nodes(op="placeholder"):
        (quantized,) = placeholder.users
        inputs.append(_coding(quantized))
        quantized.replace_all_uses_with(placeholder)
        nodes.erase_node(quantized)
    for dequantized in nodes.output_node().all_input_nodes:
        outputs.append(_coding(dequantized))
        nodes.output_node().replace_input_with(dequantized, dequantized.all_input_nodes[0])
        nodes.erase_node(dequantized)
    graph.recompile()
    return inputs, outputs


def simulate(
    network: nn.Module, ranges: Ranges, inputs: tuple[Tensor, ...]
) -> tuple[GraphModule, dict[str, list[FakeQuantize]]]:
    """The network with int8's rounding in float, which gradients pass through.

    Also returns what does the rounding, by activation name or by the name of a weight.
    """
    graph = trace(network, inputs)
    names = {node.name: name for node, name in activation_names(graph).items()}
    prepared = prepare_qat_pt2e(graph, NetworkQuantizer(ranges, torch.int8, _TUNED_WEIGHTS))
    rounders: dict[str, list[FakeQuantize]] = {}
    for node in prepared.graph.nodes:
        if node.op == "call_module" and isinstance(
            rounder := prepared.get_submodule(node.target), FakeQuantize
        ):
            source = node.args[0]
            name = source.target if source.op == "get_attr" else names.get(source.name)
            rounders.setdefault(name or "", []).append(rounder)
    return prepared, rounders
