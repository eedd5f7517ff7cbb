"""A window of aligned samples to the network's features. Training takes its own from here too."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Rect
from pocketburst.graphs.contract import Port
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import BLOCK_PIXELS, GROUP_FEATURES, GROUP_POINTS, MAP_FIELDS, ZONES
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.spans import stage

FLOATS = Port(())


class Window(NamedTuple):
    """Whole blocks of every frame, the reference first, with coordinates that start at 0.

    Attributes:
        samples: (P * F, H, W) uint16 RGGB codes for roots of light: the first part of every frame,
            then any others. The buffer reaches at least one cell further all round, where only the
            first plane is read.
        placement: (P * F, PLACEMENT_FIELDS, rows, columns), of which the merge reads the offsets.
        weights: (F,) inverse noise variances, relative to the reference's.
        noise: (2, 3) the reference's shot and read variance for R, G and B.
        tolerance: What rejection takes for the noise, if that differs.
    """

    samples: Buffer
    placement: Buffer
    weights: Buffer
    noise: Buffer
    columns: int
    rows: int
    tolerance: Buffer | None = None

    def for_each_part(self, values: Buffer) -> Buffer:
        """(F, ...) -> (P * F, ...)."""
        parts = len(self.samples.array) // len(self.weights.array)
        return values if parts == 1 else Buffer(np.concatenate([values.array] * parts))


class Merged(NamedTuple):
    """
    Attributes:
        trust: (P * F, rows, columns, 16) in [0, 1], for each zone of each block.
        maps: (MAP_FIELDS, H, W) RGGB. The low-pass and the contrast are in square roots of
            light plus pedestal.
    """

    window: Window
    trust: Buffer
    maps: Buffer

    @stage("splat")
    def features(self, cells: Rect, grid: int, port: Port = FLOATS) -> NDArray[Any]:
        """(height, width, 96 * groups) for some cells of the window, in the type of a port."""
        samples, placement, weights, noise = self.window[:4]
        weights = self.window.for_each_part(weights)
        shape = cells.height, cells.width, -(-(grid**2) // GROUP_POINTS), GROUP_FEATURES
        features = Buffer.empty(shape, cells.y, cells.x, 0, 0, dtype=port.dtype)
        inputs = samples, placement, self.trust, self.maps, weights, noise, grid, records.port(port)
        run(f"splat_{records.suffix(port)}", *inputs, features)
        return features.array.reshape(cells.height, cells.width, -1)

    def zones_used(self, blocks: Rect) -> NDArray[np.float32]:
        """(F,) how many zones of some blocks of the window each frame has contributed to."""
        weights = self.window.weights
        counts = Buffer.empty(weights.array.shape)
        return run("count_zones", self.window.samples, self.trust, weights, *blocks, counts).array

    def frames_used(self) -> NDArray[np.uint8]:
        """(H, W) how many frames contributed to each pixel."""
        used = Buffer.empty(self.maps.array.shape[1:], dtype=np.uint8)
        return run("count_frames", self.window.samples, self.trust, self.window.weights, used).array


def merge(window: Window, rule: Buffer, coarse_blurs: int) -> Merged:
    """Rejects what differs from the reference by a model's rule, and averages the rest.

    A frame's first part is judged for all of its parts.
    """
    samples, placement, weights, noise, columns, rows, tolerance = window
    with stage("reject"):
        trust = Buffer(np.ones((len(weights.array), rows, columns, ZONES**2), np.float32))
        if len(weights.array) > 1:
            run("reject", samples, placement, weights, tolerance or noise, rule, trust.part(1))
    with stage("average"):
        trust, weights = map(window.for_each_part, (trust, weights))
        maps = Buffer.empty((MAP_FIELDS, rows * BLOCK_PIXELS, columns * BLOCK_PIXELS))
        run("average", samples, trust, weights, noise, coarse_blurs, maps)
    return Merged(window, trust, maps)
