"""The sensor's noise, from the frames' tags or from the burst itself."""

from collections.abc import Callable, Iterable

import numpy as np

from pocketburst.burst.frame import Floats, Noise, Rect
from pocketburst.burst.quantile import median, quantiles
from pocketburst.graphs.contract import BLOCK, BLOCK_PIXELS
from pocketburst.pipeline.blocks import AlignedBurst, Blocks

PROBE_BLOCKS = 12  # The estimate reads up to 3x3 probes of 12x12 blocks, whatever the crop.
PROBES = 3
# Candidates for read / shot: the signal at which the two kinds of noise are equal.
CROSSOVERS = np.geomspace(3e-4, 0.3, 13)
USUAL_CROSSOVER = 0.005
DARK_SHARE = 0.05  # Of the planes: those that bound the read noise.
MIN_EXPOSURE_RATIO = 1 / 16  # A frame darker or brighter than this is left out.
MID_GREY = 0.1


def _probes(burst: AlignedBurst) -> list[Rect]:
    def runs(pixels: int) -> list[tuple[int, int]]:
        blocks = max(pixels // BLOCK_PIXELS, 1)
        if blocks <= PROBES * PROBE_BLOCKS:
            return [(0, blocks)]
        centres = (np.arange(PROBES) + 0.5) * blocks / PROBES
        return [(int(centre) - PROBE_BLOCKS // 2, PROBE_BLOCKS) for centre in centres]

    width, height = burst.size
    return [Rect(x, y, w, h) for x, w in runs(width) for y, h in runs(height)]


def probes(burst: AlignedBurst) -> list[Rect]:
    """The blocks that `noise_and_weights` will align: none if the reference has a profile."""
    return [] if burst.frames[0].noise else _probes(burst)


def _planes(blocks: Floats) -> Floats:
    """(B, 256) -> (B * 4, 8, 8), one colour site each."""
    return blocks.reshape(-1, BLOCK, 2, BLOCK, 2).transpose(0, 2, 4, 1, 3).reshape(-1, BLOCK, BLOCK)


def _usable(planes: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Levels and variances of the planes whose noise neither end of the range has clipped."""
    level = planes.mean((1, 2))
    keep = (variance > 0) & (planes.max((1, 2)) < 1)
    unclipped = keep & ((level > 1.5 * np.sqrt(variance)) | (planes.min((1, 2)) < -(variance**0.5)))
    keep = unclipped if unclipped.sum() >= 8 else keep
    return level[keep].clip(min=0), variance[keep]


def _within_frame(blocks: Blocks) -> tuple[Floats, Floats]:
    """Planes, and the variance of their finest diagonal detail, which is mostly noise."""
    planes = _planes(blocks.samples[:, 0])
    detail = np.diff(np.diff(planes, 2, axis=1), 2, axis=2) / 6
    return planes, (detail**2).mean((1, 2))


def _between_frames(blocks: Blocks, exposures: Floats) -> tuple[Floats, Floats]:
    """Mean planes and variance of the two frames that sample each block most nearly alike."""
    first, second = np.triu_indices(len(exposures), 1)
    apart = np.abs(blocks.offsets[:, first] - blocks.offsets[:, second]).sum(-1)
    whole = blocks.valid.min(-1) > 0
    apart[~(whole[:, first] & whole[:, second])] = np.inf
    index = np.flatnonzero(np.isfinite(apart.min(1)))
    first, second = first[apart[index].argmin(1)], second[apart[index].argmin(1)]
    a, b = _planes(blocks.samples[index, first]), _planes(blocks.samples[index, second])
    mean, difference = (a + b) / 2, (a - b).reshape(len(a), BLOCK**2, 1)
    # What is left of the shift shows as the mean's gradient, so that is fitted and taken out.
    terms = np.stack([np.ones_like(mean), *np.gradient(mean, axis=(1, 2))], -1)
    basis = np.linalg.qr(terms.reshape(len(a), BLOCK**2, 3)).Q
    left = (difference**2).sum((1, 2)) - ((basis.mT @ difference) ** 2).sum((1, 2))
    share = (1 / exposures[first] + 1 / exposures[second]).repeat(4)
    return mean, left.clip(min=0) / (BLOCK**2 - 3) / share


def _fit(level: Floats, variance: Floats, scatter: float) -> tuple[float, float]:
    """Shot and read of the line along the lower edge of the cloud, above which lies texture.

    `scatter` is the standard deviation of log(variance) where there is only noise.
    """
    ratios = np.log(variance / (level + CROSSOVERS[:, None]))
    line = quantiles(ratios, 0.2)[0][:, None]
    for _ in range(4):
        near = np.exp(-0.5 * ((ratios - line) / scatter) ** 2) + 1e-12
        line = (near * ratios).sum(1, keepdims=True) / near.sum(1, keepdims=True)
    score = np.log(near.sum(1)) - 0.004 * np.log(CROSSOVERS / USUAL_CROSSOVER) ** 2
    best = score.argmax()
    shot = float(np.exp(line[best, 0]))
    # Texture in the mid-tones can outvote the shadows, but the line may not pass above those.
    dark = level <= quantiles(level, DARK_SHARE)[0]
    most = float(quantiles(variance[dark] - shot * level[dark], 0.25)[0])
    return shot, min(shot * float(CROSSOVERS[best]), max(most, shot * float(CROSSOVERS[0])))


def estimate_noise(burst: AlignedBurst, mapper: Callable[..., Iterable] = map) -> Noise:
    """The reference's noise. Texture and motion only add to an estimate, so the lower one wins."""
    areas, frames = _probes(burst), len(burst.frames)
    burst.flow.compute(areas, mapper)

    def measure(area: Rect) -> tuple[Floats, ...]:
        blocks = burst.blocks(area, frames)
        between = _between_frames(blocks, burst.flow.exposures) if frames > 1 else ()
        return *_within_frame(blocks), *between

    planes, variance, *between = map(np.concatenate, zip(*mapper(measure, areas), strict=True))
    clouds = [(*_usable(planes, variance), 0.45)]
    if between:
        clouds.append((*_usable(*between), 0.2))
    fits = [_fit(*cloud) for cloud in clouds if len(cloud[0])]
    level = max(float(median(planes.ravel())), 0)
    # The estimate between frames is the better one, so it yields only to a clearly lower figure.
    handicaps = (1.5, 1)
    ranked = [(k * (fit[0] * level + fit[1]), fit) for k, fit in zip(handicaps, fits, strict=False)]
    shot, read = min(ranked, default=(0, (0.0, 0.0)))[1]
    return Noise(np.full(3, shot), np.full(3, read))


def noise_and_weights(
    burst: AlignedBurst, mapper: Callable[..., Iterable] = map
) -> tuple[Floats, Floats]:
    """(2, 3) shot and read variance of the reference, and (F,) inverse variances relative to it."""
    common = burst.frames[0].noise or estimate_noise(burst, mapper)
    levels = np.array([frame.noise or common for frame in burst.frames])
    levels[:, 1] += 1 / (12 * burst.spans[:, None] ** 2)  # Rounding to whole counts.
    exposures = burst.flow.exposures
    variance = (levels[:, 0, 1] * MID_GREY * exposures + levels[:, 1, 1]) / exposures**2
    usable = np.minimum(exposures, 1 / exposures) >= MIN_EXPOSURE_RATIO
    return levels[0], (variance[0] / variance).clip(max=4) * usable
