"""RAW files to a Burst."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Frame, check_frame_count
from pocketburst.errors import PocketburstError
from pocketburst.files.clipping import with_true_white
from pocketburst.files.damage import check_tail
from pocketburst.files.dng_frame import Rows, read_dng_frame, read_dng_rows
from pocketburst.files.find import AnyPath, find_frames
from pocketburst.files.header import Header, read_header
from pocketburst.files.hidden_quad import with_one_layout
from pocketburst.files.threads import map_in_order

__all__ = ["as_burst", "find_frames", "peek_rows", "read_burst", "read_frame"]


def read_burst(paths: AnyPath | Iterable[AnyPath], threads: int | None = None) -> Burst:
    """Read a folder of RAW files, or several files or folders, in name order.

    Args:
        paths: What `find_frames` takes.
        threads: How many frames to decode at once; one per core by default.

    Raises:
        PocketburstError: With the name of the first file that cannot be used, and the cause.
    """
    files = find_frames(paths)
    with _blaming(files[0].parent):
        check_frame_count(len(files))
    return as_burst(list(map_in_order(read_frame, files, threads)))


def as_burst(frames: Sequence[Frame]) -> Burst:
    """Frames from `read_frame`, with the corrections that are decided for all of them together."""
    # A phone that is held near 45 degrees, or level, changes its orientation tag within a burst.
    usual = Counter(frame.orientation for frame in frames).most_common(1)[0][0]
    frames = [f if f.orientation == usual else replace(f, orientation=usual) for f in frames]
    return Burst(with_true_white(with_one_layout(frames)))


def _read_header(path: Path) -> Header:
    with _blaming(path):
        if path.exists() and not path.is_file():
            raise PocketburstError("not a regular file")
        header = read_header(path)
        if header.size == 0:
            raise PocketburstError("the file is empty")
        return header


def read_frame(path: Path) -> Frame:
    """One RAW file, as it stands."""
    header = _read_header(path)
    with _blaming(path):
        if path.suffix.lower() == ".dng" and header.images and not header.main.intact:
            raise PocketburstError("damaged or truncated: its tags cannot be read")
        if header.is_dng:
            frame = read_dng_frame(path, header)
        else:
            from pocketburst.files.vendor_frame import read_vendor_frame  # It imports rawpy.

            frame = read_vendor_frame(path, header)
        check_tail(frame, may_repeat=header.is_dng)
        return frame


def peek_rows(path: Path, rows_of: Callable[[int], NDArray]) -> Rows | None:
    """See `read_dng_rows`. None for any other kind of file, whose pixels have to be decoded."""
    header = _read_header(path)
    with _blaming(path):
        return read_dng_rows(path, header, rows_of) if header.is_dng else None


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Put the file's name to whatever goes wrong with it."""
    try:
        yield
    except PocketburstError as error:
        raise PocketburstError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be read: {error.strerror or error}") from None
    except MemoryError:
        raise PocketburstError(f"{path}: not enough memory; try fewer frames") from None
