"""Which frame the photo shows, and which others are merged into it."""

from collections.abc import Sequence

import numpy as np

from pocketburst.burst.frame import Frame
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import SURVEY_FIELDS, SURVEY_SHARPNESS
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.spans import stage


def sharpness(frame: Frame) -> float:
    """A figure by which frames of one scene can be ranked."""
    survey = Buffer.empty((SURVEY_FIELDS,))
    run("survey", records.mosaic(frame), records.calibrations([frame])[0], survey)
    return float(survey.array[SURVEY_SHARPNESS])


@stage("reference")
def merging_order(frames: Sequence[Frame], reference: int | None = None) -> list[int]:
    """The index of the reference, by default the sharpest frame, then those that are no copies."""
    calibrations, surveys = records.calibrations(frames), Buffer.empty((len(frames), SURVEY_FIELDS))
    for index, frame in enumerate(frames):
        run("survey", records.mosaic(frame), calibrations[index], surveys[index])
    order = Buffer.empty((len(frames),), dtype=np.int32)
    run("rank", surveys, -1 if reference is None else int(reference), order)
    return [index for index in order.array.tolist() if index >= 0]
