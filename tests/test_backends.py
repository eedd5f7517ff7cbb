"""Choosing a runtime and its accelerator, and saying what ran."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bundles import TILE, exported, exporter
from cli import COMMAND, run_without
from pocketburst import PocketburstError, load_bundle
from pocketburst.graphs.bundle import DEMO_BURST, open_backend
from pocketburst_convert.eager import EagerBundle
from scenes import psnr

SMALL = ("--crop", "0,0,16,16")


def example(name):
    return [tensor.numpy() for tensor in exporter().eager.calls[name][0]]


@pytest.mark.parametrize(
    ("form", "asked", "shown"),
    [
        ("onnx", None, "CPUExecutionProvider"),
        ("onnx", "cpuexecutionprovider", "CPUExecutionProvider"),
        ("tflite", "cpu", "XNNPACK"),
        ("executorch", "xnnpack", "XNNPACK"),
        ("coreml", "emulated", "emulated"),
    ],
)
def test_a_backend_says_what_runs(form, asked, shown):
    runtime = open_backend(form, asked).runtime
    assert str(runtime) == f"{runtime.name} {runtime.version} ({shown})"
    assert runtime.emulated == (shown == "emulated")


@pytest.mark.parametrize(
    ("form", "asked", "message"),
    [
        ("onnx", "qnn", "no provider 'qnn'; it has .*cpu"),
        ("onnx", "cpu,fast", r"NAME\[,KEY=VALUE\]"),
        ("tflite", "gpu", "cpu or a delegate's library"),
        ("tflite", "cpu,a=b", "takes no options"),
        ("executorch", "vulkan", "compiled for XNNPACK"),
        ("coreml", "tpu", "all, cpu, gpu, ne or emulated"),
        pytest.param(
            *("coreml", "ne", "need macOS"),
            marks=pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has one"),
        ),
    ],
)
def test_an_accelerator_that_is_not_there_is_refused_rather_than_replaced(form, asked, message):
    with pytest.raises(PocketburstError, match=message):
        open_backend(form, asked)


def test_a_file_that_is_no_delegate_is_refused(tmp_path):
    (tmp_path / "delegate.so").write_text("no library")
    with pytest.raises(PocketburstError, match=r"delegate\.so"):
        load_bundle(exported("tflite"), str(tmp_path / "delegate.so")).graph("linear_x1")


def test_executorch_survives_a_change_of_threads_between_calls():
    bundle, results = load_bundle(exported("executorch")), []
    for count in (1, 3, 1):
        bundle.use_threads(count)
        results += bundle.graph("network_x1")(*example("network_x1"))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


def test_onnx_runtime_times_each_kind_of_operator():
    bundle = load_bundle(exported("onnx"))
    times = bundle.operator_ms("network_x2", example("network_x2"))
    assert times.keys() == bundle.manifest.graphs["network_x2"].operators.counts.keys()
    assert times["QLinearConv"] > 0


def test_executorch_times_operators_on_and_off_its_delegate():
    times = load_bundle(exported("executorch")).operator_ms("align_coarse", example("align_coarse"))
    assert times["Batch Matrix Multiply"] > 0 and times["amin.out"] > 0


def test_a_package_is_checked_whole_but_for_what_finder_adds(tmp_path):
    folder = shutil.copytree(exported("coreml"), tmp_path / "bundle")
    (folder / "linear_x1.mlpackage/.DS_Store").write_text("view options")
    (folder / "linear_x1.mlpackage/._Manifest.json").write_text("attributes")
    assert load_bundle(folder).graph("linear_x1")(*example("linear_x1"))[0].any()
    next((folder / "linear_x1.mlpackage").rglob("weight.bin")).write_text("junk")
    with pytest.raises(PocketburstError, match=r"linear_x1\.mlpackage: is damaged"):
        load_bundle(folder).graph("linear_x1")


@pytest.mark.parametrize(
    ("form", "package"),
    [("tflite", "ai_edge_litert"), ("executorch", "torch"), ("coreml", "coremltools")],
)
def test_a_missing_runtime_names_its_extra(tmp_path, form, package):
    args = ("enhance", DEMO_BURST, "-o", tmp_path / "a.jpg", "--model", exported(form))
    result = run_without([package], *args)
    assert result.returncode == 1
    assert f'needs {package}; in a clone, run: pip install ".[{form}]"' in result.stderr


def test_a_tflite_bundle_runs_without_torch(tmp_path):
    args = ("enhance", DEMO_BURST, "-o", tmp_path / "a.jpg", "--model", exported("tflite"), *SMALL)
    assert run_without(["torch", "onnxruntime"], *args).returncode == 0
    assert (tmp_path / "a.jpg").stat().st_size


def test_an_executorch_bundle_runs_without_its_slow_compiler(tmp_path):
    args = ("enhance", DEMO_BURST, "-o", tmp_path / "a.jpg", "--model", exported("executorch"))
    assert run_without(["executorch.exir"], *args, *SMALL).returncode == 0
    assert (tmp_path / "a.jpg").stat().st_size


def test_onnx_runtime_keeps_no_device_id(tmp_path):
    (home := tmp_path / "home").mkdir()
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    command = [*COMMAND, "enhance", DEMO_BURST, "-o", tmp_path / "a.jpg", *SMALL]
    subprocess.run(command, env=settings | {"HOME": str(home)}, check=True, capture_output=True)
    assert not any(home.iterdir())


@pytest.mark.parametrize("form", ["onnx", "executorch", "tflite"])
def test_the_manuals_host_loop_gives_a_tile(form, tmp_path, monkeypatch):
    page = (Path(__file__).parent.parent / f"docs/formats/{form}.md").read_text()
    (tmp_path / "bundle").symlink_to(exported(form))
    monkeypatch.chdir(tmp_path)
    *_, gains, matrix, peak = example("srgb_x2")
    tile = SimpleNamespace(blocks=example("merge_8"), gains=gains, place=np.s_[:])
    photo = np.zeros((4 * TILE, 4 * TILE, 3), np.uint8)
    names = {"tiles": [tile], "matrix": matrix, "peak": peak, "photo": photo}
    exec(page.split("```python")[1].split("```")[0], names)

    eager = EagerBundle(exporter().model, TILE)
    features, *maps, _ = eager.graph("merge_8")(*tile.blocks)
    (wanted,) = eager.graph("srgb_x2")(
        *eager.graph("network_x2")(features), *maps, gains, matrix, peak
    )
    assert psnr(photo / 255, (wanted - 0.5) / 255) > 40
