"""The source of the kernels, in Halide. Only building them needs this package."""
