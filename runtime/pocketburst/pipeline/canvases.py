"""The pictures that tiles are pasted into, and the photo that they make."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Frame
from pocketburst.files.photo import Photo
from pocketburst.files.preview import reduced
from pocketburst.files.threads import map_in_order
from pocketburst.photo.rendering import Color, Contribution
from pocketburst.photo.view import View
from pocketburst.pipeline.develop import Developer
from pocketburst.pipeline.spans import stage

Layer = Color | Literal["frames used"]


class Canvases:
    """One for each colour of a RAW burst's photo, and perhaps one for the frames used.

    If the frame has warps or its pixels are not square, tiles go into an uncorrected picture,
    which `photo` resamples.

    Attributes:
        region: The sensor pixels that tiles must cover.
    """

    def __init__(
        self, view: View, colors: Sequence[Color], threads: int | None, frames_used: bool = False
    ) -> None:
        self.view, self.colors, self.threads = view, colors, threads
        self.merged, self.corrector = view, None
        if view.frame.warps or view.frame.aspect != 1:
            from pocketburst.photo.warp import Corrector  # It imports OpenCV.

            self.corrector = Corrector(view)
            self.merged = self.corrector.source
        self.region = self.merged.region
        self.layers: dict[Layer, NDArray[Any]] = {
            color: self.merged.blank(np.uint8 if color == "srgb" else np.uint16, 3)
            for color in colors
        }
        if frames_used:
            self.layers["frames used"] = self.merged.blank(np.uint8)

    def paste(self, layer: Layer, tile: NDArray[Any], x: int, y: int) -> None:
        """An enlarged tile whose corner is at sensor (x, y)."""
        self.merged.paste(self.layers[layer], tile, x, y)

    def photo(
        self, reference: Frame, developer: Developer, shares: tuple[Contribution, ...]
    ) -> Photo:
        """The first colour's, with the others in `also`. It takes the canvases over."""
        layers = {layer: self.take(layer) for layer in list(self.layers)}
        photos = {
            color: Photo(
                layers[color],
                color,
                reference,
                layers.get("frames used"),
                headroom=developer.headroom(color),
                contributions=shares,
                preview=self._preview(layers[color], developer) if color == "scene" else None,
            )
            for color in self.colors
        }
        if {"srgb", "hdr"} <= photos.keys():  # Whichever is first, the JPEG gets its gain map.
            photos["srgb"] = replace(photos["srgb"], also={"hdr": photos["hdr"]})
        first, *others = photos.values()
        return replace(first, also={other.color: other for other in others})

    def take(self, layer: Layer) -> NDArray[Any]:
        """One finished picture of the view, whose canvas it takes over."""
        source = self.layers.pop(layer)
        if not self.corrector:
            return source
        canvas = self.view.blank(source.dtype, *source.shape[2:])
        paste = partial(self.corrector.paste, canvas, source, layer)
        with stage("warp"):
            list(map_in_order(paste, self.corrector.tiles, self.threads))
        return canvas

    def _preview(self, scene: NDArray[np.uint16], developer: Developer) -> NDArray[np.uint8]:
        small = reduced(scene)
        light = self.view.unturned(small)
        xs, ys = (
            start + (np.arange(count) + 0.5) * side / count - 0.5
            for start, side, count in zip(
                self.region[:2], self.region[2:], light.shape[1::-1], strict=True
            )
        )
        codes = np.empty(small.shape, np.uint8)
        self.view.unturned(codes)[:] = np.rint(255 * developer.preview(light, xs, ys))
        return codes
