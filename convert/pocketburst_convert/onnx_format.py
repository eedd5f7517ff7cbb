"""ONNX, with the networks in QDQ form."""

import logging
import warnings

import onnx_ir.passes.common as passes
import onnxscript  # noqa: F401  Named here, so that its absence is reported before any work.
import torch
from torch import Tensor, nn

SUFFIX = ".onnx"
TOOLS = ("onnx", "onnxscript", "onnxruntime")
ACTIVATIONS = torch.uint8  # ONNX Runtime's fast x86 kernels take no signed activations.
OPSET = 21


def convert(
    module: nn.Module, example: tuple[Tensor, ...], inputs: list[str], outputs: list[str]
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The exporter's deprecations of its own internals.
        program = torch.onnx.export(
            module,
            example,
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The exporter notes a stack trace, with this machine's paths, on every node.
    passes.ClearMetadataAndDocStringPass()(program.model)
    proto = program.model_proto
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.initializer):
        del value.metadata_props[:]
    del proto.graph.value_info[:]
    return proto.SerializeToString()
