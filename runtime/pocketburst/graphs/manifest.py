"""The file that says what a bundle holds."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.files.versioned import number, read_json, text, whole
from pocketburst.graphs.contract import GRAPHS, Port, Ports, float_ports, graph_name
from pocketburst.graphs.formats import DELEGATES
from pocketburst.graphs.legacy import block_ports, migrate
from pocketburst.kernels.layout import BLOCK_CELLS, MAX_GRID, MAX_HALO, MAX_TILE

FILE_NAME = "manifest.json"
VERSION = 3
MAX_BYTES = 2**20
_ZERO_POINTS = {"float32": (0, 0), "uint8": (0, 255), "int8": (-128, 127)}
_FINDINGS: dict[str, Callable[[Any, str], object]] = {
    "precision": text,
    "macs": whole,
    "weight_bytes": whole,
    "parity_db": number,
}


@dataclass(frozen=True)
class Operators:
    """A stored graph's operators, counted by the runtime's names for them.

    Attributes:
        off_delegate: Those left to the runtime's fallback kernels.
        left_float: In an int8 network, those that compute in float.
    """

    counts: dict[str, int]
    off_delegate: dict[str, int]
    left_float: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def delegated(self) -> int:
        return self.total - sum(self.off_delegate.values())


@dataclass(frozen=True)
class GraphEntry:
    """One graph's file and interface.

    The attributes after `outputs` are what export found, and None in a bundle of version 1.

    Attributes:
        halo: Cells of features around the tile that the graph reads.
        precision: "float", "fp16" or "int8".
        macs: Multiply-accumulates in the convolutions and matrix products of one call.
        weight_bytes: Of the graph's constants, as stored.
        parity_db: Signal-to-error ratio against float PyTorch, of the worst output; None if
            export had no runtime for the graph's delegate.
    """

    file: str
    sha256: str
    halo: int
    inputs: Ports
    outputs: Ports
    precision: str | None = None
    macs: int | None = None
    weight_bytes: int | None = None
    parity_db: float | None = None
    operators: Operators | None = None


@dataclass(frozen=True)
class RuleEntry:
    """The file that holds the merge's rejection rule."""

    file: str
    sha256: str


@dataclass(frozen=True)
class Manifest:
    """
    Attributes:
        tile: Cells across the output of one call.
        flexible: Whether the graphs also take any smaller height and width.
        grid: Points across a cell that the merge splats samples onto.
        coarse_blurs: How often the merge blurs the mean for its coarse-band feature.
        rejection: None in a bundle of version 1 or 2.
        quantization: How the networks are quantized; empty for float.
        tools: Versions of the packages that wrote the bundle.
        delegate: What the graphs were compiled for, unless that is the CPU; see `DELEGATES`.
    """

    format: str
    precision: str
    tile: int
    flexible: bool
    grid: int
    coarse_blurs: int
    rejection: RuleEntry | None
    quantization: dict[str, str]
    tools: dict[str, str]
    graphs: dict[str, GraphEntry]
    delegate: str | None = None

    def write(self, folder: Path) -> None:
        fields = {"version": VERSION, **asdict(self)}
        if self.delegate is None:
            del fields["delegate"]
        for graph in fields["graphs"].values():
            for side in ("inputs", "outputs"):
                graph[side] = {name: port._asdict() for name, port in graph[side].items()}
        (folder / FILE_NAME).write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")


