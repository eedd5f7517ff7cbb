"""Qualcomm's NPU, LiteRT's GPU and ExecuTorch's delegates. `make accelerators` skips none."""

import json
import sys
from functools import cache
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from torch import nn

from bundles import exported
from cli import refusal, run, run_without
from pocketburst import PocketburstError, load_bundle
from pocketburst.graphs.backend import Build
from pocketburst.graphs.bundle import DEMO_BURST, open_backend
from pocketburst.graphs.manifest import read_manifest
from pocketburst_convert.export import Exporter, convert_graph, converter
from pocketburst_convert.target import Target
from pocketburst_convert.torch_graph import TorchGraph
from scenes import burst_of, merged, psnr, scene

pytestmark = pytest.mark.filterwarnings("ignore")

SCENE = scene(72, 40)  # Two tiles, of which the second is mostly empty.
BURST = burst_of(SCENE)
ENHANCE = ("enhance", DEMO_BURST, "--crop", "0,0,16,16")


@cache
def fast():
    return Exporter("fast", tile=32)


def needs(accelerator):
    if accelerator == "qnn" and not find_spec("onnxruntime_qnn"):
        pytest.skip("the qnn extra is not installed")
    if accelerator == "gpu":
        try:
            open_backend("tflite", "gpu")
        except PocketburstError as error:
            pytest.skip(str(error))


def assert_same_photo(one, other, **options):
    ours, theirs = (merged(BURST, model=bundle, threads=2, **options) for bundle in (one, other))
    assert abs(psnr(ours, SCENE) - psnr(theirs, SCENE)) < 0.1
    assert psnr(ours, theirs) > 48


@pytest.mark.parametrize(("form", "accelerator"), [("onnx", "qnn"), ("tflite", "gpu")])
def test_the_refiners_photo_is_the_cpus(form, accelerator):
    needs(accelerator)
    bundle = load_bundle(exported(form), accelerator)
    assert not bundle.flexible
    assert_same_photo(bundle, load_bundle(exported(form)))


def test_a_simulator_gives_no_times(tmp_path):
    needs("qnn")
    if not load_bundle("fast", "qnn").runtime.emulated:
        pytest.skip("this computer has the NPU")
    options = ("--size", "96x64", "--frames", 2, "--accelerator", "qnn,soc=8gen2")
    run("profile", *options, "--json", tmp_path / "p.json")
    (row,) = json.loads((tmp_path / "p.json").read_text())["results"]
    assert row["runtime"].endswith("(qnn,soc=8gen2, emulated)")
    assert row["median_ms"] is None and row["graphs"]["refine_x2"]["tiles"] == 1


def test_the_npus_compiled_graphs_are_saved_as_a_bundle_that_needs_it(tmp_path):
    needs("qnn")
    folder, options = tmp_path / "npu", ("--model", "fast", "--scales", 2, "--tile", 32)
    verified = ("--verify-on", "qnn,soc=8gen2", "--save-compiled")
    result = run("export", "onnx", "-o", folder, *options, *verified)
    assert "1 partition, with nothing on the CPU" in result.stdout
    model = onnx.load(folder / "network_x2.onnx")
    assert [node.op_type for node in model.graph.node] == ["EPContext"]
    assert ":73:43:" in model.metadata_props[0].value  # The NPU's generation and the chip.
    assert not read_manifest(folder).flexible
    assert_same_photo(load_bundle(folder), load_bundle("fast"))
    with pytest.raises(PocketburstError, match="compiled for qnn, not for 'cpu'"):
        load_bundle(folder, "cpu")


@pytest.mark.parametrize(
    ("form", "accelerator", "precision"), [("onnx", "qnn", "int8"), ("tflite", "gpu", "float")]
)
def test_a_wrong_result_on_the_target_writes_nothing(
    tmp_path, monkeypatch, form, accelerator, precision
):
    needs(accelerator)
    target = Target(accelerator, form, precision)
    compile_right = target.backend.compile

    def compile_wrong(path, ports):
        graph, placement = compile_right(path, ports)

        def one_row_off(*inputs):
            (detail,) = graph(*inputs)
            return [np.concatenate([detail[:, :-1], detail[:, -2:-1]], 1)]

        return one_row_off, placement

    monkeypatch.setattr(target.backend, "compile", compile_wrong)
    with pytest.raises(PocketburstError, match=r"network_x1 on .* matches PyTorch to only"):
        fast().export(form, tmp_path / "out", precision, scales=[1], target=target)
    assert not any(tmp_path.iterdir())


class Interrupted(nn.Module):
    """Two convolutions, with another operator between them."""

    def __init__(self, between):
        super().__init__()
        self.first, self.between, self.last = nn.Conv2d(4, 4, 1), between, nn.Conv2d(4, 4, 1)

    def forward(self, features):
        return self.last(self.between(self.first(features)))


def interrupted(form, between, folder):
    example = (torch.rand(1, 4, 8, 4),)
    source = TorchGraph(Interrupted(between).eval(), example, ["features"], ["detail"], "fp16", {})
    path = folder / f"toy{converter(form).SUFFIX}"
    return source, convert_graph(form, source, path), path


