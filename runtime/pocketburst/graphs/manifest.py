"""The file that says what a bundle holds."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import BLOCK, MAX_TILE, graph_shapes

FILE_NAME = "manifest.json"
VERSION = 1
MAX_BYTES = 2**20


@dataclass(frozen=True)
class GraphEntry:
    """One graph's file, with the shapes of its float32 inputs and outputs in calling order."""

    file: str
    sha256: str
    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]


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


def _parse(fields: dict[str, Any]) -> Manifest:
    version = fields.pop("version")
    if version > VERSION:
        raise PocketburstError(f"has version {version}, newer than {VERSION}; upgrade pocketburst")
    graphs = {name: GraphEntry(**entry) for name, entry in fields.pop("graphs").items()}
    manifest = Manifest(**fields, graphs=graphs)
    tile, halo = manifest.tile, manifest.halo
    whole = isinstance(tile, int) and isinstance(halo, int) and isinstance(manifest.format, str)
    if not (whole and 0 < tile <= MAX_TILE and halo > 0 and tile % BLOCK == 2 * halo % BLOCK == 0):
        raise ValueError(f"a tile of {tile} with a halo of {halo}")
    for name, shapes in graph_shapes(tile, halo).items():
        entry = graphs[name]
        if list(entry.inputs.items()) != list(shapes.items()):
            raise ValueError(f"the inputs of {name} do not fit the tile and halo")
        if Path(entry.file).name != entry.file:
            raise ValueError(f"{entry.file} is outside the bundle")
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    if not path.is_file():
        raise PocketburstError(f"{folder}: is not a bundle: it has no {FILE_NAME}")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise PocketburstError(f"is over the limit of {MAX_BYTES:,} bytes")
        return _parse(json.loads(path.read_bytes()))
    except PocketburstError as error:
        raise PocketburstError(f"{path}: {error}") from None
    except KeyError as error:
        raise PocketburstError(f"{path}: is damaged: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError, OSError) as error:
        raise PocketburstError(f"{path}: is damaged: {error}") from None
