"""The refiner's input: its state at some level of the diffusion, with that level's noise."""

import math

import halide as hl

from pocketburst.kernels.layout import NOISE_PERIOD, STATE
from pocketburst_kernels.common import c, from_zero, square, total, x, y
from pocketburst_kernels.kernel import (
    F32,
    U8,
    Bytes3,
    Expr,
    Floats1,
    Floats3,
    Func,
    Image,
    Int,
    kernel,
)
from pocketburst_kernels.ports import from_port, to_port

# The noise's standard deviation at level 0, in units of local contrast, and its ratio from each
# level to the next.
FIRST_SIGMA, FALL = 1.6, 0.7
RESIDUAL_SD = 0.5  # The standard deviation of the base network's error, in units of local contrast.
AVERAGED = 12  # Values of the picture at scale 4 that one value of the state is the mean of.


def mix(word: Expr) -> Expr:
    """The finalizer of MurmurHash3, on a uint32."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word = (word ^ (word >> shift)) * hl.u32(hl.i32(factor - 2**32))
    return word ^ (word >> 16)


def _noised(
    kind: hl.Type,
    state: Image,
    state_port: Image,
    port: Image,
    first_cell: tuple[Expr, Expr],
    seed: Expr,
    level: Expr,
    as_unit_noise: Expr,
) -> Func:
    column, row = ((n + start) % NOISE_PERIOD for n, start in zip((x, y), first_cell, strict=True))
    word = mix(
        hl.u32(((level * NOISE_PERIOD + row) * NOISE_PERIOD + column) * STATE + c)
        ^ mix(hl.u32(seed))
    )
    # The sum of four uniform bytes is nearly normal.
    unit = (
        hl.f32(hl.i32(total([(word >> shift) & 255 for shift in (0, 8, 16, 24)]))) - 510
    ) / 147.8

    sigma = FIRST_SIGMA * hl.exp(hl.f32(level) * math.log(FALL))
    to_unit = 1 / hl.sqrt(square(sigma) + AVERAGED * RESIDUAL_SD**2 / 4)
    gain = hl.select(as_unit_noise != 0, 1 / sigma, to_unit)
    held = [
        hl.clamp(n, state.dim(axis).min(), state.dim(axis).max()) for axis, n in ((1, x), (2, y))
    ]
    is_known = (level > 0) & (held[0] == x) & (held[1] == y)
    known = from_port(state_port, state[c, *held]) * hl.select(is_known, gain * AVERAGED**0.5, 0.0)

    noisy = Func("noisy")
    noisy[c, x, y] = hl.undef(kind)
    values = hl.RDom([hl.Range(0, STATE)])
    rest = hl.RDom([hl.Range(STATE, noisy.output_buffer().dim(0).extent() - STATE)])
    mixed = Func("mixed")
    mixed[c, x, y] = to_port(kind, port, known + unit * (gain * sigma))
    noisy[values.x, x, y] = mixed[values.x, x, y]
    noisy[rest.x, x, y] = to_port(kind, port, hl.select(rest.x == STATE, hl.f32(level), 0.0))

    from_zero(noisy.output_buffer(), None)
    noisy.update(0).vectorize(values.x).never_partition_all()
    noisy.update(1).vectorize(rest.x, 4)
    return noisy


@kernel(hot=True)
def add_noise_u8(
    state: Bytes3,
    state_port: Floats1,
    port: Floats1,
    first_x: Int,
    first_y: Int,
    seed: Int,
    level: Int,
    as_unit_noise: Int,
) -> Func:
    """(channel, cell x, cell y) the noisy state, then the level, then zeros.

    The noise is a hash of the cell's place on the sensor, so it does not depend on the tiling.

    Args:
        state: (channel, cell x, cell y) the last step's. It counts as zero outside its bounds, and
            at level 0.
        first_x, first_y: The cell of the sensor at which the window starts.
        as_unit_noise: For a bundle before version 3, whose graph adds state and noise itself. It
            gets this result as its noise, and a state of zeros.
    """
    return _noised(U8, state, state_port, port, (first_x, first_y), seed, level, as_unit_noise)


@kernel()
def add_noise_f32(
    state: Floats3,
    state_port: Floats1,
    port: Floats1,
    first_x: Int,
    first_y: Int,
    seed: Int,
    level: Int,
    as_unit_noise: Int,
) -> Func:
    """Like `add_noise_u8`, for a network that takes floats."""
    return _noised(F32, state, state_port, port, (first_x, first_y), seed, level, as_unit_noise)
