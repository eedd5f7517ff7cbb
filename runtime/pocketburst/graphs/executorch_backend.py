"""Runs graphs on ExecuTorch. A program names its delegate itself: by default XNNPACK.

Its Python binding holds the interpreter's lock during a call. So calls take turns, and the
threads go to the one pool that ExecuTorch keeps for the process.
"""

from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import torch

# The binding itself, after torch. Its public wrappers import the whole compiler, which takes 7 s.
from executorch.extension.pybindings import _C as binding

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import PROFILED_CALLS, Array, Backend, Build, Graph, Runtime
from pocketburst.graphs.contract import Ports
from pocketburst.graphs.quiet import quiet

# A delegate's usual name, and the one under which it registers with the runtime.
_DELEGATES = {
    None: ("XNNPACK", "XnnpackBackend"),
    "vulkan": ("Vulkan", "VulkanBackend"),
    "coreml": ("Core ML", "CoreMLBackend"),
}


class _Pool:
    lock = Lock()
    size = 0
    resets = 0  # A program keeps a pointer to the pool, so it has to be loaded again after each.


class _Program:
    def __init__(self, model: bytes, traced: bool = False) -> None:
        self.model, self.traced, self.resets = model, traced, -1
        with _Pool.lock:
            self._method()

    def _method(self) -> Any:
        if self.resets != _Pool.resets:
            self.program = binding._load_program_from_buffer(
                self.model,
                enable_etdump=self.traced,
                program_verification=binding.Verification.InternalConsistency,
            )
            self.forward, self.resets = self.program.load_method("forward"), _Pool.resets
        return self.forward

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        # It would misread channels-last strides without a word, and refuses numpy's zero strides.
        flat = (np.require(array.ravel(), requirements="W") for array in inputs)
        tensors = [torch.from_numpy(x).view(y.shape) for x, y in zip(flat, inputs, strict=True)]
        with _Pool.lock:
            return [output.numpy() for output in self._method()(tensors)]


class ExecutorchBackend(Backend):
    def __init__(self, accelerator: str | None, build: Build) -> None:
        name, registered = _DELEGATES[build.delegate]
        suited = (build.delegate,) if build.delegate else ("cpu", "xnnpack")
        if (accelerator or "cpu").lower() not in suited:
            raise PocketburstError(
                f"this ExecuTorch bundle is compiled for {name}, not for {accelerator!r}; "
                "a program gets its delegate from `export --delegate`"
            )
        is_linked = registered in binding._get_registered_backend_names()
        emulated = build.delegate == "coreml" and not is_linked
        self.runtime = Runtime("executorch", version("executorch"), name, emulated)
        self.can_run = is_linked or emulated
        self.use_threads(_Pool.size or 1)

    def use_threads(self, count: int) -> None:
        with _Pool.lock:
            if count != _Pool.size:
                with quiet():
                    binding._unsafe_reset_threadpool(count)
                _Pool.size, _Pool.resets = count, _Pool.resets + 1

    def load(self, path: Path, ports: Ports) -> Graph:
        if not self.can_run:
            raise RuntimeError(
                f"this ExecuTorch was built without its {self.runtime.accelerator} delegate"
            )
        if self.runtime.emulated:
            from pocketburst.graphs.coreml_emulator import emulate
            from pocketburst.graphs.executorch_package import embedded_package

            with embedded_package(path) as package:
                return emulate(package)
        return _Program(path.read_bytes())

    def operator_ms(self, path: Path, ports: Ports, inputs: Sequence[Array]) -> dict[str, float]:
        traced = _Program(path.read_bytes(), traced=True)
        for _ in range(1 + PROFILED_CALLS):
            traced(*inputs)
        with TemporaryDirectory() as folder, quiet():
            from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

            traced.program.write_etdump_result_to_file(f"{folder}/trace", f"{folder}/tensors")
            runs = deserialize_from_etdump_flatcc(Path(folder, "trace").read_bytes()).run_data
        times: dict[str, float] = defaultdict(float)
        for run in runs[-PROFILED_CALLS:]:
            for event in filter(None, (event.profile_event for event in run.events)):
                # "Transpose (ND, X8) #2" in XNNPACK, or "native_call_amin.out" outside it.
                name = event.delegate_debug_id_str or event.name.partition("native_call_")[2]
                if kind := name.partition(" (")[0].partition(" #")[0]:
                    times[kind] += (event.end_time - event.start_time) / 1e6 / PROFILED_CALLS
        return dict(times)


BACKEND = ExecutorchBackend
