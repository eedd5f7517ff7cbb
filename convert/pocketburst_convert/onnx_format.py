"""ONNX graphs for tiles of any height and width, with int8 in QDQ form.

The networks have few kinds of operator, so each traced one is written out directly. PyTorch's
exporter takes many times as long, and leaves work that ONNX Runtime repeats at every start.
"""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch.fx import GraphModule, Node

from pocketburst.graphs.backend import Array
from pocketburst.graphs.contract import Ports, free_sides
from pocketburst.graphs.manifest import Operators
from pocketburst_convert.torch_graph import Converted, TorchGraph
from pocketburst_train.quantize.quantizer import trace, use_integer_ports

SUFFIX = ".onnx"
TOOLS = ("onnx", "onnxruntime")
FLEXIBLE = True
ACTIVATIONS = "uint8"  # ONNX Runtime's fast x86 kernels take no signed activations.
OPSET, IR_VERSION = 21, 10

aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed
_QUANTIZE = quantized.quantize_per_tensor.default
_DEQUANTIZE = quantized.dequantize_per_tensor.default
_ELEMENTWISE = {aten.relu.default: "Relu", aten.add.Tensor: "Add", aten.mul.Tensor: "Mul"}


class _Writer:
    """Collects ONNX nodes and constants. A tensor is known by its name."""

    def __init__(self, module: GraphModule, floats: type[np.floating[Any]]) -> None:
        self.module, self.floats = module, floats
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.names: dict[Any, str] = {}  # For each traced node.

    def constant(self, values: Any, dtype: Any) -> str:
        array = np.asarray(values, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants[key].name

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def cast(self, name: str, dtype: Any) -> str:
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def stored(self, node: Any) -> Array:
        owner, _, name = node.target.rpartition(".")
        return np.asarray(getattr(self.module.get_submodule(owner), name).detach())

    def per_channel(self, codes: Array, scales: Array) -> str:
        zeros = self.constant(np.zeros(len(scales)), codes.dtype)
        inputs = self.constant(codes, codes.dtype), self.constant(scales, np.float32), zeros
        return self.add("DequantizeLinear", *inputs, axis=0)

    def convolution(self, source: Any, weight: Any, bias: Any = None) -> str:
        if weight.op == "get_attr":
            inputs = [self.constant(self.stored(x), self.floats) for x in (weight, bias) if x]
        else:
            codes, scales = map(self.stored, weight.args[:2])
            inputs = [self.per_channel(codes, scales)]
            if bias:  # It is added to the 32-bit sums, and so has their scale.
                scales = scales.astype(np.float32) * np.float32(source.args[1])
                codes = (self.stored(bias) / scales.astype(float)).round().clip(-(2**30), 2**30)
                inputs.append(self.per_channel(codes.astype(np.int32), scales))
        return self.add("Conv", self.names[source], *inputs)

    def crop(self, node: Any) -> str:
        """A slice of rows and one of columns become one operator, which copies only once."""
        source, cuts = node.args[0], [node.args[1:]]
        earlier = source.args[0].args[0] if source.target is _DEQUANTIZE else source
        if earlier.target is aten.slice.Tensor and earlier.args[1] != node.args[1]:
            source, cuts = earlier.args[0], [earlier.args[1:], *cuts]
        axes, starts, ends = (self.constant(part, np.int64) for part in zip(*cuts, strict=True))
        return self.add("Slice", self.names[source], starts, ends, axes)

    def operator(self, node: Node) -> str:
        args: Any = node.args
        if node.target in (_QUANTIZE, _DEQUANTIZE):
            kind = "QuantizeLinear" if node.target is _QUANTIZE else "DequantizeLinear"
            coding = self.constant(args[1], np.float32), self.constant(args[2], ACTIVATIONS)
            return self.add(kind, self.names[args[0]], *coding)
        if node.target is aten.conv2d.default:
            return self.convolution(*args)
        if node.target is aten.slice.Tensor:
            return self.crop(node)
        if node.target is aten.permute.default:
            return self.add("Transpose", self.names[args[0]], perm=args[1])
        if node.target in _ELEMENTWISE:
            return self.add(_ELEMENTWISE[node.target], *(self.names[source] for source in args))
        raise NotImplementedError(f"the ONNX writer lacks {node.target}")

    def graph(self, name: str, inputs: Ports, outputs: Ports) -> onnx.GraphProto:
        traced, is_half = self.module.graph, self.floats is np.float16
        for node, port in zip(traced.find_nodes(op="placeholder"), inputs, strict=True):
            self.names[node] = self.cast(port, np.float16) if is_half else port
        for node in traced.nodes:
            is_weight = node.target is quantized.dequantize_per_channel.default
            if node.op == "call_function" and not is_weight:
                self.names[node] = self.operator(node)
        results = [self.names[node] for node in traced.output_node().all_input_nodes]
        if is_half:
            results = [self.cast(result, np.float32) for result in results]

        # Backwards, so that what no output depends on is dropped.
        renamed, needed, nodes = dict(zip(results, outputs, strict=True)), set(results), []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                node.output[0] = renamed.get(node.output[0], node.output[0])
                nodes.append(node)
        constants = [tensor for tensor in self.constants.values() if tensor.name in needed]
        return helper.make_graph(
            nodes[::-1], name, _described(inputs), _described(outputs), constants
        )


def _described(ports: Ports) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype)),
            [1, *free_sides(name), port.shape[3]],
        )
        for name, port in ports.items()
    ]


def convert(source: TorchGraph, path: Path) -> Converted:
    if source.precision == "int8":
        module = source.quantized(getattr(torch, ACTIVATIONS))
        inputs, outputs = use_integer_ports(module)
        ports = source.ports(ACTIVATIONS, inputs + outputs)
    else:
        module, ports = trace(source.module, source.example), source.ports()
    writer = _Writer(module, np.float16 if source.precision == "fp16" else np.float32)
    graph = writer.graph(path.stem, *ports)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="pocketburst"
    )
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())
    weights = sum(len(tensor.raw_data) for tensor in graph.initializer)
    return Converted(*ports, _operators(path, source.precision == "int8"), weights)


def _operators(path: Path, int8: bool) -> Operators:
    """As the CPU provider runs them. It has a kernel for each, and nothing to fall back on."""
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if not int8:  # The last level gives float graphs a layout that suits only this processor.
            options.graph_optimization_level = (
                onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            )
        options.optimized_model_filepath = f"{folder}/fused.onnx"
        onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    integers = {tensor.name for tensor in graph.input}
    floats: Counter[str] = Counter()
    for node in graph.node if int8 else ():
        if node.op_type == "DequantizeLinear":
            continue
        if node.op_type == "QuantizeLinear" or node.input[0] in integers:
            integers.update(node.output)
        else:
            floats[node.op_type] += 1
    return Operators(dict(Counter(node.op_type for node in graph.node)), {}, dict(floats))
