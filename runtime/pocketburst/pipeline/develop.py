"""Camera RGB to output codes, from the network's detail or from light that is already merged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Frame, Rect
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run
from pocketburst.photo.rendering import Color
from pocketburst.pipeline import records
from pocketburst.pipeline.merge import Merged
from pocketburst.pipeline.prepare import AlignedBurst
from pocketburst.pipeline.refine import Detail
from pocketburst.pipeline.spans import stage


@stage("develop")
def develop_tile(
    burst: AlignedBurst,
    merged: Merged,
    detail: Detail,
    cells: Rect,
    first_cell: tuple[int, int],
    scale: int,
    color: Color,
    exposure: float,
) -> NDArray[Any]:
    """(height, width, 3) codes for some cells of a window that starts at a cell of the sensor."""
    (x, y, width, height), zoom = cells, 2 * scale
    dtype, depth = (np.uint8, "u8") if color == "srgb" else (np.uint16, "u16")
    pixels = Buffer.empty((height, zoom, width, 3 * zoom), y, 0, x, 0, dtype=dtype)
    tensors = [
        buffer
        for array, port in (detail.base, detail.change)
        for buffer in (Buffer(array.reshape(height, width, 3, -1), y, x, 0, 0), records.port(port))
    ]
    known = merged.maps, burst.noise, burst.calibration, burst.shading
    settings = *first_cell, exposure, color == "linear"
    name = f"develop_{records.suffix(detail.base.port)}_{depth}"
    run(name, *tensors, detail.strength, *known, *settings, pixels)
    return pixels.array.reshape(height * zoom, width * zoom, 3)


def encode_light(
    light: Floats, xs: Floats, ys: Floats, frame: Frame, is_linear: bool, exposure: float = 0.0
) -> Floats:
    """(H, W, 3) camera RGB with white at 1, at sensor positions (W,) and (H,) -> codes in [0, 1]."""
    inputs = *map(Buffer.of, (light, xs, ys)), records.calibrations([frame])[0]
    codes = Buffer.empty(light.shape)
    return run("encode_light", *inputs, records.shading(frame), exposure, is_linear, codes).array
