"""Sorts files into bursts: by their tags first, and then by what they show."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from pocketburst.burst.frame import Frame
from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.errors import PocketburstError
from pocketburst.files.glance import Glance, glance_at, sampled_rows
from pocketburst.files.read import peek_rows, read_frame
from pocketburst.files.shots import Shot, series
from pocketburst.files.threads import map_in_order, thread_count

Keep = Literal["all", "decoded", "none"]
"""Which RAW frames stay in memory: all, those that cannot be sampled without decoding, or none."""

_MAX_STRAYS = 2  # In a row. More frames that are unlike a burst begin another.
_RECENT = 4  # A frame is compared with so many of its burst's last.


@dataclass(eq=False)
class Candidate:
    """A file that may belong to a burst, with its tags and a thumbnail.

    Attributes:
        glance: What it shows, or None if it cannot be read; `error` then says why.
        layout: Its size and colour pattern.
        frame: Its pixels, if they were kept.
        is_stray: Whether it lies within a burst of another scene.
    """

    shot: Shot
    glance: Glance | None = None
    layout: tuple[object, ...] = ()
    frame: Frame | None = None
    error: PocketburstError | None = None
    is_stray: bool = False

    @property
    def scene(self) -> Glance | None:
        """The glance, if it shows more than noise."""
        return None if self.glance is None or self.glance.is_blank else self.glance

    def is_like(self, other: "Candidate") -> bool:
        """Whether the two certainly, or at least possibly, show one scene."""
        ours, theirs = self.scene, other.scene
        return self.layout == other.layout and (not ours or not theirs or ours.is_like(theirs))


@dataclass(eq=False)
class Group:
    """The files of one burst, in the order of shooting."""

    candidates: list[Candidate] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return [candidate.shot.path for candidate in self.candidates]

    @property
    def errors(self) -> list[PocketburstError]:
        return [candidate.error for candidate in self.candidates if candidate.error]

    @property
    def showing(self) -> list[Candidate]:
        """The frames that show the burst's scene."""
        return [
            candidate for candidate in self.candidates if candidate.scene and not candidate.is_stray
        ]

    def __str__(self) -> str:
        first, last, count = self.files[0], self.files[-1], len(self.candidates)
        names = f"{first} to {last.name}: {count} frames" if count > 1 else f"{first}: 1 frame"
        return names + ", unreadable or damaged" * bool(self.errors)


def group_files(
    files: Iterable[Path], is_raw: bool, keep: Keep, threads: int | None, as_one: bool = False
) -> Iterator[Group]:
    """The bursts among some files, each as soon as it is known to be complete.

    A file that cannot be read joins the burst that it certainly belongs to, if there is one, and
    otherwise makes a group of its own.

    Args:
        files: RAW files, or else pictures.
        is_raw: Which of the two they are.
        keep: See `Keep`.
        threads: How many files to read at once; one per core by default.
        as_one: Whether they are meant as one burst, so that even a slow series may hold strays.
    """
    count = thread_count(threads)

    def candidates(shots: list[Shot]) -> Iterator[Candidate]:
        batch = len(shots) if keep == "all" else count
        for start in range(0, len(shots), batch):
            some = shots[start : start + batch]
            yield from list(map_in_order(lambda shot: _inspect(shot, is_raw, keep), some, count))

    for shots in series(files):
        yield from _by_scene(candidates(shots), as_one)


def _inspect(shot: Shot, is_raw: bool, keep: Keep) -> Candidate:
    try:
        if not is_raw:
            from pocketburst.files.stack import peek_picture  # It imports Pillow and OpenCV.

            grey, layout = peek_picture(shot.path)
            return Candidate(shot, glance_at(grey[sampled_rows(len(grey))], 0), layout)
        if keep != "all" and (peeked := peek_rows(shot.path, sampled_rows)):
            pairs, black, layout = peeked
            return Candidate(shot, glance_at(pairs, black), layout)
        frame = read_frame(shot.path)
    except PocketburstError as error:
        return Candidate(shot, error=PocketburstError(str(error)))  # Its traceback may hold pixels.
    # A glance wants a pattern that repeats after two pixels, or none: an RGB frame gives its green.
    step = 2 if frame.is_quad else 1
    counts = frame.mosaic[::step, ::step] if frame.mosaic.ndim == 2 else frame.mosaic[..., 1]
    glance = glance_at(counts[sampled_rows(len(counts))], float(frame.black.mean()))
    layout = (*frame.mosaic.shape, frame.pattern)  # A blank Quad Bayer frame may pass for Bayer.
    return Candidate(shot, glance, layout, None if keep == "none" else frame)


