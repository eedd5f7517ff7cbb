"""The training mix. A batch depends only on its key, so a resumed run sees the same data."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst_train.data.capture import Batch
from pocketburst_train.data.photos import Photos
from pocketburst_train.data.protocol import protocol_batch
from pocketburst_train.data.wide import wide_batch

# Frame counts and how often each is drawn.
FRAME_COUNTS = {1: 7, 2: 4, 3: 4, 4: 6, 5: 5, 6: 8, 8: 30, 10: 9, 12: 8, 14: 13, 20: 4, 32: 2}


def draw_frames(rng: np.random.Generator) -> int:
    odds = np.array(list(FRAME_COUNTS.values()))
    return int(rng.choice(list(FRAME_COUNTS), p=odds / odds.sum()))


def _zoomed(crops: Tensor, zoom: float) -> Tensor:
    """(N, 3, H, H) uint8 -> the same, from a corner of each."""
    if zoom == 1:
        return crops
    side = crops.shape[-1]
    part = round(side / zoom)
    # Antialiasing selects Pillow's bicubic kernel; torch's own sharpens, which no lens does.
    large = F.interpolate(crops[..., :part, :part].float(), side, mode="bicubic", antialias=True)
    return large.round_().clip_(0, 255).byte()


def make_batch(
    photos: Photos,
    key: tuple[int, ...],
    count: int,
    wide_share: float,
    frames: int | None = None,
    zoom: float = 1.0,
) -> Batch:
    """`count` bursts, about `wide_share` of them from the wide model, the rest by the protocol.

    The protocol's photos are first enlarged by `zoom`, which makes them soft.
    """
    rng = np.random.default_rng(key)
    generator = torch.Generator(photos.device).manual_seed(int(rng.integers(2**62)))
    if frames is None:
        frames = draw_frames(rng)
    wide = int(count * wide_share + rng.random())
    shoot_wide = partial(wide_batch, sensor=photos.sensor)
    parts = [
        make(_zoomed(photos.crops(rng, size), factor), frames, rng, generator)
        for make, size, factor in ((protocol_batch, count - wide, zoom), (shoot_wide, wide, 1))
        if size
    ]
    return Batch(*(torch.cat(fields) for fields in zip(*parts, strict=True)))
