"""Fills hot and dead pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pocketburst.burst.frame import RGB, Frame
from pocketburst.files.threads import Mapper
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import EVIDENCE_FIELDS, PIXELS_PER_SUSPECT
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.sensors import step
from pocketburst.pipeline.spans import stage


@stage("bad pixels")
def without_bad_pixels(
    frames: Sequence[Frame], guides: Sequence[Frame], in_place: bool, mapper: Mapper
) -> list[Frame]:
    """The reference comes first. Unless `in_place`, a mosaic that has to change is copied.

    The guides that were made for other sensors are filled too, in place. Demosaiced frames and
    pictures are left alone, since their cameras have done this.
    """
    if frames[0].pattern == RGB or frames[0].is_encoded:
        return list(frames)
    mosaics, calibrations = list(map(records.mosaic, guides)), records.calibrations(guides)
    suspects = Buffer.empty((2 + guides[0].mosaic.size // PIXELS_PER_SUSPECT,), dtype=np.int32)
    run("find_suspects", mosaics[0], mosaics[-1], calibrations[0], len(frames) > 1, suspects)
    if not (count := int(suspects.array[0])):
        return list(frames)
    evidence = Buffer.empty((len(frames), count, EVIDENCE_FIELDS))

    def examine(index: int) -> None:
        frame = frames[index]
        pixels = mosaics[index], records.mosaic(frame) if frame.is_quad else mosaics[index]
        known = step(frame), calibrations[index], suspects
        run("examine_suspects", *pixels, *known, evidence[index])

    list(mapper(examine, range(len(frames))))
    verdicts = run("judge_suspects", evidence, Buffer.empty((len(frames), count), dtype=np.int32))

    def fill(index: int) -> Frame:
        frame = frames[index]
        if verdicts.array[index].max() < 0:
            return frame
        mosaic = records.mosaic(frame).array
        mosaic = mosaic if in_place and mosaic.flags.writeable else mosaic.copy()
        if frame.is_bayer:
            run("fill_pixels", suspects, verdicts[index], Buffer(mosaic))
        else:
            run("fill_pixels", suspects, verdicts[index], mosaics[index])
            run("fill_squares", suspects, verdicts[index], step(frame), Buffer(mosaic))
        return replace(frame, mosaic=mosaic)

    return list(mapper(fill, range(len(frames))))
