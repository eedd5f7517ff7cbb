"""JSON files that name their `kind` and `version`."""

import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.files.find import AnyPath
from pocketburst.files.output import atomic_path, check_folder, check_output

MAX_BYTES = 2**24
_MISREADINGS = (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError)


def read_json[Parsed](path: AnyPath, max_bytes: int, parse: Callable[[Any], Parsed]) -> Parsed:
    """What `parse` makes of a file's content. Whatever it trips over is blamed on the file."""
    file = Path(path)
    try:
        if not file.is_file():
            raise PocketburstError("no such file")
        if file.stat().st_size > max_bytes:
            raise PocketburstError(f"is over the limit of {max_bytes:,} bytes")
        return parse(json.loads(file.read_bytes()))
    except PocketburstError as error:
        raise PocketburstError(f"{path}: {error}") from None
    except KeyError as error:
        raise PocketburstError(f"{path}: is damaged: it lacks {error}") from None
    except _MISREADINGS as error:
        raise PocketburstError(f"{path}: is damaged: {str(error)[:300]}") from None
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be read: {error.strerror}") from None


def read_versioned[Parsed](
    path: AnyPath, kind: str, version: int, parse: Callable[[dict[str, Any]], Parsed]
) -> Parsed:
    """`read_json` for a file that has to be of a kind, and no newer than a version."""

    def checked(fields: Any) -> Parsed:
        if not isinstance(fields, dict) or fields.get("kind") != kind:
            raise PocketburstError(f"is not a {kind.replace('-', ' ')}")
        if number(fields["version"], "version") > version:
            raise PocketburstError(
                f"has version {fields['version']}, newer than {version}; upgrade pocketburst"
            )
        return parse(fields)

    return read_json(path, MAX_BYTES, checked)


def check_outputs(
    outputs: Iterable[AnyPath | None], inputs: Iterable[AnyPath | None], folder: Path | None = None
) -> None:
    """`check_output` and `check_folder` for those that are given, which must all differ."""
    paths, seen = [Path(path) for path in inputs if path], set()
    files = [path for path in paths if path.is_file()]
    if folder:
        check_folder(folder)
        seen.add(os.path.realpath(folder))
        if seen.intersection(map(os.path.realpath, paths)):
            raise PocketburstError(f"{folder}: is one of the inputs; choose another folder")
    for path in filter(None, outputs):
        check_output(path, files)
        if os.path.realpath(path) in seen:
            raise PocketburstError(f"{path}: is named twice; give each file a name of its own")
        seen.add(os.path.realpath(path))


def write_json(path: AnyPath, fields: dict[str, Any], indent: int | None = 1) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(fields, indent=indent, allow_nan=False) + "\n")


def number(value: Any, name: str, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, got {value!r}")
    return value


def whole(value: Any, name: str, least: int = 0, most: int = 2**63 - 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, got {value!r}")
    return value


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, got {value!r}")
    value.encode("utf-8", "surrogateescape")  # JSON can spell characters that cannot be printed.
    return value
