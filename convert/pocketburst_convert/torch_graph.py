"""What a converter is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.utils.flop_counter import FlopCounterMode

from pocketburst.graphs.contract import Port, Ports
from pocketburst.graphs.manifest import Operators
from pocketburst_train.model.model import Ranges
from pocketburst_train.quantize.quantizer import quantize


@dataclass(frozen=True)
class TorchGraph:
    """One graph of a bundle, in PyTorch.

    Attributes:
        module: In float32, whatever the precision that is asked for.
        example: Real float32 inputs, named by `inputs`.
        ranges: Of the module's activations, for int8.
        delegate: What ExecuTorch is to lower it to, in place of XNNPACK.
    """

    module: nn.Module
    example: tuple[Tensor, ...]
    inputs: Sequence[str]
    outputs: Sequence[str]
    precision: str
    ranges: Ranges
    delegate: str | None = None
    _simulated: list[Tensor] = field(default_factory=list, init=False)

    @cached_property
    def _float_call(self) -> tuple[tuple[Tensor, ...], int]:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            return as_tuple(self.module(*self.example)), counter.get_total_flops() // 2

    @property
    def results(self) -> tuple[Tensor, ...]:
        """The float module's outputs for the example."""
        return self._float_call[0]

    @property
    def macs(self) -> int:
        return self._float_call[1]

    @property
    def simulated(self) -> tuple[Tensor, ...]:
        """PyTorch's int8 outputs for the example, from the latest quantized module if any."""
        with torch.no_grad():
            return tuple(self._simulated) or as_tuple(self.quantized()(*self.example))

    def quantized(self, activations: torch.dtype = torch.int8, fold: bool = True) -> GraphModule:
        """A new int8 module with float32 inputs and outputs; see `quantize`."""
        module = quantize(self.module, self.ranges, self.example, activations, fold)
        with torch.no_grad():  # Now, since a converter changes the module.
            self._simulated[:] = as_tuple(module(*self.example))
        return module

    def ports(
        self, dtype: str = "float32", codings: Sequence[tuple[float, int]] = ()
    ) -> tuple[Ports, Ports]:
        """An 8-bit type needs the scale and zero point of each input, then of each output."""
        tensors = [*self.example, *self.results]
        ports = [
            Port(tuple(tensor.shape), dtype, *coding)
            for tensor, coding in zip(tensors, codings or [(1.0, 0)] * len(tensors), strict=True)
        ]
        count = len(self.inputs)
        return (
            dict(zip(self.inputs, ports[:count], strict=True)),
            dict(zip(self.outputs, ports[count:], strict=True)),
        )


class Converted(NamedTuple):
    inputs: Ports
    outputs: Ports
    operators: Operators
    weight_bytes: int


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


def encoded(values: Tensor, port: Port) -> Tensor:
    """Real values as a port takes them."""
    if port.dtype == "float32":
        return values
    dtype = getattr(torch, port.dtype)
    limits = torch.iinfo(dtype)
    return ((values / port.scale).round() + port.zero_point).clamp(limits.min, limits.max).to(dtype)


def decoded(codes: Tensor, port: Port) -> Tensor:
    return (codes.float() - port.zero_point) * port.scale
