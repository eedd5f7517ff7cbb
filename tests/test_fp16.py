"""The float stages in fp16, as GPUs and the Neural Engine run them."""

from contextlib import nullcontext
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bundles import TILE, exported
from pocketburst import Burst, Frame, PocketburstError, enhance, load_bundle
from pocketburst.burst.frame import Rect
from pocketburst.pipeline.prepare import prepare
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.source import Half
from pocketburst_train.model.model import load_checkpoint
from pocketburst_train.model.symmetric import Symmetric
from scenes import BLACK, WHITE, burst_of, collage, merged, scene, shake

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


class Strict(TorchDispatchMode):
    """Rounds Python's numbers to fp16 too, and flushes subnormal results to 0 as some GPUs do."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        args = [float(np.float16(arg)) if isinstance(arg, float) else arg for arg in args]
        result = function(*args, **(kwargs or {}))
        is_move = function.is_view or function is torch.ops.aten._to_copy.default
        if getattr(result, "dtype", None) == torch.half and not is_move:
            return result * (result.abs() >= torch.finfo(torch.half).tiny)
        return result


def halved(module, mode):
    half = Half(module)

    def run(*arrays):
        with torch.no_grad(), mode():
            return [output.numpy() for output in half(*map(torch.tensor, arrays))]

    return run


class HalfStages(EagerBundle):
    """Alignment and the merge in one kind of fp16, and the rest in float32."""

    def __init__(self, kind):
        super().__init__(load_checkpoint(), TILE)
        self.kind = kind
        self.package = load_bundle(exported("coreml"), "emulated") if kind == "core ml" else None

    def graph(self, name):
        if not name.startswith(("align", "merge")):
            return super().graph(name)
        if self.package:
            return self.package.graph(name)
        return halved(self.specs[name].module, Strict if self.kind == "flushed" else nullcontext)


@cache
def bundle(kind):
    return EagerBundle(load_checkpoint(), TILE) if kind == "float32" else HalfStages(kind)


@cache
def burst(case, seed=0):
    return burst_of(CASES[case][0], motion=shake(8, seed=seed), **CASES[case][1])


def pictures(case, kind):
    # Motion along a lone edge is down to chance, which moves a burst by up to 0.6 dB either way.
    seeds = range(8 if case == "one edge" else 1)
    return np.stack([merged(burst(case, seed), model=bundle(kind), steps=0) for seed in seeds])


@pytest.mark.filterwarnings("error::RuntimeWarning")  # Of casting NaN to a code.
@pytest.mark.parametrize("case", CASES)
def test_the_picture_is_that_of_float32(case):
    truth, exact = CASES[case][0], pictures(case, "float32")
    # The error may grow by 0.1 dB, and by fp16's own step at the picture's brightness.
    allowed = np.mean((exact - truth.clip(0, 1)) ** 2) * 1.023 + (exact.mean() * 2**-9) ** 2
    for kind in ("rounded", "flushed", "core ml"):
        half = pictures(case, kind)
        assert np.mean((half - exact) ** 2) <= allowed / 4
        assert case == "white" or np.mean((half - truth.clip(0, 1)) ** 2) <= allowed


@pytest.mark.parametrize("case", ["ordinary", "very dark", "flat", "clipped"])
def test_eight_bit_colour_is_within_a_code(case):
    eager = bundle("float32")
    enhance(burst(case), model=eager, steps=0, crop=(20, 20, 2, 2), threads=1)
    inputs, (exact,) = eager.calls["srgb_x2"]
    for mode in (nullcontext, Strict):
        (half,) = halved(eager.specs["srgb_x2"].module, mode)(*(x.numpy() for x in inputs))
        assert np.quantile(np.abs(half - exact.numpy()), 0.999) < 1


def test_sixteen_bit_output_from_an_accelerator_in_fp16_is_refused(monkeypatch):
    stored = load_bundle(exported("onnx"), "cpu")
    load, half = stored.backend.load, halved(bundle("float32").specs["srgb_x2"].module, Strict)
    monkeypatch.setattr(stored.backend, "load", lambda p: half if "srgb" in p.stem else load(p))
    assert enhance(burst("ordinary"), model=stored).pixels.any()
    with pytest.raises(PocketburstError, match="16-bit output needs it to use float32"):
        enhance(burst("ordinary"), color="srgb16", model=stored)


def test_motion_in_the_far_corner_of_12_megapixels():
    view = cv2.resize(collage()[..., 1], (4032, 3024), interpolation=cv2.INTER_LINEAR)
    view = view * np.float32(8) + np.tile(collage()[:756, :1008, 1], (4, 4)) * np.float32(4) + BLACK
    moves = [np.eye(2, 3), cv2.getRotationMatrix2D((2016, 1512), 0.5, 1), np.eye(2, 3)]
    moves[2][:, 2] = -120.6, -90.3
    mosaics = (cv2.warpAffine(view, move, view.shape[::-1]).astype(np.uint16) for move in moves)
    large = Burst([Frame(mosaic, "RGGB", BLACK, WHITE) for mosaic in mosaics])
    area = Rect(236, 172, 4, 4)
    centres = (np.indices((4, 4))[::-1].transpose(1, 2, 0) + area[:2]) * 16 + 7.5
    truth = np.stack([(centres @ m[:, :2].T + m[:, 2] - centres) / 2 for m in moves], 2)

    def motion(kind):
        flow = prepare(large, 0, bundle(kind)).flow
        flow.compute([area])
        return flow.blocks(area)

    exact = motion("float32")
    assert np.abs(exact - truth).max() < 0.05
    # fp16 holds 60 cells to 1/64, and Core ML's package adds the last of it in float32.
    assert np.abs(motion("flushed") - exact).max() < 1 / 64 + 0.004
    assert np.abs(motion("core ml") - exact).max() < 0.004


def test_two_by_two_systems_are_solved_at_every_scale():
    generator = torch.Generator().manual_seed(0)
    roots = torch.randn(500, 2, 2, generator=generator)
    matrices = (roots @ roots.mT / 8 + 0.02 * torch.eye(2)) * torch.logspace(-2, 4, 500)[
        :, None, None
    ]
    vectors = torch.randn(500, 2, 1, generator=generator)
    wanted = torch.linalg.solve(matrices.double(), vectors.double())
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.half, 0.05)):
        entries = matrices.flatten(1)[:, [0, 1, 3]].to(dtype).split(1, 1)
        found = torch.stack(Symmetric(*entries).factor().solve(*vectors.to(dtype).unbind(1)), 1)
        assert ((found - wanted).norm(dim=1) / wanted.norm(dim=1)).max() < tolerance
