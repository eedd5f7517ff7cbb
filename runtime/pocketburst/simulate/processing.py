"""What a camera does to a frame on the way to its JPEG."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Frame
from pocketburst.simulate.camera import log_uniform
from pocketburst.simulate.shading import shading_gains

_DEMOSAICS = {
    "RGGB": cv2.COLOR_BayerRGGB2RGB_EA,
    "GRBG": cv2.COLOR_BayerGRBG2RGB_EA,
    "GBRG": cv2.COLOR_BayerGBRG2RGB_EA,
    "BGGR": cv2.COLOR_BayerBGGR2RGB_EA,
}


class Processing(NamedTuple):
    """The defaults are those of a restrained phone.

    Attributes:
        denoising: Differences in brightness up to about this many 8-bit codes are smoothed away.
        chroma_blur: Standard deviation in pixels of the blur of the colour differences.
        sharpening: The amount of an unsharp mask on the brightness,
        radius: and its standard deviation in pixels.
        quality: Of the JPEG, whose chroma is halved each way.
    """

    denoising: float = 4.0
    chroma_blur: float = 1.2
    sharpening: float = 0.6
    radius: float = 1.0
    quality: int = 92


def draw_processing(rng: np.random.Generator) -> Processing:
    """From a large camera's finest setting to a cheap phone's."""
    denoising, blur = log_uniform(rng, 1, 12, 1)[0], rng.uniform(0.6, 2)
    sharpening, radius = rng.uniform(0, 1.3), rng.uniform(0.7, 1.4)
    return Processing(denoising, blur, sharpening, radius, int(rng.integers(75, 99)))


def encode_srgb(light: Floats) -> Floats:
    light = light.clip(0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def decode_srgb(code: Floats) -> Floats:
    return np.where(code < 0.04045, code / 12.92, ((code + 0.055) / 1.055) ** 2.4)


def demosaic(light: Floats, pattern: str) -> Floats:
    """(H, W) white-balanced light in [0, 1] -> (H, W, 3) float32."""
    counts = np.rint(light.clip(0, 1) * 65535).astype(np.uint16)
    return cv2.cvtColor(counts, _DEMOSAICS[pattern]).astype(np.float32) / 65535


def developed(frame: Frame) -> Floats:
    """A Bayer frame whose black is 0 -> (H, W, 3) linear sRGB."""
    height, width = frame.mosaic.shape
    colours = np.array(["RGB".index(letter) for letter in frame.pattern]).reshape(2, 2)
    balance = np.tile(np.float32(1 / frame.neutral[colours]), (height // 2 + 1, width // 2 + 1))
    shading = shading_gains(frame, np.arange(width, dtype=float), np.arange(height, dtype=float))
    light = frame.mosaic * balance[:height, :width] * shading[1] / frame.white
    return np.asarray(cv2.transform(demosaic(light, frame.pattern), frame.camera_to_srgb))


def to_jpeg(light: Floats, processing: Processing) -> bytes:
    """(H, W, 3) linear sRGB, denoised, sharpened and compressed."""
    planes = cv2.cvtColor(encode_srgb(light).astype(np.float32), cv2.COLOR_RGB2YCrCb)
    luma = cv2.bilateralFilter(planes[..., 0], 5, processing.denoising / 255, 1.5)
    planes = cv2.GaussianBlur(planes, (0, 0), processing.chroma_blur)
    blurred = cv2.GaussianBlur(luma, (0, 0), processing.radius)
    planes[..., 0] = luma + processing.sharpening * (luma - blurred)
    codes = np.rint(cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR).clip(0, 1) * 255).astype(np.uint8)
    return cv2.imencode(".jpg", codes, [cv2.IMWRITE_JPEG_QUALITY, processing.quality])[1].tobytes()


def processed(light: Floats, processing: Processing) -> NDArray[np.uint8]:
    """The (H, W, 3) sRGB that `to_jpeg`'s file holds."""
    jpeg = np.frombuffer(to_jpeg(light, processing), np.uint8)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)[..., ::-1].copy()
