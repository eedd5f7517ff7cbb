"""The networks in fp16, as GPUs and the Neural Engine run even a float32 bundle."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pocketburst_convert.eager import EagerBundle
from pocketburst_train.model.model import load_checkpoint
from scenes import burst_of, merged, scene

SCENE = scene(96, 80)
CLEAN = {"shot": 1e-5, "read": 1e-8}
_DIAGONAL = np.subtract(*np.indices(SCENE.shape[:2]))[..., None]
CASES = {
    "ordinary": (SCENE, {}),
    "clean": (SCENE, CLEAN),
    "very dark": (SCENE * 0.004, {"shot": 5e-5, "read": 1e-7}),
    "dark and noisy": (SCENE * 0.02, {"shot": 3e-3, "read": 2e-5}),
    "black": (SCENE * 0, {"shot": 1e-9, "read": 1e-12}),
    "flat": (SCENE * 0 + 0.5, CLEAN),
    "one edge": (SCENE * 0 + np.tanh(_DIAGONAL / 4, dtype=np.float32) * 0.3 + 0.35, CLEAN),
    "clipped": (SCENE * 8, {}),
    "white": (SCENE * 0 + 3, {}),
}


class Flushing(TorchDispatchMode):
    """Flushes subnormal results to 0, as some GPUs do."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return (
            result if function.is_view else result * (result.abs() >= torch.finfo(torch.half).tiny)
        )


class HalfBundle(EagerBundle):
    def graph(self, name):
        network = deepcopy(self.networks[name]).half()

        def run(*arrays):
            inputs = [torch.tensor(array).half() for array in arrays]
            with torch.no_grad(), Flushing():
                outputs = network(*inputs)
            assert all(output.isfinite().all() for output in outputs)
            return [output.float().contiguous().numpy() for output in outputs]

        return run


@pytest.mark.parametrize("case", CASES)
def test_the_picture_is_that_of_float32(case):
    (truth, noise), model = CASES[case], load_checkpoint()
    burst = burst_of(truth, **noise)
    exact, half = (merged(burst, model=kind(model), steps=1) for kind in (EagerBundle, HalfBundle))
    # The error may grow by 0.1 dB, and by fp16's own step at the picture's brightness.
    allowed = np.mean((exact - truth.clip(0, 1)) ** 2) * 1.023 + (exact.mean() * 2**-9) ** 2
    allowed += 2**-32 / 12  # The rounding to 16-bit codes is all the error that black has.
    assert np.mean((half - exact) ** 2) <= allowed / 4
    assert np.mean((half - truth.clip(0, 1)) ** 2) <= allowed
