"""The host loop: one tile's way from aligned blocks through the graphs to finished pixels."""

from dataclasses import dataclass

import numpy as np

from pocketburst.burst.frame import Floats, Rect
from pocketburst.burst.shading import shading_gains
from pocketburst.graphs.bundle import Bundle
from pocketburst.graphs.contract import BLOCK, MERGE_CAPACITIES
from pocketburst.photo.color import srgb_recipe
from pocketburst.photo.rendering import Color
from pocketburst.pipeline.blocks import AlignedBurst
from pocketburst.pipeline.refine import Sampler
from pocketburst.pipeline.spans import stage


@dataclass(frozen=True)
class Tile:
    """
    Attributes:
        window: The blocks that it reads, halo included.
        x, y: The sensor pixel at which the graphs' output starts.
    """

    window: Rect
    x: int
    y: int


def plan_tiles(burst: AlignedBurst, region: Rect, bundle: Bundle, margin: int = 0) -> list[Tile]:
    """Tiles that, less a margin in cells, cover a region of the sensor.

    Their windows lie on the grid of blocks.
    """
    tile, halo = bundle.tile, bundle.halo

    def starts(first: int, length: int, origin: int) -> list[tuple[int, int]]:
        start = ((first - origin) // 2 - margin - halo) // BLOCK * BLOCK + halo
        cells = range(start, (first + length - 1 - origin) // 2 + 1 - margin, tile - 2 * margin)
        return [((cell - halo) // BLOCK, 2 * cell + origin) for cell in cells]

    side = (tile + 2 * halo) // BLOCK
    return [
        Tile(Rect(column, row, side, side), x, y)
        for row, y in starts(region.y, region.height, int(burst.origin[1]))
        for column, x in starts(region.x, region.width, int(burst.origin[0]))
    ]


def _capacity(frames: int) -> int:
    return min(size for size in MERGE_CAPACITIES if size >= frames)


def graph_names(frames: int, scale: int, color: Color, sampler: Sampler) -> tuple[str, str, str]:
    """The graphs that a tile passes through."""
    finish = "linear" if color == "linear" else "srgb"
    return f"merge_{_capacity(frames)}", sampler.graph_name(scale), f"{finish}_x{scale}"


class Renderer:
    """Merges tiles of one burst; any number of threads may call it."""

    def __init__(
        self,
        burst: AlignedBurst,
        noise: Floats,
        weights: Floats,
        bundle: Bundle,
        sampler: Sampler,
        scale: int,
        color: Color,
        exposure: float,
    ) -> None:
        """`noise` and `weights` are from `noise_and_weights`; `exposure` is in stops."""
        self.burst = burst
        self.tile, self.halo, self.sampler = bundle.tile, bundle.halo, sampler
        names = graph_names(len(weights), scale, color, sampler)
        self.merge, self.network, self.finish = map(bundle.graph, names)
        self.capacity = _capacity(len(weights))
        self.weights = np.pad(weights, (0, self.capacity - len(weights)))[None].astype(np.float32)
        self.noise = noise[None].astype(np.float32)
        self.balance = np.ones((3, 1, 1), np.float32)
        self.colour: list[Floats] = []
        if color != "linear":
            self.balance[:, 0, 0], matrix, peak = srgb_recipe(burst.frames[0], color, exposure)
            self.colour = [matrix.astype(np.float32), np.array([peak], np.float32)]

    @stage("tile inputs")
    def __call__(self, tile: Tile) -> tuple[Floats, Floats]:
        """
        Returns:
            pixels: (S, S, 3) output codes plus a half, so that truncating them rounds.
            used: (2T, 2T) frames behind each sensor pixel.
        """
        with stage("block copies"):
            reference = self.burst.reference(tile.window)[None]
            blocks = (field[None] for field in self.burst.blocks(tile.window, self.capacity))
        features, *maps, used = self.merge(reference, *blocks, self.weights, self.noise)
        cell = (start * BLOCK + self.halo for start in tile.window[:2])
        detail = self.sampler.detail(self.network, features, *cell)
        centres = np.arange(self.tile) * 2 + 0.5
        gains = shading_gains(self.burst.frames[0], tile.x + centres, tile.y + centres)
        (pixels,) = self.finish(detail, *maps, (gains * self.balance)[None], *self.colour)
        return pixels, used[0, 0]
