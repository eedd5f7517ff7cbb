"""Camera RGB to output codes, from the network's detail or from light that is already merged."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Rect
from pocketburst.errors import PocketburstError
from pocketburst.kernels import layout
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run
from pocketburst.photo.rendering import Color, Look
from pocketburst.pipeline import records
from pocketburst.pipeline.prepare import AlignedBurst
from pocketburst.pipeline.refine import Detail
from pocketburst.pipeline.spans import stage

MAX_STOPS = 10
CAMERA_COLORS = {"linear": layout.COLOR_LINEAR, "scene": layout.COLOR_SCENE}
LOOKS = {"natural": layout.COLOR_NATURAL, "neutral": layout.COLOR_NEUTRAL}


@dataclass(frozen=True)
class Finish:
    """The colours in which a photo is wanted. See `enhance`."""

    colors: tuple[Color, ...]
    look: Look
    exposure: float

    def __post_init__(self) -> None:
        for name, values, kind in (("color", self.colors, Color), ("look", [self.look], Look)):
            if wrong := [value for value in values if value not in get_args(kind)]:
                known = ", ".join(get_args(kind))
                raise PocketburstError(f"{name} must be one of {known}, got {wrong[0]!r}")
        if not abs(self.exposure) <= MAX_STOPS:
            raise PocketburstError(
                f"exposure must be within {MAX_STOPS} stops, got {self.exposure}"
            )
        if self.exposure and set(self.colors) <= CAMERA_COLORS.keys():
            raise PocketburstError(
                "exposure applies to sRGB output; linear output keeps the sensor's"
            )
        if "hdr" in self.colors and self.look != "natural":
            raise PocketburstError("an HDR photo needs the natural look")


class Developer:
    """Finishes parts of one burst's photo; any number of threads may call it."""

    def __init__(self, burst: AlignedBurst, finish: Finish) -> None:
        self.burst, self.finish = burst, finish
        shape = layout.LOOK_POINTS, layout.LOOK_POINTS, layout.LOOK_FIELDS
        grid = Buffer(np.zeros(shape, np.float32))
        if "scene" in finish.colors or (
            finish.look == "natural" and {*finish.colors} != {"linear"}
        ):
            light = burst.light
            known = light.views, burst.calibrations, burst.shading, light.exposures
            with stage("look"):
                run("plan_look", *known, burst.highlights, burst.levels, grid)
        self.colour = burst.calibration, burst.shading, burst.levels, grid

    def headroom(self, color: Color) -> float:
        """Stops over the photo's white that a colour's largest code stands for."""
        stops = {
            "scene": self.burst.levels.array[layout.LEVEL_HEADROOM],
            "hdr": layout.HDR_HEADROOM,
        }
        return float(stops.get(color, 0))

    def settings(self, color: Color) -> tuple[float, int]:
        mode = (CAMERA_COLORS | {"hdr": layout.COLOR_HDR}).get(color, LOOKS[self.finish.look])
        return self.finish.exposure, mode

    def tints(self, maps: Buffer, cells: Rect, first_cell: tuple[int, int]) -> Buffer:
        """What removes colour mottle from some cells of a window that has the burst's `margin`."""
        shape = cells.height, cells.width, layout.TINT_FIELDS
        tints = Buffer(np.zeros(shape, np.float32), cells.y, cells.x, 0)
        if self.burst.margin:
            known = maps, self.burst.calibration, self.burst.noise, self.burst.levels
            with stage("mottle"):
                run("remove_mottle", *known, *first_cell, tints)
        return tints

    @stage("develop")
    def tile(
        self,
        maps: Buffer,
        tints: Buffer,
        detail: Detail,
        cells: Rect,
        first_cell: tuple[int, int],
        color: Color,
    ) -> NDArray[Any]:
        """(height, width, 3) codes for some cells of a window, which starts at `first_cell`."""
        (x, y, width, height), zoom = cells, 2 * detail.scale
        dtype, depth = (np.uint8, "u8") if color == "srgb" else (np.uint16, "u16")
        pixels = Buffer.empty((height, zoom, width, 3 * zoom), y, 0, x, 0, dtype=dtype)
        inputs = *detail.arguments(cells), maps, tints, self.burst.noise, *self.colour, *first_cell
        name = f"develop_{records.suffix(detail.base.port)}_{depth}"
        run(name, *inputs, *self.settings(color), pixels)
        return pixels.array.reshape(height * zoom, width * zoom, 3)

    def light(self, light: Floats, xs: Floats, ys: Floats, color: Color) -> Floats:
        """(H, W, 3) camera RGB with white at 1, at sensor positions (W,) and (H,) -> [0, 1]."""
        inputs: tuple[Any, ...] = (
            *map(Buffer.of, (light, xs, ys)),
            *self.colour,
            *self.settings(color),
        )
        return run("encode_light", *inputs, Buffer.empty(light.shape)).array

    def preview(self, scene: NDArray[np.uint16], xs: Floats, ys: Floats) -> Floats:
        """Like `light`, from "scene" codes to sRGB with the natural look, whatever the finish."""
        light = scene * np.float32(2 ** self.headroom("scene") / 65535)
        calibration, _, levels, grid = self.colour
        no_shading = Buffer.of(np.ones((2, 2, 3)))  # The codes have been corrected for it.
        inputs = [*map(Buffer.of, (light, xs, ys)), calibration, no_shading, levels, grid]
        codes = Buffer.empty(light.shape)
        return run("encode_light", *inputs, 0.0, layout.COLOR_NATURAL, codes).array
