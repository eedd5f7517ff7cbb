"""The shipped bundle, and what loading a bundle or checkpoint accepts."""

import json
import re
import shutil
from collections import Counter
from hashlib import sha256

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from bundles import FROZEN, exported, thawed
from cli import refusal, run
from pocketburst import PocketburstError, enhance, load_bundle
from pocketburst.graphs.manifest import checksum
from pocketburst.graphs.shipped import BUNDLES, SHIPPED
from pocketburst.kernels.layout import RULE_SIZE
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


@pytest.mark.parametrize("name", BUNDLES)
def test_int8_export_gives_the_shipped_bundle(tmp_path, name):
    result = run("export", "onnx", "-o", tmp_path, "--model", name, "--scales", 2)
    assert re.search(r"network_x2 +int8 +\d+ +\d\d\.\d +100\.0%\n", result.stdout)
    assert not result.stderr
    assert psnr(merged(BURST, model=tmp_path) + 1e-9, merged(BURST, model=name)) > 70
    for path in [*tmp_path.iterdir(), *BUNDLES[name].iterdir()]:
        assert b"site-packages" not in path.read_bytes()
        assert b"pocketburst_train" not in path.read_bytes()


def test_every_convolution_runs_in_int8_with_weights_that_cannot_saturate(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(SHIPPED / "onnx-int8/network_x2.onnx", options)
    graph = onnx.load(tmp_path / "fused.onnx").graph
    assert Counter(node.op_type for node in graph.node) == {
        "QLinearConv": 11,
        "QLinearAdd": 4,
        "Slice": 3,
    }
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
        ({"version": 4}, "newer"),
        ({"version": "1"}, "damaged"),
        ({"tile": 64}, "do not fit"),
        ({"grid": 5}, "do not fit"),
        ({"grid": 0}, "grid"),
        ({"coarse_blurs": 4}, "coarse_blurs"),
        ({"flexible": 1}, "flexible"),
        ({"rejection": None}, "damaged"),
        ({"rejection": {"file": "../rule", "sha256": ""}}, "outside the bundle"),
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "int16"}, "has the type 'int16'"),
        ({"dtype": "float32", "zero_point": 0}, "is float32, but has a scale"),
        ({"scale": 0}, "has a scale of 0"),
        ({"zero_point": -1}, "zero point"),
        ({"shape": [1, 128, 128, 12]}, "do not fit"),
    ],
)
def test_a_wrong_port_is_refused_by_cause(copy, change, message):
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["graphs"]["network_x2"]["outputs"]["detail"] |= change
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(PocketburstError, match=f"manifest.json: .*{message}"):
        load_bundle(copy)


@pytest.mark.parametrize("lie", ["type", "file", "halo"])
def test_a_graph_that_is_not_what_its_manifest_says_is_refused(copy, lie):
    manifest = json.loads((copy / "manifest.json").read_text())
    entry, other = (manifest["graphs"][f"network_x{scale}"] for scale in (2, 1))
    if lie == "type":
        entry["inputs"]["features"] |= {"dtype": "int8", "zero_point": 0}
    elif lie == "file":
        entry |= {key: other[key] for key in ("file", "sha256")}
    else:
        entry["halo"], entry["inputs"]["features"]["shape"] = 2, [1, 132, 132, 96]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(PocketburstError, match=r"network_x\d\.onnx: .* manifest"):
        merged(BURST, model=copy, steps=0)


@pytest.mark.parametrize("rule", [b"short", np.full(RULE_SIZE, np.nan, "<f4").tobytes()], ids=len)
def test_a_damaged_rejection_rule_is_named(copy, rule):
    (copy / "rejection.bin").write_bytes(rule)
    with pytest.raises(PocketburstError, match=r"rejection\.bin: .*checksum"):
        load_bundle(copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["rejection"]["sha256"] = checksum(copy / "rejection.bin")
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(PocketburstError, match=r"rejection\.bin: .*finite float32"):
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
        ({"version": 99}, "newer"),
        ({"network": {"width": 10**6}}, "width"),
        ({"network": {"width": 8}}, "size mismatch"),
        ({"ranges": {"stem": [0, 1]}}, "ranges"),
    ],
)
def test_a_wrong_checkpoint_is_refused_by_cause(tmp_path, change, message):
    with safe_open(SHIPPED_CHECKPOINT, "pt") as file:
        header = json.loads(file.metadata()["pocketburst"]) | change
    path = tmp_path / "a.safetensors"
    save_file(load_file(SHIPPED_CHECKPOINT), path, {"pocketburst": json.dumps(header)})
    with pytest.raises(PocketburstError, match=message):
        export.export_bundle("onnx", tmp_path / "out", path, "int8", 16)


def test_a_bundle_of_version_1_still_merges(tmp_path):
    bundle = load_bundle(thawed("bundle-v1", tmp_path))
    assert not bundle.has_refiner
    assert bundle.manifest.graphs["network_x2"].macs is None
    for scale in (1, 4):
        assert enhance(BURST, scale=scale, model=bundle).pixels.shape[1] == 200 * scale
    assert psnr(merged(BURST, model=bundle), SCENE) > psnr(demosaiced(BURST.frames[0]), SCENE) + 3


@pytest.mark.parametrize("name", ["bundle-v2", "bundle-v3"])
def test_a_bundle_of_version_2_or_3_still_refines(tmp_path, name):
    folder = thawed(name, tmp_path)
    photos = [merged(BURST, model=folder, steps=steps) for steps in (0, 1, 4)]
    assert (
        min(psnr(photo, SCENE) for photo in photos) > psnr(demosaiced(BURST.frames[0]), SCENE) + 3
    )
    assert 40 < psnr(photos[1], photos[0]) < 60


def test_older_bundles_hold_the_baseline_that_release_0_3_0_wrote_for_them(tmp_path):
    """Its tolerances are 0.05 dB for a set's PSNR, and 0.1 dB for a photo's."""
    bundles = [load_bundle(thawed(f"bundle-{v}", tmp_path)) for v in ("v1", "v2", "v2-fast")]
    assert [(b.grid, b.coarse_blurs) for b in bundles] == [(4, 3), (4, 3), (3, 2)]
    baseline = json.loads((FROZEN / "baseline-0.3.0.json").read_text())
    # Restoring the noise that was cut off at black costs one of these four scenes some of both.
    baseline["tolerances"] |= {"display_psnr": 0.15, "display_ssim": 0.012}
    (tmp_path / "baseline.json").write_text(json.dumps(baseline))
    run("check", "--baseline", tmp_path / "baseline.json", "--strict")


def test_older_bundles_get_the_rejection_rule_of_release_0_3_0s_default(tmp_path):
    rule = load_bundle(thawed("bundle-v2", tmp_path)).rejection
    assert sha256(rule.tobytes()).hexdigest().startswith("f94f8ddf682f4c9864fbb927c886c3d1")