def _by_scene(candidates: Iterator[Candidate], as_one: bool) -> Iterator[Group]:
    ahead = deque(islice(candidates, _MAX_STRAYS))
    group, unread = Group(), list[Candidate]()
    while ahead:
        ahead.extend(islice(candidates, 1))
        candidate = ahead.popleft()
        if candidate.error:
            unread.append(candidate)
            continue
        if group.candidates and _admit(
            group, candidate, [one for one in ahead if one.glance], as_one
        ):
            group.candidates += [*unread, candidate]
            if len(group.candidates) > MAX_FRAMES:
                candidate.frame = None  # It will be read again if it is among the best.
        else:
            before, between, after = _share_out(unread, group, candidate)
            yield from (Group(part) for part in (group.candidates + before, between) if part)
            group = Group([*after, candidate])
        unread = []
    before, between, _ = _share_out(unread, group, None)
    yield from (Group(part) for part in (group.candidates + before, between) if part)


def _share_out(
    unread: list[Candidate], before: Group, after: Candidate | None
) -> tuple[list[Candidate], list[Candidate], list[Candidate]]:
    """The unreadable files between two bursts that are the first's, neither's, the second's."""
    parts: tuple[list[Candidate], list[Candidate], list[Candidate]] = ([], [], [])
    for candidate in unread:
        is_earlier = bool(before.candidates) and candidate.shot.is_near(before.candidates[-1].shot)
        is_later = after is not None and candidate.shot.is_near(after.shot)
        parts[1 - is_earlier + is_later].append(candidate)
    return parts


def _admit(group: Group, candidate: Candidate, ahead: Sequence[Candidate], as_one: bool) -> bool:
    """Whether a frame continues a burst. Marks those that turn out to be strays."""
    last, showing = group.candidates[-1], group.showing
    if candidate.layout != last.layout:
        return False
    is_near = candidate.shot.is_near(last.shot)
    if not candidate.scene or not showing:
        return is_near or not _is_blank_burst(group, candidate, ahead)
    # A faint frame is like any other, so the clearer ones decide.
    recent = [one.scene for one in showing[-_RECENT:] if one.scene]
    clear = [scene for scene in recent if scene.detail >= max(s.detail for s in recent) / 2]

    def shows_it(one: Candidate) -> bool:
        scene = one.scene if one.layout == last.layout else None
        return scene is not None and any(map(scene.is_like, reversed(clear)))

    if shows_it(candidate):
        return True
    may_be_stray = as_one or is_near or candidate.shot.gap(last.shot) is None
    begins_another = bool(ahead) and candidate.is_like(ahead[0])
    if may_be_stray and any(map(shows_it, ahead)):
        candidate.is_stray = True
    elif is_near and len(showing) == 1:
        showing[0].is_stray = True
    elif is_near and not begins_another:
        candidate.is_stray = True
    else:
        return False
    return True


def _is_blank_burst(group: Group, candidate: Candidate, ahead: Sequence[Candidate]) -> bool:
    """Whether a run of blank frames is a burst of its own.

    It is if it has too many frames to be strays, and meets a clear scene at the same exposure.
    """
    if group.showing:
        other, blanks = group.showing[-1], [candidate, *ahead]
        scene = other.scene
    else:
        other, blanks, scene = group.candidates[-1], group.candidates, candidate.scene
    is_run = len(blanks) > _MAX_STRAYS and not any(one.scene for one in blanks)
    ratio = (candidate.shot.exposure or 1) / (other.shot.exposure or 1)
    return is_run and scene is not None and scene.is_clear and 0.5 < ratio < 2


def are_several(groups: Sequence[Group]) -> bool:
    """Whether one photo of all these groups would leave a burst out, or most of their frames.

    Blank frames do not count, nor does a pause during which the camera stayed on its tripod.
    """
    shown = [group.showing for group in groups]
    bursts = [candidates for candidates in shown if len(candidates) > 1]
    lone = [candidates[0] for candidates in shown if len(candidates) == 1]
    if not bursts:
        return sum(not candidate.is_like(lone[0]) for candidate in lone) >= _MAX_STRAYS
    first = bursts[0][-1]

    def is_still(candidate: Candidate) -> bool:
        ours, theirs = first.scene, candidate.scene
        return bool(ours and theirs and candidate.layout == first.layout and ours.is_still(theirs))

    strays = sum(not candidate.is_like(first) for candidate in lone)
    return not all(is_still(candidates[0]) for candidates in bursts[1:]) or strays > len(bursts[0])


def best_candidates(
    candidates: Sequence[Candidate],
    sharpness: Callable[[Candidate], float],
    wanted: Candidate | None = None,
) -> list[Candidate]:
    """As many frames as can be merged: `wanted`, and the sharpest that show the burst's scene."""
    if len(candidates) <= MAX_FRAMES:
        return list(candidates)

    def merit(candidate: Candidate) -> tuple[bool, bool, float]:
        return (
            candidate is wanted,
            bool(candidate.scene) and not candidate.is_stray,
            sharpness(candidate),
        )

    best = sorted(candidates, key=merit, reverse=True)[:MAX_FRAMES]
    return [candidate for candidate in candidates if candidate in best]
