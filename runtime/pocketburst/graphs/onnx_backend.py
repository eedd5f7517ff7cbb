"""Runs graphs on ONNX Runtime's CPU provider."""

from collections.abc import Sequence

import onnxruntime

from pocketburst.burst.frame import Floats
from pocketburst.graphs.bundle import Graph


def load(model: bytes) -> Graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The host runs one tile on each thread.
    options.enable_mem_pattern = False  # Planned buffers take more memory, and leave the cache.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [tensor.name for tensor in session.get_inputs()]

    def run(*inputs: Floats) -> Sequence[Floats]:
        return session.run(None, dict(zip(names, inputs, strict=True)))

    return run
