"""Which frame the photo shows, and which others are merged into it."""

from collections.abc import Sequence

import numpy as np

from pocketburst.burst.frame import Floats, Frame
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


def ranked(surveys: Sequence[Floats], reference: int | None = None) -> list[int]:
    """The index of the reference, by default the sharpest frame, then those that are no copies."""
    order = Buffer.empty((len(surveys),), dtype=np.int32)
    run("rank", Buffer.of(surveys), -1 if reference is None else int(reference), order)
    return [index for index in order.array.tolist() if index >= 0]


@stage("reference")
def merging_order(frames: Sequence[Frame], reference: int | None = None) -> list[int]:
    return ranked(list(map(survey, frames)), reference)
