"""The methods' names and limits. Imports nothing heavy, so that the parser may read it."""

SPARSE_METHODS = ("sf-sc", "mf-sc", "double-sparsity")
METHODS = (*SPARSE_METHODS, "btv", "labtv", "least-squares")
DEFAULT_METHOD = "double-sparsity"
SCALES = (1, 2, 3, 4)
MAX_ATOMS = 2048

# Standard deviations of the camera's blur, in input pixels.
DEFAULT_BLUR, MIN_BLUR, MAX_BLUR = 1 / 3, 0.2, 1.0
