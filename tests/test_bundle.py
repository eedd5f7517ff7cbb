"""The shipped bundle, and what loading a bundle or checkpoint accepts."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors import safe_open
from safetensors.torch import save_file

from bundles import exported
from cli import refusal, run
from pocketburst import PocketburstError, enhance, load_bundle
from pocketburst.graphs.shipped import SHIPPED
from pocketburst_convert import export
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.model.model import SHIPPED_CHECKPOINT, load_checkpoint, save_checkpoint
from scenes import burst_of, demosaiced, merged, psnr, scene

SCENE = scene(200, 150)
BURST = burst_of(SCENE)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED / "onnx-int8", tmp_path / "bundle")


@pytest.mark.parametrize("scale", [1, 2, 4])
def test_small_onnx_tiles_equal_one_pytorch_tile(scale):
    whole = merged(BURST, scale=scale, model=EagerBundle(load_checkpoint(), tile=128))
    assert psnr(merged(BURST, scale=scale, model=exported("onnx", "float")), whole) > 60


def test_tiles_leave_no_seam():
    small, large = (merged(BURST, model=EagerBundle(load_checkpoint(), tile)) for tile in (16, 128))
    assert np.abs(small - large).max() < 2.5 / 65535


def test_int8_export_gives_the_shipped_bundle(tmp_path):
    result = run("export", "onnx", "-o", tmp_path)
    assert re.search(r"network_x2 +int8 +\d+ +\d\d\.\d +100\.0%\n", result.stdout)
    assert not result.stderr
    assert psnr(merged(BURST, model=tmp_path) + 1e-9, merged(BURST)) > 70
    for path in [*tmp_path.iterdir(), *(SHIPPED / "onnx-int8").iterdir()]:
        assert b"site-packages" not in path.read_bytes()
        assert b"pocketburst_train" not in path.read_bytes()


def test_every_convolution_runs_in_int8_with_weights_that_cannot_saturate(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(SHIPPED / "onnx-int8/network_x2.onnx", options)
    graph = onnx.load(tmp_path / "fused.onnx").graph
    kinds = [node.op_type for node in graph.node]
    assert (kinds.count("QLinearConv"), kinds.count("DequantizeLinear")) == (13, 1)
    kernels = [onnx.numpy_helper.to_array(t) for t in graph.initializer if len(t.dims) == 4]
    assert max(np.abs(kernel).max() for kernel in kernels) == 63


def test_a_bad_quantization_fails_the_export_and_writes_nothing(tmp_path):
    model = load_checkpoint()
    model.ranges["stem"] = (-1000, 1000)
    save_checkpoint(model, tmp_path / "bad.safetensors")
    with pytest.raises(PocketburstError, match=r"network_x\d matches PyTorch to only"):
        export.export_bundle("onnx", tmp_path / "out", tmp_path / "bad.safetensors", "int8", 16)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.safetensors"]


def test_export_leaves_other_peoples_folders_alone(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    assert "holds other files" in refusal("export", "onnx", "-o", tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "newer"),
        ({"version": "1"}, "damaged"),
        ({"tile": 64}, "do not fit"),
        ({"halo": 7}, "halo"),
        ({"graphs": {}}, "lacks"),
        ({"graphs": 3}, "damaged"),
        ({"format": "punchcard"}, "punchcard"),
        ({"precision": ["int8"]}, "damaged"),
    ],
)
def test_a_wrong_manifest_is_refused_by_cause(copy, change, message):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | change))
    with pytest.raises(PocketburstError, match=message):
        load_bundle(copy)


def test_a_manifest_saved_on_windows_loads(copy):
    text = (copy / "manifest.json").read_text()
    (copy / "manifest.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_bundle(copy).manifest == load_bundle().manifest


@pytest.mark.parametrize("message", ["checksum", "missing"])
def test_a_damaged_graph_is_named(copy, message):
    (copy / "network_x2.onnx").write_bytes(b"junk")
    if message == "missing":
        (copy / "network_x2.onnx").unlink()
    with pytest.raises(PocketburstError, match=f"network_x2.onnx.*{message}"):
        merged(BURST, model=copy, steps=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "newer"),
        ({"network": {"width": 10**6}}, "width"),
        ({"network": {"width": 8}}, "size mismatch"),
        ({"ranges": {"stem": [0, 1]}}, "ranges"),
    ],
)
def test_a_wrong_checkpoint_is_refused_by_cause(tmp_path, change, message):
    with safe_open(SHIPPED_CHECKPOINT, "pt") as file:
        header = json.loads(file.metadata()["pocketburst"]) | change
    path = tmp_path / "a.safetensors"
    save_file(load_checkpoint().state_dict(), path, {"pocketburst": json.dumps(header)})
    with pytest.raises(PocketburstError, match=message):
        export.export_bundle("onnx", tmp_path / "out", path, "int8", 16)


def test_a_bundle_of_version_1_still_merges(tmp_path):
    shutil.unpack_archive(
        Path(__file__).parent / "frozen/bundle-v1.tar.xz", tmp_path, filter="data"
    )
    bundle = load_bundle(tmp_path)
    assert not bundle.has_refiner
    assert bundle.manifest.graphs["network_x2"].macs is None
    for scale in (1, 4):
        assert enhance(BURST, scale=scale, model=bundle).pixels.shape[1] == 200 * scale
    assert psnr(merged(BURST, model=bundle), SCENE) > psnr(demosaiced(BURST.frames[0]), SCENE) + 3


def test_a_bundle_of_version_2_still_refines(tmp_path):
    shutil.unpack_archive(
        Path(__file__).parent / "frozen/bundle-v2.tar.xz", tmp_path, filter="data"
    )
    photos = [merged(BURST, model=tmp_path, steps=steps) for steps in (0, 1, 4)]
    assert (
        min(psnr(photo, SCENE) for photo in photos) > psnr(demosaiced(BURST.frames[0]), SCENE) + 3
    )
    assert 40 < psnr(photos[1], photos[0]) < 60
