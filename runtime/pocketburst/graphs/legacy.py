"""Bundles of version 1 and 2, which also held alignment, the merge and colour as graphs.

Only their networks are run. Those take float32 features as blocks of 16x16 sensor pixels, and give
each cell's pixels in the order (row, column, colour).
"""

from typing import Any

from pocketburst.files.versioned import whole
from pocketburst.graphs.contract import GRAPHS, Port, Ports
from pocketburst.graphs.shipped import SHIPPED
from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    MAX_GRID,
    STATE,
    STATE_RADIUS,
    ZONES,
)

# Their own rejection rule is inside a merge graph. This is that of release 0.3.0's default model.
RULE = SHIPPED / "legacy-rejection.bin"
RETIRED_GRAPHS = ("align_", "merge_", "linear_", "srgb_")  # How the others' names begin.


def _channels(grid: int) -> int:
    return grid**2 + -(-(grid**2) // 4) + 4


def block_ports(name: str, tile: int, halo: int, grid: int) -> tuple[Ports, Ports]:
    """Like `float_ports`, for these versions."""
    scale, refined = GRAPHS[name]
    blocks = ((tile + 2 * halo) // BLOCK_CELLS) ** 2
    inputs = {"features": Port((1, blocks, _channels(grid), BLOCK_PIXELS**2))}
    outputs = {"detail": Port((1, tile, tile, 12 * scale**2))}
    if refined:
        state = Port((1, tile + 2 * STATE_RADIUS, tile + 2 * STATE_RADIUS, STATE))
        inputs |= {"state": state, "noise": state, "step": Port((1,)), "strength": Port((1,))}
        outputs["next_state"] = state
    return inputs, outputs


def _had_two_blurs(graphs: dict[str, Any], grid: int) -> bool:
    """Judges by the multiply-accumulates that one more frame adds to a block of the merge.

    The full merge multiplies a frame's pixels by a matrix over the zones three times, and by one
    over the grid twice. The merge with two coarse blurs does each once less. Version 1 records no
    counts, and always had three blurs.
    """
    few, many = graphs["merge_4"], graphs["merge_8"]
    if few.get("macs") is None:
        return False
    for_each_frame = (many["macs"] - few["macs"]) / 4 / few["inputs"]["samples"][1]
    return bool(for_each_frame < BLOCK_PIXELS**2 * (3 * ZONES**2 + grid**2))


def migrate(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest's fields in the form of version 3, but for the rejection rule."""
    halo, graphs = whole(fields.pop("halo"), "halo"), fields["graphs"]
    if 2 * halo % BLOCK_CELLS:
        raise ValueError(f"a halo of {halo} does not make whole blocks")
    channels = graphs["network_x1"]["inputs"]["features"][2]
    grid = next((grid for grid in range(1, MAX_GRID + 1) if _channels(grid) == channels), None)
    if grid is None:
        raise ValueError(f"no grid has {channels!r} features")
    networks = {name: entry | {"halo": halo} for name, entry in graphs.items() if name in GRAPHS}
    for entry in networks.values():
        for side in ("inputs", "outputs"):
            entry[side] = {name: {"shape": shape} for name, shape in entry[side].items()}
    blurs = 2 if _had_two_blurs(graphs, grid) else 3
    return fields | {"flexible": False, "grid": grid, "coarse_blurs": blurs, "graphs": networks}
