"""Sizes and records that the kernels and their two hosts agree on.

The build writes every constant here into a C header, with the prefix `PB_`. A *cell* is one 2x2
repeat of the colour filter array, and a *site* is one of its four pixels.
"""

BLOCK_CELLS = 8  # Cells across a block, which has one motion vector for each frame.
BLOCK_PIXELS = 2 * BLOCK_CELLS
PATCH = 16  # Pyramid pixels across a patch, whose motion is measured on its own.
PANEL = 8  # Patches across a panel, which shares one affine motion.
PANEL_BLOCKS = PANEL * PATCH // BLOCK_CELLS

GROUP_POINTS = 16  # The splat handles this many grid points at once,
GROUP_FEATURES = 96  # and gives this many features for each cell and group.
MOTTLE_REACH = 48  # Cells that the removal of colour mottle reads around a tile.
MERGE_RADIUS = 3  # The radius of a feature's receptive field, in cells.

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

# The fixed part of rejection, which training repeats in PyTorch.
# Trust is halved where the squared change of colour reaches a sum of three terms. These are their
# factors: for the noise's variance, for the texture's energy, and for the difference between the
# greens, which only aliasing causes.
TINT_NOISE, TINT_TEXTURE, TINT_GREENS = 0.075, 0.06, 2.5
# Motion leaves a mismatch at all frequencies, and aliasing only at the highest. So a mismatch is
# taken for aliasing where its energy passes this many times what is left of it after a blur.
BLURRED_GAIN = 24.0
RED_BLUE_GAIN = 4.0  # Red against blue is a change of colour far more often than it is aliasing.

STATE = 16  # Values for each cell in the refiner's state and in its noise.
STATE_RADIUS = 1  # Cells that one step of the refiner reads around its output.
NOISY_CHANNELS = 20  # The noisy state, its level, and zeros: int8 kernels want a multiple of 4.
NOISE_PERIOD = 128  # Cells after which the refiner's noise repeats.

# A frame's calibration is a record of float32. See `Frame` for the meaning of each field.
FRAME_WIDTH, FRAME_HEIGHT = 0, 1
FRAME_RED_X, FRAME_RED_Y = 2, 3  # The place of red among the top-left 2x2 pixels
FRAME_BLACK = 4  # For those four pixels, row by row
FRAME_WHITE = 8
FRAME_EXPOSURE = 9  # 0 if unknown
FRAME_HAS_NOISE = 10
FRAME_NOISE = 11  # Shot variance for R, G and B, then read variance
FRAME_NEUTRAL = 17
FRAME_MATRIX = 20  # Row by row
FRAME_BASELINE_EXPOSURE = 29
FRAME_EXPOSURE_BIAS = 30  # In stops from the camera's metering; 0 if unknown
FRAME_IS_MANUAL = 31  # Whether the photographer set the exposure by hand
FRAME_FIELDS = 32

# A burst's levels are a record of float32.
LEVEL_CEILING = 0  # The most light that a frame holds, with the reference's white at 1
LEVEL_FLOOR, LEVEL_FILL = 1, 2  # Counts from black where samples are cut off, and their mean
LEVEL_HEADROOM = 3  # Stops over the reference's white that COLOR_SCENE holds
LEVEL_MOTTLE = 4  # How much colour mottle to remove, from 0 to 1
LEVEL_NOISE_FLOOR = 5  # The standard deviation at black of the merged frames
LEVEL_FIELDS = 6
PLAIN_LEVELS = (1.0, -1e9, 0.0, 0.0, 0.0, 0.0)  # They leave samples as they are.
FLOOR_LEVEL = 0.15  # In standard deviations: the light at which the fill for black has no bias.

# What `develop` gives: sRGB as it is or with the look; camera RGB up to the reference's white or
# with headroom; and linear sRGB with the look, and with HDR_HEADROOM stops over its white.
COLOR_NEUTRAL, COLOR_NATURAL, COLOR_LINEAR, COLOR_SCENE, COLOR_HDR = range(5)
HDR_HEADROOM = 3

# A network's tensor is described by a record of float32: real = scale * (code - zero point).
# Signed codes are passed to the kernels as the bytes that hold them.
PORT_SCALE, PORT_ZERO_POINT, PORT_IS_SIGNED = 0, 1, 2
PORT_FIELDS = 3

# Lengths of the records that only the kernels read.
SURVEY_FIELDS, SURVEY_SHARPNESS = 134, 128  # The second is an index.
EVIDENCE_FIELDS = 20
MOTION_FIELDS = 3  # x and y come first.
PLACEMENT_FIELDS = 6
THUMBNAIL_FIELDS, VIEW_FIELDS = 4, 6
ESTIMATE_FIELDS = 4
TINT_FIELDS = 3  # Zeros change nothing.
LOOK_FIELDS, LOOK_POINTS = 16, 17  # The look is a square grid with so many points across.
CLOUD_FIELDS = 6
MAP_FIELDS = 4
# The blurred mean of the frames, and the local contrast. Training reads these two.
MAP_LOWPASS, MAP_CONTRAST = 0, 1
PLACEMENT_OFFSET_X, PLACEMENT_OFFSET_Y = 0, 1  # Training writes these two.

SAMPLE_UNIT = 16384  # A sample's code is this times the root of light plus pedestal; 0 is invalid.

PARTS = 4  # A frame that is not a Bayer mosaic is merged as so many that are.
CUBIC_REACH = 2  # Pixels that an enlargement reads around itself.
POOL_FIELDS = 4  # A pixel of the sum of some pictures. Zeros are the sum of none.
PICTURE_WHITE = 65535  # The white level of a picture's guide, whose black is 0.

PIXELS_PER_SUSPECT = 64  # The list of suspected bad pixels has room for one in so many.
PYRAMID_BORDER = 32  # Each level is stored with this many mirrored pixels all round.
TOP_SIDE = 12  # The top level is no larger, so its search spans a quarter of the picture or more.
TOP_ROUNDS = 3  # Levels that fit one panel start furthest from the answer, so they are repeated.
PROBES = 3  # Noise is measured on up to 3x3 panels,
PROBE_VARIANCE = 1e-3  # which are gathered as if they had this much, so that none is cut off.

# The largest settings of a bundle and of its refiner that a host accepts.
MAX_TILE, MAX_HALO, MAX_GRID = 1024, 64, 8
MAX_STRENGTH = 1.5
NOISE_LEVELS = 4  # The refiner's steps are spread evenly over these, from 0 for the highest.
CORRECTION_MARGIN = 1  # Cells at each side of a tile where the correction lacks neighbours.
CORRECTION_SCALE = 1 / 24  # Of the 8-bit codes that hold a corrected change,
CORRECTION_ZERO = 128  # and their zero point.
SAMPLER_MARGIN = BLOCK_CELLS // 2  # Cells at each side of a tile that later steps get wrong.
