"""Writes a bundle, reloads it, and holds each graph to PyTorch's result."""

import gc
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from pocketburst import __version__
from pocketburst.errors import PocketburstError, missing_extra
from pocketburst.files.output import staged_folder
from pocketburst.files.read import read_burst
from pocketburst.graphs.backend import Array, Build, Graph
from pocketburst.graphs.bundle import DEMO_BURST, Bundle, Wrapped, open_backend
from pocketburst.graphs.contract import GRAPHS, SCALES, TILE
from pocketburst.graphs.formats import DELEGATES, FORMATS, PRECISIONS
from pocketburst.graphs.manifest import (
    GraphEntry,
    Manifest,
    RuleEntry,
    checksum,
    graph_files,
    listed_files,
)
from pocketburst.graphs.quiet import quiet
from pocketburst.kernels.layout import BLOCK_CELLS, MAX_TILE
from pocketburst.pipeline.enhance import enhance
from pocketburst_convert import verify
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.target import Target
from pocketburst_convert.torch_graph import TorchGraph
from pocketburst_train.model.model import load_checkpoint
from pocketburst_train.quantize.quantizer import DESCRIPTION

RULE_FILE = "rejection.bin"

Report = Callable[[str, GraphEntry, int], object]  # A graph's name, entry and size in bytes.


@contextmanager
def _young_garbage_only() -> Iterator[None]:
    """Keeps the collector off the millions of objects that the converters' imports made."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def converter(form: str) -> ModuleType:
    """A module with SUFFIX, TOOLS, FLEXIBLE and `convert(source, path) -> Converted`."""
    try:
        with quiet():
            return import_module(f"pocketburst_convert.{form}_format")
    except ModuleNotFoundError as error:
        raise missing_extra(f"export {form}", form, error) from None


class _Recorder(Wrapped):
    """Keeps the inputs of the latest call of the base network, and of the refiner."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.flexible = False  # Every example is a whole tile.
        self.examples: dict[bool, tuple[Tensor, ...]] = {}

    def graph(self, name: str) -> Graph:
        graph, (_, refined) = self.bundle.graph(name), GRAPHS[name]

        def run(*inputs: Array) -> Sequence[Array]:
            # Through a flat copy, since NumPy's new axes have strides that ExecuTorch refuses.
            self.examples[refined] = tuple(torch.tensor(x.ravel()).view(x.shape) for x in inputs)
            return graph(*inputs)

        return run


class Exporter:
    """One checkpoint at one tile size."""

    def __init__(self, checkpoint: str | PathLike[str] | None = None, tile: int = TILE) -> None:
        if tile % BLOCK_CELLS or not 2 * BLOCK_CELLS <= tile <= MAX_TILE:
            raise PocketburstError(
                f"tile must be a multiple of {BLOCK_CELLS} from {2 * BLOCK_CELLS} to {MAX_TILE}, "
                f"got {tile}"
            )
        self.checkpoint, self.tile = checkpoint, tile
        self.model = load_checkpoint(None if checkpoint is None else Path(checkpoint))
        self.eager = EagerBundle(self.model, tile)

    @cached_property
    def _examples(self) -> dict[bool, tuple[Tensor, ...]]:
        """A tile from the middle of the demo burst, which serves every scale."""
        burst, recorder = read_burst(DEMO_BURST), _Recorder(self.eager)
        visible = burst.frames[0].visible
        middle = visible.width // 2, visible.height // 2, 2, 2
        for steps in (0, 2) if recorder.has_refiner else (0,):  # A second step has a state.
            enhance(burst, scale=1, crop=middle, steps=steps, model=recorder, threads=1)
        return recorder.examples

    def source(self, name: str, precision: str, delegate: str | None = None) -> TorchGraph:
        inputs, outputs = map(list, self.eager.ports(name))
        network, example = self.eager.networks[name], self._examples[GRAPHS[name][1]]
        return TorchGraph(network, example, inputs, outputs, precision, self.model.ranges, delegate)

    def export(
        self,
        form: str,
        folder: Path,
        precision: str = "int8",
        report: Report | None = None,
        scales: Collection[int] = SCALES,
        delegate: str | None = None,
        target: Target | None = None,
    ) -> Manifest:
        """See `export_bundle`."""
        if form not in FORMATS or precision not in PRECISIONS:
            raise PocketburstError(
                f"a bundle is one of {', '.join(FORMATS)} in one of {', '.join(PRECISIONS)}, "
                f"got {form} in {precision}"
            )
        if delegate and (form != "executorch" or delegate not in DELEGATES[form]):
            raise PocketburstError(
                f"a delegate is {' or '.join(DELEGATES['executorch'])}, for executorch; "
                f"got {delegate} for {form}"
            )
        if not scales or not set(scales) <= set(SCALES):
            raise PocketburstError(f"scales must be some of 1, 2 and 4, got {scales}")
        if precision == "int8" and not self.model.ranges:
            raise PocketburstError(
                f"{self.checkpoint}: is not calibrated for int8; "
                "run `pocketburst train quantize` on it"
            )
        older, eager = _older_files(folder), self.eager
        tools = {name: version(name) for name in ("torch", "torchao", *converter(form).TOOLS)}
        compiled_for = target.delegate if target else None
        if target and compiled_for:
            tools[target.backend.runtime.name] = target.backend.runtime.version
            tools["accelerator"] = target.backend.runtime.accelerator
        entries = {}
        with staged_folder(folder) as staging:
            for name in (name for name in eager.names if GRAPHS[name][0] in scales):
                path = staging / (name + converter(form).SUFFIX)
                source = self.source(name, precision, delegate)
                entries[name] = convert_graph(form, source, path)
                if target:
                    entries[name] = target.verify(source, entries[name], path)
                if report:
                    size = sum(file.stat().st_size for file in graph_files(path))
                    report(name, entries[name], size)
            (staging / RULE_FILE).write_bytes(eager.rejection.astype("<f4").tobytes())
            manifest = Manifest(
                format=form,
                precision=precision,
                tile=self.tile,
                flexible=converter(form).FLEXIBLE and not compiled_for,
                grid=eager.grid,
                coarse_blurs=eager.coarse_blurs,
                rejection=RuleEntry(RULE_FILE, checksum(staging / RULE_FILE)),
                quantization=DESCRIPTION if precision == "int8" else {},
                tools=tools | {"pocketburst": __version__},
                graphs=entries,
                delegate=delegate or compiled_for,
            )
            manifest.write(staging)
        for path in older - {folder / file for file in listed_files(folder)}:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        return manifest


