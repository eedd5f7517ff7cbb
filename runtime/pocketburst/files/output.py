"""Writing without harm: no partial files, and nothing that a camera made is replaced."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pocketburst.errors import PocketburstError
from pocketburst.files import find
from pocketburst.files.find import AnyPath
from pocketburst.files.header import read_header


@contextmanager
def atomic_path(path: AnyPath) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to, which becomes `path` if all goes well.

    Missing folders are created and links are followed. On any exception the temporary file is
    removed and `path` stays as it was; an OSError becomes a PocketburstError.
    """
    with _writing(path):
        target = Path(os.path.realpath(path))
        _check_replaceable(path, target)
        target.parent.mkdir(parents=True, exist_ok=True)
        # The suffix stays, for writers that choose their format by it.
        temporary = target.with_name(f".pocketburst-{os.urandom(6).hex()}{target.suffix[:32]}")
        try:
            yield temporary
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def staged_folder(folder: AnyPath) -> Iterator[Path]:
    """Yield a hidden folder whose files move into `folder` if all goes well, else vanish."""
    target = Path(folder)
    with _writing(folder):
        if target.exists() and not target.is_dir():
            raise PocketburstError(f"{folder}: is a file; name a folder to write")
        parent = next(path for path in (target, *target.absolute().parents) if path.exists())
        with TemporaryDirectory(prefix=".pocketburst-", dir=parent) as staging:
            yield Path(staging)
            files = [path for path in Path(staging).rglob("*") if path.is_file()]
            for path in files:
                destination = target / path.relative_to(staging)
                destination.parent.mkdir(parents=True, exist_ok=True)
                path.replace(destination)


def check_output(path: AnyPath, inputs: AnyPath | Iterable[AnyPath] = ()) -> None:
    """Refuse an output that cannot be written or that would destroy an original. Creates nothing.

    Args:
        path: The file to be written.
        inputs: The files, or folders of RAW frames, that it is made from.
    """
    with _writing(path):
        target = Path(os.path.realpath(path))
        _check_replaceable(path, target)
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise PocketburstError(f"{path}: cannot be written: {folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PocketburstError(f"{path}: cannot be written: {folder} is read-only")
        if target.exists() and (original := _kind_of_original(target, _input_files(inputs))):
            raise PocketburstError(f"{path}: is {original}; choose another name for the output")


def _check_replaceable(path: AnyPath, target: Path) -> None:
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise PocketburstError(f"{path}: is a folder; name a file to write")
    if target.exists() and not target.is_file():
        raise PocketburstError(f"{path}: cannot be written: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise PocketburstError(f"{path}: cannot be written: it is read-only")


def _input_files(inputs: AnyPath | Iterable[AnyPath]) -> list[Path]:
    files = []
    for path in find.as_paths(inputs):
        files += find.frames_in(path) if path.is_dir() else [path]
    return [path for path in files if path.exists()]


def _kind_of_original(target: Path, inputs: list[Path]) -> str | None:
    """Why the existing file `target` has to be kept, if it has."""
    header = read_header(target)
    if any(target.samefile(path) for path in inputs):
        return "one of the inputs"
    if header.is_merged_dng:
        return None
    if header.size and (find.has_raw_suffix(target) or header.sensor is not None):
        return "a camera RAW file"
    if header.size and target.suffix.lower() in (".jpg", ".jpeg") and not header.is_ours:
        for raw in (*inputs, *target.parent.iterdir()):
            if find.shot_name(raw) == find.shot_name(target) and find.is_frame(raw):
                return f"the camera's JPEG twin of {raw.name}"
    return None


@contextmanager
def _writing(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be written: {error.strerror or error}") from None
