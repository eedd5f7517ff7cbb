"""The pictures that tiles are pasted into, and the photo that they make."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame
from pocketburst.files.photo import Photo
from pocketburst.photo.rendering import Color, Contribution
from pocketburst.photo.view import View
from pocketburst.pipeline.develop import Developer

Layer = Color | Literal["frames used"]


class Canvases:
    """One for each colour of a RAW burst's photo, and perhaps one for the frames used.

    Attributes:
        region: The sensor pixels that tiles must cover.
    """

    def __init__(self, view: View, colors: Sequence[Color], frames_used: bool = False) -> None:
        self.view, self.region, self.colors = view, view.region, colors
        self.layers: dict[Layer, NDArray[Any]] = {
            color: view.blank(np.uint8 if color == "srgb" else np.uint16, 3) for color in colors
        }
        if frames_used:
            self.layers["frames used"] = view.blank(np.uint8)

    def paste(self, layer: Layer, tile: NDArray[Any], x: int, y: int) -> None:
        """An enlarged tile whose corner is at sensor (x, y)."""
        self.view.paste(self.layers[layer], tile, x, y)

    def photo(
        self, reference: Frame, developer: Developer, shares: tuple[Contribution, ...]
    ) -> Photo:
        """The first colour's, with the others in `also`."""
        first, *others = (
            Photo(
                self.layers[color],
                color,
                reference,
                self.layers.get("frames used"),
                headroom=developer.headroom(color),
                contributions=shares,
            )
            for color in self.colors
        )
        return replace(first, also={other.color: other for other in others})
