"""RAW files to a Burst."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pocketburst.burst.frame import Burst, Frame, check_frame_count
from pocketburst.errors import PocketburstError
from pocketburst.files.clipping import with_true_white
from pocketburst.files.damage import check_tail
from pocketburst.files.dng_frame import read_dng_frame
from pocketburst.files.find import AnyPath, find_frames
from pocketburst.files.header import Header, read_header
from pocketburst.files.opcode_list import skipped_warp
from pocketburst.files.threads import map_in_order

__all__ = ["find_frames", "read_burst"]


def read_burst(paths: AnyPath | Iterable[AnyPath], threads: int | None = None) -> Burst:
    """Read a folder of Bayer RAW files, or several files or folders, in name order.

    Args:
        paths: What `find_frames` takes.
        threads: How many frames to decode at once; one per core by default.

    Raises:
        PocketburstError: With the name of the first file that cannot be used, and the cause.
    """
    files = find_frames(paths)
    with _blaming(files[0].parent):
        check_frame_count(len(files))
    headers = {path: _read_header(path) for path in files}
    frames = list(map_in_order(lambda path: _read_frame(path, headers[path]), files, threads))
    sensor = headers[files[0]].sensor
    if sensor and (warp := skipped_warp(sensor)):
        logging.getLogger("pocketburst").warning(
            "%s: its %s opcode is not applied, so the lens's distortion remains", files[0], warp
        )
    # A phone that is held near 45 degrees, or level, changes its orientation tag within a burst.
    usual = Counter(frame.orientation for frame in frames).most_common(1)[0][0]
    frames = [f if f.orientation == usual else replace(f, orientation=usual) for f in frames]
    return Burst(with_true_white(frames))


def _read_header(path: Path) -> Header:
    with _blaming(path):
        if path.exists() and not path.is_file():
            raise PocketburstError("not a regular file")
        header = read_header(path)
        if header.size == 0:
            raise PocketburstError("the file is empty")
        return header


def _read_frame(path: Path, header: Header) -> Frame:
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
