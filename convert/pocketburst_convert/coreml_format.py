"""Core ML packages: ML Programs for iOS 17 and macOS 14."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pocketburst.graphs.coreml_backend import ct
from pocketburst.graphs.coreml_emulator import read_program, types
from pocketburst.graphs.manifest import Operators
from pocketburst_convert.torch_graph import Converted, TorchGraph

SUFFIX = ".mlpackage"
TOOLS = ("coremltools",)
FLEXIBLE = False
RENAMED = {"state": "next_state"}  # A reserved word.
# Those of the default passes that apply to the networks' operators, in their order. The whole
# program is validated after each pass, so the other 90 would take most of a conversion's time.
PASSES = (
    "nullify_redundant_quantization_zero_point",
    "distributive_quantized_binary_op_scale_normalization",
    "const_elimination",
    "sanitize_input_output_names",
    "const_deduplication",
    "remove_redundant_ops",
    "dedup_op_and_var_names",
    "add_fp16_cast",
    "update_output_dtypes",
    "const_elimination",
    "dead_code_elimination",
    "cast_optimization",
    "dead_code_elimination",
    "const_deduplication",
    "dedup_op_and_var_names",
    "topological_reorder",
)


def settings(precision: str) -> dict[str, Any]:
    """Arguments of `ct.convert`. What lies between an int8 graph's operators is fp16."""
    floats = ct.precision.FLOAT32 if precision == "float" else ct.precision.FLOAT16
    return {"minimum_deployment_target": ct.target.iOS17, "compute_precision": floats}


def weight_bytes(package: Path) -> int:
    return sum(file.stat().st_size for file in package.rglob("weight.bin"))


def convert(source: TorchGraph, path: Path) -> Converted:
    """Inputs and outputs are float32, since Core ML has no 8-bit arrays before iOS 26."""
    int8 = source.precision == "int8"
    module = source.quantized() if int8 else source.module
    inputs = [
        ct.TensorType(name, tensor.shape, np.float32)
        for name, tensor in zip(source.inputs, source.example, strict=True)
    ]
    package = ct.convert(
        torch.export.export(module, source.example).run_decompositions({}),
        inputs=inputs,
        outputs=[
            ct.TensorType(RENAMED.get(name, name), dtype=np.float32) for name in source.outputs
        ],
        skip_model_load=True,
        pass_pipeline=ct.PassPipeline([f"common::{name}" for name in PASSES]),
        **settings(source.precision),
    )
    package.save(str(path))

    program = read_program(path)
    ops = [op for op in program.operations if not op.op_type.startswith("const")]
    floats = [op for op in ops if int8 and _is_float(op)]
    counts, left = (dict(Counter(op.op_type for op in some)) for some in (ops, floats))
    return Converted(*source.ports(), Operators(counts, {}, left), weight_bytes(path))


def _is_float(op: Any) -> bool:
    """Whether it lacks the dequantize before and the quantize after that let it run in int8."""
    if op.op_type in ("quantize", "dequantize", "cast") or types.is_int(op.outputs[0].dtype):
        return False
    if op.op_type == "relu" and op.x.op.op_type == "conv":  # The two are fused.
        return _is_float(op.x.op)
    sources = [op.inputs[name] for name in ("x", "y", "weight") if name in op.inputs]
    users = op.outputs[0].child_ops
    if [user.op_type for user in users] == ["relu"]:
        users = users[0].outputs[0].child_ops
    reads_int8 = all(var.op and var.op.op_type.endswith("dequantize") for var in sources)
    return not (reads_int8 and {user.op_type for user in users} == {"quantize"})
