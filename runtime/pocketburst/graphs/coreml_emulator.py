"""Evaluates a saved Core ML package, operator by operator, after the MIL specification.

Each operator computes in float32 and rounds its result to the type that the package gives it.
That checks the graph and its weights, not Apple's compiler, kernels or speed.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types
from coremltools.models.utils import load_spec
from torch import Tensor

from pocketburst.graphs.backend import Array, Graph

_LOADING = Lock()  # coremltools builds programs in global state.
# Parameters that are tensors. The others become Python's numbers and lists.
_TENSORS = {"x", "y", "weight", "bias", "input", "quantized_data", "scale", "zero_point"}


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **how: Any) -> Tensor:
    if how["pad_type"] not in ("valid", "custom"):
        raise NotImplementedError(f"{how['pad_type']} padding")
    if how["pad_type"] == "custom":
        x = F.pad(x, how["pad"][2:] + how["pad"][:2])
    return F.conv2d(x, weight, bias, how["strides"], 0, how["dilations"], how["groups"])


def _slice(x: Tensor, begin: list[int], end: list[int], **how: list[Any]) -> Tensor:
    def cut(axis: int) -> int | slice:
        def given(name: str) -> Any:
            return how[name][axis] if name in how else None

        if given("squeeze_mask"):
            return begin[axis]
        start = None if given("begin_mask") else begin[axis]
        return slice(start, None if given("end_mask") else end[axis], given("stride"))

    return x[tuple(map(cut, range(x.ndim)))]


def _pad(x: Tensor, pad: list[int], mode: str, constant_val: float) -> Tensor:
    widths = [width for pair in reversed(np.reshape(pad, (-1, 2)).tolist()) for width in pair]
    return F.pad(x, widths, mode, constant_val)


def _along(value: Tensor, axis: int | None, x: Tensor) -> Tensor:
    return (
        value.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
        if value.ndim and axis is not None
        else value
    )


def _quantize(
    input: Tensor, scale: Tensor, output_dtype: str, zero_point: Any = None, axis: int | None = None
) -> Tensor:
    limits = np.iinfo(output_dtype)
    zero = 0 if zero_point is None else _along(zero_point, axis, input)
    return (input / _along(scale, axis, input)).round_().add_(zero).clamp_(limits.min, limits.max)


def _dequantize(
    input: Tensor, scale: Tensor, zero_point: Any = None, axis: int | None = None
) -> Tensor:
    zero = 0 if zero_point is None else _along(zero_point, axis, input)
    return (input - zero).mul_(_along(scale, axis, input))


# These take their shape from the operator's output. Only bundles of version 2 reshape.
_RESHAPES = ("reshape", "expand_dims", "squeeze", "cast", "identity")
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x + y,
    "constexpr_affine_dequantize": lambda quantized_data, **how: _dequantize(quantized_data, **how),
    "conv": _conv,
    "dequantize": _dequantize,
    "mul": lambda x, y: x * y,
    "quantize": _quantize,
    "relu": lambda x: x.relu(),
    "slice_by_index": _slice,
    "transpose": lambda x, perm: x.permute(perm),
    # The refiner in a bundle of version 2 adds its own noise, and pads its state.
    "exp": lambda x: x.exp(),
    "pad": _pad,
    "rsqrt": lambda x, epsilon: (x + epsilon).rsqrt(),
}


def read_program(path: Path) -> Any:
    """The main function of a package, with its weights."""
    spec = load_spec(str(path))
    with _LOADING:
        weights = str(path / "Data/com.apple.CoreML/weights")
        return load(spec, spec.specificationVersion, weights).functions["main"]


def emulate(path: Path) -> Graph:
    program = read_program(path)
    operators = [op for op in program.operations if op.op_type != "const"]
    if unknown := {op.op_type for op in operators} - {*_OPERATORS, *_RESHAPES}:
        raise NotImplementedError(f"the emulator lacks {', '.join(sorted(unknown))}")
    constants = {op.outputs[0]: op.val.val for op in program.find_ops(op_type="const")}
    numbers = {var: value for var, value in constants.items() if var.dtype != types.str}
    tensors = {var: torch.tensor(np.asarray(value, np.float32)) for var, value in numbers.items()}
    last_reader = {var: op for op in operators for var in op.inputs.values()}

    def run(*inputs: Array) -> Sequence[Array]:
        given = (torch.tensor(array).contiguous() for array in inputs)
        values = tensors | dict(zip(program.inputs.values(), given, strict=True))

        def argument(name: str, var: Any) -> Any:
            return values[var] if name in _TENSORS else np.asarray(constants[var]).tolist()

        for op in operators:
            (output,) = op.outputs
            if op.op_type in _RESHAPES:
                result = values[op.x].reshape(output.shape)
            else:
                arguments = {name: argument(name, var) for name, var in op.inputs.items()}
                result = _OPERATORS[op.op_type](**arguments)
            values[output] = result.half().float() if output.dtype == types.fp16 else result
            for var in op.inputs.values():
                if last_reader[var] is op and var not in program.outputs:
                    values.pop(var, None)
        return [values[var].contiguous().numpy() for var in program.outputs]

    return run
