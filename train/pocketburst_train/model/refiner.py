"""The student: one step of BSRD's reverse process, small enough for a phone.

It sees the noisy picture only as its *state*: the grey part of its difference from the base's
picture, at 4x4 points in each cell. The finest detail and all colour follow from that and from the
base's features.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.kernels.layout import NOISY_CHANNELS, STATE, STATE_RADIUS
from pocketburst_train.model.network import (
    MAX_BLOCKS,
    MAX_WIDTH,
    MAX_ZOOM,
    Block,
    Network,
    NetworkConfig,
    at_scale,
    check_kernel,
    trimmed,
)

PIXELS = 3 * MAX_ZOOM**2
# The noise at level 0, in contrasts, which is the teacher's step 98 on the sigmoid schedule, and
# the share of it that is left at each next level.
FIRST_SIGMA, FALL = 1.6, 0.7
RESIDUAL_SD = 0.5  # Of the truth about the base's picture, in contrasts.
TEXTURE = 0.35  # The share of a sample's departure from the base that the refiner shows.
_AVERAGED = PIXELS // STATE


def to_state(rows: Tensor) -> Tensor:
    """Averages a leading axis of 3 x 8 x 8 pixels down to the state's 4 x 4 grey ones."""
    return at_scale(rows, 2).unflatten(0, (3, STATE)).mean(0)


def state_of(pixels: Tensor) -> Tensor:
    """(N, H, H, 192) -> (N, H, H, 16)."""
    return pixels @ to_state(torch.eye(PIXELS, device=pixels.device)).T


def noise_of(pixels: Tensor) -> Tensor:
    """(N, H, H, 192) unit noise -> the (N, H, H, 16) unit noise that the state gets of it."""
    return state_of(pixels) * _AVERAGED**0.5


@dataclass(frozen=True)
class RefinerConfig:
    """
    Attributes:
        width, bands, blocks: Its channels, its filters of the noise, and its 1x1 residual blocks.
        kernel: Of its one block that sees 3x3 cells. See `Block`.
        expansion: The head reads so many channels for each of `width`.
    """

    width: int = 48
    bands: int = 32
    blocks: int = 1
    kernel: int = 3
    expansion: int = 2

    def __post_init__(self) -> None:
        widths = 1 <= min(self.width, self.bands) <= max(self.width, self.bands) <= MAX_WIDTH
        if not (widths and 0 <= self.blocks <= MAX_BLOCKS):
            raise PocketburstError(
                f"a refiner has a width and bands of 1 to {MAX_WIDTH} and up to {MAX_BLOCKS} "
                f"blocks, got {self.width}, {self.bands} and {self.blocks}"
            )
        check_kernel(self.kernel)
        if self.expansion not in (1, 2):
            raise PocketburstError(f"expansion must be 1 or 2, got {self.expansion}")


def noised(state: Tensor, noise: Tensor, level: int) -> Tensor:
    """What a step reads of the one before. In a host, a kernel does this.

    Args:
        state: (N, H, W, 16) the last step's result in contrasts.
        noise: (N, H + 2, W + 2, 16) unit noise.
        level: Of the noise, from 0 for the highest.

    Returns:
        (N, H + 2, W + 2, 17) the noisy state at about unit variance, and the level.
    """
    state, sigma = F.pad(state, (0, 0, *[STATE_RADIUS] * 4)), FIRST_SIGMA * FALL**level
    gain = (sigma**2 + _AVERAGED * RESIDUAL_SD**2 / 4) ** -0.5
    return F.pad((state * _AVERAGED**0.5 + noise * sigma) * gain, (0, 1), value=level)


