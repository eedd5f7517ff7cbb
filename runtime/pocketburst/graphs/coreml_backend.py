"""Runs graphs on Core ML under macOS, where the accelerator is its compute units.

Elsewhere, or if the accelerator is "emulated", the saved package is evaluated in PyTorch.
"""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import Array, Backend, Build, Graph, Runtime, pooled
from pocketburst.graphs.contract import Ports

# Its import warns of every framework that it was not tested with, and of not being on a Mac.
logging.getLogger("coremltools").setLevel(logging.ERROR)
ct = import_module("coremltools")

UNITS = {"all": "ALL", "cpu": "CPU_ONLY", "gpu": "CPU_AND_GPU", "ne": "CPU_AND_NE"}


class CoremlBackend(Backend):
    def __init__(self, accelerator: str | None, build: Build) -> None:
        name = (accelerator or "all").lower()
        units = UNITS.get(name, name.upper())
        if name != "emulated" and units not in UNITS.values():
            raise PocketburstError(
                f"Core ML's accelerator is {', '.join(UNITS)} or emulated, got {accelerator!r}"
            )
        emulated = name == "emulated" or sys.platform != "darwin"
        if emulated and accelerator and units not in ("EMULATED", "CPU_ONLY"):
            raise PocketburstError(f"Core ML's compute units {accelerator!r} need macOS")
        self.runtime = Runtime("coremltools", ct.__version__, "" if emulated else units, emulated)

    def _start(self, path: Path) -> Graph:
        model = ct.models.MLModel(str(path), compute_units=ct.ComputeUnit[self.runtime.accelerator])
        description = model.get_spec().description
        names = [feature.name for feature in description.input]

        def run(*inputs: Array) -> Sequence[Array]:
            results = model.predict(dict(zip(names, inputs, strict=True)))
            return [np.ascontiguousarray(results[feature.name]) for feature in description.output]

        return run

    def load(self, path: Path, ports: Ports) -> Graph:
        if self.runtime.emulated:
            from pocketburst.graphs.coreml_emulator import emulate

            return emulate(path)
        return pooled(lambda: self._start(path))


BACKEND = CoremlBackend
