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
from pocketburst.errors import PocketburstError, missing_extra
from pocketburst.graphs import legacy
from pocketburst.graphs.backend import Array, Backend, Build, Graph, Runtime, accelerator_name
from pocketburst.graphs.contract import GRAPHS, Ports
from pocketburst.graphs.formats import FORMATS, TARGETS
from pocketburst.graphs.manifest import (
    FILE_NAME,
    GraphEntry,
    RuleEntry,
    checksum,
    graph_files,
    read_manifest,
)
from pocketburst.graphs.shipped import BUNDLES, DEFAULT, SHIPPED
from pocketburst.kernels.layout import RULE_SIZE

DEMO_BURST = SHIPPED / "demo"
MAX_FILE_BYTES = 2**30


class Bundle(ABC):
    """A model's networks, and the settings of the merge that they were trained on.

    Attributes:
        names: Of its graphs; see `GRAPHS`.
        tile: Cells across the output of one call.
        flexible: Whether the graphs also take any smaller height and width.
        in_blocks: Whether the graphs have the layouts of version 1 and 2; see `legacy`.
        grid: Points across a cell that the merge splats samples onto.
        coarse_blurs: How often the merge blurs the mean for its coarse-band feature.
        rejection: (RULE_SIZE,) the merge's rejection rule.
    """

    names: tuple[str, ...]
    tile: int
    flexible: bool
    in_blocks = False
    grid: int
    coarse_blurs: int
    rejection: Floats

    @property
    def scales(self) -> tuple[int, ...]:
        return tuple(sorted({GRAPHS[name][0] for name in self.names}))

    @property
    def has_refiner(self) -> bool:
        return any(GRAPHS[name][1] for name in self.names)

    @abstractmethod
    def halo(self, name: str) -> int:
        """Cells of features around the tile that a graph reads."""

    @abstractmethod
    def ports(self, name: str) -> tuple[Ports, Ports]:
        """A graph's inputs and outputs for a whole tile."""

    def results(self, name: str, features: tuple[int, ...]) -> list[tuple[tuple[int, ...], str]]:
        """The shape and type of each output of a graph, for features of some shape."""
        ports = self.ports(name)[1].values()
        if not self.flexible:
            return [(port.shape, port.dtype) for port in ports]
        sides = [side - 2 * self.halo(name) for side in features[1:3]]
        return [((1, *sides, port.shape[3]), port.dtype) for port in ports]

    @abstractmethod
    def graph(self, name: str) -> Graph: ...

    def use_threads(self, count: int) -> None:  # noqa: B027
        """Told how many threads the host has, before it calls the graphs from them."""


