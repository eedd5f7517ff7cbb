"""TFLite flatbuffers, through litert-torch."""

from collections import Counter
from copy import copy
from pathlib import Path
from typing import Any

import litert_torch
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from litert_torch.quantize import pt2e_quantizer, quant_config

from pocketburst.graphs.manifest import Operators
from pocketburst_convert.torch_graph import Converted, TorchGraph

SUFFIX = ".tflite"
TOOLS = ("litert-torch", "ai-edge-litert")
FLEXIBLE = False

Type, Code = schema.TensorType, schema.BuiltinOperator


def int8_mode() -> Any:
    """Only a flag, but without it every convolution is left in float and off the delegate."""
    static = pt2e_quantizer.get_symmetric_quantization_config(is_per_channel=True)
    return quant_config.QuantConfig(
        pt2e_quantizer=pt2e_quantizer.PT2EQuantizer().set_global(static)
    )


def convert(source: TorchGraph, path: Path) -> Converted:
    int8 = source.precision == "int8"
    module = source.quantized(fold=False) if int8 else source.module
    converted = litert_torch.convert(
        module, source.example, quant_config=int8_mode() if int8 else None
    )
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(converted.model_content()))
    _drop_round_trips(model)
    tensors = _name_ports(model, source)
    if source.precision == "fp16":
        _halve_weights(model)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    used = {tensor.buffer for tensor in model.subgraphs[0].tensors}
    weights = sum(len(model.buffers[i].data) for i in used if model.buffers[i].data is not None)
    ports = source.ports()
    if all(tensor.type == Type.INT8 for tensor in tensors):
        schemes = (tensor.quantization for tensor in tensors)
        ports = source.ports("int8", [(float(q.scale[0]), int(q.zeroPoint[0])) for q in schemes])
    return Converted(*ports, _operators(path, int8), weights)


def _twin(graph: Any, index: int) -> int:
    """Adds a float32 tensor of the same shape."""
    tensor = copy(graph.tensors[index])
    tensor.type, tensor.quantization, tensor.buffer = Type.FLOAT32, None, 0
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def _operator(model: Any, builtin: int, version: int, source: int, result: int) -> Any:
    known = [(code.builtinCode, code.version) for code in model.operatorCodes]
    if (builtin, version) not in known:
        code = schema.OperatorCodeT()
        code.builtinCode, code.deprecatedBuiltinCode, code.version = builtin, builtin, version
        model.operatorCodes.append(code)
        known.append((builtin, version))
    op = schema.OperatorT()
    op.opcodeIndex, op.inputs, op.outputs = known.index((builtin, version)), [source], [result]
    return op


def _drop_round_trips(model: Any) -> None:
    """The converter transposes an int8 output there and back if a convolution also reads it."""
    (graph,), (signature,) = model.subgraphs, model.signatureDefs

    def order(op: Any) -> np.ndarray:
        return np.frombuffer(model.buffers[graph.tensors[op.inputs[1]].buffer].data, np.int32)

    codes = [code.builtinCode for code in model.operatorCodes]
    made = {op.outputs[0]: op for op in graph.operators if codes[op.opcodeIndex] == Code.TRANSPOSE}
    same = {
        tensor: first.inputs[0]
        for tensor, op in made.items()
        if (first := made.get(op.inputs[0])) and all(np.diff(order(first)[order(op)]) == 1)
    }
    for port in signature.outputs:
        port.tensorIndex = same.get(port.tensorIndex, port.tensorIndex)
    needed, kept = {port.tensorIndex for port in signature.outputs}, []
    for op in reversed(graph.operators):
        if needed.intersection(op.outputs):
            op.inputs = [same.get(tensor, tensor) for tensor in op.inputs]
            needed.update(op.inputs)
            kept.append(op)
    graph.operators = kept[::-1]


def _name_ports(model: Any, source: TorchGraph) -> list[Any]:
    """Gives the inputs and outputs the manifest's names and order, and returns their tensors."""
    (graph,), (signature,) = model.subgraphs, model.signatureDefs
    for index, tensor in enumerate(graph.tensors):
        tensor.name = str(index)  # They were whole stack traces.
    for ports, names in ((signature.inputs, source.inputs), (signature.outputs, source.outputs)):
        ports.sort(key=lambda port: int(port.name.rpartition(b"_")[2]))
        for port, name in zip(ports, names, strict=True):
            port.name = graph.tensors[port.tensorIndex].name = name
    graph.inputs = [port.tensorIndex for port in signature.inputs]
    graph.outputs = [port.tensorIndex for port in signature.outputs]
    return [graph.tensors[index] for index in graph.inputs + graph.outputs]


def _halve_weights(model: Any) -> None:
    """TFLite's fp16: stored so, and computed so by the delegates that can."""
    graph = model.subgraphs[0]
    weighted = (Code.CONV_2D, Code.DEPTHWISE_CONV_2D)
    twins: dict[int, int] = {}
    for op in list(graph.operators):
        if model.operatorCodes[op.opcodeIndex].builtinCode not in weighted:
            continue
        for index in set(op.inputs[1:]) - twins.keys():
            twins[index] = _twin(graph, index)
            tensor, halved = graph.tensors[index], schema.BufferT()
            values = np.frombuffer(model.buffers[tensor.buffer].data, np.float32)
            halved.data = values.astype(np.float16).view(np.uint8)
            model.buffers.append(halved)
            tensor.type, tensor.buffer = Type.FLOAT16, len(model.buffers) - 1
            graph.operators.insert(0, _operator(model, Code.DEQUANTIZE, 3, index, twins[index]))
    for op in graph.operators[len(twins) :]:
        op.inputs = [twins.get(index, index) for index in op.inputs]
    used = {tensor.buffer for tensor in graph.tensors} | {m.buffer for m in model.metadata or ()}
    for index in set(range(len(model.buffers))) - used:
        model.buffers[index].data = None


def _operators(path: Path, int8: bool) -> Operators:
    interpreter = Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    nodes = interpreter._get_ops_details()
    ops = [op for op in nodes if op["op_name"] != "DELEGATE"]
    makers = {tensor: op for op in ops for tensor in op["outputs"]}
    # A delegate's node stands for whatever lies between its inputs and its outputs.
    delegated = set()
    for node in nodes[len(ops) :]:
        waiting, given = list(node["outputs"]), set(node["inputs"])
        while waiting:
            op = makers.get(tensor := waiting.pop())
            if op and tensor not in given and op["index"] not in delegated:
                delegated.add(op["index"])
                waiting += list(op["inputs"])
    off = [op for op in ops if op["index"] not in delegated]
    floats = [
        op
        for op in ops
        if int8 and "QUANTIZE" not in op["op_name"] and np.float32 in op["result_types"]
    ]
    return Operators(*(dict(Counter(op["op_name"] for op in some)) for some in (ops, off, floats)))
