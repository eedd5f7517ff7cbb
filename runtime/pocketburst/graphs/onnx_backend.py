"""Runs graphs on ONNX Runtime. The accelerator is an execution provider."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import (
    PROFILED_CALLS,
    Array,
    Backend,
    Build,
    Graph,
    Runtime,
    accelerator_name,
    split_options,
)
from pocketburst.graphs.contract import Ports, side_lengths

_SUFFIX = "ExecutionProvider"


@cache
def _share_memory() -> None:
    """One arena for all graphs, so that each reuses the pages that the last one has left."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    memory = onnxruntime.OrtMemoryInfo("Cpu", *kinds)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg(0, -1, -1, -1))


def session_options(fixed: Ports) -> onnxruntime.SessionOptions:
    """For one tile on each of the host's threads. The inputs `fixed` lose their free sides."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for side, cells in side_lengths(fixed).items():
        options.add_free_dimension_override_by_name(side, cells)
    return options


def as_graph(session: onnxruntime.InferenceSession) -> Graph:
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


class OnnxBackend(Backend):
    def __init__(self, accelerator: str | None, build: Build) -> None:
        accelerator = accelerator or "cpu"
        name, self.settings = accelerator_name(accelerator), split_options(accelerator)[1]
        if name == "coreml" and build.precision == "int8":
            raise PocketburstError(
                "ONNX Runtime's Core ML provider takes no quantized operator, so an int8 bundle "
                "would run almost wholly on the CPU; use one from `export coreml`, or from "
                "`export onnx --precision fp16`"
            )
        present = {
            p.removesuffix(_SUFFIX).lower(): p for p in onnxruntime.get_available_providers()
        }
        present.pop("azure", None)  # It calls a web service, and has no kernels.
        provider = present.get(name)
        if provider is None:
            advice = "; gpu takes a bundle from `export tflite`" if name == "gpu" else ""
            raise PocketburstError(
                f"this ONNX Runtime has no provider {name!r}; it has {', '.join(present)}{advice}"
            )
        self.flexible = name == "cpu"
        _share_memory()
        self.runtime = Runtime("onnxruntime", onnxruntime.__version__, provider)

    def _session(
        self, path: Path, options: onnxruntime.SessionOptions
    ) -> onnxruntime.InferenceSession:
        options.add_session_config_entry("session.use_env_allocators", "1")
        provider = self.runtime.accelerator
        session = onnxruntime.InferenceSession(
            path.read_bytes(), options, [(provider, self.settings)], enable_fallback=0
        )
        if session.get_providers()[0] != provider:  # It only warns when one fails to start.
            raise RuntimeError(f"{provider} did not start")
        return session

    def _options(self, ports: Ports) -> onnxruntime.SessionOptions:
        return session_options({} if self.flexible else ports)

    def load(self, path: Path, ports: Ports) -> Graph:
        return as_graph(self._session(path, self._options(ports)))

    def operator_ms(self, path: Path, ports: Ports, inputs: Sequence[Array]) -> dict[str, float]:
        with TemporaryDirectory() as folder:
            options = self._options(ports)
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            session = self._session(path, options)
            for _ in range(1 + PROFILED_CALLS):
                as_graph(session)(*inputs)
            events = json.loads(Path(session.end_profiling()).read_bytes())
        cold = next(event for event in events if event["name"] == "model_run")
        times: dict[str, float] = defaultdict(float)
        for event in events:
            if event["name"].endswith("_kernel_time") and event["ts"] > cold["ts"] + cold["dur"]:
                times[event["args"]["op_name"]] += event["dur"] / 1000 / PROFILED_CALLS
        return dict(times)


BACKEND = OnnxBackend
