"""The camera model that every method shares: warp, blur, downsample, and the mosaic.

A tile is a grid of R x Q blocks of 8x8 input pixels. Within a block each of the F frames is one
shift away from the picture, so its samples are two small matrix products of a window of it.
Pictures are (C, H, W) float32, and extend `PAD` input pixels past the blocks on every side.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pocketburst.burst.frame import Floats

BLOCK_SAMPLES = 8  # Input pixels across a block, which has one shift for each frame.
MARGIN = 2  # Each block also keeps this many samples around it, for the patches on its rim.
PAD = 6


def gaussian_rows(centres: Floats, length: int, sd: float) -> Floats:
    """(...) positions -> (..., length) weights that blur a line of pixels and sample it there."""
    distance = np.arange(length, dtype=np.float32) - centres[..., None].astype(np.float32)
    # The floor keeps the tails from becoming denormal numbers, which are very slow to multiply.
    rows = np.exp(np.maximum(distance * distance * np.float32(-0.5 / sd**2), -20))
    return rows / rows.sum(-1, keepdims=True)


def windows(picture: Floats, side: int, step: int, border: int = 0) -> Floats:
    """(..., H, W) -> (..., rows, columns, side, side) views of squares, inside a border."""
    height, width = picture.shape[-2:]
    inner = picture[..., border : height - border, border : width - border]
    squares = sliding_window_view(inner, (side, side), (-2, -1), writeable=True)
    return squares[..., ::step, ::step, :, :]


def add_windows(target: Floats, squares: Floats, step: int) -> None:
    """The adjoint of `windows`: adds squares to its overlapping views, in sets that do not."""
    apart = -(-squares.shape[-1] // step)
    for row, column in product(range(apart), repeat=2):
        chosen = np.s_[..., row::apart, column::apart, :, :]
        target[chosen] += squares[chosen]


@dataclass(frozen=True, eq=False)
class Camera:
    """The linear map from a picture to (C, R, Q, F, side, side) samples.

    Attributes:
        offsets: (R, Q, F, 2) x and y of each frame's samples from the blocks' grid, input pixels.
        scale: Picture pixels per input pixel.
        blur: Standard deviation of the Gaussian blur, in input pixels.
        mosaic: (3, R, Q, F, 12, 12) share of each channel in each sample, which then has one.
        margin: Samples around each block; `side` is 8 plus twice this.
    """

    offsets: Floats
    scale: int
    blur: float
    mosaic: Floats | None = None
    margin: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width of the picture."""
        rows, columns = self.offsets.shape[:2]
        return (rows * BLOCK_SAMPLES + 2 * PAD) * self.scale, (
            columns * BLOCK_SAMPLES + 2 * PAD
        ) * self.scale

    def lines(self, samples: int, reach: int) -> tuple[Floats, Floats]:
        """(R, Q, F, samples, pixels) for x and y, on a run `reach` input pixels longer each way."""
        centres = self.offsets[..., None] + np.arange(samples, dtype=np.float32) + (reach + 0.5)
        pixels = (samples + 2 * reach) * self.scale
        rows = gaussian_rows(centres * self.scale - 0.5, pixels, self.blur * self.scale)
        return np.ascontiguousarray(rows[..., 0, :, :]), np.ascontiguousarray(rows[..., 1, :, :])

    def cut(self, samples: Floats) -> Floats:
        """(..., 12, 12) -> (..., side, side)."""
        kept = slice(MARGIN - self.margin, MARGIN + BLOCK_SAMPLES + self.margin)
        return np.ascontiguousarray(samples[..., kept, kept])

    @property
    def _reach(self) -> int:
        return int(np.ceil(3 * self.blur + 0.25))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats | None]:
        across, down = self.lines(BLOCK_SAMPLES + 2 * self.margin, self._reach)
        stacked = down.reshape(*down.shape[:2], -1, down.shape[-1])
        return across, stacked, None if self.mosaic is None else self.cut(self.mosaic)

    def _windows(self, picture: Floats) -> Floats:
        border = (PAD - self.margin - self._reach) * self.scale
        return windows(picture, self._parts[0].shape[-1], BLOCK_SAMPLES * self.scale, border)

    def __call__(self, picture: Floats) -> Floats:
        across, down, mosaic = self._parts
        samples = (down @ self._windows(picture)).reshape(-1, *across.shape) @ across.mT
        return samples if mosaic is None else (samples * mosaic).sum(0, keepdims=True)

    def adjoint(self, samples: Floats) -> Floats:
        across, down, mosaic = self._parts
        samples = samples if mosaic is None else samples * mosaic
        picture = np.zeros((len(samples), *self.shape), np.float32)
        squares = down.mT @ (samples @ across).reshape(-1, *down.shape)
        add_windows(self._windows(picture), squares, BLOCK_SAMPLES * self.scale)
        return picture


@dataclass(frozen=True, eq=False)
class Observed:
    """A tile's registered frames, the reference first. Channel 0 is brightness.

    Attributes:
        samples: (C, R, Q, F, 12, 12) in units of their noise's standard deviation.
        weights: (R, Q, F, 12, 12) trust in each sample: 0 if it is left out, usually 1.
    """

    camera: Camera
    samples: Floats
    weights: Floats

    def moved(self, offsets: Floats) -> "Observed":
        return replace(self, camera=replace(self.camera, offsets=offsets))
