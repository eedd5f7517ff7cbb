"""The arguments of `pocketburst profile`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.graphs.contract import SCALES
from pocketburst_cli.options.accelerator import add_accelerator
from pocketburst_cli.options.common import add_running, between, numbers

S8_SIZE, S8_FRAMES = (4032, 3024), 8
RUNS, TOOL_RUNS = 6, 50
TIMEOUT_SECONDS = 600


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "burst",
        nargs="*",
        type=Path,
        metavar="BURST",
        help="a folder of RAW frames, or files (default: a simulated Galaxy S8's)",
    )
    add(
        "--model",
        action="append",
        type=Path,
        metavar="BUNDLE",
        help="shipped (the default), fast, best, or a bundle's folder; repeat it to compare",
    )
    add("--json", metavar="FILE", help="write every figure")
    add("--trace", metavar="FILE.json", help="write a timeline for ui.perfetto.dev")
    add(
        "--save",
        type=Path,
        metavar="DIR",
        help="keep the photos, as 0.jpg, 1.jpg, ... (default: out/profile for the app's)",
    )
    add(
        "--runs",
        type=between(int, 1, 1000),
        metavar="N",
        help=f"after the cold one (default: {RUNS}; {TOOL_RUNS} of each graph with --tool)",
    )
    add(
        "--sustain",
        type=between(float, 0, 3600),
        metavar="SECONDS",
        help="keep running this long, to see the drift as the processor heats",
    )
    add("--scale", type=int, choices=SCALES, default=2, help="(default: 2)")
    add("--crop", type=numbers("X,Y,W,H", ","), metavar="X,Y,W,H", help="as for enhance")
    add(
        "--size",
        type=numbers("WxH", "x"),
        metavar="WxH",
        help="of the simulated frames (default: {}x{})".format(*S8_SIZE),
    )
    add(
        "--frames",
        type=between(int, 1, MAX_FRAMES),
        metavar="N",
        help=f"to simulate (default: {S8_FRAMES})",
    )
    add_running(parser)
    add_accelerator(parser)

    add = parser.add_argument_group("on an Android phone, over adb").add_argument
    add("--device", nargs="?", const="", metavar="SERIAL", help="(default: the only one)")
    add(
        "--apk",
        type=Path,
        metavar="FILE",
        help="the app to install (default: the one from `make apk`, else the installed one)",
    )
    add(
        "--tool",
        action="append",
        type=Path,
        metavar="FILE",
        help="time the graphs with an Android build of onnxruntime_perf_test, benchmark_model "
        "or executor_runner instead of the app; repeat it for each format",
    )
    add(
        "--timeout",
        type=between(float, 0.1, 86400),
        metavar="SECONDS",
        help=f"for any one step (default: {TIMEOUT_SECONDS})",
    )
