"""Optical flow from a truth to a prediction of it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.graphs.manifest import checksum

MULTIPLE = 64  # PWC-Net's pyramid needs sides that are multiples of this.


class Flow(NamedTuple):
    """
    Attributes:
        estimate: From a truth and a prediction, each (H, W, 3) linear RGB, to (H, W, 2) x and y
            in pixels, such that truth[p] shows what prediction[p + flow[p]] does.
    """

    name: str
    estimate: Callable[[Floats, Floats], Floats]


def _dis(truth: Floats, prediction: Floats) -> Floats:
    def grey(image: Floats) -> np.ndarray:
        # Green has the most samples and differs least between cameras. Scaling by the mean makes
        # the two equally bright, and the root keeps the shadows within 8 bits.
        green = np.sqrt(image[..., 1].clip(0))
        return np.asarray(green / (green.mean() + 1e-6), np.float32)

    greys = grey(truth), grey(prediction)
    peak = max(float(np.percentile(image, 99.9)) for image in greys) + 1e-6
    first, second = (cv2.convertScaleAbs(image, alpha=255 / peak) for image in greys)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM)
    return np.asarray(estimator.calc(first, second, None), np.float32)  # type: ignore[call-overload]


DIS = Flow("OpenCV DIS", _dis)


def onnx_flow(path: Path) -> Flow:
    """A model from two (1, 3, H, W) RGB images in [0, 1] to (1, 2, H, W) flow in their pixels."""
    import onnxruntime

    if not path.is_file():
        raise PocketburstError(f"{path}: no such file")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # The runtime's errors share no base class.
        raise PocketburstError(f"{path}: is not an ONNX model that can be run: {error}") from None
    inputs = session.get_inputs()
    if [len(item.shape) for item in inputs] != [4, 4]:
        raise PocketburstError(f"{path}: should take two images of shape (1, 3, H, W)")

    def estimate(truth: Floats, prediction: Floats) -> Floats:
        size = truth.shape[1::-1]
        fed = [
            fixed if isinstance(fixed, int) else -(-side // MULTIPLE) * MULTIPLE
            for fixed, side in zip(inputs[0].shape[:1:-1], size, strict=True)
        ]
        feeds = {
            item.name: cv2.resize(image / (image.max() + 1e-6), fed).transpose(2, 0, 1)[None]
            for item, image in zip(inputs, (truth, prediction), strict=True)
        }
        try:
            flow = session.run(None, feeds)[0]
        except Exception as error:
            raise PocketburstError(f"{path}: failed on {fed[0]}x{fed[1]} images: {error}") from None
        if flow.ndim != 4 or flow.shape[:2] != (1, 2) or not np.isfinite(flow).all():
            raise PocketburstError(f"{path}: should give finite (1, 2, H, W), got {flow.shape}")
        resized = cv2.resize(flow[0].transpose(1, 2, 0).astype(np.float32), size)
        return np.asarray(resized * np.divide(size, fed), np.float32)

    return Flow(f"{path.name} (SHA-256 {checksum(path)[:12]})", estimate)
