"""Aligned samples of any number of frames -> a fixed set of features for the network."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from pocketburst.burst.frame import Rect
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import BLOCK_CELLS, MAP_CONTRAST, MAP_LOWPASS, PLACEMENT_FIELDS
from pocketburst.kernels.library import run
from pocketburst.pipeline.merge import Window, merge
from pocketburst_train.data.gathered import OFFSET_FIELDS, Gathered, pedestal_of
from pocketburst_train.model.differentiable import MergedBatch, differentiable_merge
from pocketburst_train.model.network import NetworkConfig
from pocketburst_train.model.reject import Reject

MARGIN = 2  # Pixels of the reference that the kernels read beyond a window.


def windows(bursts: Gathered) -> list[Window]:
    """The bursts as the kernels take them, mirrored at their edges."""
    count, frames, rows, columns, _ = bursts.offsets.shape
    light, valid = (F.pad(x, [MARGIN] * 4, "reflect").numpy() for x in bursts[:2])
    placements = np.zeros((count, frames, PLACEMENT_FIELDS, rows, columns), np.float32)
    placements[:, :, OFFSET_FIELDS] = bursts.offsets.movedim(-1, 2).numpy()
    made, corner = [], (-MARGIN, -MARGIN)
    for i in range(count):
        weights, noise = Buffer.of(bursts.weights[i].numpy()), Buffer.of(bursts.noise[i].numpy())
        codes = Buffer.empty(light[i].shape, *corner, dtype=np.uint16)
        run("encode_samples", Buffer(light[i], *corner), Buffer(valid[i], *corner), noise, codes)
        made.append(Window(codes, Buffer(placements[i]), weights, noise, columns, rows))
    return made


class Merge(nn.Module):
    """Holds the rejection rule, and runs the merge's kernels on batches."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.reject = config, Reject()

    def forward(self, bursts: Gathered, differentiable: bool = False) -> MergedBatch:
        """PyTorch stands in for the kernels if the rule needs gradients, or off the CPU."""
        if differentiable or not bursts.samples.is_cpu:
            with torch.set_grad_enabled(differentiable and torch.is_grad_enabled()):
                return differentiable_merge(bursts, self.reject, self.config)
        rule, (rows, columns) = Buffer.of(self.reject.flat()), bursts.offsets.shape[2:4]
        merged = [merge(window, rule, self.config.coarse_blurs) for window in windows(bursts)]
        cells = Rect(0, 0, columns * BLOCK_CELLS, rows * BLOCK_CELLS)
        features = torch.from_numpy(np.stack([m.features(cells, self.config.grid) for m in merged]))
        maps = torch.from_numpy(np.stack([m.maps.array for m in merged]))
        lowpass, contrast = maps[:, MAP_LOWPASS, None], maps[:, MAP_CONTRAST, None]
        return MergedBatch(features, lowpass, contrast, pedestal_of(bursts.noise))
