"""What the files' tags alone say about where one burst ends: the camera, the size and the clock."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from pocketburst.burst.frame import ExifValue
from pocketburst.files.exif import camera_of, exposure_of, read_exif
from pocketburst.files.header import peek_header

PAUSE_SECONDS = 2  # Less may be no more than one tick of a clock that counts whole seconds.
# A pause must be long enough for this many frames, at the pace of the burst beside it.
_PAUSE_FRAMES = 5
_LONE_SECONDS = 10  # A lone frame this near a burst is put down to the camera's full buffer.
# The same two limits, between frames that are all far apart.
_BREAK_SECONDS, _BREAK_FRAMES = 60, 20


@dataclass(frozen=True)
class Shot:
    """A file, and the few tags that grouping needs.

    Attributes:
        source: The camera's name and the sensor's size, as far as known; empty if neither is.
        time: When the exposure began, in seconds on the camera's clock.
        seconds: How long it took.
        exposure: As in `Frame`.
    """

    path: Path
    source: tuple[object, ...] = ()
    time: float | None = None
    seconds: float = 0
    exposure: float | None = None

    def gap(self, other: "Shot") -> float | None:
        """Seconds between the two exposures, or None without a clock."""
        if self.time is None or other.time is None:
            return None
        return max(abs(self.time - other.time) - max(self.seconds, other.seconds), 0)

    def is_near(self, other: "Shot") -> bool:
        """Whether the clock says that no pause lies between the two."""
        gap = self.gap(other)
        return gap is not None and gap < PAUSE_SECONDS


def series(files: Iterable[Path]) -> Iterator[list[Shot]]:
    """Runs of shots from one camera with no pause within them, each in the order of shooting."""
    shots = [read_shot(path) for path in sorted(files, key=_natural)]
    # A file whose tags cannot be read stays with the one before it.
    source = next((shot.source for shot in shots if shot.source), ())
    by_source: dict[tuple[object, ...], list[Shot]] = {}
    for shot in shots:
        source = shot.source or source
        by_source.setdefault(source, []).append(shot)
    for alike in by_source.values():
        yield from _between_pauses(_in_shooting_order(alike))


def _natural(path: Path) -> tuple[Path, list[str]]:
    """A key that puts 2.dng before 10.dng."""
    parts = re.split("([0-9]+)", path.name)
    return path.parent, [part.zfill(32) if i % 2 else part for i, part in enumerate(parts)]


def read_shot(path: Path) -> Shot:
    """Never fails: what cannot be read is unknown."""
    header = peek_header(path)
    exif, sensor = read_exif(header), header.sensor
    size = (sensor.number("ImageWidth"), sensor.number("ImageLength")) if sensor else ()
    is_known = sensor or (camera_of(exif) and not header.is_dng)
    # In a picture, DateTime is when it was last edited.
    taken = exif.get("DateTimeOriginal", exif.get("DateTime") if sensor else None)
    return Shot(
        path,
        (camera_of(exif), *size) if is_known else (),
        _time(str(taken), exif),
        float(exif.get("ExposureTime", 0)),  # type: ignore[arg-type]
        exposure_of(exif),
    )


def _time(taken: str, exif: Mapping[str, ExifValue]) -> float | None:
    try:
        year, month, day, hour, minute, second = map(int, re.findall("[0-9]+", taken)[:6])
        whole = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    digits = re.match("[0-9]*", str(exif.get("SubsecTimeOriginal", "")))
    return whole + float(f"0.{digits[0] if digits else ''}")


def _in_shooting_order(shots: list[Shot]) -> list[Shot]:
    """By the clock, which survives renaming, unless it was set back between bursts."""
    times = [shot.time for shot in shots if shot.time is not None]
    if not times:
        return shots
    back = [i for i in range(1, len(times)) if times[i] < times[i - 1]]
    spans = sorted((times[a], times[b - 1]) for a, b in pairwise([0, *back, len(times)]))
    if 3 * len(back) < len(times) and any(a[1] >= b[0] for a, b in pairwise(spans)):
        return shots
    keys, last = {}, times[0]
    for shot in shots:
        keys[shot.path] = last = last if shot.time is None else shot.time
    return sorted(shots, key=lambda shot: keys[shot.path])


def _between_pauses(shots: list[Shot]) -> Iterator[list[Shot]]:
    """A pause is long for the pace of the frames around it, so that a slow series stays whole."""
    timed = [shot for shot in shots if shot.time is not None]
    gaps = [before.gap(after) or 0 for before, after in pairwise(timed)]
    wide = [i for i, gap in enumerate(gaps) if gap >= PAUSE_SECONDS]
    # Seconds a frame, in each quick run between the wide gaps. The clock may hide one second.
    runs = (gaps[a + 1 : b] for a, b in pairwise([-1, *wide, len(gaps)]))
    paces = [(sum(run) + 1) / (len(run) + 1) if run else None for run in runs]
    long_break = max(_BREAK_SECONDS, _BREAK_FRAMES * sorted(gaps or [0])[(len(gaps) - 1) // 2])
    starts = set()
    for i, beside in zip(wide, pairwise(paces), strict=True):
        known = [pace for pace in beside if pace is not None]
        least = _PAUSE_FRAMES * max(known) if known else long_break
        if gaps[i] >= (least if len(known) == 2 else max(least, _LONE_SECONDS)):
            starts.add(timed[i + 1].path)
    cuts = [i for i, shot in enumerate(shots) if i == 0 or shot.path in starts]
    return (shots[a:b] for a, b in pairwise([*cuts, len(shots)]))
