"""How a frame's camera RGB becomes sRGB."""

from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.photo.rendering import Color


class Recipe(NamedTuple):
    """Multiply by `balance`, clip at 1, apply `matrix`, encode, and multiply by `peak`.

    Attributes:
        balance: (3,) none below 1, so that a sensor clipped in every colour is clipped to white.
        matrix: (3, 3) balanced camera RGB to linear sRGB, with the exposure's gain.
    """

    balance: Floats
    matrix: Floats
    peak: int


def srgb_recipe(frame: Frame, color: Color, exposure: float) -> Recipe:
    """`exposure` is in stops, on top of the camera's own."""
    matrix = frame.camera_to_srgb * 2 ** (frame.baseline_exposure + exposure)
    return Recipe(frame.neutral.max() / frame.neutral, matrix, 255 if color == "srgb" else 65535)


def encode_srgb(light: Floats) -> Floats:
    """Linear sRGB -> codes in [0, 1], for pictures that do not pass through a bundle."""
    light = light.clip(0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
