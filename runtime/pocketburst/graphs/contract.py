"""Sizes that the graphs and their hosts agree on. docs/bundle.md describes the whole contract.

A *cell* is one 2x2 repeat of the colour filter array. Lengths are in cells unless they say so.
"""

from typing import NamedTuple

from pocketburst.kernels.layout import (
    GROUP_FEATURES,
    GROUP_POINTS,
    NOISE_LEVELS,
    NOISY_CHANNELS,
    STATE,
    STATE_RADIUS,
)
from pocketburst.kernels.layout import MAX_STRENGTH as MAX_STRENGTH

SCALES = (1, 2, 4)
TILE = 128

# Steps of the refiner -> the noise level of each, from 0 for the highest.
STEP_PLANS = {
    steps: tuple(step * NOISE_LEVELS // steps for step in range(steps)) for steps in (0, 1, 2, 4)
}


class Port(NamedTuple):
    """An input or output of a graph. An 8-bit code stands for `scale * (code - zero_point)`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    scale: float = 1.0
    zero_point: int = 0


Ports = dict[str, Port]  # By name, in calling order.


def graph_name(scale: int, refined: bool) -> str:
    return f"{'refine' if refined else 'network'}_x{scale}"


# The name of every graph that a bundle can hold -> its scale, and whether it has the refiner.
GRAPHS = {
    graph_name(scale, refined): (scale, refined) for scale in SCALES for refined in (False, True)
}


def float_ports(name: str, tile: int, halo: int, grid: int) -> tuple[Ports, Ports]:
    """The inputs and outputs of a graph in float32, each (1, height, width, channels)."""

    def port(margin: int, channels: int) -> Port:
        return Port((1, tile + 2 * margin, tile + 2 * margin, channels))

    scale, refined = GRAPHS[name]
    groups = -(-(grid**2) // GROUP_POINTS)
    inputs = {"features": port(halo, groups * GROUP_FEATURES)}
    outputs = {"detail": port(0, 12 * scale**2)}
    if refined:
        inputs["noisy"] = port(STATE_RADIUS, NOISY_CHANNELS)
        outputs |= {"change": outputs["detail"], "state": port(0, STATE)}
    return inputs, outputs


def free_sides(port: str) -> tuple[str, str]:
    """What a flexible graph calls the height and the width of one of its tensors."""
    return f"{port}_height", f"{port}_width"


def side_lengths(inputs: Ports) -> dict[str, int]:
    """What the free sides of a graph's inputs come to for a whole tile."""
    return {
        side: cells
        for name, port in inputs.items()
        for side, cells in zip(free_sides(name), port.shape[1:3], strict=False)
    }