class Sft(nn.Module):
    """Scales filtered noise by the features. Their shift is the rest of the refiner."""

    def __init__(self, channels: int, width: int, bands: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(channels, bands, 2 * STATE_RADIUS + 1)
        self.gains = nn.Conv2d(width, bands, 1)
        nn.init.constant_(self.gains.bias, 0.5)  # type: ignore[arg-type]

    def forward(self, noisy: Tensor, hidden: Tensor) -> Tensor:
        return self.filters(noisy) * self.gains(hidden)


class Sum(nn.Module):
    """A 1x1 convolution of two maps, which need not share a range as a concatenation would."""

    def __init__(self, first: int, second: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(first, outputs, 1), nn.Conv2d(second, outputs, 1)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.first(first) + self.second(second)


class Refiner(nn.Module):
    def __init__(
        self, config: RefinerConfig, features: int, outputs: int = PIXELS, noisy: int = STATE + 1
    ) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.stem = Sum(features, features, width)
        self.look = Block(width, width, config.kernel, padded=False)
        self.sft = Sft(noisy, width, config.bands)
        self.join = Sum(width, config.bands, width)
        self.body = nn.Sequential(*(Block(width, 2 * width, 1, True) for _ in range(config.blocks)))
        self.neck = nn.Conv2d(width, config.expansion * width, 1)
        self.head = Sum(config.expansion * width, config.bands, outputs)
        self.log_price = nn.Parameter(torch.zeros(()))  # Of fidelity; only training reads it.
        with torch.no_grad():
            for name, parameter in self.head.named_parameters():
                parameter.mul_({"first.weight": 0.02, "second.weight": 0.3}.get(name, 0))

    @torch.no_grad()
    def widened(self, features: int) -> "Refiner":
        """A copy for a base with more channels, which does not read the new ones yet."""
        wide, weights = Refiner(self.config, features), self.state_dict()
        for name in ("stem.first.weight", "stem.second.weight"):
            weights[name] = F.pad(weights[name], (0, 0, 0, 0, 0, features - weights[name].shape[1]))
        wide.load_state_dict(weights)
        return wide

    def maps(self, early: Tensor, late: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """What the head reads, one cell smaller all round than the inputs.

        Args:
            early, late: (N, C, H, W) from `Network.encode`.
            noisy: (N, H, W, channels) from `noised`.
        """
        hidden = self.look(self.stem(early, late))
        texture = self.sft(noisy.permute(0, 3, 1, 2), hidden)
        return self.neck(self.body(self.join(hidden, texture))).relu(), texture

    def forward(self, *inputs: Tensor) -> Tensor:
        """The inputs of `maps` -> (N, H - 2, W - 2, 192) to add to the base's detail."""
        return self.head(*self.maps(*inputs)).permute(0, 2, 3, 1)


class RefinedNetwork(Network):
    """The base network and one step of the refiner, for tiles with a halo."""

    input_names = ("features", "noisy")
    output_names = ("detail", "change", "state")

    def __init__(self, config: NetworkConfig, refiner: RefinerConfig, scale: int) -> None:
        super().__init__(config, scale, padded=False)
        self.halo += STATE_RADIUS
        self.refiner = Refiner(refiner, config.width, 12 * scale**2, NOISY_CHANNELS)
        self.state: nn.Module = Sum(refiner.expansion * refiner.width, refiner.bands, STATE)
        if scale == 2:  # There the state is just the change in grey, which is quicker than a head.
            self.state = nn.Conv2d(3 * STATE, STATE, 1, bias=False)

    @classmethod
    @torch.no_grad()
    def of(cls, network: Network, refiner: Refiner, scale: int) -> "RefinedNetwork":
        """A copy of both, with their heads averaged down to a scale."""
        both = cls(network.config, refiner.config, scale)
        weights = network.for_tiles(scale).state_dict() | refiner.state_dict(prefix="refiner.")
        zeros = (0, 0, 0, 0, 0, NOISY_CHANNELS - STATE - 1)
        weights["refiner.sft.filters.weight"] = F.pad(refiner.sft.filters.weight, zeros)
        for name, rows in refiner.head.state_dict().items():
            weights[f"refiner.head.{name}"] = at_scale(rows, scale)
            if scale != 2:
                weights[f"state.{name}"] = to_state(rows) / TEXTURE
        if scale == 2:
            grey = torch.eye(STATE).repeat(1, 3) / 3
            weights["state.weight"] = grey[..., None, None] / TEXTURE
        both.load_state_dict(weights)
        return both.eval()

    def input_shapes(self, height: int, width: int) -> list[tuple[int, ...]]:
        noisy = 1, height + 2 * STATE_RADIUS, width + 2 * STATE_RADIUS, NOISY_CHANNELS
        return [*super().input_shapes(height, width), noisy]

    def forward(  # type: ignore[override]
        self, features: Tensor, noisy: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """
        Args:
            features: (N, H + 2 halo, W + 2 halo, C).
            noisy: (N, H + 2, W + 2, 20) from `noised`, followed by zeros.

        Returns:
            The base's (N, H, W, 3 * zoom * zoom) detail, the refiner's change to it, and the
            (N, H, W, 16) state for the next step.
        """
        early, late = self.encode(features)
        maps = self.refiner.maps(trimmed(early, self.config.blocks), late, noisy)
        change = self.refiner.head(*maps)
        state = self.state(*maps) if isinstance(self.state, Sum) else self.state(change)
        detail = self.decode(trimmed(late, STATE_RADIUS))
        return detail, change.permute(0, 2, 3, 1), state.permute(0, 2, 3, 1)
