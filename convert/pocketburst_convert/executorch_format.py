"""ExecuTorch programs, lowered to XNNPACK, Vulkan or Core ML."""

import operator
from collections import Counter
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from executorch.backends.xnnpack import _passes, xnnpack_preprocess
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.lowered_backend_module import get_lowered_submodules
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import Graph, Node

from pocketburst.errors import PocketburstError
from pocketburst.graphs.executorch_package import embedded_package
from pocketburst.graphs.manifest import Operators
from pocketburst_convert.torch_graph import Converted, TorchGraph, as_tuple, encoded
from pocketburst_train.quantize.quantizer import use_integer_ports

SUFFIX = ".pte"
TOOLS = ("executorch",)
FLEXIBLE = False

aten = torch.ops.aten


class _Half(nn.Module):
    """A module that computes in fp16, between float32 inputs and outputs."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = deepcopy(module).half()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.module(*(tensor.half() for tensor in inputs))
        return tuple(tensor.float() for tensor in as_tuple(outputs))


def _needed_passes(program: Any, **_: Any) -> Any:
    """XNNPACK's other passes each retrace the graph, in search of operators that it lacks."""
    needed = [
        _passes.XNNPACKRemoveCloneOpsTransform,
        _passes.DimOrderOpsRevertPass,
        _passes.FuseActivationPass,
        _passes.ChannelsLastTaggedReshapePass,
        _passes.RemoveRedundantCopyPass,
    ]
    return _passes.XNNPACKPassManager(program, needed)


class _Xnnpack(XnnpackPartitioner):
    """Leaves ExecuTorch nothing to decompose or to keep whole, which saves it two retracings."""

    def transform_for_pre_decomposition(self, program: ExportedProgram) -> ExportedProgram:
        program = super().transform_for_pre_decomposition(program)
        # Stride, padding, dilation, whether it is transposed, output padding and groups.
        defaults = [1, 1], [0, 0], [1, 1], False, [0, 0], 1
        for node in program.graph.find_nodes(op="call_function", target=aten.conv2d.default):
            if len(node.args) <= 3:  # The input, the weight, and perhaps a bias.
                node.target = aten.convolution.default
                node.args = (*node.args, None)[:3] + defaults
        program.graph_module.recompile()
        return program

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], None]:
        return [], None


def _partitioner(source: TorchGraph) -> Any:
    if source.delegate == "vulkan":
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return VulkanPartitioner({"force_fp16": source.precision == "fp16"})
    if source.delegate == "coreml":
        from executorch.backends.apple.coreml.compiler import CoreMLBackend
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        from pocketburst_convert.coreml_format import settings

        specs = CoreMLBackend.generate_compile_specs(**settings(source.precision))
        return CoreMLPartitioner(compile_specs=specs)
    return _Xnnpack()


def convert(source: TorchGraph, path: Path) -> Converted:
    """Vulkan and Core ML keep float32 inputs and outputs, and choose fp16 themselves."""
    module: Any = source.quantized() if source.precision == "int8" else source.module
    ports = source.ports()
    if source.precision == "int8" and not source.delegate:
        inputs, outputs = use_integer_ports(module)
        ports = source.ports("int8", inputs + outputs)
    elif source.precision == "fp16" and not source.delegate:
        module = _Half(module).eval()
    exported = torch.export.export(module, tuple(map(encoded, source.example, ports[0].values())))
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)
    # Running the program checks more than its verifier does, in far less time.
    config = EdgeCompileConfig(_check_ir_validity=False)
    with patch.object(xnnpack_preprocess, "XNNPACKPassManager", _needed_passes):
        edge = to_edge_transform_and_lower(
            exported, partitioner=[_partitioner(source)], compile_config=config
        )
    top = edge.exported_program().graph_module
    outside = _computing(top.graph)
    if source.delegate and outside:
        kinds = ", ".join(sorted(set(map(_kind, outside))))
        raise PocketburstError(f"{path.stem} leaves {kinds} off the {source.delegate} delegate")
    inside = [
        node
        for _, lowered, _ in get_lowered_submodules(top)
        for node in _computing(lowered.original_module.graph)
        if "quantize" not in _kind(node)  # A delegate takes these as the types of its tensors.
    ]
    floats = [node for node in outside + inside if source.precision == "int8" and _is_float(node)]
    counts = (dict(Counter(map(_kind, nodes))) for nodes in (outside + inside, outside, floats))
    path.write_bytes(edge.to_executorch().buffer)
    weights = sum(map(len, edge._named_data_store.buffers))
    if source.delegate == "coreml":
        from pocketburst_convert.coreml_format import weight_bytes

        with embedded_package(path) as package:
            weights = weight_bytes(package)
    return Converted(*ports, Operators(*counts), weights)


def _computing(graph: Graph) -> list[Node]:
    plumbing = (operator.getitem, torch.ops.higher_order.executorch_call_delegate)
    return [n for n in graph.nodes if n.op == "call_function" and n.target not in plumbing]


def _kind(node: Node) -> str:
    """aten.view_copy.default -> view_copy; nothing for an input."""
    return getattr(node.target, "__name__", "..").split(".")[-2:][0]


def _is_float(node: Node) -> bool:
    """Whether an operator lacks a dequantize before it or a quantize after it."""
    passing = ("_clone_dim_order", "relu")  # XNNPACK drops the one, and fuses the other.

    def reads_int8(op: Node) -> bool:
        sources = op.all_input_nodes[:2]  # A convolution's third is its bias.
        return bool(sources) and all(
            _kind(source).startswith("dequantize")
            or ((_kind(op) == "relu" or _kind(source) in passing) and reads_int8(source))
            for source in sources
        )

    def writes_int8(op: Node) -> bool:
        return all(
            _kind(user).startswith("quantize")
            or ((_kind(op) in passing or _kind(user) in passing) and writes_int8(user))
            for user in op.users
        ) and bool(op.users)

    return "quantize" not in _kind(node) and not (reads_int8(node) and writes_int8(node))
