"""The base network, from the merge's features to the detail of the enlarged picture."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import SCALES
from pocketburst.kernels.layout import GROUP_FEATURES, GROUP_POINTS

MAX_ZOOM = 2 * max(SCALES)  # Output pixels across a cell.
MAX_WIDTH, MAX_BLOCKS, MAX_GRID = 512, 32, 8


def check_kernel(kernel: int) -> None:
    if kernel not in (2, 3):
        raise PocketburstError(f"kernel must be 2 or 3, got {kernel}")


@dataclass(frozen=True)
class NetworkConfig:
    """
    Attributes:
        width, blocks: The network's channels, and its blocks that each see 3x3 cells.
        grid: The merge splats samples onto this many points across a cell.
        coarse_blurs: How often the merge blurs the frames' mean for its coarse-band feature.
        kernel: The side of those blocks' first convolution. See `Block`.
    """

    width: int = 48
    blocks: int = 4
    grid: int = 4
    coarse_blurs: int = 3
    kernel: int = 3

    def __post_init__(self) -> None:
        if not (1 <= self.width <= MAX_WIDTH and 1 <= self.blocks <= MAX_BLOCKS):
            raise PocketburstError(
                f"a network has a width of 1 to {MAX_WIDTH} and 1 to {MAX_BLOCKS} blocks, "
                f"got {self.width} and {self.blocks}"
            )
        if not 1 <= self.grid <= MAX_GRID:
            raise PocketburstError(f"grid must be 1 to {MAX_GRID}, got {self.grid}")
        if self.coarse_blurs not in (2, 3):
            raise PocketburstError(f"coarse_blurs must be 2 or 3, got {self.coarse_blurs}")
        check_kernel(self.kernel)

    @property
    def groups(self) -> int:
        return -(-(self.grid**2) // GROUP_POINTS)

    @property
    def features(self) -> int:
        """Channels that the merge gives for each cell."""
        return GROUP_FEATURES * self.groups


def at_scale(rows: Tensor, scale: int) -> Tensor:
    """Averages a leading axis of 3 x 8 x 8 pixels (colour, y, x) down to those of a scale."""
    zoom = 2 * scale
    boxes = rows.reshape(3, zoom, MAX_ZOOM // zoom, zoom, MAX_ZOOM // zoom, -1).mean((2, 4))
    return boxes.reshape(3 * zoom * zoom, *rows.shape[1:])


def trimmed(maps: Tensor, cells: int) -> Tensor:
    """(N, C, H, W) less so many cells at each side."""
    return maps[:, :, cells:-cells, cells:-cells] if cells else maps


class Block(nn.Module):
    """A residual block of two convolutions: both 1x1, both 2x2, or a 3x3 and a 1x1.

    The last two see as far, but the pair of 2x2 takes a fifth fewer MACs.
    """

    def __init__(self, width: int, inner: int, kernel: int, padded: bool) -> None:
        super().__init__()
        radius = kernel // 2
        self.lost = 0 if padded else radius
        self.look = nn.Conv2d(width, inner, kernel, padding=radius - self.lost)
        self.mix = nn.Conv2d(inner, width, 2 * radius + 2 - kernel)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.mix(self.look(hidden).relu()) + trimmed(hidden, self.lost)


class Network(nn.Module):
    """Features of the merge -> the detail that the blurred mosaic lacks, in units of the contrast.

    Attributes:
        halo: Cells at each side by which the features are larger than the output.
    """

    input_names: ClassVar[tuple[str, ...]] = ("features",)
    output_names: ClassVar[tuple[str, ...]] = ("detail",)

    def __init__(
        self, config: NetworkConfig, scale: int = max(SCALES), padded: bool = True
    ) -> None:
        super().__init__()
        self.config = config
        self.halo = 0 if padded else config.blocks
        width = config.width
        self.stem = nn.Conv2d(config.features, width, 1)
        self.body = nn.Sequential(
            Block(width, 2 * width, 1, padded),
            *(Block(width, width, config.kernel, padded) for _ in range(config.blocks)),
        )
        self.neck = nn.Conv2d(width, 2 * width, 1)
        self.head = nn.Conv2d(2 * width, 12 * scale**2, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(N, H, W, C) features -> (N, width, H, W) before the body and after it."""
        hidden = self.stem(features.permute(0, 3, 1, 2))
        return hidden, self.body(hidden)

    def decode(self, hidden: Tensor) -> Tensor:
        """The body's output -> (N, H, W, 3 * zoom * zoom), by colour, row and column."""
        return self.head(self.neck(hidden).relu()).permute(0, 2, 3, 1)

    def forward(self, features: Tensor) -> Tensor:
        """(N, H, W, C) features -> the (N, H, W, 3 * zoom * zoom) detail, less the halo."""
        return self.decode(self.encode(features)[1])

    def input_shapes(self, height: int, width: int) -> list[tuple[int, ...]]:
        """Of one call whose output has so many cells."""
        return [(1, height + 2 * self.halo, width + 2 * self.halo, self.config.features)]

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
