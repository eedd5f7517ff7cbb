"""Bursts with a known truth, made from scikit-image's photos."""

from functools import cache

import cv2
import numpy as np
from skimage import data

from pocketburst import Burst, Frame, enhance
from pocketburst.simulate import phone
from pocketburst.simulate.protocol import to_mosaic, warp

BLACK, WHITE = 256, 4095
SHOT, READ = 6e-4, 2e-6


@cache
def collage():
    """(800, 1112, 3) sRGB."""
    top = np.hstack([data.coffee(), data.astronaut()[:400]])
    bottom = np.hstack([data.immunohistochemistry()[:400], data.rocket()[:400, :600]])
    return np.vstack([top, bottom])


def scene(width=320, height=240, x=200, y=120):
    """Camera RGB at twice the size of a sensor: the truth for scale 2."""
    return phone.phone_scene(collage()[y : y + 2 * height, x : x + 2 * width])


def moved(picture, x, y, degrees=0.0):
    """A scene after a shift in sensor pixels and a turn."""
    return warp(picture, np.array([2 * x, 2 * y, np.radians(degrees)]), cv2.BORDER_REFLECT)


def shake(frames, pixels=4.0, degrees=0.3, seed=0):
    motion = np.random.default_rng(seed).uniform(-1, 1, (frames, 3)) * [pixels, pixels, degrees]
    motion[0] = 0
    return motion


def shoot(view, seed=0, pattern="RGGB", gain=1.0, shot=SHOT, read=READ, **fields):
    """The frame that a 12-bit sensor records of a view."""
    light = cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if pattern == "MONO":
        light = light[..., 1]
    elif pattern != "RGB":
        light = to_mosaic(light, pattern, fields.get("is_quad", False))
    light = light.clip(min=0) * gain
    light = light + np.sqrt(shot * light + read) * np.random.default_rng(seed).normal(
        size=light.shape
    )
    mosaic = np.rint(BLACK + light * (WHITE - BLACK)).clip(0, WHITE).astype(np.uint16)
    defaults = {
        "neutral": phone.NEUTRAL,
        "camera_to_srgb": np.linalg.inv(phone.SRGB_TO_CAMERA),
        "noise": (shot, read),
    }
    defaults = {"noise": (shot, read)} if pattern == "MONO" else defaults
    return Frame(mosaic, pattern, BLACK, WHITE, **(defaults | fields))


def burst_of(picture, frames=8, motion=None, **options):
    motion = shake(frames) if motion is None else motion
    return Burst([shoot(moved(picture, *move), i, **options) for i, move in enumerate(motion)])


def merged(burst, **options):
    """Linear camera RGB in [0, 1], in the first frame's view."""
    return enhance(burst, **({"reference": 0, "color": "linear"} | options)).pixels / 65535


def demosaiced(frame):
    """One RGGB frame through OpenCV's edge-aware demosaic, enlarged twice."""
    rgb = cv2.cvtColor(frame.mosaic, cv2.COLOR_BayerRGGB2RGB_EA).astype(np.float32)
    return (cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) - BLACK) / (
        WHITE - BLACK
    )


def psnr(picture, truth, where=np.s_[:]):
    return -10 * np.log10(np.mean((picture.clip(0, 1) - truth.clip(0, 1))[where] ** 2))
