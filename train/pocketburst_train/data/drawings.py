"""Clean edges and fine regular texture, which photos hold too few of to teach a network that
neither has false colour or grain."""

import numpy as np
import torch
from torch import Tensor

from pocketburst.simulate.camera import OVERSAMPLING, log_uniform
from pocketburst_train.data.capture import tensor
from pocketburst_train.data.photos import Photos

LAYERS, PERIODS = 2, (10, 80)  # Sets of stripes, and the truth pixels between those of the first.
WAVES = 4
FREQUENCIES = (0.15, 0.8)  # Cycles per sensor pixel. A Bayer frame takes 0.5 for a colour.


class Drawings(Photos):
    """Stands in for photos. Half of its crops are stripes, and the others have a grain laid on."""

    def __init__(self, photos: Photos) -> None:
        self.photos = photos
        self.side, self.device, self.sensor = photos.side, photos.device, photos.sensor
        self.line = torch.arange(self.side, device=self.device) - self.side / 2

    def _stripes(self, rng: np.random.Generator, count: int) -> Tensor:
        """(count, 3, side, side) sRGB: flat, with sets of straight or curved stripes."""
        line = self.line

        def draw(low: float, high: float, channels: int = 1) -> Tensor:
            return tensor(rng.uniform(low, high, (count, channels, 1, 1)), line)

        def draw_log(low: float, high: float) -> Tensor:
            return tensor(log_uniform(rng, low, high, (count, 1, 1, 1)), line)

        def colour() -> Tensor:
            return draw(0.05, 0.95) + draw(-0.4, 0.4, 3) * draw(0, 1) ** 2

        picture = colour()
        for layer in range(LAYERS):
            radius, angle = draw_log(60, 5000), draw(0, 2 * np.pi)
            distance = (line - radius * angle.cos()).hypot(line[:, None] - radius * angle.sin())
            period = draw_log(*PERIODS) * 4**layer
            inside = period * draw_log(0.04, 0.3) - (distance % period - period / 2).abs()
            picture = picture + (colour() - picture) * (inside / draw_log(0.15, 0.8)).sigmoid()
        return picture

    def _grain(self, rng: np.random.Generator, count: int) -> Tensor:
        """(count, 1, side, side) about 0: waves of nearly one direction, as in wood or cloth."""
        each, shape = (count, 1, 1, 1), (count, WAVES, 1, 1)
        scatter = log_uniform(rng, 0.005, 0.3, each) * rng.normal(size=(2, *shape))
        rate = rng.uniform(*FREQUENCIES, each) * np.exp(scatter[0]) * 2 * np.pi / OVERSAMPLING
        angle = rng.uniform(0, np.pi, each) + scatter[1] / 2
        bend = rate * rng.normal(size=each) * log_uniform(rng, 0.03, 0.6, each) / self.side
        parts = rate * np.cos(angle), rate * np.sin(angle), bend, rng.uniform(0, 2 * np.pi, shape)
        across, down, bends, phase = tensor(parts, self.line)
        x, y = self.line, self.line[:, None]
        waves = (((across + bends * x) * x + phase) + (down + bends * y) * y).cos()
        return (waves * tensor(rng.random(shape) * rng.uniform(0.05, 0.3, each), x)).sum(1, True)

    def crops(self, rng: np.random.Generator, count: int) -> Tensor:
        striped = int(count / 2 + rng.random())
        grained = self.photos.crops(rng, count - striped) * (1 + self._grain(rng, count - striped))
        return torch.cat([255 * self._stripes(rng, striped), grained]).round_().clip_(0, 255).byte()
