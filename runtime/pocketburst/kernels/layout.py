"""Sizes and records that the kernels and their two hosts agree on.

The build writes every constant here into a C header, with the prefix `PB_`. A *cell* is one 2x2
repeat of the colour filter array, and a *site* is one of its four pixels.
"""

BLOCK = 8  # Cells across a block, which has one motion vector for each frame.
BLOCK_PIXELS = 2 * BLOCK
PATCH = 16  # Pyramid pixels across a patch, whose motion is measured on its own.
PANEL = 8  # Patches across a panel, which shares one affine motion.
PANEL_BLOCKS = PANEL * PATCH // BLOCK

GROUP_POINTS = 16  # The splat handles this many grid points at once,
GROUP_FEATURES = 96  # and gives this many features for each cell and group.
MERGE_RADIUS = 3  # Cells that a feature has looked around itself.

ZONES = 4  # A block is trusted or rejected in 4x4 zones.
RULE_HIDDEN = 32
# The rejection rule is a flat float32 array. A matrix is stored with its output varying fastest.
RULE_MISMATCH = 0  # (33, 32) from 16 energies, 16 drifts and the distance to the hidden units
RULE_CONTEXT = RULE_MISMATCH + (2 * ZONES**2 + 1) * RULE_HIDDEN  # (16, 32)
RULE_HIDDEN_BIAS = RULE_CONTEXT + ZONES**2 * RULE_HIDDEN  # (32,)
RULE_VERDICT = RULE_HIDDEN_BIAS + RULE_HIDDEN  # (32, 16)
RULE_VERDICT_BIAS = RULE_VERDICT + RULE_HIDDEN * ZONES**2  # (16,)
RULE_ALIASING = RULE_VERDICT_BIAS + ZONES**2
RULE_SLOPE = RULE_ALIASING + 1
RULE_SIZE = RULE_SLOPE + 1

STATE = 16  # Values for each cell in the refiner's state and in its noise.
STATE_RADIUS = 1  # Cells that one step of the refiner reads around its output.
NOISY_CHANNELS = 20  # The noisy state, its level, and zeros: int8 kernels want a multiple of 4.
