"""Frames and ports as the records that the kernels read."""

from collections.abc import Sequence

import numpy as np

from pocketburst.burst.frame import Frame
from pocketburst.graphs.contract import Port
from pocketburst.kernels import layout
from pocketburst.kernels.buffer import Buffer

_NO_SHADING = np.ones((2, 2, 3))


def red_site(frame: Frame) -> tuple[int, int]:
    """The x and y of red among the top-left 2x2 pixels. Cell (0, 0) starts at minus that."""
    y, x = divmod(max(frame.pattern.find("R"), 0), 2)
    return x, y


def mosaic(frame: Frame) -> Buffer:
    """(H, W), or (H, 3 W) for RGB."""
    return Buffer(np.require(frame.mosaic, requirements=["C", "A"]).reshape(len(frame.mosaic), -1))


def calibrations(frames: Sequence[Frame]) -> Buffer:
    """(F, FRAME_FIELDS)."""
    records = np.zeros((len(frames), layout.FRAME_FIELDS), np.float32)
    for record, frame in zip(records, frames, strict=True):
        shot, read = frame.noise or ((0, 0, 0),) * 2
        bias = frame.exif.get("ExposureBiasValue")
        record[:] = (
            *frame.mosaic.shape[::-1],
            *red_site(frame),
            *frame.black.flat,
            frame.white,
            frame.exposure or 0,
            frame.noise is not None,
            *shot,
            *read,
            *frame.neutral,
            *frame.camera_to_srgb.flat,
            frame.baseline_exposure,
            bias if isinstance(bias, int | float) else 0,
            frame.is_manual,
        )
    return Buffer(records)


def shading(frame: Frame) -> Buffer:
    """(h, w, 3) gains."""
    return Buffer.of(_NO_SHADING if frame.shading is None else frame.shading)


def port(tensor: Port) -> Buffer:
    return Buffer.of((tensor.scale, tensor.zero_point, tensor.dtype == "int8"))


def suffix(tensor: Port) -> str:
    """What the names of the kernels that read or write such a tensor end in."""
    return "f32" if tensor.dtype == "float32" else "u8"