def test_an_operator_that_the_npu_leaves_to_the_cpu_is_named(tmp_path):
    needs("qnn")
    source, entry, path = interrupted("onnx", torch.relu, tmp_path)
    model = onnx.load(path)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Sinh"
    onnx.save(model, path)
    target, message = Target("qnn", "onnx", "fp16"), "2 partitions, with .*1 Sinh on the CPU"
    with pytest.raises(PocketburstError, match=message):
        target.verify(source, entry, path)
    with pytest.raises(RuntimeError, match=message):
        target.backend.load(path, entry.inputs)


def test_an_operator_that_the_gpu_leaves_to_the_cpu_is_named(tmp_path):
    needs("gpu")
    source, entry, path = interrupted("tflite", torch.tanh, tmp_path)
    model, kinds = flatbuffer_utils.read_model(str(path)), schema.BuiltinOperator
    (code,) = (code for code in model.operatorCodes if code.builtinCode == kinds.TANH)
    code.builtinCode = code.deprecatedBuiltinCode = kinds.ZEROS_LIKE
    (path := tmp_path / "other.tflite").write_bytes(
        flatbuffer_utils.convert_object_to_bytearray(model)
    )
    with pytest.raises(PocketburstError, match=r"1 partition, with \d+ .*ZEROS_LIKE.* on the CPU"):
        Target("gpu", "tflite", "fp16").verify(source, entry, path)


def test_a_missing_npu_plugin_names_its_extra(tmp_path):
    args = (*ENHANCE, "-o", tmp_path / "a.jpg", "--accelerator", "qnn")
    result = run_without(["onnxruntime_qnn"], *args)
    assert result.returncode == 1 and 'pip install ".[qnn]"' in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's GPU is found through Vulkan")
def test_a_missing_gpu_is_refused(tmp_path, monkeypatch):
    for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(variable, str(tmp_path / "none.json"))
    options = ("--model", exported("tflite"), "--accelerator", "gpu")
    assert "LiteRT finds no GPU" in refusal(*ENHANCE, "-o", tmp_path / "a.jpg", *options)


def test_core_ml_refuses_an_int8_onnx_bundle(tmp_path):
    message = refusal(*ENHANCE, "-o", tmp_path / "a.jpg", "--accelerator", "coreml")
    assert "takes no quantized operator" in message and "export coreml" in message


@pytest.mark.parametrize(
    ("form", "accelerator", "build", "message"),
    [
        ("onnx", "qnn,soc=9", Build(), "soc is 8gen2 or 8gen3"),
        ("onnx", "qnn", Build("float"), "would compute a float bundle in fp16"),
        ("tflite", "gpu,a=b", Build(), "takes no options"),
        ("tflite", "gpu", Build(in_blocks=True), "needs a bundle of version 3"),
        ("executorch", "cpu", Build(delegate="vulkan"), "compiled for vulkan, not for 'cpu'"),
    ],
)
def test_what_an_accelerator_would_get_wrong_is_refused(form, accelerator, build, message):
    with pytest.raises(PocketburstError, match=message):
        open_backend(form, accelerator, build)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tpu", "onnx", "int8"), "verifies on qnn or gpu"),
        (("gpu", "onnx", "int8"), "gpu runs bundles from `export tflite`"),
        (("gpu", "tflite", "int8", True), "no graph to save"),
    ],
)
def test_a_target_refuses_what_it_cannot_verify(arguments, message):
    with pytest.raises(PocketburstError, match=message):
        Target(*arguments)


def test_a_manifest_cannot_name_a_library_as_its_delegate(tmp_path):
    manifest = json.loads((load_bundle().folder / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"delegate": "./mine.so"}))
    with pytest.raises(PocketburstError, match="onnx has no delegate"):
        load_bundle(tmp_path)


def test_executorchs_core_ml_program_gives_the_cpus_photo(tmp_path):
    manifest = fast().export("executorch", tmp_path, "fp16", scales=[2], delegate="coreml")
    (entry,) = manifest.graphs.values()
    assert entry.parity_db > 50 and not entry.operators.off_delegate and entry.weight_bytes
    assert b"CoreMLBackend" in (tmp_path / entry.file).read_bytes()
    assert_same_photo(load_bundle(tmp_path), load_bundle("fast"))


def test_executorchs_vulkan_program_is_whole_and_says_that_it_has_not_run(tmp_path):
    manifest = fast().export("executorch", tmp_path, "fp16", scales=[2], delegate="vulkan")
    (entry,), bundle = manifest.graphs.values(), load_bundle(tmp_path)
    assert b"VulkanBackend" in bundle.path("network_x2").read_bytes()
    assert not entry.operators.off_delegate
    if not bundle.backend.can_run:
        assert entry.parity_db is None
        with pytest.raises(PocketburstError, match="built without its Vulkan delegate"):
            merged(BURST, model=bundle)
    with pytest.raises(PocketburstError, match="got vulkan for onnx"):
        fast().export("onnx", tmp_path / "other", delegate="vulkan")
