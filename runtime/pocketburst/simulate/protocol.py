"""A burst and its truth by the SyntheticBurst protocol."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats
from pocketburst.simulate import camera
from pocketburst.simulate.camera import MAX_SHIFT, OVERSAMPLING, Cameras
from pocketburst.simulate.sensor import Sensor

TRUTH_SIDE = 384
PHOTO_SIDE = TRUTH_SIDE + 2 * MAX_SHIFT


class Sample(NamedTuple):
    """
    Attributes:
        mosaics: (F, H / 4, W / 4) RGGB in [0, 1].
        truth: (H, W, 3) camera RGB in [0, 1].
    """

    mosaics: Floats
    truth: Floats


def camera_scene(photo: NDArray[np.uint8], cameras: Cameras) -> Floats:
    """(H, W, 3) sRGB -> float32 camera RGB in [0, 1], for the first of the cameras."""
    linear = camera.UNDO_TONE[photo.reshape(-1, 3).T]
    matrix, gains = cameras.srgb_to_camera[0], cameras.gains[0]
    scene = camera.to_camera_rgb(linear, matrix.astype(np.float32), gains.astype(np.float32))
    return np.ascontiguousarray(scene.T).reshape(photo.shape)


def through_lens(scene: NDArray, sigma: float) -> NDArray:
    """A (H, W, 3) scene under a Gaussian blur of so many of its pixels, if any."""
    return cv2.GaussianBlur(scene, (0, 0), sigma) if sigma else scene


def warp(scene: NDArray, motion: Floats, border: int, rows: range | None = None) -> NDArray:
    """What a frame, or a run of its rows, sees of a (H, W, 3) scene after (3,) motion."""
    height, width = scene.shape[:2]
    rows = rows or range(height)
    affine = camera.frame_to_scene(motion, (width / 2, height / 2))
    affine[:, 2] += rows.start * affine[:, 1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(scene, affine, (width, len(rows)), flags=flags, borderMode=border)


def to_mosaic(image: NDArray, pattern: str, is_quad: bool = False) -> NDArray:
    """(H, W, 3) RGB -> (H, W), each pixel keeping the colour of its site."""
    mosaic, period = np.empty_like(image[..., 0]), 4 if is_quad else 2
    for y, x in np.ndindex(period, period):
        colour = pattern[2 * (2 * y // period) + 2 * x // period]
        mosaic[y::period, x::period] = image[y::period, x::period, "RGB".index(colour)]
    return mosaic


def clean_sample(
    photo: NDArray[np.uint8], cameras: Cameras, motion: Floats, blur: float = 0
) -> Sample:
    """From a (H + 48, W + 48, 3) sRGB photo and (F, 3) motion, without noise.

    `blur` is a lens's, in sensor pixels. The truth has none.
    """
    scene = camera_scene(photo, cameras)
    inner = (slice(MAX_SHIFT, -MAX_SHIFT),) * 2
    codes = (through_lens(scene, OVERSAMPLING * blur) * 255).astype(np.uint8)
    mosaics = []
    for move in motion:
        view = warp(codes, move, cv2.BORDER_CONSTANT)[inner]
        small = cv2.resize(view, None, fx=1 / OVERSAMPLING, fy=1 / OVERSAMPLING)
        mosaics.append(to_mosaic(small, "RGGB") / 255)
    return Sample(np.stack(mosaics), scene[inner])


def draw_sample(
    photo: NDArray[np.uint8], frames: int, rng: np.random.Generator, sensor: Sensor | None = None
) -> tuple[Sample, dict[str, Any]]:
    """From a random square of an sRGB photo that is at least 432 pixels each way.

    A sensor's profile replaces the protocol's noise and colours, and adds its lens.

    Returns:
        The sample, and the camera, noise and motion that were drawn, as plain lists.
    """
    top, left = rng.integers(np.array(photo.shape[:2]) - PHOTO_SIDE + 1)
    cameras, blur = camera.draw_cameras(rng, 1), 0.0
    if sensor:
        own, blur = sensor.pick(rng)
        gains = cameras.gains[0, 1] * own.neutral / own.neutral.max()
        parts = np.linalg.inv(own.camera_to_srgb), gains, own.shot, own.read
        cameras = Cameras(*(np.array([part]) for part in parts))
    motion = camera.draw_motion(rng, 1, frames)[0]
    square = photo[top : top + PHOTO_SIDE, left : left + PHOTO_SIDE]
    clean, truth = clean_sample(square, cameras, motion, blur)
    noisy = camera.add_noise(clean, cameras.shot, cameras.read, rng.normal(size=clean.shape))
    facts = {
        "noise": [cameras.shot.item(), cameras.read.item()],
        "motion": motion.tolist(),
        "to_camera": cameras.srgb_to_camera[0].tolist(),
        "neutral": (cameras.gains[0] / cameras.gains[0, 1]).tolist(),
    }
    return Sample(noisy.clip(0, 1), truth), facts
