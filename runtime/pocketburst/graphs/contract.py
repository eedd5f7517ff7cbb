"""Sizes that the graphs and their hosts agree on. docs/bundle.md describes the whole contract.

A *cell* is one 2x2 repeat of the colour filter array. Lengths are in cells unless they say so.
"""

from typing import NamedTuple

from pocketburst.kernels.layout import (
    GROUP_FEATURES,
    GROUP_POINTS,
    NOISY_CHANNELS,
    STATE,
    STATE_RADIUS,
)

SCALES = (1, 2, 4)

BLOCK = 8  # One offset serves a block of 8x8 cells, which is 16x16 sensor pixels.
BLOCK_PIXELS = 2 * BLOCK
REFERENCE_MARGIN = 1  # The merge graph takes the reference's window with this much more around it.
MERGE_CAPACITIES = (4, 8, 16, 32)  # A bundle holds one merge graph for each of these frame counts.

PATCH = 16  # Alignment measures patches of 16x16 pyramid pixels,
PANEL = 8  # in panels of 8x8 patches,
ALIGN_FRAMES = 7  # for this many frames at once.
# Pyramid pixels around a patch that each alignment graph reads.
ALIGN_MARGINS = {"align_coarse": 5, "align_fine": 2}

TILE = 128
MAX_TILE = 1024
MAX_GRID = 8

# Steps of the refiner -> the noise level of each, from 0 for the highest.
STEP_PLANS = {0: (), 1: (0,), 2: (0, 2), 4: (0, 1, 2, 3)}
MAX_STRENGTH = 1.5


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
