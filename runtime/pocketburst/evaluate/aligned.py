"""Brings a prediction to a truth that another camera took (Bhat et al. 2021)."""

from typing import NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.evaluate.flow import Flow
from pocketburst.evaluate.metrics import Mask
from pocketburst.evaluate.packing import pack

CELL = 8  # Truth pixels per packed pixel.
TRIM = 5  # Packed pixels at each side that the colour fit leaves out.
MAX_COLOR_ERROR = 20 / 255


class Alignment(NamedTuple):
    """
    Attributes:
        flow: (H, W, 2) x and y from each pixel of the truth to the prediction's.
        matrix: (3, 3) from the burst's colours to the truth's.
        valid: (H, W) where that matrix explains the truth.
    """

    flow: Floats
    matrix: Floats
    valid: Mask


def planes(frame: Frame) -> Floats:
    """(h, w, 3) float32 R, G of the red rows, and B of an RGGB frame, with white at 1."""
    light = (pack(frame.mosaic) - frame.black.ravel()) / (frame.white - frame.black.mean())
    return np.ascontiguousarray(light[..., [0, 1, 3]], np.float32)


def warp(image: Floats, flow: Floats) -> Floats:
    """Bilinear, with zeros outside."""
    rows, columns = np.indices(flow.shape[:2], np.float32)
    moved = cv2.remap(image, columns + flow[..., 0], rows + flow[..., 1], cv2.INTER_LINEAR)
    return np.asarray(moved, np.float32)


def fit_colors(flow: Floats, truth: Floats, reference: Floats) -> Alignment:
    """The matrix is fitted on the burst's `planes`, so a prediction cannot bend it."""
    size = reference.shape[1::-1]
    small_flow = np.asarray(cv2.resize(flow, size) / CELL, np.float32)
    ours, theirs = (
        cv2.GaussianBlur(image, (7, 7), 1.5)[TRIM:-TRIM, TRIM:-TRIM].astype(float)
        for image in (warp(reference, small_flow), cv2.resize(truth, size))
    )
    matrix = np.linalg.lstsq(ours.reshape(-1, 3), theirs.reshape(-1, 3))[0].T
    explained = np.linalg.norm(ours @ matrix.T - theirs, axis=2) < MAX_COLOR_ERROR
    valid = cv2.resize(np.pad(explained, TRIM).astype(np.float32), truth.shape[1::-1]) > 0.9
    return Alignment(flow, matrix, valid)


def align(prediction: Floats, truth: Floats, reference: Floats, flow: Flow) -> tuple[Floats, Mask]:
    """The (H, W, 3) prediction in the truth's place and colours, and where the two compare."""
    found = fit_colors(flow.estimate(truth, prediction), truth, reference)
    matched = cv2.transform(warp(prediction, found.flow), found.matrix)
    return np.asarray(matched, np.float32), found.valid
