"""Which bursts are scored without a truth, and which of their frames are held out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pocketburst.burst.frame import Burst, Frame, Rect
from pocketburst.errors import PocketburstError
from pocketburst.files.find import find_frames, frames_in
from pocketburst.photo.view import View
from pocketburst.pipeline.reference import ranked, survey

MIN_SIDE = 64  # Sensor pixels.


class Trial(NamedTuple):
    """
    Attributes:
        frames: The reference, then those that are held out in turn, then the rest.
        held_out: How many are.
        merged: How many frames each merge takes.
    """

    name: str
    frames: list[Frame]
    held_out: int
    merged: int

    def without(self, index: int) -> Burst:
        """What is merged to predict a frame: the reference, and the first of the others."""
        first, rest = self.frames[0], self.frames[self.held_out + 1 :]
        others = [self.frames[n] for n in range(1, self.held_out + 1) if n != index]
        return Burst([first, *rest, *others][: self.merged])


def find_bursts(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Each burst's files by its name; none if the paths are one folder without RAW files.

    A folder is a burst, or holds a folder for each. Files that are named are one burst together.
    """
    bursts = {}
    if files := [path for path in paths if not path.is_dir()]:
        if len(paths) == 1 and not files[0].exists():
            return {}
        bursts[str(files[0].parent)] = find_frames(files)
    for folder in filter(Path.is_dir, paths):
        inner = [folder] if frames_in(folder) else sorted(folder.glob("[!.]*/"))
        found = {str(one): find_frames(one) for one in inner if frames_in(one)}
        if not found and len(paths) > 1:
            raise PocketburstError(f"{folder}: has no RAW frames, and a data set is scored alone")
        bursts |= found
    return bursts


def _bare(frame: Frame, region: Rect) -> Frame:
    """Whole cells of a region as the sensor recorded them, so that its photo has their geometry."""
    x, y, width, height = (pixels // 2 * 2 for pixels in region)
    mosaic = frame.mosaic[y : y + height, x : x + width].copy()
    return replace(frame, mosaic=mosaic, crop=None, orientation=1, shading=None, warps=())


def plan_trial(
    name: str,
    burst: Burst,
    held_out: int,
    frames: int | None = None,
    crop: Sequence[int] | None = None,
) -> Trial:
    """Holds out the frames that come next to the reference in sharpness, and drops copies.

    Args:
        held_out: At most so many.
        frames: To merge for each; by default all the others.
        crop: X, Y, width and height in pixels of the whole photo at scale 1.
    """
    first = burst.frames[0]
    if not first.is_bayer:
        raise PocketburstError(f"{name}: has {first.kind} frames; only Bayer frames are held out")
    region = View(first, Rect(*crop) if crop else None, 1, True).region
    if min(region[2:]) < MIN_SIDE:
        raise PocketburstError(f"{name}: is too small to score, under {MIN_SIDE} pixels a side")
    surveys = [survey(frame) for frame in burst.frames]
    rest, chosen = sorted(ranked(surveys)), list[int]()
    if len(rest) < 2:
        raise PocketburstError(f"{name}: needs two different frames, to hold one of them out")
    if frames and frames >= len(rest):
        raise PocketburstError(
            f"{name}: has {len(rest) - 1} frames to merge beside the one held out, not {frames}"
        )
    while rest and len(chosen) <= held_out:
        chosen.append(rest.pop(ranked([surveys[index] for index in rest])[0]))
    bare = [_bare(burst.frames[index], region) for index in chosen + rest]
    return Trial(name, bare, len(chosen) - 1, frames or len(bare) - 1)
