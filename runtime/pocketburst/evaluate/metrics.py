"""SyntheticBurst's official metrics, in linear camera RGB."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats

WHITE = 2**14  # The data set stores light times this.
BORDER = 40
SSIM_SIDE, SSIM_SIGMA = 11, 1.5


def to_codes(linear: NDArray[np.unsignedinteger]) -> NDArray[np.uint16]:
    """White at 65535 -> white at 16384, truncated as the protocol does."""
    return (linear.astype(np.uint32) * WHITE // 65535).astype(np.uint16)


def psnr(prediction: Floats, truth: Floats) -> float:
    """Both (H, W, 3) in [0, 1]. Equal images score 200 dB, since JSON has no infinity."""
    return float(-10 * np.log10(max(float(np.mean((prediction - truth) ** 2)), 1e-20)))


def ssim(prediction: Floats, truth: Floats) -> float:
    """Both (H, W, 3) in [0, 1]; the mean over channels and over every whole window."""
    edge = SSIM_SIDE // 2

    def mean(image: Floats) -> Floats:
        blurred = cv2.GaussianBlur(image, (SSIM_SIDE, SSIM_SIDE), SSIM_SIGMA)
        return np.asarray(blurred[edge:-edge, edge:-edge], float)

    a, b = mean(prediction), mean(truth)
    variances = mean(prediction**2 + truth**2) - a * a - b * b
    covariance = mean(prediction * truth) - a * b
    similarity = (2 * a * b + 1e-4) * (2 * covariance + 9e-4)
    return float(np.mean(similarity / ((a * a + b * b + 1e-4) * (variances + 9e-4))))


def score(prediction: NDArray[np.uint16], truth: NDArray[np.uint16]) -> dict[str, float]:
    """Both (H, W, 3) with white at 16384."""
    a, b = (image[BORDER:-BORDER, BORDER:-BORDER] / WHITE for image in (prediction, truth))
    return {"psnr": psnr(a, b), "ssim": ssim(a, b)}
