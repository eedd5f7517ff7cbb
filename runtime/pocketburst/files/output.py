"""Writing without harm: no partial files, and nothing that a camera made is replaced."""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from pocketburst.errors import PocketburstError
from pocketburst.files import find
from pocketburst.files.find import AnyPath
from pocketburst.files.header import read_header

_tokens_in_use: set[str] = set()  # Of this process's unfinished files.


@contextmanager
def atomic_path(path: AnyPath) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to, which becomes `path` if all goes well.

    Missing folders are created and links are followed. On any exception the temporary file is
    removed and `path` stays as it was; an OSError becomes a PocketburstError.
    """
    with writing(path):
        target = Path(os.path.realpath(path))
        _check_replaceable(path, target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with _hidden_prefix(target.parent, target) as prefix:
            # The suffix stays, for writers that choose their format by it.
            temporary = target.with_name(prefix + target.suffix[:32])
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
    check_folder(folder)
    with writing(folder):
        parent = _nearest(target.absolute())
        with (
            _hidden_prefix(parent, target.absolute()) as prefix,
            TemporaryDirectory(prefix=prefix, dir=parent) as staging,
        ):
            try:
                yield Path(staging)
            except PocketburstError as error:
                error.args = (str(error).replace(staging, str(target)),)
                raise
            files = [path for path in Path(staging).rglob("*") if path.is_file()]
            moves = {path: target / path.relative_to(staging) for path in files}
            for destination in moves.values():  # All or none of them.
                _check_replaceable(destination, destination)
                destination.parent.mkdir(parents=True, exist_ok=True)
            for path, destination in moves.items():
                path.replace(destination)


@contextmanager
def _hidden_prefix(folder: Path, target: Path) -> Iterator[str]:
    """Yield a start for hidden names in `folder` that no other writer of `target` has.

    Removes what killed writers of `target` have left, and nothing of those still at work.
    """
    shared = f".pocketburst-{zlib.crc32(os.fsencode(target.relative_to(folder))):08x}-"
    for path in folder.glob(shared + "*"):
        process, _, rest = path.name.removeprefix(shared).partition("-")
        if not _is_writing(process, rest.partition("-")[0]):
            with suppress(OSError):
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    token = os.urandom(6).hex()
    _tokens_in_use.add(token)
    try:
        yield f"{shared}{os.getpid()}-{token}-"
    finally:
        _tokens_in_use.discard(token)


def _is_writing(process: str, token: str) -> bool:
    """Whether the writer that put this process number and token into a name is still at work."""
    if process == str(os.getpid()):
        return token in _tokens_in_use
    if os.name != "posix":
        return False  # Windows itself refuses to remove a file that is open.
    try:
        os.kill(int(process), 0)  # Signal 0 only asks whether the process exists.
    except (ProcessLookupError, ValueError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def check_folder(folder: AnyPath) -> None:
    """Refuse a folder that files cannot be written into, or that cannot be made. Leaves nothing."""
    with writing(folder):
        if Path(folder).exists() and not Path(folder).is_dir():
            raise PocketburstError(f"{folder}: is a file; name a folder to write")
        _try_writing(folder, Path(folder).absolute())


def check_output(path: AnyPath, inputs: AnyPath | Iterable[AnyPath] = ()) -> None:
    """Refuse an output that cannot be written or that would destroy an original. Leaves nothing.

    Args:
        path: The file to be written.
        inputs: The files, or folders of RAW frames, that it is made from.
    """
    with writing(path):
        target = Path(os.path.realpath(path))
        _check_replaceable(path, target)
        _try_writing(path, target.parent)
        if target.exists() and (original := _kind_of_original(target, _input_files(inputs))):
            raise PocketburstError(f"{path}: is {original}; choose another name for the output")


def _nearest(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if find.exists(place))


def _try_writing(path: AnyPath, folder: Path) -> None:
    """Permissions do not tell of a full disk, a quota or a server's rules, so a byte is written."""
    folder = _nearest(folder)
    if not folder.is_dir():
        raise PocketburstError(f"{path}: cannot be written: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PocketburstError(f"{path}: cannot be written: {folder} is read-only")
    with TemporaryFile(prefix=".pocketburst-", dir=folder) as file:
        file.write(b"\0")


def _check_replaceable(path: AnyPath, target: Path) -> None:
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise PocketburstError(f"{path}: is a folder; name a file to write")
    if find.exists(target) and not target.is_file():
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
def writing(path: AnyPath) -> Iterator[None]:
    """Put the name of a file or folder to any OSError."""
    try:
        yield
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be written: {error.strerror or error}") from None
