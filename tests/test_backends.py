"""Choosing a runtime and its accelerator, and saying what ran."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bundles import example, exported, exporter
from cli import COMMAND, run_without
from pocketburst import PocketburstError, load_bundle
from pocketburst.graphs.bundle import DEMO_BURST, open_backend
from pocketburst_train.quantize.calibrate import snr_db

SMALL = ("--crop", "0,0,16,16")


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
        ("onnx", "tpu", "no provider 'tpu'; it has .*cpu"),
        ("onnx", "gpu", "gpu takes a bundle from `export tflite`"),
        ("onnx", "cpu,fast", r"NAME\[,KEY=VALUE\]"),
        ("tflite", "tpu", "cpu, gpu or a delegate's library"),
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
        load_bundle(exported("tflite"), str(tmp_path / "delegate.so")).graph("network_x1")


def test_executorch_survives_a_change_of_threads_between_calls():
    bundle, results = load_bundle(exported("executorch")), []
    for count in (1, 3, 1):
        bundle.use_threads(count)
        results += bundle.graph("network_x1")(*example(bundle, "network_x1"))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


def test_onnx_runtime_times_each_kind_of_operator():
    bundle = load_bundle(exported("onnx"))
    times = bundle.operator_ms("network_x2", example(bundle, "network_x2"))
    assert times.keys() == bundle.manifest.graphs["network_x2"].operators.counts.keys()
    assert times["QLinearConv"] > 0


def test_executorch_times_operators_on_and_off_its_delegate(tmp_path):
    exporter().export("executorch", tmp_path, "fp16", scales=[1])  # Its casts are off it.
    bundle = load_bundle(tmp_path)
    times = bundle.operator_ms("network_x1", example(bundle, "network_x1"))
    assert times["Convolution"] > 0 and times["_to_dim_order_copy.out"] > 0


def test_a_package_is_checked_whole_but_for_what_finder_adds(tmp_path):
    folder = shutil.copytree(exported("coreml"), tmp_path / "bundle")
    (folder / "network_x1.mlpackage/.DS_Store").write_text("view options")
    (folder / "network_x1.mlpackage/._Manifest.json").write_text("attributes")
    bundle = load_bundle(folder)
    assert bundle.graph("network_x1")(*example(bundle, "network_x1"))[0].any()
    next((folder / "network_x1.mlpackage").rglob("weight.bin")).write_text("junk")
    with pytest.raises(PocketburstError, match=r"network_x1\.mlpackage: is damaged"):
        load_bundle(folder).graph("network_x1")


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
def test_the_manuals_code_gives_a_tiles_detail(form, tmp_path, monkeypatch):
    page = (Path(__file__).parent.parent / f"docs/formats/{form}.md").read_text()
    (tmp_path / "bundle").symlink_to(exported(form))
    monkeypatch.chdir(tmp_path)
    source = exporter().source("network_x2", "float")
    names = {"features": source.example[0].numpy()}
    exec(page.split("```python")[1].split("```")[0], names)
    assert snr_db(source.results[0], torch.tensor(names["detail"])) > 15
