"""A lens's blur, from the sharp straight edges in a RAW file."""

import cv2
import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.burst.squares import Squares
from pocketburst.simulate.sensor import MAX_BLUR

SIDE = 16  # Sensor pixels of the patches that an edge is fitted to.
MAX_EDGES = 2000
MAX_MISFIT = 0.05  # Of the edge's contrast; texture, corners and noise leave more.
MIN_SLANT = 0.03  # An edge along a row or diagonal meets the samples at too few distances.
APERTURE = 1 / 12  # The variance that a pixel's own area adds.


def _step(z: Floats) -> Floats:
    """The normal distribution function, to 3e-4."""
    return 0.5 + 0.5 * np.tanh(0.79788 * (z + 0.044715 * z**3))


def _candidates(frame: Frame) -> tuple[Floats, Floats]:
    """(N, SIDE, SIDE) counts around the strongest gradients, and (N,) those gradients' angles."""
    height, width = (side // 2 for side in frame.mosaic.shape)
    cells = frame.mosaic[: 2 * height, : 2 * width].astype(np.float32)
    smooth = cv2.GaussianBlur(cv2.resize(cells, (width, height)), (0, 0), 1)
    dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    strength = np.hypot(dx, dy)
    is_peak = (strength == cv2.dilate(strength, np.ones((3, 3)))) & (strength > 0)
    y, x = np.nonzero(is_peak[SIDE:-SIDE, SIDE:-SIDE]) + np.array([[SIDE]])
    best = np.argsort(-strength[y, x])[:MAX_EDGES]
    y, x = y[best], x[best]
    patches = Squares(frame.mosaic, SIDE).take(2 * np.stack([x, y], 1) - SIDE // 2)
    return patches.astype(float), np.arctan2(dy[y, x], dx[y, x])


def edge_blurs(frame: Frame) -> Floats:
    """The lens's standard deviation in sensor pixels at each patch that is a clean step."""
    patches, angles = _candidates(frame)
    is_green = np.tile(np.array(list(frame.pattern)).reshape(2, 2) == "G", (SIDE // 2,) * 2)
    y, x = np.array(np.nonzero(is_green)) - SIDE / 2 - 0.5
    light = (patches - np.tile(frame.black, (SIDE // 2,) * 2))[:, is_green] / frame.span
    dark, bright = light.min(1), light.max(1)
    fit = np.stack([dark, bright - dark, angles, 0 * dark, 0 * dark], 1)
    for _ in range(25):  # Damped Gauss-Newton.
        level, contrast, angle, offset, log_sigma = fit.T[..., None]
        sigma = np.exp(log_sigma)
        z = (x * np.cos(angle) + y * np.sin(angle) - offset) / sigma
        slope = contrast * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / sigma
        along = y * np.cos(angle) - x * np.sin(angle)
        terms = np.stack([z**0, _step(z), slope * along, -slope, -slope * z * sigma], 1)
        misfit = light - level - contrast * _step(z)
        normal = terms @ terms.mT * (1 + 0.05 * np.eye(5)) + 1e-12 * np.eye(5)
        fit += np.linalg.solve(normal, terms @ misfit[..., None])[..., 0].clip(-0.3, 0.3)
        fit[:, 4] = fit[:, 4].clip(-2, 1.5)
    is_clean = misfit.std(1) < MAX_MISFIT * fit[:, 1]
    is_clean &= np.exp(fit[:, 4]) < MAX_BLUR  # Softer ones are out of focus.
    is_clean &= (bright < 0.98) & (np.abs(np.sin(4 * fit[:, 2])) > 4 * MIN_SLANT)
    return np.sqrt((np.exp(2 * fit[is_clean, 4]) - APERTURE).clip(0.05**2))
