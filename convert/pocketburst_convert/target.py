"""Compiles exported graphs for a phone's NPU or GPU, and holds them to PyTorch's result there."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import Build, Placement, TargetBackend, accelerator_name
from pocketburst.graphs.bundle import open_backend
from pocketburst.graphs.formats import DELEGATES, TARGETS
from pocketburst.graphs.manifest import GraphEntry, checksum
from pocketburst_convert import verify
from pocketburst_convert.torch_graph import TorchGraph

# In int8 the rounding hides small faults, so the target must come this close to the CPU's dB.
INT8_SLACK = 1.0


class Verdict(NamedTuple):
    placement: Placement
    parity_db: float


class Target:
    """An accelerator on which one export is verified. Making one refuses what cannot work.

    Attributes:
        delegate: The accelerator's name if the bundle is to hold its compiled graphs, else None.
        verdicts: Of each graph that has passed.
    """

    def __init__(
        self, accelerator: str, form: str, precision: str, save_compiled: bool = False
    ) -> None:
        name = accelerator_name(accelerator)
        if name not in TARGETS:
            raise PocketburstError(f"export verifies on {' or '.join(TARGETS)}, got {name!r}")
        if form != TARGETS[name]:
            raise PocketburstError(f"{name} runs bundles from `export {TARGETS[name]}`, not {form}")
        if save_compiled and name not in DELEGATES.get(form, ()):
            raise PocketburstError(f"{name} compiles on the phone, and has no graph to save")
        backend = open_backend(form, accelerator, Build(precision))
        if not isinstance(backend, TargetBackend):
            raise PocketburstError(f"{backend.runtime} cannot report its partitions")
        self.backend, self.delegate = backend, name if save_compiled else None
        self.verdicts: dict[str, Verdict] = {}

    def verify(self, source: TorchGraph, entry: GraphEntry, path: Path) -> GraphEntry:
        """Fails on a wrong result, or on an operator that falls back to the CPU.

        A saved graph replaces the file at `path`, and is itself the one that runs.
        """
        name, floor = f"{path.stem} on {self.backend.runtime}", verify.FLOORS[source.precision]
        if source.precision == "int8":
            floor = max(floor, cast(float, entry.parity_db) - INT8_SLACK)
        try:
            if self.delegate:
                self.backend.save_compiled(path, entry.inputs, saved := path.with_stem("compiled"))
                saved.replace(path)
            graph, placement = self.backend.compile(path, entry.inputs)
            if placement.fallen_back:
                raise PocketburstError(f"{name} makes {placement}")
            parity = verify.check_parity(name, source, entry, graph, floor)
        except (PocketburstError, OSError):
            raise
        except Exception as error:  # Each runtime has error types of its own.
            raise PocketburstError(f"{name} fails: {' '.join(str(error).split())[:300]}") from error
        self.verdicts[path.stem] = Verdict(placement, parity)
        return replace(entry, sha256=checksum(path))
