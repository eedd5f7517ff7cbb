"""A folder of graphs, each loaded when it is first wanted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from threading import Lock

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import Backend, Graph, Runtime
from pocketburst.graphs.formats import COLOUR, FORMATS, missing_extra
from pocketburst.graphs.manifest import FILE_NAME, checksum, graph_files, read_manifest
from pocketburst.graphs.shipped import BUNDLES, DEFAULT, SHIPPED

DEMO_BURST = SHIPPED / "demo"
MAX_GRAPH_BYTES = 2**30


class Bundle(ABC):
    """The graphs that `graph_shapes` lists, for one size of tile and halo in cells."""

    tile: int
    halo: int
    has_refiner: bool

    @abstractmethod
    def graph(self, name: str) -> Graph: ...

    def use_threads(self, count: int) -> None:  # noqa: B027
        """Told how many threads the host has, before it calls the graphs from them."""


def open_backend(form: str, accelerator: str | None = None) -> Backend:
    try:
        module = import_module(f"pocketburst.graphs.{form}_backend")
        return module.BACKEND(accelerator)
    except ModuleNotFoundError as error:
        raise missing_extra(f"a bundle for {form}", form, error) from None


class StoredBundle(Bundle):
    def __init__(self, folder: str | PathLike[str], accelerator: str | None = None) -> None:
        self.folder, self.accelerator = Path(folder), accelerator
        self.manifest = read_manifest(self.folder)
        if self.manifest.format not in FORMATS:
            raise PocketburstError(
                f"{folder}: is a bundle for {self.manifest.format}; "
                f"this release runs {', '.join(FORMATS)}"
            )
        self.tile, self.halo = self.manifest.tile, self.manifest.halo
        self.has_refiner = "refine_x1" in self.manifest.graphs
        self._graphs: dict[str, Graph] = {}
        self._locks = {name: Lock() for name in self.manifest.graphs}
        # Of the runtimes only ONNX's is sure to be there, and its import can wait for a graph.
        self._opened = accelerator is not None or self.manifest.format != "onnx"
        if self._opened:
            self.backend = open_backend(self.manifest.format, accelerator)

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.manifest.format)

    @property
    def runtime(self) -> Runtime:
        return self.backend.runtime

    def graph(self, name: str) -> Graph:
        with self._locks[name]:
            if name not in self._graphs:
                self._graphs[name] = self._load(name)
            return self._graphs[name]

    def use_threads(self, count: int) -> None:
        if self._opened:  # ONNX Runtime needs no telling.
            self.backend.use_threads(count)

    def operator_ms(self, name: str, inputs: Sequence[Floats]) -> dict[str, float] | None:
        """Time in each kind of operator for one warm call; None if the runtime cannot tell."""
        return self.backend.operator_ms(self.path(name), inputs)

    def size_bytes(self, name: str) -> int:
        path = self.folder / self.manifest.graphs[name].file
        if not path.exists():
            raise PocketburstError(f"{path}: is missing from the bundle")
        return sum(file.stat().st_size for file in graph_files(path))

    def path(self, name: str) -> Path:
        """A graph's file or package, checked against the manifest."""
        entry = self.manifest.graphs[name]
        path = self.folder / entry.file
        if not 0 < self.size_bytes(name) <= MAX_GRAPH_BYTES:
            raise PocketburstError(f"{path}: is empty, or over {MAX_GRAPH_BYTES:,} bytes")
        if checksum(path) != entry.sha256:
            raise PocketburstError(f"{path}: is damaged: its checksum differs from the manifest's")
        return path

    def _load(self, name: str) -> Graph:
        path, backend = self.path(name), self.backend
        try:
            graph = backend.load(path)
        except Exception as error:  # Each runtime has error types of its own.
            raise PocketburstError(f"{path}: the runtime cannot load it: {error}") from None
        return _guarded(graph, name) if self.accelerator and name.startswith(COLOUR) else graph


def _guarded(graph: Graph, name: str) -> Graph:
    """An accelerator may compute a float32 graph in fp16, where 16-bit white is infinite."""

    def run(*inputs: Floats) -> Sequence[Floats]:
        outputs = graph(*inputs)
        if not np.isfinite(outputs[0][::8, ::8]).all():
            raise PocketburstError(
                f"{name} overflowed on the accelerator; 16-bit output needs it to use float32"
            )
        return outputs

    return run


@cache
def _shipped(name: str, accelerator: str | None) -> StoredBundle:
    return StoredBundle(BUNDLES[name], accelerator)


def load_bundle(
    folder: str | PathLike[str] | None = None, accelerator: str | None = None
) -> StoredBundle:
    """The bundle in a folder, or a shipped one.

    Args:
        folder: Or "fast" or "best", unless a folder of that name holds a bundle.
        accelerator: NAME[,KEY=VALUE]...: an ONNX Runtime provider, a LiteRT delegate or Core ML's
            compute units; see docs/bundle.md. "cpu" suits every format.
    """
    if folder is None:
        return _shipped(DEFAULT, accelerator)
    if fspath(folder) in BUNDLES and not Path(folder, FILE_NAME).exists():
        return _shipped(fspath(folder), accelerator)
    if not Path(folder).exists():
        raise PocketburstError(
            f"{folder}: is not a bundle's folder, nor one of {', '.join(BUNDLES)}"
        )
    return StoredBundle(folder, accelerator)
