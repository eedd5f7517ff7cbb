"""The square root of light, in which the merges work, and the sensor's noise there.

The network's errors grow with local contrast. In linear light they would show as a dotted halo on
the dark side of every bright edge.
"""

import torch
from torch import Tensor

MIN_PEDESTAL = 0.003
# Roots of light are taken times this, so that fp16 holds the squares of both noise and contrast.
GAIN = 32.0
MIN_VARIANCE = 2**-12  # In those units: the shot noise of a well of a million electrons.
NOISE_GAIN = 4096.0  # Lifts a sensor's variances out of fp16's subnormal numbers.


class Roots:
    """
    Attributes:
        lift: (N, 1, 1, 1) light added before the root, to keep noise above 0.
    """

    def __init__(self, noise: Tensor, colours: Tensor) -> None:
        """From (N, 2, 3) shot and read variances, and (3, 256) masks of a block's R, G and B."""
        lift = MIN_PEDESTAL + 2.0 * noise[:, 0, 1] + 3.0 * noise[:, 1, 1].sqrt()
        self.lift = lift.view(-1, 1, 1, 1)
        shot, read = ((noise[:, None] * NOISE_GAIN) @ colours).split(1, 2)
        self.bright, self.dark = (x * (GAIN**2 / 4 / NOISE_GAIN) for x in (shot, read / self.lift))
        self.black = self.lift * GAIN**2

    def of(self, light: Tensor) -> Tensor:
        return (light + self.lift).relu().sqrt() * GAIN

    def variance(self, root: Tensor) -> Tensor:
        """Of the noise in the reference's (N, blocks, 1, 256) roots."""
        darkness = self.black / torch.maximum(root * root, self.black)
        return (self.bright + (self.dark - self.bright) * darkness).clamp(min=MIN_VARIANCE)
