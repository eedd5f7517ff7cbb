"""The noise, contrast and misfit of a whole stack, which set the strength of every prior."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import Floats, Rect
from pocketburst.classical.observe import corrected, observe, squared_slopes
from pocketburst.classical.operator import BLOCK_SAMPLES, Observed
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
USUAL_EDGE_ERROR = 0.04  # Registration and aliasing leave up to this in faultless frames.
MAX_EDGE_ERROR = 0.18  # More comes mostly from compression, which averages out.
LEAST_BLOCKS = 9  # Fewer blocks cannot tell an error on edges from chance.
FIT_ROUNDS, OUTLIER, LEAST_SCATTER = 6, 3.0, 0.15  # The last two are ratios of variances.
# Contrast of brightness and of the colour differences, relative to what a mosaic measures.
MOSAIC_LUMA, MOSAIC_CHROMA = 0.7, 0.2


class Levels(NamedTuple):
    """
    Attributes:
        noise: (C,) standard deviation of the samples, with whatever else the model cannot explain.
        contrast: (C,) RMS difference of neighbouring samples of the scene, in units of `noise`.
        edge_error: What the model fails to explain beyond the noise, as a share of the picture's
            slope per input pixel. It is near 0 unless a camera has processed the frames.
    """

    noise: Floats
    contrast: Floats
    edge_error: float = 0.0


def _probes(source: Source) -> list[Rect]:
    def runs(pixels: int) -> list[tuple[int, int]]:
        blocks = pixels // BLOCK_SAMPLES
        count = min(max(blocks // PROBE_BLOCKS, 1), PROBES)
        side = min(blocks, PROBE_BLOCKS)
        return [(int((i + 0.5) * blocks / count - side / 2), side) for i in range(count)]

    width, height = source.size
    return [Rect(x, y, w, h) for x, w in runs(width) for y, h in runs(height)]


def _unexplained(tile: Observed, motion: Floats) -> Floats:
    """(C + 2, blocks): the variance that a loose fit leaves, over what it leaves of unit noise;
    then the mean brightness, and the mean squared slope."""
    loose = np.full(len(tile.samples) + 1, LOOSE_CONTRAST)
    start = least_squares(tile, loose[1:])
    tile = corrected(tile, motion, start, np.inf)  # A rotation is no fault of the frames.
    unit = np.random.default_rng(0).standard_normal(tile.samples[:1].shape, np.float32)
    both = replace(tile, samples=np.concatenate([tile.samples, unit]))
    camera = tile.camera
    fit = camera(least_squares(both, loose))
    left = (camera.cut(tile.weights) * (camera.cut(both.samples) - fit) ** 2).sum((3, 4, 5))
    slopes = camera.cut(squared_slopes(tile.samples)).mean((-3, -2, -1))
    brightness = camera.cut(tile.samples[0, :, :, 0])
    varied = np.ptp(brightness, (-2, -1)) > 0  # Clipped areas have none.
    return np.stack([*left[:-1] / left[-1], brightness.mean((-2, -1)), slopes])[:, varied]


def _edge_error(variances: Floats, levels: Floats, slopes: Floats) -> float:
    """Fits the (N,) blocks' variance as read noise + shot noise + (error x slope)^2.

    The fit is by least squares on relative errors, with outliers clipped and no term negative.
    """
    terms = np.stack([np.ones_like(levels), levels - levels.min(), slopes], 1).astype(float)
    fitted = np.full_like(variances, np.median(variances)) + 1e-6
    for _ in range(FIT_ROUNDS):
        rows, ratios = terms / fitted[:, None], np.minimum(variances / fitted, OUTLIER)
        for used in ([0, 1, 2], [0, 2], [1, 2], [2]):
            weights = np.linalg.lstsq(rows[:, used], ratios)[0]
            if weights[:-1].min(initial=0) >= 0:
                break
        if weights[-1] <= 0:
            return 0.0
        fitted = terms[:, used] @ weights + 1e-6
    # The estimate is lowered by two standard errors, so that chance does not raise it.
    standard_error = np.sqrt(np.linalg.pinv(rows.T @ rows)[-1, -1]) * max(
        ratios.std(), LEAST_SCATTER
    )
    return min(
        max(float(weights[-1] - 2 * standard_error) - USUAL_EDGE_ERROR**2, 0) ** 0.5, MAX_EDGE_ERROR
    )


def measure_levels(source: Source, blur: float, mapper: Callable[..., Iterable] = map) -> Levels:
    probes = _probes(source)
    motions = list(mapper(partial(match_blocks, source), probes))

    def read(area: Rect, motion: Floats) -> Observed:
        return observe(source, area, motion, np.array([source.noise]), 2, blur)

    tiles = list(mapper(read, probes, motions))
    is_raw = tiles[0].camera.mosaic is not None
    sd, edge_error = np.ones(len(tiles[0].samples)), 0.0
    found = np.empty((0, 0)) if is_raw else np.hstack(list(mapper(_unexplained, tiles, motions)))
    if found.size:
        variances = found[:-2]
        agreeing = np.mean([tile.weights.mean() for tile in tiles]) * source.count
        if not source.is_known:
            sd = np.sqrt(np.quantile(variances, np.interp(agreeing, AGREEING, QUANTILES), axis=1))
        if agreeing > AGREEING[0] and variances.shape[1] >= LEAST_BLOCKS:
            edge_error = _edge_error(variances[0], *found[-2:])
    sd = np.maximum(sd, source.floor / source.noise)

    apart = 2 if is_raw else 1  # To the next sample of the same colour.
    squares = np.concatenate([tile.samples[:, :, :, 0] for tile in tiles], 1)
    steps = [(both[..., apart:] - both[..., :-apart]) ** 2 for both in (squares, squares.mT)]
    signal = np.mean(steps, (0, 2, 3, 4, 5)) / sd**2 - 2
    contrast = np.sqrt(np.maximum(signal / apart, MIN_CONTRAST**2))
    if is_raw:
        contrast = contrast * [MOSAIC_LUMA, MOSAIC_CHROMA, MOSAIC_CHROMA]
    return Levels(sd * source.noise, contrast, edge_error)
