"""Everything that is decided once for a burst, before any tile is merged."""

from collections.abc import Callable, Iterable

from pocketburst.align.exposure import (
    aligned_overviews,
    fine_exposures,
    rough_exposures,
    stated_exposures,
    uneven_gains,
)
from pocketburst.align.flow import Flow
from pocketburst.align.pyramid import Pyramids
from pocketburst.burst.frame import Burst
from pocketburst.burst.hot_pixels import without_hot_pixels
from pocketburst.graphs.bundle import Bundle
from pocketburst.pipeline.blocks import AlignedBurst
from pocketburst.pipeline.spans import stage


def prepare(
    burst: Burst,
    reference: int,
    bundle: Bundle,
    shift: float = 0.0,
    in_place: bool = False,
    mapper: Callable[..., Iterable] = map,
) -> AlignedBurst:
    """Puts the reference first, fills hot pixels, aligns coarsely and equalises exposure."""
    frames = list(burst.frames)
    frames.insert(0, frames.pop(reference))
    with stage("hot pixels"):
        frames = without_hot_pixels(frames, in_place, mapper)
    with stage("pyramids"):
        pyramids = Pyramids(frames, mapper)
    with stage("exposure"):
        stated = stated_exposures(frames)
        flow = Flow(pyramids, rough_exposures(stated, pyramids), bundle)
        views = aligned_overviews(flow, frames[0])
        flow.exposures = fine_exposures(stated, views)
        return AlignedBurst(frames, flow, uneven_gains(flow.exposures, views), shift)
