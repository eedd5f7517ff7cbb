"""Runs a teacher or a Burstormer-style base on the bursts of a data set."""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.burst.frame import Burst, Floats, Rect
from pocketburst.errors import PocketburstError
from pocketburst.kernels.layout import BLOCK_CELLS
from pocketburst.pipeline.prepare import prepare
from pocketburst_train.burstormer.model import Burstormer
from pocketburst_train.data.gathered import Gathered, from_window
from pocketburst_train.diffusion.schedule import reverse
from pocketburst_train.diffusion.teacher import Teacher
from pocketburst_train.fit.stage import seeded
from pocketburst_train.model.encoded import Encoded, encode
from pocketburst_train.model.model import Model
from pocketburst_train.model.network import MAX_ZOOM

MAX_CELLS = 256  # These networks take a frame whole, with no tiles.
Predict = Callable[[Burst, str, float], Floats]


def _cells(burst: Burst, multiple: int) -> tuple[int, int]:
    """The frames' height and width in cells, rounded up to a multiple."""
    frame = burst.frames[0]
    if frame.pattern != "RGGB" or max(frame.mosaic.shape) > 2 * MAX_CELLS:
        raise PocketburstError(
            f"{frame.name}: this model takes RGGB frames of up to {2 * MAX_CELLS} pixels a side"
        )
    height, width = (-(-side // (2 * multiple)) * multiple for side in frame.mosaic.shape)
    return height, width


def _grown(planes: Tensor, height: int, width: int) -> Tensor:
    return F.pad(planes, (0, width - planes.shape[-1], 0, height - planes.shape[-2]), "replicate")


def _packed(burst: Burst, cells: tuple[int, int], device: torch.device) -> Tensor:
    """(1, F, 4, H, W) light."""
    frames = []
    for frame in burst.frames:
        planes = F.pixel_unshuffle(torch.tensor(frame.mosaic.astype(np.float32))[None], 2)
        frames.append((planes - torch.tensor(frame.black).view(4, 1, 1).float()) / frame.span)
    return _grown(torch.stack(frames), *cells)[None].to(device)


def _encoded(base: Model, burst: Burst, shift: float, cells: tuple[int, int]) -> Encoded:
    """As `enhance` would run the base, but on one window with a block to spare all round."""
    rows, columns = (-(-side // BLOCK_CELLS) + 2 for side in cells)
    area, device = Rect(-1, -1, columns, rows), base.network.head.weight.device
    bursts = from_window(prepare(burst.frames, area).window(area, shift))
    merged = base.merge(Gathered(*(field.to(device) for field in bursts)))
    return encode(base, merged, *(slice(BLOCK_CELLS, BLOCK_CELLS + side) for side in cells))


def _picture(light: Tensor, burst: Burst) -> Floats:
    height, width = (side * MAX_ZOOM // 2 for side in burst.frames[0].mosaic.shape)
    return light[0, :, :height, :width].permute(1, 2, 0).clamp(0, 1).cpu().numpy()


def burstormer_predict(model: Burstormer) -> Predict:
    @torch.no_grad()
    def predict(burst: Burst, name: str, shift: float) -> Floats:
        return _picture(model(_packed(burst, _cells(burst, 1), model.head.weight.device)), burst)

    return predict


def teacher_predict(
    teacher: Teacher,
    start: Predict | str,
    schedule: str,
    tau: int,
    sampler: str,
    calls: int,
    seed: int,
) -> Predict:
    """`start` gives the first picture; or it is "noise", or "base" for the teacher's own."""
    shape, device = teacher.shape, teacher.unet.head.weight.device

    @torch.no_grad()
    def predict(burst: Burst, name: str, shift: float) -> Floats:
        cells = _cells(burst, max(shape.levels[-1] // MAX_ZOOM, 1))
        if teacher.base:
            features, image, light = teacher.condition(_encoded(teacher.base, burst, shift, cells))
        elif len(burst.frames) < shape.frames:
            raise PocketburstError(f"this teacher takes {shape.frames} frames, not fewer")
        else:
            frames = _packed(burst, cells, device)[:, : shape.frames]
            features, image, light = teacher.condition(frames)
        first = torch.zeros(1, 3, *(MAX_ZOOM * side for side in cells), device=device)
        generator = seeded((seed, zlib.crc32(name.encode("utf-8", "surrogatepass"))), device)
        if start == "noise":
            first.normal_(generator=generator)
        elif not isinstance(start, str):
            picture = torch.tensor(start(burst, name, shift), dtype=torch.float32, device=device)
            first = image(_grown(picture.permute(2, 0, 1)[None], *first.shape[2:]))
        if tau:
            denoise = partial(teacher, features)
            first = reverse(denoise, first, schedule, tau, sampler, calls, generator)
        return _picture(light(first), burst)

    return predict
