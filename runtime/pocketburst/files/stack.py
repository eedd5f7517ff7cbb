"""Pictures, or a video, to a Stack."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import check_frame_count
from pocketburst.burst.limits import MAX_FRAMES, MAX_STACK_PIXELS, VIDEO_FRAMES
from pocketburst.burst.stack import Picture, Stack
from pocketburst.errors import PocketburstError
from pocketburst.files.find import AnyPath, find_pictures, is_video
from pocketburst.files.pages import Codes, page_sizes, peek_page, read_page
from pocketburst.files.threads import map_in_order, thread_count
from pocketburst.files.turn import turned, turned_back
from pocketburst.files.video import read_video


def read_stack(
    paths: AnyPath | Iterable[AnyPath],
    threads: int | None = None,
    *,
    at: float | None = None,
    frames: int | None = None,
) -> Stack:
    """Read a folder of pictures, several files or the pages of a TIFF, in name order; or a video.

    Args:
        paths: Files and folders, or one video.
        threads: How many pictures to decode at once; one per core by default.
        at: A video's moment, in seconds from its start; its middle by default. The frame nearest
            to it comes first, so `reference=0` shows it.
        frames: How many of a video's frames to take around that moment; 8 by default.

    Raises:
        PocketburstError: With the name of the first file that cannot be used, and the cause.
    """
    files = find_pictures(paths)
    if not files:
        raise PocketburstError(
            f"{paths}: no PNG, TIFF, JPEG or HEIC frames, or RAW frames beside them"
        )
    if is_video(files[0]):
        return _video_stack(files, at, VIDEO_FRAMES if frames is None else frames, threads)
    if at is not None or frames is not None:
        raise PocketburstError(f"{files[0]}: is no video, so it has no moment or frames to choose")
    pages: list[tuple[Path, int, str]] = []
    pixels = 0
    for path in files:
        found = page_sizes(path)
        pages += [(path, i, f"{path}" + f" page {i + 1}" * (len(found) > 1)) for i in found]
        pixels += sum(found.values())
        if len(pages) > MAX_FRAMES or pixels > MAX_STACK_PIXELS:
            raise PocketburstError(
                f"{path}: takes the stack over its limit of {MAX_FRAMES} frames "
                f"and {MAX_STACK_PIXELS:,} pixels in all"
            )
    read = map_in_order(lambda page: read_page(*page), pages, threads)
    pictures, orientations = zip(*read, strict=True)
    usual = Counter(orientations).most_common(1)[0][0]
    model = pictures[orientations.index(usual)]
    return Stack(
        [
            picture if own == usual else _turned_like(model, usual, picture, own)
            for picture, own in zip(pictures, orientations, strict=True)
        ]
    )


def _video_stack(files: list[Path], at: float | None, count: int, threads: int | None) -> Stack:
    if len(files) > 1:
        raise PocketburstError(f"{files[1]}: is a second video; a photo comes from one")
    if at is not None and not (isinstance(at, Real) and 0 <= at < 1e9):
        raise PocketburstError(f"at must be a number of seconds from the video's start, got {at}")
    if not isinstance(count, Integral):
        raise PocketburstError(f"frames must be a whole number, got {count}")
    check_frame_count(count)
    return Stack(read_video(files[0], at, int(count), thread_count(threads)))


def _turned_like(model: Picture, usual: int, picture: Picture, own: int) -> Picture:
    """An upright picture by its `own` orientation tag or by the `usual` one, whichever fits.

    A phone may change the tag within a burst, and an editor may turn the pixels along with it.
    """

    def likeness(pixels: Codes) -> float:
        if pixels.shape != model.pixels.shape:
            return -np.inf
        ours, theirs = (
            cv2.resize(np.ascontiguousarray(p), (16, 16), interpolation=cv2.INTER_AREA).ravel()
            for p in (pixels, model.pixels)
        )
        return float((ours - ours.mean()) @ (theirs - theirs.mean()))

    stored = turned_back(picture.pixels, own)
    return replace(picture, pixels=max(turned(stored, usual), picture.pixels, key=likeness))


def peek_picture(path: Path) -> tuple[NDArray[np.float32], tuple[object, ...]]:
    """A grey (h, w) copy, reduced if that is quicker, and what a stack's other frames must share.

    A video or a multi-page file is a stack by itself: its copy is empty, and it shares nothing.
    """
    return (None if is_video(path) else peek_page(path)) or (np.zeros((0, 0), np.float32), (path,))