def convert_graph(form: str, source: TorchGraph, path: Path) -> GraphEntry:
    """Converts a graph, loads it from its file as a host would, and verifies it."""
    with quiet(), _young_garbage_only():
        try:
            converted = converter(form).convert(source, path)
            backend = open_backend(form, build=Build(source.precision, source.delegate))
            graph = backend.load(path, converted.inputs) if backend.can_run else None
        except (PocketburstError, OSError):
            raise
        except Exception as error:  # Each converter has error types of its own.
            cause = " ".join(str(error).split())[:300]
            raise PocketburstError(
                f"{path.stem} cannot be converted to {form} in {source.precision}: {cause}"
            ) from error
        verify.check_operators(path.stem, converted.operators)
        parity = None
        if graph:
            floor = verify.parity_floor(path.stem, source)
            parity = verify.check_parity(path.stem, source, converted, graph, floor)
    return GraphEntry(
        file=path.name,
        sha256=checksum(path),
        halo=(source.example[0].shape[1] - source.results[0].shape[1]) // 2,
        precision=source.precision,
        macs=source.macs,
        parity_db=parity,
        **converted._asdict(),
    )


def _older_files(folder: Path) -> set[Path]:
    """Those of the bundle that is to be replaced. Refuses a folder of anything else."""
    if not (folder.is_dir() and any(folder.glob("[!.]*"))):
        return set()
    try:
        paths = {folder / file: sha256 for file, sha256 in listed_files(folder).items()}
    except PocketburstError:
        raise PocketburstError(f"{folder}: holds other files; name a new folder") from None
    return {path for path, sha256 in paths.items() if path.exists() and checksum(path) == sha256}


def export_bundle(
    form: str,
    folder: str | PathLike[str],
    checkpoint: str | PathLike[str] | None = None,
    precision: str = "int8",
    tile: int = TILE,
    report: Report | None = None,
    scales: Collection[int] = SCALES,
    delegate: str | None = None,
    target: Target | None = None,
) -> Manifest:
    """Writes a verified bundle into a new or empty folder, or over an older bundle.

    Args:
        form: "onnx", "executorch", "tflite" or "coreml".
        checkpoint: The shipped one by default.
        precision: "float", "fp16" or "int8".
        tile: Cells across a tile, a multiple of 8.
        report: Called with each graph's name, entry and size in bytes once it is verified.
        scales: Those of 1, 2 and 4 that the bundle gets graphs for.
        delegate: "vulkan" or "coreml", for ExecuTorch to use in place of XNNPACK.
        target: An NPU or GPU on which each graph must also pass.

    Raises:
        PocketburstError: A graph failed its checks, and nothing was written.
    """
    exporter = Exporter(checkpoint, tile)
    return exporter.export(form, Path(folder), precision, report, scales, delegate, target)
