"""A hand-held burst of a photo, as a Galaxy S8 or a profiled camera would record it."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Frame, Noise
from pocketburst.files.threads import map_in_order
from pocketburst.simulate import camera
from pocketburst.simulate.processing import decode_srgb
from pocketburst.simulate.protocol import through_lens, to_mosaic, warp
from pocketburst.simulate.sensor import Sensor, Shot
from pocketburst.simulate.shading import shading_gains

OVERSAMPLING = 2  # Photo pixels per sensor pixel, so scale 2 gives the photo's size back.
PATTERN, WHITE = "GRBG", 1023
# The S5K2L2 sensor's XYZ-to-camera matrix in daylight, and its noise; it reports no read noise.
XYZ_TO_CAMERA = np.array([[691, -91, -115], [-516, 1440, 69], [-225, 507, 495]]) / 1024
SHOT_NOISE_PER_ISO = 1.807e-4 / 50
CORNER_GAIN = 1.6
SHAKE_PIXELS, SHAKE_DEGREES = 3.0, 0.15  # Standard deviations from one frame to the next.
STRIP_PIXELS = 2**17  # Made at once, so that no temporary is as large as the scene.

SRGB_TO_CAMERA = camera.camera_matrix(XYZ_TO_CAMERA)
_WHITE_RGB = XYZ_TO_CAMERA @ camera.SRGB_TO_XYZ.sum(1)
NEUTRAL = _WHITE_RGB / _WHITE_RGB[1]


def phone_scene(photo: NDArray[np.uint8], own: Shot | None = None) -> Floats:
    """(H, W, 3) sRGB -> float32 camera RGB in [0, 1], which develops to the same photo."""
    to_camera = NEUTRAL[:, None] * SRGB_TO_CAMERA
    if own:
        to_camera = own.neutral[:, None] / own.neutral.max() * np.linalg.inv(own.camera_to_srgb)
    linear = decode_srgb(np.arange(256) / 255)
    scene, step = np.empty(photo.shape, np.float32), 1 + STRIP_PIXELS // photo.shape[1]
    for top in range(0, len(photo), step):
        light = cv2.LUT(photo[top : top + step], linear.astype(np.float32))
        scene[top : top + step] = cv2.transform(light, to_camera)
    return scene


def hand_shake(rng: np.random.Generator, frames: int) -> Floats:
    """(F, 3) a random walk from the first frame: x and y in sensor pixels, and radians."""
    steps = rng.normal(size=(frames, 3)) * [SHAKE_PIXELS, SHAKE_PIXELS, np.radians(SHAKE_DEGREES)]
    steps[0] = 0
    return steps.cumsum(0)


def _with_calibration(frame: Frame, own: Shot) -> Frame:
    """Another camera's levels, noise and colours. A profile has no shading and no exposure."""
    span = min(own.levels, 65535 // (1 - own.floor))
    black = round(-own.floor * span)
    return replace(
        frame,
        black=np.array(black),
        white=black + round(span),
        neutral=own.neutral,
        camera_to_srgb=own.camera_to_srgb,
        noise=Noise(own.shot, own.read),
        shading=None,
        camera="pocketburst simulated sensor",
        exif={},
        exposure=None,
    )


def phone_frame(
    scene: Floats,
    motion: Floats,
    iso: float,
    rng: np.random.Generator,
    is_quad: bool = False,
    own: Shot | None = None,
) -> Frame:
    """One frame of a (2H, 2W, 3) scene from `phone_scene`, after (3,) motion.

    `own` is another camera's shot, which takes the place of the S8 and its ISO.
    """
    height, width = (side // OVERSAMPLING for side in scene.shape[:2])
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, 17), np.linspace(-1, 1, 13))) / 2**0.5
    shot, read, seconds = SHOT_NOISE_PER_ISO * iso, 0.0, 0.5 / iso
    frame = Frame(
        np.empty((height, width), np.uint16),
        PATTERN,
        np.zeros((2, 2)),
        WHITE,
        neutral=NEUTRAL,
        camera_to_srgb=np.linalg.inv(SRGB_TO_CAMERA),
        noise=Noise(np.full(3, shot), np.zeros(3)),
        shading=1 + (CORNER_GAIN - 1) * radius[..., None] ** (2, 2, 2),
        camera="pocketburst simulated S8",
        exif={"ISOSpeedRatings": round(iso), "ExposureTime": seconds, "FNumber": 1.7},
        exposure=seconds * round(iso) / 1.7**2,
        is_quad=is_quad,
    )
    if own:
        frame, shot, read = _with_calibration(frame, own), own.shot, own.read
    black = float(frame.black.max())
    unit = rng.standard_normal((height, width), np.float32)
    move, step = motion * [OVERSAMPLING, OVERSAMPLING, 1], 4 * (1 + STRIP_PIXELS // (4 * width))
    xs, ys = np.arange(width, dtype=float), np.arange(height, dtype=float)

    def expose(top: int) -> None:
        end = min(top + step, height)
        view = warp(scene, move, cv2.BORDER_REFLECT, range(OVERSAMPLING * top, OVERSAMPLING * end))
        view = cv2.resize(view, (width, end - top), interpolation=cv2.INTER_AREA)
        light = to_mosaic(view, PATTERN, is_quad) / shading_gains(frame, xs, ys[top:end])[1]
        noisy = camera.add_noise(light.clip(min=0), shot, read, unit[top:end])
        frame.mosaic[top:end] = np.rint(black + noisy * frame.span).clip(0, frame.white)

    list(map_in_order(expose, range(0, height, step), None))
    return frame


def phone_burst(
    photo: NDArray[np.uint8],
    frames: int,
    iso: float,
    rng: np.random.Generator,
    is_quad: bool = False,
    sensor: Sensor | None = None,
) -> Iterator[Frame]:
    """Frames of half the size of an sRGB photo, whose sides are even."""
    own, blur = sensor.pick(rng) if sensor else (None, 0)
    scene = through_lens(phone_scene(photo, own), OVERSAMPLING * blur)
    for motion in hand_shake(rng, frames):
        yield phone_frame(scene, motion, iso, rng, is_quad, own)
