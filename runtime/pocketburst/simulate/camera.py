"""The SyntheticBurst camera model (Bhat et al. 2021, after Brooks et al. 2019).

The formulas use only operators that numpy and torch share, so `simulate` and training both
call them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pocketburst.burst.frame import Floats

OVERSAMPLING = 4  # Truth pixels per sensor pixel.
MAX_SHIFT = 24  # Truth pixels; also the margin that is cut from the warped photo.
MAX_DEGREES = 1.0
# The protocol shifts frame 0 by this many truth pixels, so that sensor pixel i is centred on
# truth pixel 4i rather than 4i + 1.5.
REFERENCE_SHIFT = 1.5
# The protocol truncates the scene to 8 bits before it makes the frames, but not the truth. Its
# frames therefore read this far below zero in the dark: it is their black level.
BLACK_LEVEL = -0.36 / 255

SRGB_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)
_XYZ_TO_CAMERAS = np.array(
    [
        [[1.0234, -0.2969, -0.2266], [-0.5625, 1.6328, -0.0469], [-0.0703, 0.2188, 0.6406]],
        [[0.4913, -0.0541, -0.0202], [-0.6130, 1.3513, 0.2906], [-0.1564, 0.2151, 0.7183]],
        [[0.8380, -0.2630, -0.0639], [-0.2887, 1.0725, 0.2496], [-0.0627, 0.1427, 0.5438]],
        [[0.6596, -0.2079, -0.0562], [-0.4782, 1.3016, 0.1933], [-0.0970, 0.1581, 0.5181]],
    ]
)

# 8-bit code to linear light: undo the tone curve 3x^2 - 2x^3, then a gamma of 2.2.
UNDO_TONE = (
    np.maximum(0.5 - np.sin(np.arcsin(1 - 2 * np.arange(256) / 255) / 3), 1e-8) ** 2.2
).astype(np.float32)


@dataclass(frozen=True)
class Cameras:
    """N random cameras.

    Attributes:
        srgb_to_camera: (N, 3, 3), rows summing to 1.
        gains: (N, 3) camera RGB of a white object.
        shot: (N,) noise variance per unit of signal.
        read: (N,) noise variance at no signal.
    """

    srgb_to_camera: Floats
    gains: Floats
    shot: Floats
    read: Floats


def log_uniform(rng: np.random.Generator, low: float, high: float, size: Any) -> Floats:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def camera_matrix(xyz_to_camera: Floats) -> Floats:
    """(..., 3, 3) XYZ to camera RGB -> linear sRGB to white-balanced camera RGB."""
    matrix = xyz_to_camera @ SRGB_TO_XYZ
    return matrix / matrix.sum(-1, keepdims=True)


def typical_read_noise(shot: Floats) -> Floats:
    """The read variance that goes with a shot variance across real cameras."""
    return np.exp(2.18 * np.log(shot) + 1.20)


def draw_cameras(rng: np.random.Generator, count: int) -> Cameras:
    matrix = camera_matrix(np.tensordot(rng.uniform(size=(count, 4)), _XYZ_TO_CAMERAS, 1))
    balance = rng.uniform([1.9, 1.0, 1.5], [2.4, 1.0, 1.9], (count, 3))
    gains = rng.normal(0.8, 0.1, (count, 1)) / balance
    shot = log_uniform(rng, 1e-4, 0.012, count)
    read = typical_read_noise(shot) * np.exp(rng.normal(0, 0.26, count))
    return Cameras(matrix, gains, shot, read)


def draw_motion(rng: np.random.Generator, count: int, frames: int) -> Floats:
    """(count, frames, 3) shifts x and y in truth pixels, and angles in radians."""
    motion = rng.uniform(-1, 1, (count, frames, 3))
    motion *= [MAX_SHIFT, MAX_SHIFT, np.radians(MAX_DEGREES)]
    motion[:, 0] = REFERENCE_SHIFT, REFERENCE_SHIFT, 0
    return motion


def frame_to_scene(motion: Floats, centre: tuple[float, float]) -> Floats:
    """(..., 3) motion -> (..., 2, 3) affine maps from a frame's (x, y, 1) to the scene's."""
    cos, sin = np.cos(motion[..., 2]), np.sin(motion[..., 2])
    rotation = np.stack([np.stack([cos, -sin], -1), np.stack([sin, cos], -1)], -2)
    shift = centre - rotation @ np.array(centre) - motion[..., :2]
    return np.concatenate([rotation, shift[..., None]], -1)


def to_camera_rgb[Array: Any](linear_srgb: Array, srgb_to_camera: Array, gains: Array) -> Array:
    """(..., 3, P) linear sRGB in [0, 1] -> camera RGB in [0, 1]; near-white pixels stay bright."""
    balanced = srgb_to_camera @ linear_srgb
    bright = ((balanced.mean(-2)[..., None, :] - 0.9).clip(min=0) * 10) ** 2
    gains = gains[..., None]
    return (balanced * (gains - bright * (gains - 1).clip(max=0))).clip(0, 1)


def add_noise[Array: Any](signal: Array, shot: Any, read: Any, unit_noise: Array) -> Array:
    """Signal in [0, 1] plus standard normal `unit_noise` at variance shot * signal + read."""
    return signal + (shot * signal + read) ** 0.5 * unit_noise
