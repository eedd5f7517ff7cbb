"""The arguments of `pocketburst simulate`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst_cli.options.common import add_output, add_seed, between, numbers


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("photo", nargs="+", type=Path, metavar="PHOTO", help="one photo; several for a data set")
    add_output(parser, "DIR", "the folder to write")
    add(
        "--camera",
        choices=["s8", "quad", "jpeg", "synthetic"],
        default="s8",
        help="Galaxy-S8-style DNGs; the same with a Quad Bayer filter; that phone's JPEGs; "
        "or a data set in SyntheticBurst's layout (default: s8)",
    )
    add(
        "--sensor",
        type=Path,
        metavar="FILE",
        help="a profile from `train sensor`, whose noise, colours and lens the camera then has",
    )
    add(
        "--frames",
        type=between(int, 1, MAX_FRAMES),
        metavar="N",
        help="(default: 8, or 14 for synthetic)",
    )
    add(
        "--size",
        type=numbers("WxH", "x"),
        metavar="WxH",
        help="the sensor's size, which the photo is scaled to fill (default: half the photo's)",
    )
    add("--iso", type=between(int, 25, 25600), metavar="N", help="of the phone (default: 200)")
    add(
        "--bursts",
        type=between(int, 1, 1000),
        metavar="N",
        help="for synthetic: from each photo (default: 1)",
    )
    add(
        "--enlarge",
        type=between(float, 1, 4),
        metavar="X",
        help="for synthetic: enlarge the photos first, which makes them as soft as a lens would",
    )
    add_seed(parser, "(default: 0)")
