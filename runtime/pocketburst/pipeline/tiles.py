"""Cuts a region of the sensor into tiles. Their cells start on red, as windows do."""

from typing import NamedTuple

from pocketburst.burst.frame import Rect
from pocketburst.kernels.layout import BLOCK
from pocketburst.pipeline.refine import Network


class Tile(NamedTuple):
    """
    Attributes:
        window: The blocks of the sensor that it reads.
        cells: What the network gives, in the window's coordinates.
    """

    window: Rect
    cells: Rect

    @property
    def first_cell(self) -> tuple[int, int]:
        """The cell of the sensor at which the window starts."""
        return self.window.x * BLOCK, self.window.y * BLOCK


def plan_tiles(region: Rect, red: tuple[int, int], network: Network) -> list[Tile]:
    """Tiles, row by row, that cover some sensor pixels even without the sampler's margin.

    Args:
        red: The place of red among the sensor's top-left 2x2 pixels.
    """
    side, reach, margin = network.bundle.tile, network.reach, network.sampler.margin

    def runs(first: int, length: int) -> list[tuple[int, int, int, int]]:
        """The window's first block and count of blocks, then the tile's first cell and count."""
        low, high = first // 2 - margin, (first + length - 1) // 2 + 1 + margin
        found = []
        # A window that starts with the tile's reach wastes the least.
        for start in range(
            (low - reach) // BLOCK * BLOCK + reach, high - 2 * margin, side - 2 * margin
        ):
            stop = start + side
            if network.bundle.flexible:
                start, stop = max(start, low), min(stop, high)
            block = (start - reach) // BLOCK
            found.append(
                (block, -(-(stop + reach) // BLOCK) - block, start - block * BLOCK, stop - start)
            )
        return found

    return [
        Tile(Rect(column, row, columns, rows), Rect(x, y, width, height))
        for row, rows, y, height in runs(region.y + red[1], region.height)
        for column, columns, x, width in runs(region.x + red[0], region.width)
    ]


def covered_blocks(tiles: list[Tile]) -> Rect:
    first, last = tiles[0].window, tiles[-1].window
    width, height = last.x + last.width - first.x, last.y + last.height - first.y
    return Rect(first.x, first.y, width, height)
