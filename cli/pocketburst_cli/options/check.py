"""The arguments of `pocketburst check`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.check.metrics import PARTS
from pocketburst_cli.options.accelerator import add_accelerator
from pocketburst_cli.options.common import add_running, between


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--baseline", required=True, type=Path, metavar="FILE", help="the stored figures")
    add("--update", action="store_true", help="write the baseline instead of comparing with it")
    add(
        "--model",
        action="append",
        type=Path,
        metavar="BUNDLE",
        help="shipped, fast, best, or a bundle's folder; may be repeated "
        "(default: the baseline's bundles; for a new one, shipped)",
    )
    add("--only", action="append", choices=PARTS, help="may be repeated (default: all)")
    add("--junit", metavar="FILE.xml", help="write a test case for each figure")
    add("--markdown", metavar="FILE.md", help="write the tables, as for a pull request")
    add("--strict", action="store_true", help="also fail if a figure could not be compared")
    add(
        "--dataset",
        type=Path,
        metavar="DIR",
        help="as for eval (default: the baseline's; for a new one, four seeded bursts)",
    )
    add("--lpips", action="store_true", help="with --update, also store LPIPS")
    add("--frames", type=between(int, 1, MAX_FRAMES), metavar="N", help="(default: 8)")
    add_running(parser)
    add_accelerator(parser)
    parser.epilog = (
        "A baseline keeps the --frames, --steps, --seed and --strength it was made with."
    )