def graph_files(path: Path) -> list[Path]:
    """A graph's file, or those in its package, without the hidden ones that copying leaves."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("[!.]*") if file.is_file())
    return sorted(files, key=Path.as_posix)


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    for file in graph_files(path):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _operators(fields: dict[str, Any]) -> Operators:
    for counts in fields.values():
        for kind, count in counts.items():
            whole(count, f"the count of {text(kind, 'an operator')}")
    return Operators(**fields)


def _check_file(file: Any, owner: str) -> None:
    text(file, f"the file of {owner}")
    if file in ("", "..") or Path(file).name != file or len(os.fsencode(file)) > 255:
        raise ValueError(f"{file} is outside the bundle")


def _port(name: str, fields: dict[str, Any]) -> Port:
    port = Port(**fields)
    if port.dtype not in _ZERO_POINTS:
        raise ValueError(f"{name} has the type {port.dtype!r}")
    whole(port.zero_point, f"the zero point of {name}", *_ZERO_POINTS[port.dtype])
    if not 2**-30 <= number(port.scale, f"the scale of {name}") <= 2**30:
        raise ValueError(f"{name} has a scale of {port.scale}")
    if port.dtype == "float32" and port.scale != 1:
        raise ValueError(f"{name} is float32, but has a scale")
    return port._replace(shape=tuple(whole(side, f"a side of {name}") for side in port.shape))


def _entry(name: str, fields: dict[str, Any]) -> GraphEntry:
    if name not in GRAPHS:
        raise ValueError(f"{name!r} is not the name of a graph")
    counts = fields.pop("operators", None)
    for side in ("inputs", "outputs"):
        fields[side] = {key: _port(f"{key!r} of {name}", fields[side][key]) for key in fields[side]}
    entry = GraphEntry(**fields, operators=None if counts is None else _operators(counts))
    _check_file(entry.file, name)
    whole(entry.halo, f"the halo of {name}", 1, MAX_HALO)
    for field, check in _FINDINGS.items():
        if fields.get(field) is not None:
            check(fields[field], f"the {field} of {name}")
    return entry


def _check_graphs(manifest: Manifest) -> None:
    """The kernels size their buffers by these shapes, so each must be exactly the contract's."""
    kinds = [GRAPHS[name] for name in manifest.graphs]
    if not kinds:
        raise KeyError("graphs")
    for scale, _ in kinds:
        for refined in {False, *(refined for _, refined in kinds)}:
            if (name := graph_name(scale, refined)) not in manifest.graphs:
                raise KeyError(name)
    contract = float_ports if manifest.rejection else block_ports
    for name, entry in manifest.graphs.items():
        wanted = contract(name, manifest.tile, entry.halo, manifest.grid)
        for found, ports in zip((entry.inputs, entry.outputs), wanted, strict=True):
            if [(key, Port(port.shape)) for key, port in found.items()] != list(ports.items()):
                raise ValueError(f"the tensors of {name} do not fit the tile, halo and grid")


def _parse(fields: dict[str, Any]) -> Manifest:
    version = number(fields.pop("version"), "version")
    if version > VERSION:
        raise PocketburstError(f"has version {version}, newer than {VERSION}; upgrade pocketburst")
    rule = None
    if version < VERSION:
        fields = migrate(fields)
    else:
        rule = RuleEntry(**fields.pop("rejection"))
        _check_file(rule.file, "the rejection rule")
    graphs = {name: _entry(name, entry) for name, entry in fields.pop("graphs").items()}
    manifest = Manifest(**fields, rejection=rule, graphs=graphs)
    text(manifest.format, "format")
    text(manifest.precision, "precision")
    if manifest.delegate not in (None, *DELEGATES.get(manifest.format, ())):
        raise ValueError(f"{manifest.format} has no delegate {manifest.delegate!r}")
    for name, value in (manifest.tools | manifest.quantization).items():
        text(value, text(name, "a name"))
    if whole(manifest.tile, "tile", 1, MAX_TILE) % BLOCK_CELLS:
        raise ValueError(f"tile must be a multiple of {BLOCK_CELLS}, got {manifest.tile}")
    if not isinstance(manifest.flexible, bool):
        raise ValueError(f"flexible must be true or false, got {manifest.flexible!r}")
    whole(manifest.grid, "grid", 1, MAX_GRID)
    whole(manifest.coarse_blurs, "coarse_blurs", 2, 3)
    _check_graphs(manifest)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    if not path.is_file():
        raise PocketburstError(f"{folder}: is not a bundle: it has no {FILE_NAME}")
    return read_json(path, MAX_BYTES, _parse)


def listed_files(folder: Path) -> dict[str, str]:
    """The checksum of every file that a bundle's manifest names, even of those that do not run."""
    rule = read_manifest(folder).rejection

    def graphs(fields: dict[str, Any]) -> dict[str, str]:
        for name, entry in fields["graphs"].items():
            _check_file(entry["file"], name)
        return {entry["file"]: entry["sha256"] for entry in fields["graphs"].values()}

    files = read_json(folder / FILE_NAME, MAX_BYTES, graphs)
    return files | {rule.file: rule.sha256} if rule else files
