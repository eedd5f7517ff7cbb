"""Runs ONNX graphs on Qualcomm's Hexagon NPU, through ONNX Runtime's QNN plugin.

On a computer without that NPU, the plugin runs the same compiler and then its own simulator.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import onnxruntime

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import (
    Array,
    Backend,
    Build,
    Graph,
    Placement,
    Runtime,
    TargetBackend,
    split_options,
)
from pocketburst.graphs.contract import Ports
from pocketburst.graphs.onnx_backend import OnnxBackend, as_graph, session_options
from pocketburst.graphs.quiet import quiet

PLUGIN, PROVIDER = "onnxruntime_qnn", "QNNExecutionProvider"
# The option soc=NAME stands for QNN's numbers for that Snapdragon and for its NPU's generation.
SOCS = {
    "8gen2": {"soc_model": "43", "htp_arch": "73"},
    "8gen3": {"soc_model": "57", "htp_arch": "75"},
}
SIMULATED_SOC = "8gen3"

_TURN = Lock()  # There is one NPU, so the host's threads take turns.


@cache
def _device() -> Any:
    """The NPU, or else the processor that simulates it."""
    with quiet():
        library = import_module(PLUGIN).get_library_path()
        onnxruntime.register_execution_provider_library(PROVIDER, library)
    devices = {d.device.type.name: d for d in onnxruntime.get_ep_devices() if d.ep_name == PROVIDER}
    if not (device := devices.get("NPU") or devices.get("CPU")):
        raise PocketburstError("ONNX Runtime's QNN plugin finds neither an NPU nor its simulator")
    return device


class QnnBackend(TargetBackend):
    def __init__(self, accelerator: str, build: Build) -> None:
        settings = split_options(accelerator)[1]
        if (soc := settings.pop("soc", None)) not in (None, *SOCS):
            raise PocketburstError(
                f"qnn's soc is {' or '.join(SOCS)}, got {soc!r}; "
                "name another by QNN's own soc_model and htp_arch"
            )
        if build.precision == "float":
            raise PocketburstError(
                "the NPU would compute a float bundle in fp16; export it in int8 or fp16"
            )
        plugin, emulated = import_module(PLUGIN), _device().device.type.name != "NPU"
        has_soc = soc or build.delegate or settings.keys() & SOCS[SIMULATED_SOC].keys()
        if emulated and not has_soc:
            soc = SIMULATED_SOC
        self.settings = {"offload_graph_io_quantization": "0", **SOCS.get(soc or "", {})} | settings
        if "backend_type" not in settings:
            self.settings.setdefault("backend_path", plugin.get_qnn_htp_path())
        chosen = [f"{key}={value}" for key, value in ({"soc": soc} | settings).items() if value]
        name = ",".join(["qnn", *chosen])
        self.runtime = Runtime("onnxruntime-qnn", plugin.__version__, name, emulated)

    def _session(self, path: Path, ports: Ports, entries: dict[str, str]) -> Any:
        options = session_options(ports)
        for entry in entries.items():
            options.add_session_config_entry(*entry)
        with _TURN, quiet():
            options.add_provider_for_devices([_device()], self.settings)
            return onnxruntime.InferenceSession(path.read_bytes(), options, enable_fallback=0)

    def compile(self, path: Path, ports: Ports) -> tuple[Graph, Placement]:
        session = self._session(path, ports, {"session.record_ep_graph_assignment_info": "1"})
        parts, graph = session.get_provider_graph_assignment_info(), as_graph(session)
        left = [part for part in parts if part.ep_name != PROVIDER]
        kinds = Counter(node.op_type for part in left for node in part.get_nodes())

        def run(*inputs: Array) -> Sequence[Array]:
            with _TURN:
                return graph(*inputs)

        return run, Placement(len(parts) - len(left), dict(kinds))

    def save_compiled(self, path: Path, ports: Ports, compiled: Path) -> None:
        """As an ONNX graph of one EPContext operator, which embeds QNN's context binary."""
        entries = {"enable": "1", "embed_mode": "1", "file_path": str(compiled)}
        self._session(path, ports, {f"ep.context_{key}": value for key, value in entries.items()})


def _open(accelerator: str, build: Build) -> Backend:
    """Some builds of ONNX Runtime have the provider inside, and need no plugin."""
    is_inside = PROVIDER in onnxruntime.get_available_providers() and not find_spec(PLUGIN)
    return (OnnxBackend if is_inside else QnnBackend)(accelerator, build)


BACKEND = _open
