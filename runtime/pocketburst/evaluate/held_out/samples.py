"""A frame that the merge does not see: its samples, where they lie, and which of them count."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Floats, Frame, Rect
from pocketburst.evaluate.metrics import Mask
from pocketburst.files.threads import Mapper
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    PLACEMENT_OFFSET_X,
    PLACEMENT_OFFSET_Y,
    SAMPLE_UNIT,
)
from pocketburst.kernels.library import run
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.records import red_site

SITES = ((0, 0), (1, 0), (0, 1), (1, 1))  # x and y of R, G, G, B in a cell; the sum is the colour.
BORDER = 8  # Sensor pixels at the reference's edges that do not count.
NEAR_WHITE = 0.9  # From here on, samples may have clipped and a photo's colours are faded.
MARGIN = 3  # Cells that are left out around what has clipped or moved.
# The two frames are compared through a Gaussian of so many cells, which hides most aliasing.
SMOOTHING = 1.5
# They may then differ by so many deviations of the noise, by what a shift of so many cells makes,
# and by such a share of the texture's amplitude.
NOISE_TOLERANCE, SHIFT_TOLERANCE, TEXTURE_TOLERANCE = 3.0, 0.3, 0.4


class HeldOut(NamedTuple):
    """Each array is (4, h, w), for the sites R, G, G, B of the reference's cells.

    Attributes:
        light: The samples at the reference's brightness, with its white at 1.
        x, y: Their centres in the reference's pixels, whose own centres are whole numbers.
        variance: Of their noise.
        valid: (h, w) the cells that count. It depends on no model.
    """

    name: str
    light: Floats
    x: Floats
    y: Floats
    variance: Floats
    valid: Mask


def _planes(mosaic: np.ndarray) -> np.ndarray:
    return np.stack([mosaic[y::2, x::2] for x, y in SITES])


def _blurred(planes: Floats, sigma: float) -> Floats:
    return np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])


def _grown(cells: Mask) -> Mask:
    return cv2.dilate(cells.astype(np.uint8), np.ones((2 * MARGIN + 1,) * 2, np.uint8)) > 0


def _pedestal(noise: Buffer) -> float:
    """The light that `gather` adds to a sample before it takes the root."""
    black = Buffer.empty((1, 1, 1), dtype=np.uint16)
    run("encode_samples", Buffer.of([[[0]]]), Buffer.of([[[1]]]), noise, black)
    return (black.array.item() / SAMPLE_UNIT) ** 2


def _has_moved(reference: Floats, light: Floats, variance: Floats) -> Mask:
    """Where two aligned frames differ by more than noise and aliasing explain.

    Args:
        variance: Of the noise in their difference.
    """
    smooth = _blurred(reference, SMOOTHING)
    allowed = NOISE_TOLERANCE**2 * variance / (4 * np.pi * SMOOTHING**2)
    allowed += SHIFT_TOLERANCE**2 * sum(slope**2 for slope in np.gradient(smooth, axis=(1, 2)))
    texture = _blurred((reference - smooth) ** 2 - variance / 2, SMOOTHING).clip(min=0)
    allowed += TEXTURE_TOLERANCE**2 * texture
    return ((_blurred(light, SMOOTHING) - smooth) ** 2 / allowed).mean(0) > 1


def _offsets(placement: Floats, motion: Floats) -> Floats:
    """(2, h, w) cells from each cell to its samples, from both of these (2, rows, columns).

    The merge takes one motion for a whole block. Here it varies smoothly between their centres.
    """
    smooth = [
        cv2.resize(np.ascontiguousarray(one), None, fx=BLOCK_CELLS, fy=BLOCK_CELLS)
        for one in motion
    ]
    return (placement + motion).repeat(BLOCK_CELLS, 1).repeat(BLOCK_CELLS, 2) - np.stack(smooth)


def held_out_frames(frames: Sequence[Frame], count: int, mapper: Mapper = map) -> Iterator[HeldOut]:
    """The `count` Bayer frames that follow the reference, which comes first.

    Their motion, brightness and noise are measured as a merge of all the frames measures them.
    """
    height, width = frames[0].mosaic.shape
    rows, columns = height // BLOCK_PIXELS, width // BLOCK_PIXELS
    burst = prepare(frames, mapper=mapper)
    window = burst.window(Rect(0, 0, columns, rows))
    codes = window.samples.array[:, BLOCK_PIXELS:-BLOCK_PIXELS, BLOCK_PIXELS:-BLOCK_PIXELS]
    shot, read = window.noise.array[:, [x + y for x, y in SITES], None, None]
    pedestal = _pedestal(window.noise)

    def light_of(index: int) -> Floats:
        return (_planes(codes[index]) / np.float32(SAMPLE_UNIT)) ** 2 - pedestal

    cell_y, cell_x = np.indices((rows * BLOCK_CELLS, columns * BLOCK_CELLS), np.float32)
    site_x, site_y = (np.array(SITES) - red_site(frames[0])).T[..., None, None].astype(np.float32)
    first = light_of(0)
    for index in range(1, count + 1):
        across, down = _offsets(
            window.placement.array[index, [PLACEMENT_OFFSET_X, PLACEMENT_OFFSET_Y], 1:-1, 1:-1],
            burst.motion.array[index, :2, :rows, :columns],
        )
        at = cell_x + across, cell_y + down
        x, y = 2 * at[0] + site_x, 2 * at[1] + site_y
        reference = np.stack(
            [cv2.remap(one, *at, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE) for one in first]
        )
        light, weight = light_of(index), float(window.weights.array[index])
        # The level is the reference's, so that a sample's own noise does not set its weight.
        own = shot * _blurred(reference, 1).clip(min=0) + read
        variance = own / np.float32(weight or 1)
        is_lost = (_planes(codes[index]) == 0) | (np.maximum(light, reference) > NEAR_WHITE)
        is_inside = (np.minimum(x, width - 1 - x) >= BORDER) & (
            np.minimum(y, height - 1 - y) >= BORDER
        )
        is_wrong = is_lost.any(0) | _has_moved(reference, light, own + variance) | (weight == 0)
        yield HeldOut(
            frames[index].name, light, x, y, variance, is_inside.all(0) & ~_grown(is_wrong)
        )
