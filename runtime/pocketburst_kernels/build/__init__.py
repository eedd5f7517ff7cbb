"""Compiles the Halide kernels and the C host into one library for each platform."""
