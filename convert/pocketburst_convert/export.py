"""Writes a bundle, reloads it, and holds each graph to PyTorch's result."""

import gc
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from pocketburst import __version__
from pocketburst.errors import PocketburstError
from pocketburst.files.output import staged_folder, writing
from pocketburst.graphs.bundle import open_backend
from pocketburst.graphs.contract import BLOCK, MAX_TILE, TILE, graph_shapes, refiner_shapes
from pocketburst.graphs.formats import COLOUR, FORMATS, PRECISIONS, missing_extra
from pocketburst.graphs.manifest import GraphEntry, Manifest, checksum, graph_files, read_manifest
from pocketburst.graphs.quiet import quiet
from pocketburst_convert import verify
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.source import Source
from pocketburst_train.model.model import load_checkpoint
from pocketburst_train.quantize.quantizer import DESCRIPTION, quantize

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
    """A module with SUFFIX, TOOLS, HALF_STAGES and `convert(source, path) -> Converted`."""
    try:
        with quiet():
            return import_module(f"pocketburst_convert.{form}_format")
    except ModuleNotFoundError as error:
        raise missing_extra(f"export {form}", form, error) from None


class Exporter:
    """One checkpoint at one tile size. A graph that several bundles share is converted once."""

    def __init__(self, checkpoint: str | PathLike[str] | None = None, tile: int = TILE) -> None:
        if tile % BLOCK or not 2 * BLOCK <= tile <= MAX_TILE:
            raise PocketburstError(
                f"tile must be a multiple of {BLOCK} from {2 * BLOCK} to {MAX_TILE}, got {tile}"
            )
        self.checkpoint, self.tile = checkpoint, tile
        self.model = load_checkpoint(None if checkpoint is None else Path(checkpoint))
        self._made: dict[tuple[str, str, str], tuple[GraphEntry, dict[Path, bytes]]] = {}

    @cached_property
    def eager(self) -> EagerBundle:
        bundle = EagerBundle(self.model, self.tile)
        bundle.exercise()
        return bundle

    def source(self, form: str, name: str, precision: str) -> Source:
        """A graph in the precision that it has in a bundle of some format and precision."""
        spec, (example, _) = self.eager.specs[name], self.eager.calls[name]
        sizes = self.tile, self.eager.halo
        inputs = list((graph_shapes(*sizes) | refiner_shapes(*sizes))[name])
        quantized = None
        if spec.network:
            quantized = partial(quantize, spec.network, self.model.ranges, example)
        elif precision != "float":
            half = converter(form).HALF_STAGES and not name.startswith(COLOUR)
            precision = "fp16" if half else "float"
        return Source(spec.module, example, inputs, list(spec.outputs), precision, quantized)

    def graph(self, form: str, name: str, precision: str, folder: Path) -> GraphEntry:
        """Writes one verified graph into a folder."""
        source = self.source(form, name, precision)
        key = form, name, source.precision
        if key not in self._made:
            with TemporaryDirectory() as scratch, writing(scratch):
                path = Path(scratch, name + converter(form).SUFFIX)
                entry = convert_graph(form, source, path)
                files = {file.relative_to(scratch): file.read_bytes() for file in graph_files(path)}
            self._made[key] = entry, files
        entry, files = self._made[key]
        for file, data in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(data)
        return entry

    def export(
        self, form: str, folder: Path, precision: str = "int8", report: Report | None = None
    ) -> Manifest:
        """See `export_bundle`."""
        if form not in FORMATS or precision not in PRECISIONS:
            raise PocketburstError(
                f"a bundle is one of {', '.join(FORMATS)} in one of {', '.join(PRECISIONS)}, "
                f"got {form} in {precision}"
            )
        if precision == "int8" and not self.model.ranges:
            raise PocketburstError(
                f"{self.checkpoint}: is not calibrated for int8; "
                "run `pocketburst train quantize` on it"
            )
        older = _older_graphs(folder)
        tools = {name: version(name) for name in ("torch", "torchao", *converter(form).TOOLS)}
        tools["pocketburst"] = __version__
        scheme, entries = DESCRIPTION if precision == "int8" else {}, {}
        with staged_folder(folder) as staging:
            # The networks first, since a bad checkpoint fails there.
            specs = self.eager.specs
            for name in sorted(specs, key=lambda name: specs[name].network is None):
                entry = entries[name] = self.graph(form, name, precision, staging)
                if report:
                    files = graph_files(staging / entry.file)
                    report(name, entry, sum(file.stat().st_size for file in files))
            entries = {name: entries[name] for name in specs}
            manifest = Manifest(form, precision, self.tile, self.eager.halo, scheme, tools, entries)
            manifest.write(staging)
        for path in older - {folder / entry.file for entry in entries.values()}:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        return manifest


def convert_graph(form: str, source: Source, path: Path) -> GraphEntry:
    """Converts a graph, loads it from its file as a host would, and verifies it."""
    with quiet(), _young_garbage_only():
        try:
            operators, weight_bytes = converter(form).convert(source, path)
            graph = open_backend(form).load(path)
        except (PocketburstError, OSError):
            raise
        except Exception as error:  # Each converter has error types of its own.
            cause = " ".join(str(error).split())[:300]
            raise PocketburstError(
                f"{path.stem} cannot be converted to {form} in {source.precision}: {cause}"
            ) from error
        parity = verify.check_parity(path.stem, source, graph)
    verify.check_convolutions(path.stem, operators)
    inputs, outputs = source.shapes()
    figures = verify.count_macs(source), weight_bytes, parity, operators
    return GraphEntry(path.name, checksum(path), inputs, outputs, source.precision, *figures)


def _older_graphs(folder: Path) -> set[Path]:
    """Those of the bundle that is to be replaced. Refuses a folder of anything else."""
    if not (folder.is_dir() and any(folder.glob("[!.]*"))):
        return set()
    try:
        entries = read_manifest(folder).graphs.values()
    except PocketburstError:
        raise PocketburstError(f"{folder}: holds other files; name a new folder") from None
    paths = {folder / entry.file: entry.sha256 for entry in entries}
    return {path for path, sha256 in paths.items() if path.exists() and checksum(path) == sha256}


def export_bundle(
    form: str,
    folder: str | PathLike[str],
    checkpoint: str | PathLike[str] | None = None,
    precision: str = "int8",
    tile: int = TILE,
    report: Report | None = None,
) -> Manifest:
    """Writes a verified bundle into a new or empty folder, or over an older bundle.

    Args:
        form: "onnx", "executorch", "tflite" or "coreml".
        checkpoint: The shipped one by default.
        precision: "float", "fp16" or "int8".
        tile: Cells across a tile, a multiple of 8.
        report: Called with each graph's name, entry and size in bytes once it is verified.

    Raises:
        PocketburstError: A graph failed its checks, and nothing was written.
    """
    return Exporter(checkpoint, tile).export(form, Path(folder), precision, report)
