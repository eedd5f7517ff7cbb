"""Training bursts from a Quad Bayer sensor, and from a camera's JPEGs.

They are simulated as whole frames, which the host of `enhance` aligns, measures and cuts into
parts. So the network sees the very offsets, weights and errors that it will meet.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from pocketburst.burst.frame import Floats, Frame, Noise, Rect
from pocketburst.burst.stack import Stack
from pocketburst.kernels.layout import BLOCK_PIXELS
from pocketburst.pipeline.prepare import prepare
from pocketburst.simulate import camera, processing
from pocketburst.simulate.camera import OVERSAMPLING, log_uniform
from pocketburst.simulate.protocol import to_mosaic, warp
from pocketburst_train.data import wide
from pocketburst_train.data.capture import SCENE_MARGIN, Batch, inside_margin, tensor
from pocketburst_train.data.gathered import from_window

MAX_FRAMES = 14  # Each costs as much as four Bayer frames.
BLACK, WHITE = 256, 4095
# Truth pixels of mirrored scene that give each frame one block around the crop.
PADDING = BLOCK_PIXELS * OVERSAMPLING - SCENE_MARGIN

Shoot = Callable[[Iterator[Floats], Noise, np.random.Generator], list[Frame]]


def _exposed(view: Floats, is_quad: bool, noise: Noise, rng: np.random.Generator) -> Floats:
    """(H, H, 3) light on the truth's grid -> a noisy RGGB mosaic."""
    side = len(view) // OVERSAMPLING * (2 if is_quad else 1)
    light = to_mosaic(cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA), "RGGB", is_quad)
    return camera.add_noise(light.clip(0), *noise, rng.standard_normal(light.shape))


def _quad_frames(views: Iterator[Floats], noise: Noise, rng: np.random.Generator) -> list[Frame]:
    counts = (BLACK + _exposed(view, True, noise, rng) * (WHITE - BLACK) for view in views)
    mosaics = (np.rint(each).clip(0, WHITE).astype(np.uint16) for each in counts)
    black = np.array(BLACK, float)
    return [Frame(each, "RGGB", black, WHITE, noise=noise, is_quad=True) for each in mosaics]


def _pictures(views: Iterator[Floats], noise: Noise, rng: np.random.Generator) -> list[Frame]:
    settings = processing.draw_processing(rng)
    lights = (processing.demosaic(_exposed(view, False, noise, rng), "RGGB") for view in views)
    pictures = [processing.processed(light, settings) for light in lights]
    return list(Stack(pictures).burst.frames)  # type: ignore[arg-type]


def _batch(
    shoot: Shoot,
    sharp: Tensor,
    display: Floats,
    blur: tuple[float, float],
    frames: int,
    rng: np.random.Generator,
) -> Batch:
    scenes, count = wide.lens(sharp, rng, blur), len(sharp)
    truth = inside_margin(sharp.lerp(scenes, wide.KEPT_BLUR)).clip(max=1)
    blocks = truth.shape[-1] // (OVERSAMPLING * BLOCK_PIXELS)
    motions, windows = wide.hand_shake(rng, count, min(frames, MAX_FRAMES)), []
    shots = log_uniform(rng, 3e-5, 0.005, count)
    for scene, motion, shot in zip(
        scenes.movedim(1, -1).cpu().numpy(), motions, shots, strict=True
    ):
        padded = np.pad(scene, [(PADDING, PADDING)] * 2 + [(0, 0)], "symmetric")
        views = (warp(padded, move, cv2.BORDER_REFLECT) for move in motion)
        burst = shoot(views, Noise(shot, camera.typical_read_noise(shot)), rng)
        windows.append(from_window(prepare(burst).window(Rect(1, 1, blocks, blocks))))
    samples, valid, offsets, weights, noise = (
        torch.cat(fields).to(sharp.device) for fields in zip(*windows, strict=True)
    )
    colours = tensor(display, sharp)
    return Batch(
        samples, valid, offsets, weights, noise, truth, colours, sharp.new_ones(count), colours
    )


def quad_batch(crops: Tensor, frames: int, rng: np.random.Generator) -> Batch:
    """From (N, 3, H, H) uint8 sRGB crops. The truth has two pixels for each of the sensor's."""
    sharp, display = wide.draw_scenes(crops, rng, None)
    low, high = (sigma / 2 for sigma in wide.BLUR)
    return _batch(_quad_frames, sharp, display, (low, high), frames, rng)


def picture_batch(crops: Tensor, frames: int, rng: np.random.Generator) -> Batch:
    """Likewise, with a truth in linear sRGB that has four pixels for each of a picture's."""
    light = processing.decode_srgb(crops.cpu().numpy() / np.float32(255))
    display = np.tile(np.eye(3), (len(crops), 1, 1))
    return _batch(_pictures, tensor(light, crops), display, wide.BLUR, frames, rng)
