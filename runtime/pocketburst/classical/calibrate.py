"""The noise and contrast of a whole stack, which set the strength of every prior."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import Floats, Rect
from pocketburst.classical.observe import observe
from pocketburst.classical.operator import BLOCK, Observed
from pocketburst.classical.register import match_blocks
from pocketburst.classical.solve import least_squares
from pocketburst.classical.source import Source

PROBE_BLOCKS = 6  # The estimates read up to 3x3 probes of 6x6 blocks, whatever the crop.
PROBES = 3
LOOSE_CONTRAST = 60.0  # A prior so weak that little but noise is left unexplained.
# The quantile of the blocks' errors that counts as noise, by the number of frames that agree.
# It is low for one frame, which cannot tell noise from texture.
AGREEING, QUANTILES = (1.3, 1.7), (0.1, 0.4)
MIN_CONTRAST = 0.5
# Contrast of brightness and of the colour differences, relative to what a mosaic measures.
MOSAIC_LUMA, MOSAIC_CHROMA = 0.7, 0.2


class Levels(NamedTuple):
    """
    Attributes:
        noise: (C,) standard deviation of the samples, with whatever else the model cannot explain.
        contrast: (C,) RMS difference of neighbouring samples of the scene, in units of `noise`.
    """

    noise: Floats
    contrast: Floats


def _probes(source: Source) -> list[Rect]:
    def runs(pixels: int) -> list[tuple[int, int]]:
        blocks = pixels // BLOCK
        count = min(max(blocks // PROBE_BLOCKS, 1), PROBES)
        side = min(blocks, PROBE_BLOCKS)
        return [(int((i + 0.5) * blocks / count - side / 2), side) for i in range(count)]

    width, height = source.size
    return [Rect(x, y, w, h) for x, w in runs(width) for y, h in runs(height)]


def _unexplained(tile: Observed) -> Floats:
    """(C, blocks) variance: what a loose fit leaves, over what it leaves of unit noise."""
    unit = np.random.default_rng(0).standard_normal(tile.samples[:1].shape, np.float32)
    both = replace(tile, samples=np.concatenate([tile.samples, unit]))
    camera = tile.camera
    fit = camera(least_squares(both, np.full(len(both.samples), LOOSE_CONTRAST)))
    left = (camera.cut(tile.weights) * (camera.cut(both.samples) - fit) ** 2).sum((3, 4, 5))
    varied = np.ptp(camera.cut(tile.samples[0, :, :, 0]), (-2, -1)) > 0  # Clipped areas have none.
    return (left[:-1] / left[-1])[:, varied]


def measure_levels(source: Source, blur: float, mapper: Callable[..., Iterable] = map) -> Levels:
    probes = _probes(source)

    def read(area: Rect) -> Observed:
        return observe(source, area, match_blocks(source, area), np.array([source.noise]), 2, blur)

    tiles = list(mapper(read, probes))
    is_raw = tiles[0].camera.mosaic is not None
    sd = np.ones(len(tiles[0].samples))
    if not source.is_known:
        variances = np.concatenate(list(mapper(_unexplained, tiles)), 1)
        if variances.size:
            agreeing = np.mean([tile.weights.mean() for tile in tiles]) * source.count
            sd = np.sqrt(np.quantile(variances, np.interp(agreeing, AGREEING, QUANTILES), axis=1))
    sd = np.maximum(sd, source.floor / source.noise)

    apart = 2 if is_raw else 1  # To the next sample of the same colour.
    squares = np.concatenate([tile.samples[:, :, :, 0] for tile in tiles], 1)
    steps = [(both[..., apart:] - both[..., :-apart]) ** 2 for both in (squares, squares.mT)]
    signal = np.mean(steps, (0, 2, 3, 4, 5)) / sd**2 - 2
    contrast = np.sqrt(np.maximum(signal / apart, MIN_CONTRAST**2))
    if is_raw:
        contrast = contrast * [MOSAIC_LUMA, MOSAIC_CHROMA, MOSAIC_CHROMA]
    return Levels(sd * source.noise, contrast)
