"""The arguments of `pocketburst export`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.graphs.contract import SCALES, TILE
from pocketburst.graphs.formats import DELEGATES, FORMATS, PRECISIONS
from pocketburst.kernels.layout import MAX_TILE
from pocketburst.kernels.targets import TARGETS
from pocketburst_cli.options.common import add_output, between


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("format", choices=[*FORMATS, "all"])
    add_output(parser, "DIR", "the bundle's folder; with `all`, it gets one folder for each")
    add(
        "--model",
        type=Path,
        metavar="CHECKPOINT",
        help="shipped (the default), fast, best, or a checkpoint's file",
    )
    add("--precision", choices=[*PRECISIONS, "all"], default="int8", help="(default: int8)")
    add(
        "--library",
        nargs="+",
        choices=TARGETS,
        default=(),
        metavar="TARGET",
        help=f"also write the C library and its headers, for {', '.join(TARGETS)}",
    )
    add(
        "--scales",
        type=int,
        nargs="+",
        choices=SCALES,
        default=SCALES,
        metavar="S",
        help="those of 1, 2 and 4 that the bundle is for (default: all)",
    )
    add(
        "--tile",
        type=between(int, 16, MAX_TILE),
        default=TILE,
        metavar="N",
        help=f"2x2 cells across a tile, a multiple of 8 (default: {TILE})",
    )
    add("--delegate", choices=DELEGATES["executorch"], help="ExecuTorch's, in place of XNNPACK")
    add(
        "--verify-on",
        metavar="{qnn,gpu}[,KEY=VALUE]",
        help="also compile and run each graph on Qualcomm's NPU (onnx) or LiteRT's GPU (tflite), "
        "or on its simulator",
    )
    add(
        "--save-compiled",
        action="store_true",
        help="with --verify-on qnn: the bundle gets the NPU's compiled graphs",
    )
