"""A checkpoint run as a bundle by float PyTorch: the reference that exports are held to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pocketburst.burst.frame import Burst, Floats
from pocketburst.files.read import read_burst
from pocketburst.graphs.bundle import DEMO_BURST, Bundle, Graph
from pocketburst.graphs.contract import MERGE_CAPACITIES, SCALES, TILE
from pocketburst.pipeline.enhance import enhance
from pocketburst_convert.graphs import graph_specs
from pocketburst_train.model.model import Model


class EagerBundle(Bundle):
    """
    Attributes:
        calls: The inputs and outputs of each graph's latest call.
    """

    def __init__(self, model: Model, tile: int = TILE) -> None:
        self.tile, self.halo = tile, model.network.config.halo
        self.specs = {spec.name: spec for spec in graph_specs(model)}
        self.has_refiner = "refine_x1" in self.specs
        self.calls: dict[str, tuple[tuple[Tensor, ...], tuple[Tensor, ...]]] = {}

    def graph(self, name: str) -> Graph:
        @torch.no_grad()
        def run(*arrays: Floats) -> Sequence[Floats]:
            # Through a flat copy, since numpy's new axes have strides that ExecuTorch refuses.
            inputs = tuple(torch.tensor(array.ravel()).view(array.shape) for array in arrays)
            result = self.specs[name].module(*inputs)
            outputs = result if isinstance(result, tuple) else (result,)
            self.calls[name] = inputs, outputs
            return [output.numpy() for output in outputs]

        return run

    def exercise(self) -> None:
        """Runs every graph on the demo burst, so that `calls` has real tensors for each."""
        frames = list(read_burst(DEMO_BURST).frames)
        middle = (frames[0].visible.width // 2, frames[0].visible.height // 2, 2, 2)
        merge = partial(enhance, crop=middle, model=self, threads=1)
        for count in reversed(MERGE_CAPACITIES):
            # Exact copies of a frame would be left out.
            many = enumerate((frames * count)[:count])
            merge(Burst([replace(f, mosaic=np.roll(f.mosaic, 2 * i)) for i, f in many]), steps=0)
        for scale in SCALES:
            # Two steps, so that the refiner's latest call has a state.
            merge(Burst(frames), scale=scale, steps=2 * self.has_refiner)
            merge(Burst(frames), scale=scale, steps=0, color="linear")
