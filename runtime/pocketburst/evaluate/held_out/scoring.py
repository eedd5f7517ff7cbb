"""How well a merged picture predicts the samples of a frame that was held out."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.evaluate.held_out.samples import SITES, HeldOut

SCALE = 2  # Of the pictures that are scored, as of a photo by default.
SQUARE = 32  # Cells across the squares that are resampled for confidence intervals.
# The lens that is fitted to a picture is a mixture of no blur and these Gaussians, whose standard
# deviations are in sensor pixels.
LENS_BLURS = (0.4, 0.8)


class Misfit(NamedTuple):
    """
    Attributes:
        sums: (5, squares) for each square of the frame: the number of samples that count; their
            squared errors, plain and over the noise's variance; and those two with a fitted lens.
        lens_variance: That lens's, in squared sensor pixels. Below 0, the picture is too soft.
        ratios: (h, w) each cell's squared error over the noise's variance, with that lens.
    """

    sums: Floats
    lens_variance: float
    ratios: Floats


def _through_lens(plane: Floats, blur: float) -> Floats:
    """The taps come from the Gaussian's spectrum, since its samples would miss a small blur."""
    if not blur:
        return plane
    frequencies = np.fft.fftfreq(2 * int(4 * SCALE * blur) + 7)
    spectrum = np.exp(-2 * (np.pi * SCALE * blur * frequencies) ** 2)
    taps = np.fft.fftshift(np.fft.ifft(spectrum).real)
    return np.asarray(cv2.sepFilter2D(plane, -1, taps, taps), np.float32)


def project(picture: Floats, frame: HeldOut, blurs: Sequence[float]) -> Floats:
    """(2H, 2W, 3) camera RGB -> (len(blurs), 4, h, w) the frame's samples, as predicted.

    Each is the mean of its colour over a pixel's area, through a Gaussian lens. `blurs` are the
    lenses' standard deviations in sensor pixels.
    """
    samples = np.empty((len(blurs), *frame.light.shape), np.float32)
    for site, (x, y) in enumerate(SITES):
        # An area's mean is stored at its first pixel, so sensor pixel i has its own at SCALE * i.
        areas = np.asarray(cv2.blur(picture[..., x + y], (SCALE, SCALE), anchor=(0, 0)), np.float32)
        at = SCALE * frame.x[site], SCALE * frame.y[site]
        for lens, blur in enumerate(blurs):
            samples[lens, site] = cv2.remap(_through_lens(areas, blur), *at, cv2.INTER_LANCZOS4)
    return samples


def _square_sums(cells: Floats) -> Floats:
    for axis, side in enumerate(cells.shape):
        cells = np.add.reduceat(cells, np.arange(0, side, SQUARE), axis, float)
    return cells.ravel()


def misfit(picture: Floats, frame: HeldOut, blur: float = 0.0) -> Misfit:
    """Of (2H, 2W, 3) camera RGB in the reference's view, with its white at 1.

    Args:
        blur: The standard deviation of the camera's lens in sensor pixels.
    """
    blurs = list(dict.fromkeys([0.0, *LENS_BLURS, blur]))
    samples = project(picture, frame, blurs)
    plain, *blurred = samples[: 1 + len(LENS_BLURS)]
    error, changes = frame.light - plain, np.stack(blurred) - plain
    terms = (np.stack([*changes, error]) / np.sqrt(frame.variance))[:, :, frame.valid]
    terms = terms.reshape(len(terms), -1).astype(float)
    products = terms @ terms.T
    shares = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=None)[0]
    fitted = error - np.tensordot(shares.astype(np.float32), changes, 1)
    cells = [np.full(frame.valid.shape, len(SITES), np.float32)]
    for squares in ((frame.light - samples[blurs.index(blur)]) ** 2, fitted**2):
        cells += squares.sum(0), (squares / frame.variance).sum(0)
    sums = np.stack([_square_sums(values * frame.valid) for values in cells])
    return Misfit(sums, float(shares @ np.square(LENS_BLURS)), cells[-1] / len(SITES))
