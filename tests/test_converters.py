"""Errors that convert without a word: each is either avoided, or stops the export."""

import numpy as np
import pytest
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from bundles import example, exported, exporter
from pocketburst import PocketburstError, load_bundle
from pocketburst.graphs.bundle import open_backend
from pocketburst.graphs.formats import FORMATS
from pocketburst_convert import verify
from pocketburst_convert.export import convert_graph, converter
from pocketburst_convert.torch_graph import TorchGraph
from pocketburst_train.quantize.calibrate import snr_db
from pocketburst_train.quantize.quantizer import quantize

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGE = torch.rand(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))


class Toy(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.function = nn.Conv2d(4, 4, 1), function

    def forward(self, features):
        return self.function(self.conv, features)


def toy(function, precision="float"):
    """A function of a convolution and an image."""
    ranges = {"features": (0, 1), "conv": (-1.5, 1.5)}
    return TorchGraph(Toy(function).eval(), (IMAGE,), ["image"], ["result"], precision, ranges)


@pytest.fixture
def convert(tmp_path):
    return lambda form, source: convert_graph(
        form, source, tmp_path / f"toy{converter(form).SUFFIX}"
    )


def stock(source, *_):
    config = xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=True)
    quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    prepared = prepare_pt2e(torch.export.export(source.module, (IMAGE,)).module(), quantizer)
    prepared(IMAGE)
    return convert_pt2e(prepared)


def test_litert_without_its_mode_flag_leaves_convolutions_in_float(convert, monkeypatch):
    source = toy(lambda conv, x: conv(x), "int8")
    assert not convert("tflite", source).operators.left_float
    monkeypatch.setattr(converter("tflite"), "int8_mode", lambda: None)
    with pytest.raises(PocketburstError, match=r"CONV_2D.* in float"):
        convert("tflite", source)


def test_onnx_runtime_leaves_convolutions_on_signed_activations_in_float(convert, monkeypatch):
    monkeypatch.setattr(converter("onnx"), "ACTIVATIONS", "int8")
    with pytest.raises(PocketburstError, match=r"Conv.* in float"):
        convert("onnx", exporter().source("network_x1", "int8"))


def test_core_ml_corrupts_a_quantized_scalar(convert, monkeypatch):
    monkeypatch.setattr(TorchGraph, "quantized", stock)
    monkeypatch.setattr(verify, "check_operators", lambda *_: None)  # It would refuse it first.
    with pytest.raises(PocketburstError, match="matches PyTorch to only"):
        convert("coreml", toy(lambda conv, x: conv(x) + 1, "int8"))


def test_the_onnx_writer_refuses_an_operator_that_it_does_not_know(convert):
    with pytest.raises(PocketburstError, match=r"the ONNX writer lacks aten\.erf"):
        convert("onnx", toy(lambda _, x: x.erf()))


@pytest.mark.parametrize(
    ("form", "name"), [("tflite", "RESIZE_NEAREST_NEIGHBOR"), ("executorch", "upsample_nearest2d")]
)
def test_an_operator_off_the_delegate_is_named(convert, form, name):
    entry = convert(form, toy(lambda conv, x: nn.functional.interpolate(conv(x), scale_factor=2)))
    assert name in entry.operators.off_delegate
    assert 0 < entry.operators.delegated < entry.operators.total


@pytest.mark.parametrize("form", ["executorch", "tflite", "coreml"])
def test_an_operator_that_stays_float_is_refused_by_name(convert, form):
    source = toy(lambda conv, x: conv((conv(x) * x).exp() * x), "int8")
    source.ranges.update({"": (-1.5, 3), "conv": (-2, 2)})
    with pytest.raises(PocketburstError, match=r"(?i)computes .*exp.* in float"):
        convert(form, source)


def test_small_weights_keep_their_digits():
    module = Toy(lambda conv, x: conv(x)).eval()
    with torch.no_grad():
        module.conv.weight *= 1e-3  # Under the smallest step of XNNPACK's own quantizer.
        module.conv.bias.zero_()
        ranges = {"features": (0, 1), "conv": (-1.5e-3, 1.5e-3)}
        assert snr_db(module(IMAGE), quantize(module, ranges, (IMAGE,))(IMAGE)) > 30


@pytest.mark.parametrize("form", FORMATS)
def test_the_layout_of_an_input_does_not_matter(form):
    bundle = load_bundle(exported(form))
    graph, (features,) = bundle.graph("network_x2"), example(bundle, "network_x2")
    planar = np.ascontiguousarray(features.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
    assert np.array_equal(graph(planar)[0], graph(features)[0])


@pytest.mark.parametrize(
    ("form", "known"),
    [
        # Its release 2.14 has all of these in int8.
        ("tflite", {"CONV_2D", "ADD", "MUL", "SLICE"}),
        ("onnx", {"QLinearConv", "QLinearAdd", "QLinearMul", "Slice"}),
    ],
)
def test_int8_graphs_neither_transpose_nor_requantize(form, known):
    for entry in load_bundle(exported(form)).manifest.graphs.values():
        assert entry.operators.counts.keys() <= known


def test_the_emulator_refuses_an_operator_that_it_does_not_know(tmp_path):
    converter("coreml").convert(toy(lambda _, x: x.erf()), tmp_path / "toy.mlpackage")
    with pytest.raises(NotImplementedError, match="the emulator lacks erf"):
        open_backend("coreml", "emulated").load(tmp_path / "toy.mlpackage", {})
