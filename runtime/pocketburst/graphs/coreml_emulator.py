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
_TENSORS = {"x", "y", "a", "b", "cond", "values", "weight", "bias", "input", "quantized_data"}
_TENSORS |= {"scale", "zero_point", "ref_tensor"}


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
    return (
        F.pad(x, widths, value=constant_val) if mode == "constant" else F.pad(x, widths[:4], mode)
    )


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
    return ((input / _along(scale, axis, input)).round() + zero).clamp(limits.min, limits.max)


def _dequantize(
    input: Tensor, scale: Tensor, zero_point: Any = None, axis: int | None = None
) -> Tensor:
    zero = 0 if zero_point is None else _along(zero_point, axis, input)
    return (input - zero) * _along(scale, axis, input)


def _reduce(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keep_dims: function(x, axes, keep_dims)


def _concat(values: list[Tensor], axis: int, interleave: bool) -> Tensor:
    if interleave:
        raise NotImplementedError("interleaved concat")
    return torch.cat(values, axis)


def _split(x: Tensor, axis: int, split_sizes: Any = None, num_splits: int = 0) -> Sequence[Tensor]:
    return x.split(split_sizes or x.shape[axis] // num_splits, axis)


# These take their shape from the operator's output.
_RESHAPES = ("reshape", "expand_dims", "squeeze", "cast", "identity")
_OPERATORS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: x.abs(),
    "add": lambda x, y: x + y,
    "clip": lambda x, alpha, beta: x.clamp(alpha, beta),
    "concat": _concat,
    "constexpr_affine_dequantize": lambda quantized_data, **how: _dequantize(quantized_data, **how),
    "conv": _conv,
    "dequantize": _dequantize,
    "equal": lambda x, y: (x == y).float(),
    "exp": lambda x: x.exp(),
    "fill_like": lambda ref_tensor, value: torch.full_like(ref_tensor, value),
    "inverse": lambda x, epsilon: 1 / (x + epsilon),
    "less_equal": lambda x, y: (x <= y).float(),
    "linear": lambda x, weight, bias=None: F.linear(x, weight, bias),
    "log": lambda x, epsilon: (x + epsilon).log(),
    "matmul": lambda x, y, transpose_x, transpose_y: (
        (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)
    ),
    "maximum": lambda x, y: torch.maximum(x, y),
    "minimum": lambda x, y: torch.minimum(x, y),
    "mul": lambda x, y: x * y,
    "pad": _pad,
    "pow": lambda x, y: x**y,
    "quantize": _quantize,
    "real_div": lambda x, y: x / y,
    "reduce_mean": _reduce(torch.mean),
    "reduce_min": _reduce(torch.amin),
    "reduce_sum": _reduce(torch.sum),
    "relu": lambda x: x.relu(),
    "rsqrt": lambda x, epsilon: (x + epsilon).rsqrt(),
    "sigmoid": lambda x: x.sigmoid(),
    "slice_by_index": _slice,
    "softmax": lambda x, axis: x.softmax(axis),
    "split": _split,
    "sqrt": lambda x: x.sqrt(),
    "square": lambda x: x * x,
    "stack": lambda values, axis: torch.stack(values, axis),
    "sub": lambda x, y: x - y,
    "tile": lambda x, reps: x.tile(reps),
    "transpose": lambda x, perm: x.permute(perm),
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

    def run(*inputs: Array) -> Sequence[Array]:
        values = tensors | dict(
            zip(program.inputs.values(), map(torch.tensor, inputs), strict=True)
        )

        def argument(name: str, var: Any) -> Any:
            if isinstance(var, list | tuple):
                return [values[item] for item in var]
            return values[var] if name in _TENSORS else np.asarray(constants[var]).tolist()

        for op in operators:
            if op.op_type in _RESHAPES:
                results = values[op.x].reshape(op.outputs[0].shape)
            else:
                arguments = {name: argument(name, var) for name, var in op.inputs.items()}
                results = _OPERATORS[op.op_type](**arguments)
            for var, result in zip(
                op.outputs, [results] if isinstance(results, Tensor) else results, strict=True
            ):
                values[var] = result.half().float() if var.dtype == types.fp16 else result
        return [values[var].numpy() for var in program.outputs]

    return run
