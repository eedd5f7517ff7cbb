"""`pocketburst enhance CARD -o DIR/`: one photo for each burst."""

import ctypes
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pocketburst.burst.frame import Burst
from pocketburst.errors import PocketburstError
from pocketburst.files.card import Group, group_files
from pocketburst.files.find import find_folders, is_ours
from pocketburst.files.output import check_folder
from pocketburst.files.shots import read_shot
from pocketburst.files.threads import one_ahead
from pocketburst_cli.enhance_job import Job
from pocketburst_cli.options.common import refuse
from pocketburst_cli.progress import Progress

if TYPE_CHECKING:
    from pocketburst.burst.stack import Stack

Folders = list[tuple[list[Path], bool]]

_STEPS = 1000  # Of progress within one file.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h


@dataclass
class _Task:
    """A burst that has been read, unless it is finished or faulty.

    Attributes:
        count: Its number of files.
        outputs: The photos that it still lacks.
        notes: What to tell the user, unless quiet.
        faults: Why it cannot be merged.
    """

    job: Job
    title: str
    count: int
    outputs: list[str]
    frames: tuple[Burst | Stack, int | None] | None = None
    notes: list[str] = field(default_factory=list)
    faults: list[PocketburstError] = field(default_factory=list)


def list_bursts(args: Namespace, folder: str | None) -> None:
    for files, is_raw in _find(args, folder):
        for group in group_files(files, is_raw, "none", args.threads):
            print(group, flush=True)


def merge_card(args: Namespace, folder: str) -> None:
    refuse(args, ("frames_used",), "is for a single photo, not for a folder of them")
    folders = _find(args, folder)
    suffixes = list(dict.fromkeys(args.format or ["tif" if args.linear else "jpg"]))
    jobs = {is_raw: Job(args, is_raw) for _, is_raw in folders}
    # On a mixed card, options that suit only one kind of frame fail only the other kind's bursts.
    leading = jobs[any(jobs)]
    leading.check_options([str(Path(folder, f"*.{suffix}")) for suffix in suffixes])
    check_folder(folder)
    if not leading.method:
        _ = leading.bundle  # A wrong one is refused before any frame is read.
    line = _Line(sum(len(files) for files, _ in folders), args.quiet)
    _return_frames_to_the_system()
    tally = Counter[str]()
    for task in one_ahead(_tasks(args, folders, jobs, Path(folder), suffixes)):
        tally[_finish(task, line)] += 1
    line.show(0)
    counts = (
        f"{tally[key]} {key}" for key in ("merged", "already finished", "failed") if tally[key]
    )
    summary = f"{folder}: of {tally.total()} bursts, {', '.join(counts)}"
    if tally["failed"]:
        raise PocketburstError(summary)
    line.note(summary)


def _return_frames_to_the_system() -> None:
    """Otherwise glibc keeps freed frames in each thread's heap, and memory grows with the card."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Another C library
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
            mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def _find(args: Namespace, folder: str | None) -> Folders:
    folders = list(find_folders(args.burst, args.recursive, Path(folder) if folder else None))
    if not folders:
        where = "or below it" if args.recursive else "itself; -r also searches its sub-folders"
        raise PocketburstError(f"{args.burst[0]}: no frames in this folder {where}")
    return folders


def _tasks(
    args: Namespace, folders: Folders, jobs: dict[bool, Job], target: Path, suffixes: list[str]
) -> Iterator[_Task]:
    """The photos' folders mirror those of the frames, below what all given paths share."""
    given = [path if path.is_dir() else path.parent for path in args.burst]
    try:
        root = os.path.commonpath([path.resolve() for path in given])
    except ValueError:
        raise PocketburstError(f"{given[0]}: give the folders of one drive at a time") from None
    for files, is_raw in folders:
        place = target / files[0].parent.resolve().relative_to(root)
        stems = Counter(path.stem.lower() for path in files)
        for group in group_files(files, is_raw, "decoded", args.threads):
            first = group.files[0]
            name = first.stem if stems[first.stem.lower()] == 1 else first.name
            yield _prepare(jobs[is_raw], group, [place / f"{name}.{end}" for end in suffixes])


def _prepare(job: Job, group: Group, paths: list[Path]) -> _Task:
    finished = [path for path in paths if _is_photo_of(path, group)]
    outputs = [str(path) for path in paths if job.args.overwrite or path not in finished]
    task = _Task(job, str(group), len(group.candidates), outputs)
    if not outputs:
        return task
    try:
        task.faults += group.errors
        if not task.faults:
            job.check_options([str(path) for path in paths])
            job.check_outputs(outputs, group.files)
            for path in paths:
                may_go = path in finished or (job.args.overwrite and is_ours(path))
                if path.exists() and not may_go:
                    raise PocketburstError(f"{path}: exists, and is not this burst's photo")
            task.frames = job.read(group.candidates, task.notes.append)
            if strays := [
                candidate.shot.path.name for candidate in group.candidates if candidate.is_stray
            ]:
                task.notes.append(f"{group}; unlike the rest: {', '.join(strays)}")
    except PocketburstError as error:
        task.faults.append(error)
    return task


def _is_photo_of(path: Path, group: Group) -> bool:
    """Cameras use their names again, so the time tells this card's photos from another's."""
    if not is_ours(path) or path.resolve() in [file.resolve() for file in group.files]:
        return False
    taken, times = read_shot(path).time, [candidate.shot.time for candidate in group.candidates]
    return taken is None or taken in times or set(times) == {None}


def _finish(task: _Task, line: "_Line") -> str:
    """Merges and saves the task's burst if it was read, and says how it ended."""
    for note in task.notes:
        line.note(note)
    if task.frames:
        try:
            photo = task.job.merge(
                *task.frames,
                task.outputs,
                line.note,
                lambda done, total: line.show(task.count * done / total),
            )
            task.frames = None  # Frees them for the encoder.
            task.job.save(photo, task.outputs)
        except PocketburstError as error:
            task.faults.append(error)
    for fault in task.faults:
        line.say(f"pocketburst: {fault}")
    if task.faults:
        line.say(f"pocketburst: no photo of {task.title}")
    line.done += task.count
    return "failed" if task.faults else "merged" if task.outputs else "already finished"


class _Line:
    """The one progress line of a card, and the messages that interrupt it.

    Attributes:
        done: The number of files whose bursts have been dealt with.
    """

    def __init__(self, files: int, quiet: bool) -> None:
        self.files, self.quiet, self.done = files, quiet, 0
        self.progress = Progress(f"merging {files} frames")

    def show(self, more: float) -> None:
        """With `more` files' worth of the current burst merged. Saving is the last step of it."""
        steps = self.done * _STEPS + max(round(more * _STEPS) - 1, 0)
        if not self.quiet:
            self.progress(steps, self.files * _STEPS)

    def note(self, text: str) -> None:
        if not self.quiet:
            self.say(text)

    def say(self, text: str) -> None:
        print("\033[K" * self.progress.live + text, file=sys.stderr)  # Erases the progress line.