class Wrapped(Bundle):
    """Another bundle, for a subclass that watches its graphs or runs them elsewhere."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.names, self.tile = bundle, bundle.names, bundle.tile
        self.flexible, self.in_blocks = bundle.flexible, bundle.in_blocks
        self.grid, self.coarse_blurs = bundle.grid, bundle.coarse_blurs
        self.rejection = bundle.rejection

    def halo(self, name: str) -> int:
        return self.bundle.halo(name)

    def ports(self, name: str) -> tuple[Ports, Ports]:
        return self.bundle.ports(name)

    def use_threads(self, count: int) -> None:
        self.bundle.use_threads(count)


def open_backend(form: str, accelerator: str | None = None, build: Build | None = None) -> Backend:
    """Graphs that were compiled for a delegate run on that one, by default and at all."""
    build = build or Build()
    accelerator = accelerator or build.delegate
    name = accelerator_name(accelerator or "cpu")
    if build.delegate not in (None, name):
        raise PocketburstError(f"the bundle is compiled for {build.delegate}, not for {name!r}")
    is_target = TARGETS.get(name) == form
    try:
        module = import_module(f"pocketburst.graphs.{name if is_target else form}_backend")
        return module.BACKEND(accelerator, build)
    except ModuleNotFoundError as error:
        if is_target and name == "qnn":
            raise missing_extra("Qualcomm's NPU", "qnn", error) from None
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
        self.names = tuple(self.manifest.graphs)
        self.tile, self.flexible = self.manifest.tile, self.manifest.flexible
        self.grid, self.coarse_blurs = self.manifest.grid, self.manifest.coarse_blurs
        self.in_blocks = self.manifest.rejection is None
        self.rejection = self._read_rule()
        self._graphs: dict[str, Graph] = {}
        self._locks = {name: Lock() for name in self.manifest.graphs}
        # Of the runtimes only ONNX's is sure to be there, and its import can wait for a graph.
        self._opened = bool(accelerator or self.manifest.delegate) or self.manifest.format != "onnx"
        if self._opened:
            self.flexible &= self.backend.flexible

    @cached_property
    def backend(self) -> Backend:
        build = Build(self.manifest.precision, self.manifest.delegate, self.in_blocks)
        return open_backend(self.manifest.format, self.accelerator, build)

    @property
    def runtime(self) -> Runtime:
        return self.backend.runtime

    def entry(self, name: str) -> GraphEntry:
        """Refuses a graph that was not exported."""
        scale, refined = GRAPHS[name]
        if scale not in self.scales:
            raise PocketburstError(
                f"{self.folder}: has no network for scale {scale}, only for "
                f"{' and '.join(map(str, self.scales))}; export it with --scales {scale}"
            )
        if refined and not self.has_refiner:
            raise PocketburstError(f"{self.folder}: has no refiner")
        return self.manifest.graphs[name]

    def halo(self, name: str) -> int:
        return self.entry(name).halo

    def ports(self, name: str) -> tuple[Ports, Ports]:
        entry = self.entry(name)
        return entry.inputs, entry.outputs

    def graph(self, name: str) -> Graph:
        self.entry(name)
        with self._locks[name]:
            if name not in self._graphs:
                self._graphs[name] = self._load(name)
            return self._graphs[name]

    def use_threads(self, count: int) -> None:
        if self._opened:  # ONNX Runtime needs no telling.
            self.backend.use_threads(count)

    def operator_ms(self, name: str, inputs: Sequence[Array]) -> dict[str, float] | None:
        """Time in each kind of operator for one warm call; None if the runtime cannot tell."""
        return self.backend.operator_ms(self.path(name), self.ports(name)[0], inputs)

    def size_bytes(self, name: str) -> int:
        return _size_bytes(self.folder / self.entry(name).file)

    def path(self, name: str) -> Path:
        """A graph's file or package, checked against the manifest."""
        return self._checked(self.entry(name))

    def files(self) -> list[Path]:
        """All that a host needs of the bundle, checked against the manifest."""
        entries = filter(None, (self.manifest.rejection, *self.manifest.graphs.values()))
        return [self.folder / FILE_NAME, *map(self._checked, entries)]

    def _checked(self, entry: GraphEntry | RuleEntry) -> Path:
        path = self.folder / entry.file
        if not 0 < _size_bytes(path) <= MAX_FILE_BYTES:
            raise PocketburstError(f"{path}: is empty, or over {MAX_FILE_BYTES:,} bytes")
        if checksum(path) != entry.sha256:
            raise PocketburstError(f"{path}: is damaged: its checksum differs from the manifest's")
        return path

    def _read_rule(self) -> Floats:
        entry = self.manifest.rejection
        path = self._checked(entry) if entry else legacy.RULE
        if path.is_file() and path.stat().st_size == 4 * RULE_SIZE:
            rule = np.fromfile(path, "<f4")
            if np.isfinite(rule).all():
                return rule
        raise PocketburstError(f"{path}: is damaged: a rule is {RULE_SIZE} finite float32 numbers")

    def _load(self, name: str) -> Graph:
        path, backend = self.path(name), self.backend
        try:
            graph = backend.load(path, self.ports(name)[0])
        except Exception as error:  # Each runtime has error types of its own.
            raise PocketburstError(f"{path}: the runtime cannot load it: {error}") from None

        def run(*inputs: Array) -> Sequence[Array]:
            try:
                outputs = graph(*inputs)
            except MemoryError:
                raise
            except Exception as error:
                cause = " ".join(str(error).split())[:300]
                raise PocketburstError(f"{path}: fails on the manifest's inputs: {cause}") from None
            wanted = self.results(name, inputs[0].shape)
            if [(array.shape, array.dtype) for array in outputs] != wanted:
                raise PocketburstError(f"{path}: gives other outputs than the manifest lists")
            return outputs

        return run


def _size_bytes(path: Path) -> int:
    if not path.exists():
        raise PocketburstError(f"{path}: is missing from the bundle")
    return sum(file.stat().st_size for file in graph_files(path))


@cache
def _shipped(name: str, accelerator: str | None) -> StoredBundle:
    return StoredBundle(BUNDLES[name], accelerator)


def load_bundle(
    folder: str | PathLike[str] | None = None, accelerator: str | None = None
) -> StoredBundle:
    """The bundle in a folder, or a shipped one.

    Args:
        folder: Or "fast" or "best", unless a folder of that name holds a bundle.
        accelerator: NAME[,KEY=VALUE]...: "qnn", "gpu", an ONNX Runtime provider, a LiteRT
            delegate or Core ML's compute units; see docs/accelerators.md.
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
