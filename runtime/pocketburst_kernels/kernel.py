"""How a Python function becomes a kernel: its annotations give the types of the inputs.

Halide lists dimensions fastest first, so (x, y, frame) here is NumPy's (frames, height, width).
A kernel's outputs follow its inputs, and it computes whatever rectangle they cover.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

import halide as hl

Expr = Any  # Halide converts numbers, variables and calls to expressions implicitly.
Func: TypeAlias = hl.Func
Image: TypeAlias = hl.ImageParam

U8, U16, I32, F32 = hl.UInt(8), hl.UInt(16), hl.Int(32), hl.Float(32)

Int = Annotated[Expr, I32, 0]
Float = Annotated[Expr, F32, 0]
Ints1 = Annotated[Image, I32, 1]
Floats1 = Annotated[Image, F32, 1]
Floats2 = Annotated[Image, F32, 2]
Floats3 = Annotated[Image, F32, 3]
Floats4 = Annotated[Image, F32, 4]
Bytes2 = Annotated[Image, U8, 2]
Bytes3 = Annotated[Image, U8, 3]
Bytes4 = Annotated[Image, U8, 4]
Words2 = Annotated[Image, U16, 2]
Words3 = Annotated[Image, U16, 3]

Definition = TypeVar("Definition", bound=Callable[..., Func | list[Func]])


@dataclass(frozen=True)
class Kernel:
    """
    Attributes:
        hot: Whether it takes enough time to be built for each x86 instruction set.
    """

    function: Callable[..., Func | list[Func]]
    hot: bool

    @property
    def module(self) -> str:
        return self.function.__module__

    def define(self) -> tuple[hl.Pipeline, list[Any]]:
        """The scheduled pipeline, and its inputs in calling order."""
        inputs = []
        for name, hint in get_type_hints(self.function, include_extras=True).items():
            if name != "return":
                kind, dimensions = hint.__metadata__
                inputs.append(Image(kind, dimensions, name) if dimensions else hl.Param(kind, name))
        with warnings.catch_warnings():  # Every constant is meant to be a float32.
            warnings.filterwarnings("ignore", "The floating-point value")
            return hl.Pipeline(self.function(*inputs)), inputs


KERNELS: dict[str, Kernel] = {}


def kernel(hot: bool = False) -> Callable[[Definition], Definition]:
    """Registers a function under its own name."""

    def register(function: Definition) -> Definition:
        KERNELS[function.__name__] = Kernel(function, hot)
        return function

    return register
