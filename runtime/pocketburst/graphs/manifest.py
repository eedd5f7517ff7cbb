"""The file that says what a bundle holds."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.files.versioned import number, read_json, text, whole
from pocketburst.graphs.contract import BLOCK, MAX_TILE, graph_shapes, refiner_shapes

FILE_NAME = "manifest.json"
VERSION = 2
MAX_BYTES = 2**20
MAX_HALO, MAX_FEATURES = 64, 256
MAX_VALUES = 2**30  # Of one tensor.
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
    """One graph's file, with the shapes of its float32 inputs and outputs in calling order.

    The other attributes are what export found, and None in a bundle of version 1.

    Attributes:
        precision: "float", "fp16" or "int8".
        macs: Multiply-accumulates in the convolutions and matrix products of one call.
        weight_bytes: Of the graph's constants, as stored.
        parity_db: Signal-to-error ratio against float PyTorch, of the worst output.
    """

    file: str
    sha256: str
    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]
    precision: str | None = None
    macs: int | None = None
    weight_bytes: int | None = None
    parity_db: float | None = None
    operators: Operators | None = None


@dataclass(frozen=True)
class Manifest:
    """
    Attributes:
        tile: Cells across the output of one call.
        halo: Cells that a call reads around that.
        quantization: How the networks are quantized; empty for float.
        tools: Versions of the packages that wrote the bundle.
    """

    format: str
    precision: str
    tile: int
    halo: int
    quantization: dict[str, str]
    tools: dict[str, str]
    graphs: dict[str, GraphEntry]

    def write(self, folder: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=1)
        (folder / FILE_NAME).write_text(text + "\n", encoding="utf-8")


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


def _entry(name: str, fields: dict[str, Any]) -> GraphEntry:
    counts = fields.pop("operators", None)
    entry = GraphEntry(**fields, operators=None if counts is None else _operators(counts))
    file = text(entry.file, f"the file of {text(name, 'a name')}")
    if file in ("", "..") or Path(file).name != file or len(os.fsencode(file)) > 255:
        raise ValueError(f"{file} is outside the bundle")
    for field, check in _FINDINGS.items():
        if fields.get(field) is not None:
            check(fields[field], f"the {field} of {name}")
    for shape in (*entry.inputs.values(), *entry.outputs.values()):
        sides = [whole(side, f"a side of a tensor of {name}", 1) for side in shape]
        if not isinstance(shape, list) or len(sides) > 8 or math.prod(sides) >= MAX_VALUES:
            raise ValueError(f"{name} has a tensor of shape {shape}")
    return entry


def _parse(fields: dict[str, Any]) -> Manifest:
    version = number(fields.pop("version"), "version")
    if version > VERSION:
        raise PocketburstError(f"has version {version}, newer than {VERSION}; upgrade pocketburst")
    graphs = {name: _entry(name, entry) for name, entry in fields.pop("graphs").items()}
    manifest = Manifest(**fields, graphs=graphs)
    text(manifest.format, "format")
    text(manifest.precision, "precision")
    for name, value in (manifest.tools | manifest.quantization).items():
        text(value, text(name, "a name"))
    tile, halo = (
        whole(manifest.tile, "tile", 1, MAX_TILE),
        whole(manifest.halo, "halo", 1, MAX_HALO),
    )
    if tile % BLOCK or 2 * halo % BLOCK:
        raise ValueError(f"a tile of {tile} with a halo of {halo}")
    features = whole(graphs["network_x1"].inputs["features"][2], "features", 1, MAX_FEATURES)
    wanted, refiner = graph_shapes(tile, halo, features), refiner_shapes(tile, halo, features)
    for name, shapes in (wanted | refiner if refiner.keys() & graphs else wanted).items():
        if list(graphs[name].inputs.items()) != list(shapes.items()):
            raise ValueError(f"the inputs of {name} do not fit the tile and halo")
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    if not path.is_file():
        raise PocketburstError(f"{folder}: is not a bundle: it has no {FILE_NAME}")
    return read_json(path, MAX_BYTES, _parse)
