"""The arguments of `pocketburst train sensor`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst_cli.options.common import add_output


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("raws", nargs="+", type=Path, metavar="RAW", help="one camera's files, or folders of them")
    add_output(parser, "FILE.json", "the sensor's profile")
    lens = parser.add_mutually_exclusive_group().add_argument
    lens(
        "--chart",
        action="append",
        type=Path,
        metavar="RAW",
        help="measure the lens's blur on the slanted, sharp edges in this file; may be repeated",
    )
    lens(
        "--blur",
        nargs=2,
        type=float,
        metavar=("LEAST", "MOST"),
        help="or state it, as standard deviations in sensor pixels",
    )
    add("--estimate-noise", action="store_true", help="even where the files state it")
