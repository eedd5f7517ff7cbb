"""The registration half of double sparsity (Kato, Hino and Murata 2017).

A frame's dictionary is a combination, theta, of the high-resolution one seen at a grid of shifts.
With the codes fixed, each of those shifted dictionaries predicts the frame, and theta is the
constrained least-squares mix of the predictions.
"""

from itertools import product

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.classical.operator import Observed
from pocketburst.classical.register import pooled

# The grid is centred on the current shift, and so fine that a mix of its points is the shift to
# their centroid, with hardly any blur of its own. A coarser one draws the shifts to its points.
GRID = 0.07 * np.array(list(product((-1, 0, 1), repeat=2)), np.float32)
ITERATIONS = 100
# The codes have absorbed part of each frame's misregistration, so theta shows only the rest.
OVERSHOOT = 1.8
LOCAL_TOLERANCE = (
    0.07  # `register.LOCAL_TOLERANCE`, but lower: the predictions alias as the frames do.
)


def project(theta: Floats) -> Floats:
    """The nearest (..., N) with no negative entry and a sum of at most 1."""
    sums = np.sort(theta)[..., ::-1].cumsum(-1)
    level = ((sums - 1) / np.arange(1, theta.shape[-1] + 1, dtype=theta.dtype)).max(-1)
    return np.maximum(theta - np.maximum(level, 0)[..., None], 0)


def fit_theta(predictions: Floats, samples: Floats) -> Floats:
    """(..., N) weights, within `project`'s set, of (..., N, M) predictions of (..., M) samples."""
    gram, pull = predictions @ predictions.mT, predictions @ samples[..., None]
    count = gram.shape[-1]
    theta = ahead = np.full(pull.shape[:-1], 1 / count, np.float32)
    step = 1 / (np.trace(gram, axis1=-2, axis2=-1)[..., None] + 1e-6)
    for i in range(ITERATIONS):  # Accelerated projected gradients.
        theta, before = project(ahead - step * (gram @ ahead[..., None] - pull)[..., 0]), theta
        ahead = theta + i / (i + 3) * (theta - before)
    return theta


def refit_motion(tile: Observed, coded: Floats, motion: Floats) -> Floats:
    """The (R, Q, F, 2) motion under which the coded picture best explains each frame."""
    camera = tile.camera
    weights = camera.cut(tile.weights).reshape(*motion.shape[:3], 1, -1)
    views = [tile.moved(camera.offsets - shift).camera(coded)[0] for shift in GRID]
    both = np.stack([*views, camera.cut(tile.samples[0])], 3).reshape(*motion.shape[:3], 10, -1)
    both -= (both * weights).sum(-1, keepdims=True) / (weights.sum(-1, keepdims=True) + 1e-6)
    both *= np.sqrt(weights)
    predictions, samples = both[..., :-1, :], both[..., -1, :]
    theta = fit_theta(predictions, samples)
    shifts = theta @ GRID / (theta.sum(-1, keepdims=True) + 1e-6)
    slopes = np.linalg.pinv(GRID) @ predictions
    misfit = ((samples - (theta[..., None, :] @ predictions)[..., 0, :]) ** 2).mean(-1)
    certainty = slopes @ slopes.mT / (misfit + 1)[..., None, None]
    moved = pooled(motion + OVERSHOOT * shifts, certainty, LOCAL_TOLERANCE)
    # The reference stays put: if it seems to have moved, the picture has, with all other frames.
    return moved - moved[:, :, :1]
