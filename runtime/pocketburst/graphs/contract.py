"""Sizes that the graphs and their hosts agree on. docs/bundle.md describes the whole contract.

A *cell* is one 2x2 repeat of the colour filter array. Lengths are in cells unless they say so.
"""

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
FEATURES = 24  # Channels that the merge hands to the network, unless a bundle says otherwise.

# Steps of the refiner -> the noise level of each, from 0 for the highest.
STEP_PLANS = {0: (), 1: (0,), 2: (0, 2), 4: (0, 1, 2, 3)}
STATE = 16  # Values for each cell in the refiner's state and in its noise,
STATE_RADIUS = 1  # which one step reads this many cells around its output.
MAX_STRENGTH = 1.5

Shapes = dict[str, dict[str, list[int]]]


def refiner_shapes(tile: int, halo: int, features: int = FEATURES) -> Shapes:
    """Like `graph_shapes`, for the graphs that only a bundle with a refiner has."""
    state = [1, tile + 2 * STATE_RADIUS, tile + 2 * STATE_RADIUS, STATE]
    own = {"state": state, "noise": state, "step": [1], "strength": [1]}
    shapes = graph_shapes(tile, halo, features)
    return {f"refine_x{scale}": shapes[f"network_x{scale}"] | own for scale in SCALES}


def graph_shapes(tile: int, halo: int, features: int = FEATURES) -> Shapes:
    """The graphs that every bundle has, with the shapes of its inputs in calling order."""
    shapes = {}
    patches = PANEL * PANEL
    for name, margin in ALIGN_MARGINS.items():
        side = PATCH + 2 * margin
        shapes[name] = {
            "reference": [patches, side, side],
            "windows": [patches, ALIGN_FRAMES, side, side],
            "inside": [patches, ALIGN_FRAMES, 2, PATCH],
            "whole": [patches, ALIGN_FRAMES, 2],
            "rest": [patches, ALIGN_FRAMES, 2],
        }
    window = tile + 2 * halo
    blocks, side = (window // BLOCK) ** 2, 2 * (window + 2 * REFERENCE_MARGIN)
    for frames in MERGE_CAPACITIES:
        shapes[f"merge_{frames}"] = {
            "reference": [1, side, side],
            "samples": [1, blocks, frames, BLOCK_PIXELS**2],
            "valid": [1, blocks, frames, BLOCK_PIXELS**2],
            "offsets": [1, blocks, frames, 2],
            "weights": [1, frames],
            "noise": [1, 2, 3],
        }
    for scale in SCALES:
        shapes[f"network_x{scale}"] = {"features": [1, blocks, features, BLOCK_PIXELS**2]}
        shapes[f"linear_x{scale}"] = {
            "detail": [1, tile, tile, 12 * scale**2],
            "base": [1, 1, 2 * tile + 4, 2 * tile + 4],
            "spread": [1, 1, 2 * tile + 4, 2 * tile + 4],
            "lift": [1, 1, 1, 1],
            "gains": [1, 3, tile, tile],
        }
        shapes[f"srgb_x{scale}"] = shapes[f"linear_x{scale}"] | {"matrix": [3, 3], "peak": [1]}
    return shapes
