"""Moves the network's picture toward the samples, by one step of back-projection."""

import numpy as np

from pocketburst.burst.frame import Rect
from pocketburst.graphs.contract import Port
from pocketburst.kernels.layout import CORRECTION_SCALE, CORRECTION_ZERO
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.merge import FLOATS, Merged
from pocketburst.pipeline.refine import Detail, Tensor
from pocketburst.pipeline.spans import stage

CODES = Port((), "uint8", CORRECTION_SCALE, CORRECTION_ZERO)


@stage("correct")
def corrected(detail: Detail, merged: Merged, cells: Rect) -> Detail:
    """The detail of some cells of a window, with the correction as part of its change."""
    samples, placement, weights, noise = merged.window[:4]
    port = FLOATS if detail.base.array.dtype == np.float32 else CODES
    change = Tensor(np.empty(detail.base.array.shape, port.dtype), port)
    known = (
        samples,
        placement,
        merged.trust,
        merged.maps,
        merged.window.for_each_part(weights),
        noise,
    )
    name = f"correct_x{detail.scale}_{records.suffix(port)}"
    run(name, *detail.arguments(cells), *known, records.port(port), change.buffer(cells))
    return detail._replace(change=change, strength=1.0)
