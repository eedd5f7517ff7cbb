"""Clean lines and edges, which photos hold too few of to teach a network to keep them clean."""

import numpy as np
import torch
from torch import Tensor

from pocketburst.simulate.camera import log_uniform
from pocketburst_train.data.capture import tensor
from pocketburst_train.data.photos import Photos

LAYERS = 2
PERIODS = (7, 80)  # In truth pixels. A single frame shows those under 16 in false colours.


class Drawings(Photos):
    """Stands in for photos. Its crops are flat, with sets of straight or curved stripes."""

    def __init__(self, like: Photos) -> None:
        self.side, self.device, self.sensor = like.side, like.device, like.sensor

    def crops(self, rng: np.random.Generator, count: int) -> Tensor:
        line = torch.arange(self.side, device=self.device) - self.side / 2

        def draw(low: float, high: float, channels: int = 1) -> Tensor:
            return tensor(rng.uniform(low, high, (count, channels, 1, 1)), line)

        def draw_log(low: float, high: float) -> Tensor:
            return tensor(log_uniform(rng, low, high, (count, 1, 1, 1)), line)

        def colour() -> Tensor:
            return draw(0.1, 0.9) + draw(-0.4, 0.4, 3) * draw(0, 1) ** 2

        picture = colour()
        for layer in range(LAYERS):
            radius, angle = draw_log(60, 5000), draw(0, 2 * np.pi)
            distance = (line - radius * angle.cos()).hypot(line[:, None] - radius * angle.sin())
            period = draw_log(*PERIODS) * 4**layer
            inside = period * draw_log(0.04, 0.3) - (distance % period - period / 2).abs()
            picture = picture + (colour() - picture) * (inside / draw_log(0.25, 0.8)).sigmoid()
        return (255 * picture).round_().clip_(0, 255).byte()
