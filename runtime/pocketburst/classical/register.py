"""Sub-pixel block matching, from the coarse motion that the RAW pipeline measures."""

import numpy as np

from pocketburst.burst.frame import Floats, Rect
from pocketburst.classical.operator import BLOCK_SAMPLES, MARGIN, gaussian_rows
from pocketburst.classical.source import Cut, Source

REACH = 3  # Samples that the smoothing reads around a block's margin.
# Frames are compared after this Gaussian, which hides most of their aliasing, or the mosaic.
SMOOTHING, MOSAIC_SMOOTHING = 1.0, 1.1
ROUNDS = 2
LOCAL_MOTION_SD = 0.3  # Input pixels by which a block is expected to stray from the affine motion.
# Aliasing causes apparent shifts of about this many input pixels, so a block's smaller departure
# from the affine motion is ignored.
LOCAL_TOLERANCE = 0.15
EVIDENCE = 10.0  # So is one whose square is under this many times its variance from noise.


def smoothed(cut: Cut, offsets: Floats) -> Floats:
    """(C, R, Q, F, 12, 12) each frame, blurred and resampled on the reference's grid."""
    centres = np.arange(BLOCK_SAMPLES + 2 * MARGIN, dtype=np.float32) + REACH - offsets[..., None]
    sd = SMOOTHING if cut.mosaic is None else MOSAIC_SMOOTHING
    rows = gaussian_rows(centres, cut.samples.shape[-1], sd)
    return rows[..., 1, :, :] @ cut.samples @ rows[..., 0, :, :].mT


def _around(blocks: Floats) -> Floats:
    """(R, Q, ...) -> the weighted sum of each block and its eight neighbours."""
    for _ in range(2):
        padded = np.concatenate([blocks[:1] * 0, blocks, blocks[:1] * 0])
        blocks = (blocks + (padded[2:] + padded[:-2]) / 2).swapaxes(0, 1)
    return blocks


def robust_fit(design: Floats, values: Floats, certainty: Floats, slack: float) -> Floats:
    """Each frame's linear model over all blocks, ignoring those much more than `slack` off.

    Args:
        design: (R, Q, F, D, P) terms of the model.
        values: (R, Q, F, D) to be fitted.
        certainty: (R, Q, F, D, D) their inverse covariances.
    """
    fitted = np.broadcast_to(np.median(values, (0, 1)), values.shape)
    size = np.trace(certainty, axis1=-2, axis2=-1) + 1e-12
    weighted = design.mT @ certainty
    for width in (8, 4, 2, 1, 1):
        miss = (values - fitted)[..., None]
        share = 1 / (1 + (miss.mT @ certainty @ miss)[..., 0, 0] / size / (width * slack) ** 2)
        rows = weighted * share[..., None, None] ** 2
        normal = (rows @ design).sum((0, 1)) + 1e-2 * np.eye(design.shape[-1])
        change = np.linalg.solve(normal, (rows @ miss).sum((0, 1)))
        fitted = fitted + (design @ change)[..., 0]
    return fitted


def pooled(motion: Floats, certainty: Floats, tolerance: float = LOCAL_TOLERANCE) -> Floats:
    """Regularises (R, Q, F, 2) shifts of single blocks, given their inverse covariances.

    The result is each frame's affine motion, plus what a block and its neighbours clearly add:
    more than `tolerance` input pixels.
    """
    rows, columns = motion.shape[:2]
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y], -1)
    design = np.einsum("ij,rqk->rqijk", np.eye(2), terms).reshape(rows, columns, 1, 2, 6)
    affine = robust_fit(design, motion, certainty, tolerance)
    normal = _around(certainty) + np.eye(2) / LOCAL_MOTION_SD**2
    local = np.linalg.solve(normal, _around(certainty @ (motion - affine)[..., None]))[..., 0]
    belief = 1 - 1 / (1 + ((local**2).sum(-1, keepdims=True) / tolerance**2) ** 3)
    evidence = (local[..., None, :] @ normal @ local[..., None])[..., 0]
    belief *= evidence**2 / (evidence**2 + EVIDENCE**2)
    return (affine + belief * local).astype(np.float32)


def _match(cut: Cut, offsets: Floats, noise: float) -> tuple[Floats, Floats]:
    """A Gauss-Newton step on each block's squared difference: shifts and inverse covariances."""
    present = (cut.weights > 0).astype(np.float32)
    views, cover = smoothed(cut._replace(samples=np.stack([cut.samples[0], present])), offsets)
    flat = (*views.shape[:3], -1)
    seen = (np.minimum(cover, cover[:, :, :1]) > 0.98).reshape(flat)
    count = seen.sum(-1, keepdims=True, dtype=np.float32) + 1e-3
    difference = (views[:, :, :1] - views).reshape(flat) * seen
    difference -= seen * (difference.sum(-1, keepdims=True) / count)
    slopes = np.stack(np.gradient(views[:, :, :1], axis=(-1, -2)), 3).reshape(*flat[:2], 1, 2, -1)
    slopes = slopes * seen[..., None, :]
    slopes -= seen[..., None, :] * (slopes.sum(-1, keepdims=True) / count[..., None])
    tensor, pull = slopes @ slopes.mT, slopes @ difference[..., None]
    step = np.linalg.solve(tensor + noise**2 * np.eye(2), pull)
    left = (difference**2).sum(-1) - (step * pull).sum((-2, -1))
    # Smoothing leaves about one independent sample in ten.
    variance = 10 * left.clip(0) / count[..., 0] + noise**2
    return step[..., 0].clip(-1, 1), tensor / variance[..., None, None]


def match_blocks(source: Source, area: Rect) -> Floats:
    """(R, Q, F, 2) input pixels from the reference to each frame."""
    motion = source.motion(area)
    for _ in range(ROUNDS if source.count > 1 else 0):
        whole = np.rint(motion)
        cut = source.cut(area, whole.astype(int), MARGIN + REACH)
        step, certainty = _match(cut, whole - motion, source.noise)
        motion = pooled(motion + step, certainty)
    return motion
