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


def _survey(frame: Frame) -> Floats:
    frame, survey = guide(frame), Buffer.empty((SURVEY_FIELDS,))
    return run("survey", records.mosaic(frame), records.calibrations([frame])[0], survey).array


def sharpness(frame: Frame) -> float:
    """A figure by which frames of one scene can be ranked."""
    return float(_survey(frame)[SURVEY_SHARPNESS])


@stage("reference")
def merging_order(frames: Sequence[Frame], reference: int | None = None) -> list[int]:
    """The index of the reference, by default the sharpest frame, then those that are no copies."""
    surveys = Buffer.of(list(map(_survey, frames)))
    order = Buffer.empty((len(frames),), dtype=np.int32)
    run("rank", surveys, -1 if reference is None else int(reference), order)
    return [index for index in order.array.tolist() if index >= 0]
