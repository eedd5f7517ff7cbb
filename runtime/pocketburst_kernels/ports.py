"""Real numbers to and from a network's tensors, which hold floats or 8-bit codes."""

import halide as hl

from pocketburst.kernels.layout import PORT_IS_SIGNED, PORT_SCALE, PORT_ZERO_POINT
from pocketburst_kernels.kernel import F32, Expr, Image


def _unsigned(port: Image) -> tuple[Expr, Expr]:
    """The bit to flip, and the zero point, that make signed codes unsigned ones."""
    flip = hl.select(port[PORT_IS_SIGNED] > 0, 128, 0)
    return hl.u8(flip), port[PORT_ZERO_POINT] + flip


def to_port(kind: hl.Type, port: Image, value: Expr) -> Expr:
    if kind == F32:
        return value
    flip, zero = _unsigned(port)
    # Past 255 the clamp holds the code, and below 0 the saturating cast does.
    code = hl.i32(hl.min(value * (1 / port[PORT_SCALE]) + (zero + 0.5), 255.0))
    return hl.u8_sat(hl.i16_sat(code)) ^ flip


def from_port(port: Image, stored: Expr) -> Expr:
    if stored.type() == F32:
        return stored
    flip, zero = _unsigned(port)
    return hl.f32(stored ^ flip) * port[PORT_SCALE] - zero * port[PORT_SCALE]
