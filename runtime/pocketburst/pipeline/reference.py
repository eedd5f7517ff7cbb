"""Which frame the photo shows, and which others are merged into it."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.errors import PocketburstError
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import SURVEY_FIELDS, SURVEY_SHARPNESS
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.sensors import guide
from pocketburst.pipeline.spans import stage


def survey(frame: Frame) -> Floats:
    """What `ranked` needs to know of a frame."""
    frame, fields = guide(frame), Buffer.empty((SURVEY_FIELDS,))
    return run("survey", records.mosaic(frame), records.calibrations([frame])[0], fields).array


def sharpness(frame: Frame) -> float:
    """A figure by which frames of one scene can be ranked."""
    return float(survey(frame)[SURVEY_SHARPNESS])


def check_reference(reference: int | None, count: int) -> None:
    if reference is not None and not (isinstance(reference, Integral) and 0 <= reference < count):
        raise PocketburstError(f"reference must be from 0 to {count - 1}, got {reference}")


def ranked(surveys: Sequence[Floats], reference: int | None = None) -> list[int]:
    """The index of the reference, by default the sharpest frame, then those that are no copies."""
    check_reference(reference, len(surveys))
    order = Buffer.empty((len(surveys),), dtype=np.int32)
    run("rank", Buffer.of(surveys), -1 if reference is None else int(reference), order)
    return [index for index in order.array.tolist() if index >= 0]


@stage("reference")
def merging_order(
    frames: Sequence[Frame], reference: int | None = None, surveys: Sequence[Floats] | None = None
) -> list[int]:
    """`ranked`, on the frames' `surveys`, which are made now unless they are given."""
    if surveys is not None and len(surveys) != len(frames):
        raise PocketburstError(f"got {len(surveys)} surveys for {len(frames)} frames")
    return ranked(list(map(survey, frames)) if surveys is None else surveys, reference)
