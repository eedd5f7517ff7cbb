"""Cuts a region of the sensor into tiles. Their cells start on red, as windows do."""

from collections.abc import Iterator
from typing import NamedTuple

from pocketburst.burst.frame import Rect
from pocketburst.kernels.layout import BLOCK_CELLS
from pocketburst.pipeline.refine import Network


class Tile(NamedTuple):
    """
    Attributes:
        window: The blocks of the sensor that it reads.
        cells: What the network gives, in the window's coordinates.
        shown: The blocks of the window whose pixels the photo takes from it.
    """

    window: Rect
    cells: Rect
    shown: Rect

    @property
    def first_cell(self) -> tuple[int, int]:
        """The cell of the sensor at which the window starts."""
        return self.window.x * BLOCK_CELLS, self.window.y * BLOCK_CELLS


def plan_tiles(
    region: Rect, red: tuple[int, int], network: Network, least_reach: int
) -> list[Tile]:
    """Tiles, row by row, that cover some sensor pixels even without the network's margin.

    Args:
        red: The place of red among the sensor's top-left 2x2 pixels.
        least_reach: Cells that a window must have around its tile, whatever the network needs.
    """
    side, margin = network.bundle.tile, network.margin
    reach = max(network.reach, least_reach)

    def blocks(start: int, stop: int) -> tuple[int, int]:
        return start // BLOCK_CELLS, -(-stop // BLOCK_CELLS) - start // BLOCK_CELLS

    def runs(first: int, length: int) -> Iterator[list[tuple[int, int]]]:
        """The start and the length of each of a tile's rectangles along one axis."""
        low, high = first // 2 - margin, (first + length - 1) // 2 + 1 + margin
        # A window that starts with the network's reach wastes the least.
        aligned = (low - network.reach) // BLOCK_CELLS * BLOCK_CELLS + network.reach
        for start in range(aligned, high - 2 * margin, side - 2 * margin):
            wanted = max(start, low), min(start + side, high)
            start, stop = wanted if network.bundle.flexible else (start, start + side)
            window = blocks(start - reach, stop + reach)
            origin = window[0] * BLOCK_CELLS
            shown = blocks(wanted[0] + margin - origin, wanted[1] - margin - origin)
            yield [window, (start - origin, stop - start), shown]

    return [
        Tile(
            *(
                Rect(x, y, width, height)
                for (x, width), (y, height) in zip(across, down, strict=True)
            )
        )
        for down in runs(region.y + red[1], region.height)
        for across in runs(region.x + red[0], region.width)
    ]


def covered_blocks(tiles: list[Tile]) -> Rect:
    first, last = tiles[0].window, tiles[-1].window
    width, height = last.x + last.width - first.x, last.y + last.height - first.y
    return Rect(first.x, first.y, width, height)
