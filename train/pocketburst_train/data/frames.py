"""Whole, unaligned frames by the SyntheticBurst protocol, for networks that align by themselves."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.kernels.layout import BLOCK_CELLS
from pocketburst.simulate import camera
from pocketburst_train.data.capture import CELL, SCENE_MARGIN, Rig, pixel_grid, tensor
from pocketburst_train.data.photos import Photos
from pocketburst_train.data.protocol import clean_frames, linear_srgb

# Cells by which the photos' crops must be wider than the frames, for the motion.
MARGIN = BLOCK_CELLS


def make_frames(
    photos: Photos, key: tuple[int, ...], count: int, frames: int
) -> tuple[Tensor, Tensor]:
    """(N, F, 4, S, S) packed RGGB light, and its (N, 3, 8S, 8S) truth as camera RGB in [0, 1]."""
    rng = np.random.default_rng(key)
    generator = torch.Generator(photos.device).manual_seed(int(rng.integers(2**62)))
    crops, cameras = photos.crops(rng, count), camera.draw_cameras(rng, count)
    matrix, gains = tensor(cameras.srgb_to_camera, crops), tensor(cameras.gains, crops)
    scene = camera.to_camera_rgb(linear_srgb(crops), matrix, gains).view(crops.shape)
    motion = camera.draw_motion(rng, count, frames)
    rig, inset = Rig(scene, motion, np.zeros(2)), SCENE_MARGIN + MARGIN * CELL // 2
    side = 2 * (rig.cells - MARGIN)
    affine = camera.frame_to_scene(motion, (side * camera.OVERSAMPLING / 2,) * 2)
    pixels = (pixel_grid(side).T + 0.5) * camera.OVERSAMPLING - 0.5
    positions = tensor(affine[..., :2] @ pixels + affine[..., 2:] + inset, scene)
    clean = clean_frames(scene, rig, positions.unflatten(3, (side, side)))[:, :, None]
    shot, read = (tensor(x, crops).view(-1, 1, 1, 1, 1) for x in (cameras.shot, cameras.read))
    unit = torch.randn(clean.shape, generator=generator, device=clean.device)
    mosaics = camera.add_noise(clean, shot, read, unit).clip_(0, 1) - camera.BLACK_LEVEL
    return F.pixel_unshuffle(mosaics, 2), scene[..., inset:-inset, inset:-inset]
