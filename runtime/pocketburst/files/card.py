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
class Look:
    """A file that has been looked at.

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

    def is_like(self, other: "Look") -> bool:
        """Whether the two certainly, or at least possibly, show one scene."""
        ours, theirs = self.scene, other.scene
        return self.layout == other.layout and (not ours or not theirs or ours.is_like(theirs))


@dataclass(eq=False)
class Group:
    """The files of one burst, in the order of shooting."""

    looks: list[Look] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return [look.shot.path for look in self.looks]

    @property
    def errors(self) -> list[PocketburstError]:
        return [look.error for look in self.looks if look.error]

    @property
    def showing(self) -> list[Look]:
        """The frames that show the burst's scene."""
        return [look for look in self.looks if look.scene and not look.is_stray]

    def __str__(self) -> str:
        first, last, count = self.files[0], self.files[-1], len(self.looks)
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

    def looks(shots: list[Shot]) -> Iterator[Look]:
        batch = len(shots) if keep == "all" else count
        for start in range(0, len(shots), batch):
            some = shots[start : start + batch]
            yield from list(map_in_order(lambda shot: _look(shot, is_raw, keep), some, count))

    for shots in series(files):
        yield from _by_scene(looks(shots), as_one)


def _look(shot: Shot, is_raw: bool, keep: Keep) -> Look:
    try:
        if not is_raw:
            from pocketburst.files.stack import peek_picture  # It imports Pillow and OpenCV.

            grey, layout = peek_picture(shot.path)
            return Look(shot, glance_at(grey[sampled_rows(len(grey))], 0), layout)
        if keep != "all" and (peeked := peek_rows(shot.path, sampled_rows)):
            pairs, black, layout = peeked
            return Look(shot, glance_at(pairs, black), layout)
        frame = read_frame(shot.path)
    except PocketburstError as error:
        return Look(shot, error=PocketburstError(str(error)))  # Its traceback may hold pixels.
    # A glance wants a pattern that repeats after two pixels, or none: an RGB frame gives its green.
    step = 2 if frame.is_quad else 1
    counts = frame.mosaic[::step, ::step] if frame.mosaic.ndim == 2 else frame.mosaic[..., 1]
    glance = glance_at(counts[sampled_rows(len(counts))], float(frame.black.mean()))
    layout = (*frame.mosaic.shape, frame.pattern, *[frame.kind] * frame.is_quad)
    return Look(shot, glance, layout, None if keep == "none" else frame)


def _by_scene(looks: Iterator[Look], as_one: bool) -> Iterator[Group]:
    ahead = deque(islice(looks, _MAX_STRAYS))
    group, unread = Group(), list[Look]()
    while ahead:
        ahead.extend(islice(looks, 1))
        look = ahead.popleft()
        if look.error:
            unread.append(look)
            continue
        if group.looks and _admit(group, look, [one for one in ahead if one.glance], as_one):
            group.looks += [*unread, look]
            if len(group.looks) > MAX_FRAMES:
                look.frame = None  # It will be read again if it is among the best.
        else:
            before, between, after = _share_out(unread, group, look)
            yield from (Group(part) for part in (group.looks + before, between) if part)
            group = Group([*after, look])
        unread = []
    before, between, _ = _share_out(unread, group, None)
    yield from (Group(part) for part in (group.looks + before, between) if part)


def _share_out(
    unread: list[Look], before: Group, after: Look | None
) -> tuple[list[Look], list[Look], list[Look]]:
    """The unreadable files between two bursts that are the first's, neither's, the second's."""
    parts: tuple[list[Look], list[Look], list[Look]] = ([], [], [])
    for look in unread:
        is_earlier = bool(before.looks) and look.shot.is_near(before.looks[-1].shot)
        is_later = after is not None and look.shot.is_near(after.shot)
        parts[1 - is_earlier + is_later].append(look)
    return parts


def _admit(group: Group, look: Look, ahead: Sequence[Look], as_one: bool) -> bool:
    """Whether a frame continues a burst. Marks those that turn out to be strays."""
    last, showing = group.looks[-1], group.showing
    if look.layout != last.layout:
        return False
    is_near = look.shot.is_near(last.shot)
    if not look.scene or not showing:
        return is_near or not _is_blank_burst(group, look, ahead)
    # A faint frame is like any other, so the clearer ones decide.
    recent = [one.scene for one in showing[-_RECENT:] if one.scene]
    clear = [scene for scene in recent if scene.detail >= max(s.detail for s in recent) / 2]

    def shows_it(one: Look) -> bool:
        scene = one.scene if one.layout == last.layout else None
        return scene is not None and any(map(scene.is_like, reversed(clear)))

    if shows_it(look):
        return True
    may_be_stray = as_one or is_near or look.shot.gap(last.shot) is None
    begins_another = bool(ahead) and look.is_like(ahead[0])
    if may_be_stray and any(map(shows_it, ahead)):
        look.is_stray = True
    elif is_near and len(showing) == 1:
        showing[0].is_stray = True
    elif is_near and not begins_another:
        look.is_stray = True
    else:
        return False
    return True


def _is_blank_burst(group: Group, look: Look, ahead: Sequence[Look]) -> bool:
    """Whether more than strays' worth of blank frames meet a clear scene, at one exposure."""
    if group.showing:
        other, blanks = group.showing[-1], [look, *ahead]
        scene = other.scene
    else:
        other, blanks, scene = group.looks[-1], group.looks, look.scene
    is_run = len(blanks) > _MAX_STRAYS and not any(one.scene for one in blanks)
    ratio = (look.shot.exposure or 1) / (other.shot.exposure or 1)
    return is_run and scene is not None and scene.is_clear and 0.5 < ratio < 2


def are_several(groups: Sequence[Group]) -> bool:
    """Whether one photo of all these groups would leave a burst out, or most of their frames.

    Blank frames do not count, nor does a pause during which the camera stayed on its tripod.
    """
    shown = [group.showing for group in groups]
    bursts = [looks for looks in shown if len(looks) > 1]
    lone = [looks[0] for looks in shown if len(looks) == 1]
    if not bursts:
        return sum(not look.is_like(lone[0]) for look in lone) >= _MAX_STRAYS
    first = bursts[0][-1]

    def is_still(look: Look) -> bool:
        ours, theirs = first.scene, look.scene
        return bool(ours and theirs and look.layout == first.layout and ours.is_still(theirs))

    strays = sum(not look.is_like(first) for look in lone)
    return not all(is_still(looks[0]) for looks in bursts[1:]) or strays > len(bursts[0])


def best_looks(
    looks: Sequence[Look], sharpness: Callable[[Look], float], wanted: Look | None = None
) -> list[Look]:
    """As many frames as can be merged: `wanted`, and the sharpest that show the burst's scene."""
    if len(looks) <= MAX_FRAMES:
        return list(looks)

    def merit(look: Look) -> tuple[bool, bool, float]:
        return look is wanted, bool(look.scene) and not look.is_stray, sharpness(look)

    best = sorted(looks, key=merit, reverse=True)[:MAX_FRAMES]
    return [look for look in looks if look in best]
