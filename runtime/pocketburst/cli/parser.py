"""Every subcommand's arguments. Imports nothing heavy, so that `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from pocketburst import __version__
from pocketburst.classical.methods import DEFAULT_METHOD, MAX_ATOMS, METHODS, SCALES
from pocketburst.graphs.contract import MAX_FRAMES, MAX_TILE, TILE


def _between(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}, got {text}")
        return value

    return number


def _numbers(form: str, separator: str) -> Callable[[str], list[int]]:
    def numbers(text: str) -> list[int]:
        parts = [part.strip() for part in text.lower().split(separator)]
        if len(parts) != len(form.split(separator)) or not all(map(str.isdecimal, parts)):
            raise ArgumentTypeError(f"must be {form} in whole numbers, got {text}")
        return [int(part) for part in parts]

    return numbers


def _add_output(parser: ArgumentParser, metavar: str, text: str, default: str = "") -> None:
    text += f" (default: {default})" if default else ""
    parser.add_argument(
        "-o", "--output", metavar=metavar, default=default, required=not default, help=text
    )


def _add_seed(parser: ArgumentParser, text: str, default: int | None = 0) -> None:
    parser.add_argument(
        "--seed", type=_between(int, 0, 2**32 - 1), default=default, metavar="N", help=text
    )


def _add_running(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--steps",
        type=int,
        choices=[0],
        help="diffusion steps; 0 is the base network alone, and this release has no refiner",
    )
    _add_seed(parser, "seed of the diffusion steps; the base network uses none (default: 0)", None)
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one per core)")


def _enhance(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "burst",
        nargs="+",
        type=Path,
        metavar="BURST",
        help="a folder of frames, or files: RAW, or PNG, TIFF (also multi-page) or JPEG",
    )
    _add_output(parser, "OUT", "the photo: .jpg, .png, .tif (16 bits) or .dng (linear)")
    add(
        "--scale",
        type=int,
        choices=SCALES,
        default=2,
        help="of the frames' size; 3 is for the classical methods (default: 2)",
    )
    add(
        "--crop",
        type=_numbers("X,Y,W,H", ","),
        metavar="X,Y,W,H",
        help="digital zoom, in pixels of the whole photo at scale 1",
    )
    add(
        "--reference",
        type=int,
        metavar="N",
        help="the frame to show, from 0 in name order (default: the sharpest)",
    )
    add(
        "--linear",
        action="store_true",
        help="write 16-bit camera RGB to a .tif, with no white balance and no rotation",
    )
    add("--exposure", type=float, metavar="EV", help="stops to brighten sRGB by")
    add(
        "--quality",
        type=_between(int, 1, 100),
        default=95,
        metavar="N",
        help="of a JPEG (default: 95)",
    )
    add("--frames-used", metavar="MAP.png", help="also write how many frames each pixel used")
    add("--model", type=Path, metavar="BUNDLE", help="(default: the shipped int8 bundle)")
    add("-q", "--quiet", action="store_true", help="show no progress")
    _add_running(parser)
    add = parser.add_argument_group("classical methods, which need no network").add_argument
    add(
        "--method",
        choices=METHODS,
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: the network for RAW frames, else {DEFAULT_METHOD})",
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


def _demo(parser: ArgumentParser) -> None:
    _add_output(parser, "DIR", "where the pictures go", "out/demo")


def _simulate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("photo", nargs="+", type=Path, metavar="PHOTO", help="one photo; several for a data set")
    _add_output(parser, "DIR", "the folder to write")
    add(
        "--camera",
        choices=["s8", "synthetic"],
        default="s8",
        help="Galaxy-S8-style DNGs, or a data set in SyntheticBurst's layout (default: s8)",
    )
    add(
        "--frames",
        type=_between(int, 1, MAX_FRAMES),
        metavar="N",
        help="(default: 8 for s8, 14 for synthetic)",
    )
    add(
        "--size",
        type=_numbers("WxH", "x"),
        metavar="WxH",
        help="s8's sensor size, which the photo is scaled to fill (default: half the photo's)",
    )
    add("--iso", type=_between(int, 25, 25600), metavar="N", help="for s8 (default: 200)")
    _add_seed(parser, "(default: 0)")


def _eval(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET", help="a SyntheticBurst root")
    add(
        "--model",
        action="append",
        dest="entrants",
        type=Path,
        metavar="BUNDLE",
        help="repeat it to compare bundles (default: the shipped int8 bundle)",
    )
    add(
        "--method",
        action="append",
        dest="entrants",
        choices=METHODS,
        metavar="NAME",
        help=f"a classical method to score, and may be repeated: {', '.join(METHODS)}",
    )
    add("--frames", type=_between(int, 1, MAX_FRAMES), metavar="N", help="(default: all)")
    add("--save", type=Path, metavar="DIR", help="write predictions as NNNN.png, like the truth")
    add("--json", metavar="FILE", help="write the scores, also for each burst")
    _add_running(parser)


def _train(parser: ArgumentParser) -> None:
    stages = parser.add_subparsers(dest="stage", required=True, metavar="STAGE")
    base = stages.add_parser("base", help="train the base network, or resume its run")
    quantize = stages.add_parser("quantize", help="calibrate a checkpoint for int8")
    dictionary = stages.add_parser("dictionary", help="learn the atoms of the sparse methods")
    for stage in (base, quantize, dictionary):
        stage.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder of photos")

    _add_output(base, "DIR", "the run's folder; a run that is there is resumed")
    add = base.add_argument
    add("--config", type=Path, metavar="FILE.toml", help="settings; see docs/training.md")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="one setting")
    for name in ("minutes", "steps", "seed"):
        short = f"short for --set {name}=N"
        add(
            f"--{name}",
            action="append",
            dest="set",
            type=f"{name}={{}}".format,
            metavar="N",
            help=short,
        )
    add("--init", type=Path, metavar="CHECKPOINT", help="start from these weights")
    add("--device", choices=["cpu", "cuda"], help="(default: cuda if there is a GPU)")
    add(
        "--pause-after",
        type=_between(float, 0, float("inf")),
        default=float("inf"),
        metavar="MINUTES",
        help="stop this call early; the same command resumes the run",
    )

    _add_output(quantize, "CHECKPOINT", "the calibrated checkpoint")
    quantize.add_argument("--model", type=Path, metavar="CHECKPOINT", help="(default: shipped)")
    quantize.add_argument(
        "--batches", type=_between(int, 1, 1000), default=48, metavar="N", help="(default: 48)"
    )
    _add_seed(quantize, "(default: 0)")

    _add_output(dictionary, "FILE.npz", "for `enhance --dictionary`")
    add = dictionary.add_argument
    add(
        "--atoms",
        type=_between(int, 16, MAX_ATOMS),
        default=256,
        metavar="N",
        help="(default: 256)",
    )
    add("--batches", type=_between(int, 1, 10**6), default=400, metavar="N", help="(default: 400)")
    _add_seed(dictionary, "(default: 0)")


def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("format", choices=["onnx"])
    _add_output(parser, "DIR", "the bundle's folder")
    add("--model", type=Path, metavar="CHECKPOINT", help="(default: the shipped checkpoint)")
    add("--precision", choices=["float", "int8"], default="int8", help="(default: int8)")
    add(
        "--tile",
        type=_between(int, 16, MAX_TILE),
        default=TILE,
        metavar="N",
        help=f"2x2 cells across a tile, a multiple of 8 (default: {TILE})",
    )


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="pocketburst", description="Merge a burst of RAW frames into one sharp photo."
    )
    parser.add_argument("--version", action="version", version=f"pocketburst {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text, define in (
        ("demo", "merge the bundled burst and draw a before/after picture", _demo),
        ("enhance", "merge a RAW burst, or a stack of pictures, into one photo", _enhance),
        ("simulate", "make a burst from an ordinary photo", _simulate),
        ("eval", "score bundles and classical methods on a data set", _eval),
        ("train", "train or calibrate the model", _train),
        ("export", "turn a checkpoint into a bundle", _export),
    ):
        define(commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}."))
    return parser
