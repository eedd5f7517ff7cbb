"""Plain stacks and RAW bursts behind one interface: blocks of samples in, output codes out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import Burst, Floats, Rect
from pocketburst.burst.squares import Ints, Squares, within
from pocketburst.burst.stack import FROM_RGB, TO_RGB, WHITE, Stack
from pocketburst.classical.operator import BLOCK_SAMPLES
from pocketburst.files.threads import Mapper
from pocketburst.kernels.layout import BLOCK_PIXELS
from pocketburst.pipeline.develop import Developer, Finish
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.reference import merging_order

ROUNDING_NOISE = 0.3  # In codes.
LEAST_NOISE = 5e-4  # Relative to white: the camera model is no truer than this.


class Cut(NamedTuple):
    """Squares of S x S samples from every frame, for R x Q blocks.

    Attributes:
        samples: (C, R, Q, F, S, S) with white near 1: brightness, then any colour differences.
        weights: (R, Q, F, S, S) inverse variances relative to the usual; 0 if out of frame.
        mosaic: (3, R, Q, F, S, S) for RAW, as `Camera` takes it.
    """

    samples: Floats
    weights: Floats
    mosaic: Floats | None = None


class Source(ABC):
    """Coarsely aligned frames, the reference first.

    Attributes:
        order: The frames' indices in the burst. Exact copies are left out.
        noise: A first estimate of the standard deviation of the samples.
        floor: The least that it can be.
        is_known: Whether `noise` is to be taken as it is.
    """

    noise: float
    floor: float
    is_known = True

    def __init__(self, burst: Burst, reference: int, mapper: Mapper) -> None:
        self.order = merging_order(burst.frames, reference)
        frames = [burst.frames[index] for index in self.order]
        self.aligned = prepare(frames, mapper=mapper)
        self.size, self.count = np.array(frames[0].mosaic.shape[::-1]), len(frames)
        self.gains = (1 / self.aligned.light.exposures.array)[:, None, None]
        self.levels, self.trust = self.aligned.noise.array, self.aligned.weights.array

    def motion(self, area: Rect) -> Floats:
        """(R, Q, F, 2) input pixels from the reference to each frame, for an area of blocks."""
        columns, rows = (
            (np.arange(start, start + count) * BLOCK_SAMPLES).clip(0, size - 1) // BLOCK_PIXELS
            for start, count, size in zip(area[:2], area[2:], self.size, strict=True)
        )
        return 2 * self.aligned.motion.array[:, :2].transpose(2, 3, 0, 1)[rows[:, None], columns]

    def cut(self, area: Rect, whole: Ints, margin: int) -> Cut:
        """Each block with a margin, moved by (R, Q, F, 2) whole pixels."""
        grid = np.indices((area.height, area.width))[::-1].transpose(1, 2, 0) + area[:2]
        corners, side = (
            grid[:, :, None] * BLOCK_SAMPLES + whole - margin,
            BLOCK_SAMPLES + 2 * margin,
        )
        inside = within(corners, side, self.size[:, None])
        weights = (inside[..., 1, :, None] & inside[..., 0, None, :]).astype(np.float32)
        weights *= self.trust.clip(max=1)[:, None, None]
        return self._read(corners, side, weights)

    @staticmethod
    def _squares(planes: Iterable[Ints], corners: Ints, side: int) -> Floats:
        """(R, Q, F, side, side) from one plane of each frame."""
        flat = corners.reshape(-1, *corners.shape[2:])
        squares = [Squares(plane, side).take(flat[:, i]) for i, plane in enumerate(planes)]  # type: ignore[arg-type]
        return np.stack(squares, 1, dtype=np.float32).reshape(*corners.shape[:3], side, side)

    @abstractmethod
    def _read(self, corners: Ints, side: int, weights: Floats) -> Cut: ...

    @abstractmethod
    def develop(self, picture: Floats, xs: Floats, ys: Floats) -> list[Floats]:
        """(H, W, C) in the samples' units, at input positions (W,) and (H,) -> codes, in each
        colour that is wanted."""


class PlainSource(Source):
    def __init__(self, stack: Stack, reference: int, noise: float | None, mapper: Mapper) -> None:
        super().__init__(stack.greys, reference, mapper)
        pixels = [np.atleast_3d(stack.frames[index].pixels) for index in self.order]
        self.channels = [
            [np.ascontiguousarray(frame[..., i]) for frame in pixels]
            for i in range(pixels[0].shape[2])
        ]
        self.top, self.peak = np.iinfo(pixels[0].dtype).max, stack.peak
        bright = float(np.quantile(pixels[0][::4, ::4], 0.99))  # Unlike the peak, no hot pixel.
        self.floor = max(ROUNDING_NOISE, LEAST_NOISE * bright) / self.peak
        shot, read = self.levels[:, 1]
        estimate = np.sqrt(shot * self.aligned.frames[0].mosaic[::8, ::8].mean() / WHITE + read)
        self.is_known = noise is not None
        self.noise = max(noise / self.peak if noise else float(estimate), self.floor)

    def _read(self, corners: Ints, side: int, weights: Floats) -> Cut:
        samples = np.stack([self._squares(planes, corners, side) for planes in self.channels])
        samples *= self.gains / self.peak
        return Cut(np.tensordot(FROM_RGB, samples, 1) if len(samples) == 3 else samples, weights)

    def develop(self, picture: Floats, xs: Floats, ys: Floats) -> list[Floats]:
        picture = picture @ TO_RGB.T if picture.shape[2] == 3 else picture
        return [(picture * self.peak).clip(0, self.top)]


class RawSource(Source):
    """Samples are the square root of balanced light, in which shot noise is the same throughout."""

    def __init__(
        self,
        burst: Burst,
        reference: int,
        finish: Finish,
        mapper: Mapper,
    ) -> None:
        super().__init__(burst, reference, mapper)
        self.developer = Developer(self.aligned, finish)
        frame = self.frame = self.aligned.frames[0]
        self.sites = np.array(["RGB".index(letter) for letter in frame.pattern])
        self.blacks = np.array([other.black.ravel() for other in self.aligned.frames], np.float32)
        ranges = np.array([(other.span, other.white) for other in self.aligned.frames], np.float32)
        self.spans, self.whites = ranges.T[..., None, None]
        means = [frame.mosaic[y::8, x::8].mean() for y in (0, 1) for x in (0, 1)]
        light = ((means - self.blacks[0]) / frame.span).clip(min=1e-3)
        # Balancing the scene's mean to grey leaves the least detail in the colour differences.
        rgb = np.bincount(self.sites, light) / np.bincount(self.sites)
        self.balance = (rgb[1] / rgb).clip(0.25, 4).astype(np.float32)
        shot, read = self.levels * [self.balance, self.balance**2]
        self.pedestal = float(4 * np.sqrt(read.max()) + 1e-3)  # Keeps noise at black above zero.
        self.variances = ((shot * rgb[1] + read) / (4 * (rgb[1] + self.pedestal))).astype(
            np.float32
        )
        self.floor = self.noise = max(float(np.sqrt(self.variances[1])), LEAST_NOISE)

    def _read(self, corners: Ints, side: int, weights: Floats) -> Cut:
        counts = self._squares((frame.mosaic for frame in self.aligned.frames), corners, side)
        parity = (corners[..., None] + np.arange(side)) & 1
        site = 2 * parity[..., 1, :, None] + parity[..., 0, None, :]
        gains = self.gains / self.spans
        light = (counts - self.blacks[np.arange(self.count)[:, None, None], site]) * gains
        # A sample that clips below the reference's white says too little of the light there.
        weights *= (counts < self.whites) | (self.gains >= 1)
        weights *= (self.variances[1] / self.variances)[self.sites][site]
        roots = np.sqrt(
            (light.clip(max=1) * self.balance[self.sites][site] + self.pedestal).clip(0)
        )
        return Cut(roots[None], weights, TO_RGB[self.sites].T[:, site])

    def develop(self, picture: Floats, xs: Floats, ys: Floats) -> list[Floats]:
        # The mean of noisy roots falls short of the root of the mean by their variance.
        light = (picture @ TO_RGB.T).clip(0) ** 2 + (self.variances - self.pedestal)
        return [
            self.developer.light(light / self.balance, xs, ys, color)
            * (255 if color == "srgb" else WHITE)
            for color in self.developer.finish.colors
        ]
