"""Fills hot and dead pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pocketburst.burst.frame import Frame
from pocketburst.files.threads import Mapper
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import EVIDENCE_FIELDS, PIXELS_PER_SUSPECT
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.spans import stage


@stage("bad pixels")
def without_bad_pixels(frames: Sequence[Frame], in_place: bool, mapper: Mapper) -> list[Frame]:
    """The reference comes first. Unless `in_place`, a mosaic that has to change is copied."""
    mosaics, calibrations = list(map(records.mosaic, frames)), records.calibrations(frames)
    suspects = Buffer.empty((2 + frames[0].mosaic.size // PIXELS_PER_SUSPECT,), dtype=np.int32)
    run("find_suspects", mosaics[0], mosaics[-1], calibrations[0], len(frames) > 1, suspects)
    if not (count := int(suspects.array[0])):
        return list(frames)
    evidence = Buffer.empty((len(frames), count, EVIDENCE_FIELDS))

    def examine(index: int) -> None:
        run("examine_suspects", mosaics[index], calibrations[index], suspects, evidence[index])

    list(mapper(examine, range(len(frames))))
    verdicts = run("judge_suspects", evidence, Buffer.empty((len(frames), count), dtype=np.int32))

    def fill(index: int) -> Frame:
        frame, mosaic = frames[index], mosaics[index].array
        if verdicts.array[index].max() < 0:
            return frame
        mosaic = mosaic if in_place and mosaic.flags.writeable else mosaic.copy()
        run("fill_pixels", suspects, verdicts[index], Buffer(mosaic))
        return replace(frame, mosaic=mosaic)

    return list(mapper(fill, range(len(frames))))
