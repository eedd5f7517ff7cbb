"""Training bursts by the SyntheticBurst protocol."""

import numpy as np
import torch
from torch import Tensor

from pocketburst.simulate import camera
from pocketburst_train.data.capture import Batch, Rig, inside_margin, pixel_grid, tensor
from pocketburst_train.data.defects import cut_off, flow_error, frame_edges, noise_guess

COUNT = 2**-14  # The protocol stores its frames in 14 bits.
PIXEL_TAPS = pixel_grid(2) - 0.5  # The protocol averages the middle 2x2 of each 4x4.


def linear_srgb(crops: Tensor) -> Tensor:
    """(N, 3, H, W) uint8 sRGB -> (N, 3, H * W) linear sRGB in [0, 1]."""
    table = tensor(camera.UNDO_TONE, crops)
    return table.index_select(0, crops.flatten().int()).view(len(crops), 3, -1)


def clean_frames(scene: Tensor, rig: Rig, positions: Tensor) -> Tensor:
    """(N, F, W, W) noise-free samples in [0, 1], with the protocol's 8-bit arithmetic."""
    taps = np.broadcast_to(PIXEL_TAPS, (*rig.rotation.shape[:2], 4, 2))
    source = tensor(np.arange(len(scene)), scene).view(-1, 1, 1, 1)
    warped = rig.read((scene * 255).floor_(), positions, taps, source).round_()
    return (warped.mean(0) + 0.5).floor_() / 255


def protocol_batch(
    crops: Tensor, frames: int, rng: np.random.Generator, generator: torch.Generator
) -> Batch:
    """Bursts from (N, 3, H, H) uint8 sRGB crops."""
    count = len(crops)
    cameras = camera.draw_cameras(rng, count)
    matrix, gains = tensor(cameras.srgb_to_camera, crops), tensor(cameras.gains, crops)
    scene = camera.to_camera_rgb(linear_srgb(crops), matrix, gains).view(crops.shape)
    errors = flow_error(rng, crops.shape[-1], frames, cameras.shot, local=False)
    rig = Rig(scene, camera.draw_motion(rng, count, frames), errors)
    shot, read = (tensor(level, crops).view(-1, 1, 1, 1) for level in (cameras.shot, cameras.read))
    clean = clean_frames(scene, rig, rig.positions)
    unit = torch.randn(clean.shape, generator=generator, device=clean.device)
    samples = camera.add_noise(clean, shot, read, unit).clip_(max=1) - camera.BLACK_LEVEL
    samples = cut_off(samples, np.full(count, -camera.BLACK_LEVEL), COUNT, cameras.read)
    noise = noise_guess(rng, cameras.shot[:, None], cameras.read[:, None])
    neutral = cameras.gains / cameras.gains[:, 1:2]
    return Batch(
        samples,
        frame_edges(rng, rig),
        rig.offsets,
        scene.new_ones(count, frames),
        tensor(noise, crops),
        inside_margin(scene),
        torch.eye(3, device=scene.device).expand(count, 3, 3),
        scene.new_zeros(count),
        tensor(np.linalg.inv(neutral[..., None] * cameras.srgb_to_camera), crops),
    )
