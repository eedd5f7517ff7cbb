"""Registered frames to weighted samples: what does not show the reference's view is left out."""

from dataclasses import replace

import numpy as np

from pocketburst.burst.frame import Floats, Rect
from pocketburst.classical.operator import BLOCK_SAMPLES, MARGIN, Camera, Observed, gaussian_rows
from pocketburst.classical.register import REACH, robust_fit, smoothed
from pocketburst.classical.source import Source

# A sample may differ from the reference by this many deviations of the noise, and by the change
# that a shift of this many pixels makes.
NOISE_TOLERANCE, SHIFT_TOLERANCE = 1.0, 0.7
MAX_STRAIN = 0.06  # Motion that changes faster than this per pixel is an edge, not a rotation.


def _inner(squares: Floats) -> Floats:
    return squares[..., REACH:-REACH, REACH:-REACH]


def _local_mean(squares: Floats) -> Floats:
    """(..., S, S) -> the mean around each sample."""
    side = squares.shape[-1]
    rows = gaussian_rows(np.arange(side, dtype=np.float32), side, 1.5)
    return rows @ squares @ rows.T


def squared_slopes(samples: Floats) -> Floats:
    """(C, R, Q, F, S, S) -> (R, Q, 1, S, S) of the reference, averaged over the channels."""
    return np.square(np.gradient(samples[:, :, :, :1], axis=(-1, -2))).sum(0).mean(0)


def _exposure_error(views: Floats, seen: Floats, noise: float) -> tuple[Floats, Floats]:
    """The (C, R, Q, F, 1, 1) offsets and (F, 1, 1) gain that undo each frame's flicker."""
    means = views.mean((-2, -1))[..., None]
    certainty = (seen * seen[:, :, :1]).min((-2, -1))[..., None, None]
    level = means[0] - means[0].mean((0, 1))
    terms = np.stack([np.ones_like(level), level], -1)
    excess = robust_fit(terms, means[0] - means[0, :, :, :1], certainty, noise / 2)
    gain = 1 - (excess * level).mean((0, 1)) / ((level**2).mean((0, 1)) + noise**2)
    gain = gain.clip(0.8, 1.25)
    fits = [
        robust_fit(terms[..., :1], mean[:, :, :1] - gain * mean, certainty, noise / 2)
        for mean in means
    ]
    return np.stack(fits, dtype=np.float32)[..., None], gain.astype(np.float32)[..., None]


def _agreement(views: Floats, noise: float) -> Floats:
    """(R, Q, F, 12, 12) from 1 where a frame matches the reference to 0 where it does not."""
    slopes = sum(part**2 for part in np.gradient(views[:, :, :, :1], axis=(-1, -2)))
    allowed = (NOISE_TOLERANCE * noise) ** 2 + SHIFT_TOLERANCE**2 * np.sum(slopes, 0)
    misfit = ((views - views[:, :, :, :1]) ** 2).sum(0)
    ratio = _local_mean(misfit / _local_mean(allowed))
    agreement = (2 - 2 * ratio).clip(0, 1)
    # A block that matches only here and there does so by chance.
    return agreement * (3 * agreement.mean((-2, -1), keepdims=True) - 1).clip(0, 1)


def observe(
    source: Source, area: Rect, motion: Floats, noise: Floats, scale: int, blur: float
) -> Observed:
    """An area's samples, over their (C,) noise, with those that match badly left out."""
    whole = np.rint(motion)
    offsets = whole - motion
    cut = source.cut(area, whole.astype(int), MARGIN + REACH)
    views, weights = smoothed(cut, offsets), _inner(cut.weights)
    noise_sd = max(float(noise.max()), source.noise)
    bias, gain = _exposure_error(views, (weights > 0).astype(np.float32), noise_sd)
    units = noise.astype(np.float32).reshape(-1, 1, 1, 1, 1, 1)
    samples = (_inner(cut.samples) * gain + bias) / units
    camera = Camera(offsets, scale, blur, None if cut.mosaic is None else _inner(cut.mosaic))
    return Observed(camera, samples, weights * _agreement(views * gain + bias, noise_sd))


def corrected(tile: Observed, motion: Floats, pilot: Floats, tolerance: float) -> Observed:
    """The tile, corrected with a first picture of it.

    Rotation and zoom within each block are taken out of the samples, to first order, and samples
    lose weight where their squared error is still over `tolerance`, in units of noise.
    """
    camera = replace(tile.camera, margin=MARGIN)
    predicted, samples = camera(pilot), tile.samples
    if min(motion.shape[:2]) > 1:
        down, across = (np.gradient(motion, axis=a) / BLOCK_SAMPLES for a in (0, 1))
        down, across = (v.clip(-MAX_STRAIN, MAX_STRAIN)[..., None, None] for v in (down, across))
        places = np.arange(samples.shape[-1], dtype=np.float32) - (samples.shape[-1] - 1) / 2
        strain = across * places + down * places[:, None]
        for axis, step in enumerate(0.1 * np.eye(2, dtype=np.float32)):
            slope = (replace(camera, offsets=camera.offsets + step)(pilot) - predicted) / 0.1
            samples = samples + slope * strain[:, :, :, axis]
    misfit = _local_mean(((samples - predicted) ** 2).mean(0) * tile.weights)
    weights = tile.weights / np.sqrt(np.maximum(misfit / tolerance, 1))
    return replace(tile, samples=samples, weights=weights)


def with_edges_downweighted(tile: Observed, noise: Floats, error: float) -> Observed:
    """The tile with less weight on edges, where samples are off by `error` times the slope."""
    in_luma_noise = (noise / noise[0]).astype(np.float32).reshape(-1, 1, 1, 1, 1, 1)
    slopes = _local_mean(squared_slopes(tile.samples * in_luma_noise))
    return replace(tile, weights=tile.weights / (1 + np.float32(error**2) * slopes))
