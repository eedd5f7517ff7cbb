"""Runs graphs on ONNX Runtime. The accelerator is an execution provider."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import PROFILED_CALLS, Array, Backend, Graph, Runtime, split_options

_SUFFIX = "ExecutionProvider"


@cache
def _share_memory() -> None:
    """One arena for all graphs, so that each reuses the pages that the last one has left."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    memory = onnxruntime.OrtMemoryInfo("Cpu", *kinds)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg(0, -1, -1, -1))


def _as_graph(session: onnxruntime.InferenceSession) -> Graph:
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


class OnnxBackend(Backend):
    def __init__(self, accelerator: str | None) -> None:
        name, self.settings = split_options(accelerator or "cpu")
        present = {
            p.removesuffix(_SUFFIX).lower(): p for p in onnxruntime.get_available_providers()
        }
        present.pop("azure", None)  # It calls a web service, and has no kernels.
        provider = present.get(name.lower().removesuffix(_SUFFIX.lower()))
        if provider is None:
            raise PocketburstError(
                f"this ONNX Runtime has no provider {name!r}; it has {', '.join(present)}"
            )
        _share_memory()
        self.runtime = Runtime("onnxruntime", onnxruntime.__version__, provider)

    def _session(
        self, path: Path, options: onnxruntime.SessionOptions
    ) -> onnxruntime.InferenceSession:
        options.intra_op_num_threads = 1  # The host runs one tile on each thread.
        options.add_session_config_entry("session.use_env_allocators", "1")
        provider = self.runtime.accelerator
        session = onnxruntime.InferenceSession(
            path.read_bytes(), options, [(provider, self.settings)], enable_fallback=0
        )
        if session.get_providers()[0] != provider:  # It only warns when one fails to start.
            raise RuntimeError(f"{provider} did not start")
        return session

    def load(self, path: Path) -> Graph:
        return _as_graph(self._session(path, onnxruntime.SessionOptions()))

    def operator_ms(self, path: Path, inputs: Sequence[Array]) -> dict[str, float]:
        with TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            session = self._session(path, options)
            for _ in range(1 + PROFILED_CALLS):
                _as_graph(session)(*inputs)
            events = json.loads(Path(session.end_profiling()).read_bytes())
        cold = next(event for event in events if event["name"] == "model_run")
        times: dict[str, float] = defaultdict(float)
        for event in events:
            if event["name"].endswith("_kernel_time") and event["ts"] > cold["ts"] + cold["dur"]:
                times[event["args"]["op_name"]] += event["dur"] / 1000 / PROFILED_CALLS
        return dict(times)


BACKEND = OnnxBackend
