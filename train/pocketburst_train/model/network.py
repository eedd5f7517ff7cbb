"""The convolutional network: the only part that is quantized."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import BLOCK, SCALES, STATE_RADIUS
from pocketburst_train.model.light_merge import LightMerge
from pocketburst_train.model.merge import Merge, feature_count

MAX_ZOOM = 2 * max(SCALES)  # Output pixels across a cell.
MAX_WIDTH, MAX_BLOCKS, MAX_GRID = 512, 32, 8


@dataclass(frozen=True)
class NetworkConfig:
    width: int = 48
    blocks: int = 4
    grid: int = 4
    light: bool = False

    def __post_init__(self) -> None:
        if not (1 <= self.width <= MAX_WIDTH and 1 <= self.blocks <= MAX_BLOCKS):
            raise PocketburstError(
                f"a network has a width of 1 to {MAX_WIDTH} and 1 to {MAX_BLOCKS} blocks, "
                f"got {self.width} and {self.blocks}"
            )
        if not 1 <= self.grid <= MAX_GRID:
            raise PocketburstError(f"grid must be 1 to {MAX_GRID}, got {self.grid}")

    @property
    def merge(self) -> type[Merge]:
        return LightMerge if self.light else Merge

    @property
    def radius(self) -> int:
        """Cells that an output looks around itself."""
        return self.blocks

    @property
    def halo(self) -> int:
        """Cells that make a tile equal to that part of a whole; two halos are whole blocks."""
        step = BLOCK // 2
        return -(-(self.merge.radius + self.radius + STATE_RADIUS) // step) * step


def at_scale(rows: Tensor, scale: int) -> Tensor:
    """Averages a leading axis of 8 x 8 x 3 pixels (y, x, colour) down to those of a scale."""
    zoom = 2 * scale
    boxes = rows.reshape(zoom, MAX_ZOOM // zoom, zoom, MAX_ZOOM // zoom, 3, -1).mean((1, 3))
    return boxes.reshape(3 * zoom * zoom, *rows.shape[1:])


class Block(nn.Module):
    def __init__(self, width: int, inner: int, radius: int, padded: bool) -> None:
        super().__init__()
        self.lost = 0 if padded else radius
        self.look = nn.Conv2d(width, inner, 2 * radius + 1, padding=radius - self.lost)
        self.mix = nn.Conv2d(inner, width, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        change = self.mix(self.look(hidden).relu())
        lost = self.lost
        return change + (hidden[:, :, lost:-lost, lost:-lost] if lost else hidden)


class Network(nn.Module):
    """Features of the merge -> the detail that the base lacks, in units of the spread."""

    def __init__(
        self, config: NetworkConfig, scale: int = max(SCALES), padded: bool = True
    ) -> None:
        """If not `padded`, the output is smaller than the input by the config's halo."""
        super().__init__()
        self.config = config
        self.spare = 0 if padded else config.halo - config.radius
        width = config.width
        self.stem = nn.Conv2d(feature_count(config.grid), width, 2, stride=2)
        self.body = nn.Sequential(
            Block(width, 2 * width, 0, padded),
            *(Block(width, width, 1, padded) for _ in range(config.blocks)),
        )
        self.neck = nn.Conv2d(width, 2 * width, 1)
        self.head = nn.Conv2d(2 * width, 12 * scale**2, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(N, blocks, C, 256) -> (N, width, H, H) before the body and after it."""
        count, across = len(features), round(features.shape[1] ** 0.5)
        # Blocks become an image after the stem, where there is least to move.
        squares = features.reshape(-1, features.shape[2], 2 * BLOCK, 2 * BLOCK)
        cells = self.stem(squares).permute(0, 2, 3, 1)
        cells = cells.reshape(count * across, across, BLOCK, -1).permute(0, 2, 1, 3)
        hidden = cells.reshape(count, across * BLOCK, across * BLOCK, -1).permute(0, 3, 1, 2)
        if spare := self.spare:
            hidden = hidden[:, :, spare:-spare, spare:-spare]
        return hidden, self.body(hidden)

    def decode(self, hidden: Tensor) -> Tensor:
        """The body's output -> (N, H, H, zoom * zoom * 3)."""
        return self.head(self.neck(hidden).relu()).permute(0, 2, 3, 1)

    def forward(self, features: Tensor) -> Tensor:
        """(N, blocks, C, 256) -> (N, H, H, zoom * zoom * 3); less the halo if not padded."""
        return self.decode(self.encode(features)[1])

    @torch.no_grad()
    def widened(self, width: int) -> "Network":
        """A wider network that gives the same result, since no old channel reads a new one yet."""
        wide = Network(replace(self.config, width=width))
        for old, new in zip(self.parameters(), wide.parameters(), strict=True):
            new[: len(old)] = 0
            new[tuple(slice(size) for size in old.shape)] = old
        return wide

    def for_tiles(self, scale: int) -> "Network":
        """A copy for tiles with a halo, with its head averaged down to a scale."""
        network = Network(self.config, scale, padded=False)
        with torch.no_grad():
            head = {f"head.{k}": at_scale(v, scale) for k, v in self.head.state_dict().items()}
        network.load_state_dict(self.state_dict() | head)
        return network.eval()
