"""Cuts the aligned blocks of every frame out of the mosaics, as the merge graph takes them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pocketburst.align.flow import Flow
from pocketburst.burst.frame import Floats, Frame, Rect
from pocketburst.burst.shading import on_grid, shading_slopes
from pocketburst.burst.squares import Counts, Ints, Squares, square, within
from pocketburst.graphs.contract import BLOCK, BLOCK_PIXELS, REFERENCE_MARGIN


class Blocks(NamedTuple):
    """See `Merge` in the training package, or docs/bundle.md. B blocks, F frames.

    Attributes:
        samples: (B, F, 256) RGGB, linear, black at 0 and the reference's white at 1.
        valid: (B, F, 256) 0 for samples that are out of frame or clipped too early, else 1.
        offsets: (B, F, 2) cells from each output cell to its samples.
    """

    samples: Floats
    valid: Floats
    offsets: Floats


@lru_cache(maxsize=2)
def _all_valid(shape: tuple[int, ...]) -> Floats:
    """Ones that most tiles share. Do not write to them."""
    return np.ones(shape, np.float32)


class AlignedBurst:
    """Frames, the reference first, on a grid of RGGB cells.

    Attributes:
        origin: Sensor x and y of cell (0, 0): 0 or -1, whichever puts red first.
    """

    def __init__(self, frames: Sequence[Frame], flow: Flow, uneven: Floats, shift: float) -> None:
        """
        Args:
            uneven: (F, h, w) smooth gains across the view, on top of the flow's exposures.
            shift: Sensor pixels by which to move the output's grid right and down.
        """
        self.frames = frames
        self.flow = flow
        self.excess = uneven - 1
        self.shift = shift
        red_y, red_x = divmod(frames[0].pattern.index("R"), 2)
        self.origin = np.array([-red_x, -red_y])
        self.size = np.array(frames[0].mosaic.shape[::-1])
        self.squares = [Squares(frame.mosaic, BLOCK_PIXELS) for frame in frames]
        blacks = np.stack([np.roll(frame.black, (red_y, red_x), (0, 1)) for frame in frames])
        self.blacks = np.tile(blacks, (BLOCK, BLOCK)).astype(np.float32)
        self.whites = np.array([frame.white for frame in frames])
        self.spans = np.array([frame.span for frame in frames])
        xs, ys = (
            np.arange(start + BLOCK, size + BLOCK, BLOCK_PIXELS)
            for start, size in zip(self.origin, self.size, strict=True)
        )
        self.slopes = shading_slopes(frames[0], xs, ys)

    def reference(self, area: Rect) -> Floats:
        """The reference under a square area of blocks, with one cell around it."""
        margin = 2 * REFERENCE_MARGIN
        x, y = self.origin + np.array(area[:2]) * BLOCK_PIXELS - margin
        side = area.width * BLOCK_PIXELS + 2 * margin
        counts = square(self.frames[0].mosaic, x, y, side)
        light = counts.astype(np.float32)
        light.reshape(-1, 2, side)[:] -= np.tile(self.blacks[0, :2, :2], side // 2)
        light *= np.float32(1 / self.spans[0])
        return np.minimum(light, 1, out=light)

    def _gains(self, area: Rect, xs: Ints, ys: Ints, flow: Floats) -> Floats:
        """(B, F) what brings each block to the reference's brightness."""
        gains = 1 / self.flow.exposures
        if self.excess.any():
            excess = on_grid(self.excess, self.frames[0], xs + float(BLOCK), ys + float(BLOCK))
            gains = gains * (1 + excess.reshape(len(gains), -1).T)
        # The lens draws a thing dimmer once it has moved outwards.
        rows = self.slopes.take(range(area.y, area.y + area.height), 0, mode="clip")
        slopes = rows.take(range(area.x, area.x + area.width), 1, mode="clip")
        dimming = (flow - flow[:, :1]) @ (2 * slopes.reshape(-1, 2, 1))
        return gains * np.exp(dimming[..., 0].clip(-1, 1))

    def _counts(self, corners: Ints, at_edge: np.bool_) -> Counts:
        """(B, F, 2) top-left x and y -> (B, F, 16, 16)."""
        counts = np.empty((*corners.shape[:2], BLOCK_PIXELS, BLOCK_PIXELS), np.uint16)
        if at_edge:  # Mirroring is slow, and a block that is wholly invalid may hold anything.
            unseen = (corners <= -BLOCK_PIXELS) | (corners >= self.size)
            unseen[:, 0] = False
            corners = np.where(unseen.any(-1, keepdims=True), 0, corners)
        for i, squares in enumerate(self.squares):
            if at_edge or squares.view is None:
                counts[:, i] = squares.take(corners[:, i])
            else:
                rows = squares.view[corners[:, i, 1], corners[:, i, 0]]
                counts[:, i] = rows[..., None].view(np.uint16)
        return counts

    def blocks(self, area: Rect, capacity: int) -> Blocks:
        """The blocks of an area, row by row, with empty frames added up to `capacity`."""
        count, frames = area.width * area.height, len(self.frames)
        flow = self.flow.blocks(area).reshape(count, frames, 2) + np.float32(self.shift / 2)
        whole = np.rint(flow)
        xs = np.arange(area.x, area.x + area.width) * BLOCK_PIXELS + self.origin[0]
        ys = np.arange(area.y, area.y + area.height) * BLOCK_PIXELS + self.origin[1]
        corners = np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 1, 2) + 2 * whole.astype(int)

        gains = self._gains(area, xs, ys, flow)

        # Few, large calls, since the threads hand the interpreter over at each one.
        beyond = ((corners < 0) | (corners > self.size - BLOCK_PIXELS)).any(-1)
        counts = self._counts(corners, beyond.any())
        samples = np.empty((count, capacity, BLOCK_PIXELS, BLOCK_PIXELS), np.float32)
        samples[:, frames:] = 0
        light, scales = samples[:, :frames], (gains / self.spans).astype(np.float32)
        light[:] = counts
        light -= self.blacks
        light *= scales[..., None, None]
        highest = counts.max()
        if (highest - self.blacks.min()) * scales.max() > 1:
            np.minimum(light, 1, out=light)

        valid = _all_valid(samples.shape)
        # A sample that clips below the reference's white says too little of the light there.
        early = (gains < 1) & (highest >= self.whites)
        if early.any():
            early &= counts.max((2, 3)) >= self.whites
        # The reference is mirrored past its edges, so that the network always has something.
        beyond[:, 0] = False
        if early.any() or beyond.any():
            valid, clipped = np.ones_like(samples), np.nonzero(early)
            valid[clipped] = counts[clipped] < self.whites[clipped[1], None, None]
            inside = within(corners[beyond], BLOCK_PIXELS, self.size[:, None])
            valid[np.nonzero(beyond)] *= inside[:, 1, :, None] & inside[:, 0, None]

        offsets = np.zeros((count, capacity, 2), np.float32)
        offsets[:, :frames] = whole - flow
        flat = (count, capacity, -1)
        return Blocks(samples.reshape(flat), valid.reshape(flat), offsets)
