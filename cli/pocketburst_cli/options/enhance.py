"""The arguments of `pocketburst enhance`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.burst.limits import MAX_FRAMES, VIDEO_FRAMES
from pocketburst.classical.methods import DEFAULT_METHOD, METHODS, SCALES
from pocketburst_cli.options.accelerator import add_accelerator
from pocketburst_cli.options.common import add_correct, add_running, between, numbers


def define(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "burst",
        nargs="+",
        type=Path,
        metavar="BURST",
        help="a folder of frames, or files: RAW, JPEG, HEIC, PNG or TIFF (also multi-page); "
        "or a video",
    )
    add(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="the photo: .jpg, .png, .tif (16 bits) or .dng (linear), and again for more formats; "
        "or DIR/, for one photo of each burst",
    )
    parser.set_defaults(usage_error=parser.error)  # Only --list can do without an output.
    add(
        "--scale",
        type=int,
        choices=SCALES,
        default=2,
        help="of the frames' size; 3 is for the classical methods (default: 2)",
    )
    add(
        "--crop",
        type=numbers("X,Y,W,H", ","),
        metavar="X,Y,W,H",
        help="digital zoom, in pixels of the whole photo at scale 1",
    )
    add(
        "--reference",
        type=int,
        metavar="N",
        help="the frame to show, from 0 in name order (default: the sharpest metered one)",
    )
    add(
        "--linear",
        action="store_true",
        help="write 16-bit camera RGB to a .tif, with no white balance and no rotation",
    )
    add(
        "--look",
        choices=("natural", "neutral"),
        help="natural has automatic exposure and local tone mapping; neutral is plain sRGB "
        "(default: natural)",
    )
    add("--exposure", type=float, metavar="EV", help="stops to brighten sRGB by")
    add(
        "--quality",
        type=between(int, 1, 100),
        default=95,
        metavar="N",
        help="of a JPEG (default: 95)",
    )
    add("--ultra-hdr", action="store_true", help="give the JPEG a gain map for HDR screens")
    add("--frames-used", metavar="MAP.png", help="also write how many frames each pixel used")
    add(
        "--model",
        type=Path,
        metavar="MODEL",
        help="shipped (the default), fast, best, a bundle's folder, or a .safetensors checkpoint",
    )
    add("-q", "--quiet", action="store_true", help="show no progress")
    add_accelerator(parser)
    add_running(parser)
    add_correct(parser)
    add = parser.add_argument_group("a video").add_argument
    add(
        "--at",
        type=between(float, 0, 10**6),
        metavar="SECONDS",
        help="the moment to show (default: the sharpest frame around the middle)",
    )
    add(
        "--frames",
        type=between(int, 1, MAX_FRAMES),
        metavar="N",
        help=f"how many frames to merge (default: {VIDEO_FRAMES})",
    )
    add = parser.add_argument_group("a card of many bursts, with -o DIR/").add_argument
    add(
        "--format",
        action="append",
        choices=("jpg", "png", "tif", "dng"),
        help="of the photos, and again for more (default: jpg, or tif with --linear)",
    )
    add("-r", "--recursive", action="store_true", help="also search the sub-folders")
    add("--overwrite", action="store_true", help="make finished photos again")
    add("--list", action="store_true", help="print the bursts that are found, and merge none")
    add = parser.add_argument_group("classical methods, which need no network").add_argument
    add(
        "--method",
        choices=METHODS,
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: the network; {DEFAULT_METHOD} for 16-bit grey "
        "pictures, and for others with --scale 3 or an option below)",
    )
    add(
        "--blur",
        type=float,
        metavar="SD",
        help="of the camera, in output pixels (default: a third of the scale)",
    )
    add(
        "--noise",
        type=float,
        metavar="SD",
        help="of frames that are not RAW, in their codes (default: estimated)",
    )
    add("--dictionary", type=Path, metavar="FILE.npz", help="(default: the shipped one)")
