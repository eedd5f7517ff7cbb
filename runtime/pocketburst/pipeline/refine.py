"""Runs a tile's features through the base network, or through the refiner's steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Rect
from pocketburst.errors import PocketburstError
from pocketburst.graphs.bundle import Bundle
from pocketburst.graphs.contract import MAX_STRENGTH, SCALES, STEP_PLANS, Port
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    CORRECTION_MARGIN,
    GROUP_POINTS,
    MERGE_RADIUS,
    SAMPLER_MARGIN,
    STATE,
    STATE_RADIUS,
)
from pocketburst.kernels.library import run
from pocketburst.pipeline import records
from pocketburst.pipeline.merge import FLOATS, Merged
from pocketburst.pipeline.spans import stage


class Tensor(NamedTuple):
    """A network's (1, height, width, channels) output."""

    array: NDArray[Any]
    port: Port

    def buffer(self, cells: Rect) -> Buffer:
        """(height, width, 3, pixels in a cell), at its place in a window."""
        return Buffer(self.array.reshape(cells.height, cells.width, 3, -1), cells.y, cells.x, 0, 0)


class Detail(NamedTuple):
    """What the low-pass lacks, in units of local contrast.

    That is `base`, from the base network, plus `strength` times `change`, from the refiner.
    """

    base: Tensor
    change: Tensor
    strength: float
    scale: int

    def arguments(self, cells: Rect) -> tuple[Buffer | float, ...]:
        """As the kernels take it, for some cells of a window."""
        base, change = ((each.buffer(cells), records.port(each.port)) for each in self[:2])
        return *base, *change, self.strength


class Sampler:
    """What a user chose of the refiner and the correction, checked against a bundle."""

    def __init__(
        self,
        bundle: Bundle,
        steps: int | None,
        seed: int,
        strength: float,
        correct: bool | None = None,
    ) -> None:
        steps = int(bundle.has_refiner) if steps is None else steps
        if not isinstance(steps, int | np.integer) or steps not in STEP_PLANS:
            raise PocketburstError(f"steps must be 0, 1, 2 or 4, got {steps}")
        if steps and not bundle.has_refiner:
            raise PocketburstError("the bundle has no refiner, so steps must be 0")
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise PocketburstError(f"seed must be from 0 to {2**32 - 1}, got {seed}")
        if not 0 <= strength <= MAX_STRENGTH:
            raise PocketburstError(f"strength must be from 0 to {MAX_STRENGTH}, got {strength}")
        self.levels, self.seed, self.strength = STEP_PLANS[int(steps)], int(seed), float(strength)
        self.corrects = bundle.has_refiner if correct is None else bool(correct)

    def graph_name(self, scale: int) -> str:
        return f"refine_x{scale}" if self.levels else f"network_x{scale}"


class Network:
    """One graph of a bundle, with a sampler. Any number of threads may call it.

    Attributes:
        scale: The graph's. A larger zoom is an interpolation of its picture.
        corrects: Whether the correction follows. It has no use for pictures, whose samples a
            camera has processed, or at a scale with no more pixels than a mosaic.
        reach: Cells of a window that a tile needs around it.
        margin: Cells to discard at each side of a tile, where the correction, the interpolation
            and the steps after the first lack a halo.
    """

    def __init__(self, bundle: Bundle, sampler: Sampler, zoom: int, is_picture: bool) -> None:
        scale = min(zoom, max(SCALES))
        self.bundle, self.sampler, self.name = bundle, sampler, sampler.graph_name(scale)
        self.inputs, self.outputs = bundle.ports(self.name)
        self.scale = scale
        self.halo = bundle.halo(self.name)
        self.reach = self.halo + MERGE_RADIUS
        self.corrects = sampler.corrects and scale > 1 and not is_picture
        self.margin = SAMPLER_MARGIN if sampler.levels[1:] else CORRECTION_MARGIN * self.corrects
        self.margin += zoom > scale

    def __call__(self, merged: Merged, cells: Rect, first_cell: tuple[int, int]) -> Detail:
        """For some cells of a window that starts at a cell of the sensor."""
        graph = self.bundle.graph(self.name)
        features = merged.features(
            cells.grown(self.halo), self.bundle.grid, self.inputs["features"]
        )
        if not self.sampler.levels:
            detail = Tensor(graph(features[None])[0], self.outputs["detail"])
            return Detail(detail, detail, 0.0, self.scale)
        state = Tensor(
            np.zeros((1, 1, 1, STATE), self.outputs["state"].dtype), self.outputs["state"]
        )
        for level in self.sampler.levels:
            noisy = self._noisy(state, level, cells, first_cell, self.inputs["noisy"])
            detail, change, state = map(Tensor, graph(features[None], noisy), self.outputs.values())
        return Detail(detail, change, self.sampler.strength, self.scale)

    @stage("refiner's noise")
    def _noisy(
        self, state: Tensor, level: int, cells: Rect, first_cell: tuple[int, int], port: Port
    ) -> NDArray[Any]:
        x, y, width, height = cells.grown(STATE_RADIUS)
        noisy = Buffer.empty((height, width, port.shape[-1]), y, x, 0, dtype=port.dtype)
        known = Buffer(state.array[0], cells.y, cells.x, 0), records.port(state.port)
        settings = *first_cell, self.sampler.seed, level, self.bundle.in_blocks
        run(f"add_noise_{records.suffix(port)}", *known, records.port(port), *settings, noisy)
        return noisy.array[None]


class NetworkInBlocks(Network):
    """A graph from a bundle of version 1 or 2, whose halo includes the merge's own."""

    def __init__(self, bundle: Bundle, sampler: Sampler, zoom: int, is_picture: bool) -> None:
        super().__init__(bundle, sampler, zoom, is_picture)
        self.reach = self.halo

    def __call__(self, merged: Merged, cells: Rect, first_cell: tuple[int, int]) -> Detail:
        graph, grid, window = (
            self.bundle.graph(self.name),
            self.bundle.grid,
            cells.grown(self.halo),
        )
        shape, across = self.inputs["features"].shape, window.width // BLOCK_CELLS
        features = merged.features(window, grid).reshape(
            *window[2:], -(-(grid**2) // GROUP_POINTS), -1
        )
        blocks = Buffer.empty((across, across, shape[2], BLOCK_PIXELS, BLOCK_PIXELS))
        run("features_in_blocks", Buffer(features), grid, self.bundle.coarse_blurs, blocks)
        features = blocks.array.reshape(shape)
        outputs: Sequence[NDArray[Any]] = () if self.sampler.levels else graph(features)
        state = np.zeros((1, 1, 1, STATE), np.float32)
        for level in self.sampler.levels:
            noise = self._noisy(
                Tensor(state, FLOATS), level, cells, first_cell, self.inputs["noise"]
            )
            settings = np.array([[level], [self.sampler.strength]], np.float32)
            outputs = graph(features, np.zeros_like(noise), noise, *settings)
            state = outputs[1][:, STATE_RADIUS:-STATE_RADIUS, STATE_RADIUS:-STATE_RADIUS]
        by_pixel = Buffer(outputs[0].reshape(*cells[2:], -1, 3))
        planar = run(
            "detail_by_colour", by_pixel, Buffer.empty((*cells[2:], 3, by_pixel.array.shape[2]))
        )
        detail = Tensor(planar.array.reshape(outputs[0].shape), FLOATS)
        return Detail(detail, detail, 0.0, self.scale)
