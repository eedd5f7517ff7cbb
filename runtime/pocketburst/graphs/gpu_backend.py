"""Runs TFLite graphs on LiteRT's GPU accelerator: float ones in float32, and others in fp16.

LiteRT tells which adapter it chose, and which operators it refused, only in its log.
"""

import ctypes
import math
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import GpuOptions, Options

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import (
    Array,
    Build,
    Graph,
    Placement,
    Runtime,
    TargetBackend,
    split_options,
)
from pocketburst.graphs.contract import Ports
from pocketburst.graphs.quiet import quiet

GPU, CPU = HardwareAccelerator.GPU, HardwareAccelerator.CPU
_ADAPTER = re.compile(r"Selected adapter: ([^(,]+).*adapterType=(.*)")
_REFUSED = re.compile(
    r"not supported by GPU delegate:\n(.*?)\d+ operations will .*? (\d+) op", re.S
)

_TURN = Lock()  # There is one GPU, so the host's threads take turns.


def _smallest_model() -> bytes:
    """One ReLU."""
    relu = schema.BuiltinOperator.RELU
    tensors = [schema.TensorT(shape=[1, 1, 1, 4], name=name) for name in ("input", "output")]
    graph = schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(inputs=[0], outputs=[1])])
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=relu, builtinCode=relu)]
    model = schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@cache
def _start() -> tuple[Environment, str, bool]:
    """The environment that all graphs share, its adapter, and whether that is software."""
    content = _smallest_model()
    with quiet() as log:
        environment = Environment.create(runtime_path=str(Path(schema.__file__).parent))
        # It is never freed, since it would log that as the process ends.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(environment))
        try:  # LiteRT looks for an adapter only when it has something to compile.
            probe = CompiledModel.from_buffer(content, GPU, environment)
        except RuntimeError:
            raise PocketburstError(
                "LiteRT finds no GPU that it can use; docs/accelerators.md sets up one in software"
            ) from None
        probe.create_input_buffers(0)[0].write(np.zeros(4, np.float32))  # A first write logs too.
        adapter = _ADAPTER.search(log())
    name, kind = adapter.groups() if adapter else ("GPU", "")
    return environment, name.strip(), "CPU" in kind


class GpuBackend(TargetBackend):
    def __init__(self, accelerator: str, build: Build) -> None:
        if split_options(accelerator)[1]:
            raise PocketburstError("gpu takes no options; it follows the bundle's precision")
        if build.in_blocks:
            raise PocketburstError(
                "gpu needs a bundle of version 3, as it gets older refiners wrong; export it again"
            )
        self.environment, adapter, emulated = _start()
        self.options = GpuOptions(enforce_f32=build.precision == "float")
        name = f"{adapter} in {'float32' if self.options.enforce_f32 else 'fp16'}"
        self.runtime = Runtime("ai-edge-litert", version("ai-edge-litert"), name, emulated)

    def _compile(self, path: Path, hardware: HardwareAccelerator) -> CompiledModel:
        options = Options(hardware, gpu_options=self.options)
        return CompiledModel.from_file(str(path), environment=self.environment, options=options)

    def compile(self, path: Path, ports: Ports) -> tuple[Graph, Placement]:
        """Tries the GPU alone first: with the CPU allowed, LiteRT can call any graph whole."""
        with _TURN, quiet() as log:
            try:
                model, placement = self._compile(path, GPU), Placement(1, {})
            except RuntimeError:
                if not (refused := _REFUSED.search(log())):
                    raise
                # It delegates the largest partition, and counts all that is outside as one figure.
                kinds = "/".join(sorted(set(re.findall(r"^(\w+):", refused[1], re.M))))
                partitions = int("API from graph" in log())
                placement = Placement(partitions, {f"at or beyond {kinds}": int(refused[2])})
                model = self._compile(path, GPU | CPU)
            sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
        signature = model.get_signature_by_index(0)
        details = model.get_output_tensor_details(signature["key"])
        outputs = [
            (details[x]["shape"], np.dtype(details[x]["dtype"])) for x in signature["outputs"]
        ]

        def run(*inputs: Array) -> Sequence[Array]:
            with _TURN:
                for buffer, array in zip(sources, inputs, strict=True):
                    buffer.write(np.ascontiguousarray(array))
                model.run_by_index(0, sources, results)
                return [
                    buffer.read(math.prod(shape), dtype).reshape(shape)
                    for buffer, (shape, dtype) in zip(results, outputs, strict=True)
                ]

        return run, placement


BACKEND = GpuBackend
