"""The arguments of `pocketburst eval`."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.classical.methods import METHODS
from pocketburst.evaluate.perceptual.backbones import FOLDER_VARIABLE, INCEPTIONS, METRICS
from pocketburst.graphs.contract import MAX_STRENGTH, STEP_PLANS
from pocketburst_cli.options.accelerator import add_accelerator
from pocketburst_cli.options.common import add_correct, add_seed, between, numbers
from pocketburst_cli.options.teacher import add_teacher

BASELINES = ("bilinear", "bicubic", "single-frame")


def _one_of(choices: Collection[Any]) -> Callable[[str], Any]:
    def choice(text: str) -> Any:
        names = {str(item): item for item in choices}
        if text not in names:
            raise ArgumentTypeError(f"must be one of {', '.join(names)}, got {text}")
        return names[text]

    return choice


def _listed(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def values(text: str) -> list[Any]:
        return list(dict.fromkeys(parse(part.strip()) for part in text.split(",")))

    return values


def _add_entrants(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what to score; each may be repeated, and gets a row")

    def add(kind: str, parse: Callable[[str], Any], metavar: str, text: str) -> None:
        group.add_argument(
            f"--{kind}",
            action="append",
            dest="entrants",
            type=lambda value: (kind, parse(value)),
            metavar=metavar,
            help=text,
        )

    add(
        "model",
        Path,
        "BUNDLE",
        "a bundle, a .safetensors checkpoint, fast, best, or shipped (the default)",
    )
    add("method", _one_of(METHODS), "NAME", f"a classical method: {', '.join(METHODS)}")
    add("baseline", _one_of(BASELINES), "NAME", f"from one frame: {', '.join(BASELINES)}")
    add("predictions", Path, "DIR", "another method's results, as --save writes them")
    group.add_argument(
        "--control",
        action="append",
        nargs="?",
        type=between(float, 0, 100),
        metavar="DB",
        help="the first model's base with the best unsharp mask and grain at this PSNR "
        "(default: at that of each refined row)",
    )


def _add_sampling(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the refiner; a list, such as 0,1,4, gives a row for each")
    group.add_argument(
        "--steps",
        type=_listed(_one_of(STEP_PLANS)),
        metavar="N",
        help="0, 1, 2 or 4; 0 is the base network alone (default: 1)",
    )
    group.add_argument(
        "--strength",
        type=_listed(between(float, 0, MAX_STRENGTH)),
        metavar="X",
        help=f"from 0 for fidelity to {MAX_STRENGTH:g} for texture (default: 1)",
    )
    add_seed(parser, "of the refiner's texture (default: 0)", None)
    add_correct(parser)


def _add_scoring(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("how to score").add_argument
    add("--frames", type=between(int, 1, MAX_FRAMES), metavar="N", help="(default: all)")
    add("--limit", type=between(int, 1, 10**6), metavar="N", help="bursts, from all over the set")
    add(
        "--protocol",
        choices=["official", "bsrd"],
        help="the data set's own, or BSRD's 8 frames of 32x32 (default: official)",
    )
    add("--flow", type=Path, metavar="FILE.onnx", help="aligns for BurstSR (default: OpenCV's DIS)")
    add(
        "--metrics",
        type=_listed(_one_of((*METRICS, "all", "none"))),
        metavar="LIST",
        help=f"beside PSNR and SSIM: {','.join(METRICS)}, all or none; may download weights "
        "(default: lpips if the --backbones folder has AlexNet)",
    )
    add("--display-only", action="store_true", help="skip those metrics on linear images")
    add(
        "--backbones",
        type=Path,
        metavar="DIR",
        help=f"where to look for their weights before any hub (default: ${FOLDER_VARIABLE})",
    )
    add(
        "--inception",
        choices=INCEPTIONS,
        help="FID and KID on patches, for small sets, or the standard way (default: patches)",
    )


def _add_holding_out(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for bursts without a truth").add_argument
    add(
        "--hold-out",
        type=between(int, 1, MAX_FRAMES - 1),
        metavar="N",
        help="how many frames to predict, each from a merge of the others (default: 2)",
    )
    add(
        "--blur",
        type=between(float, 0, 1.5),
        metavar="SIGMA",
        help="the lens's, in sensor pixels, as `train sensor` measures it (default: 0)",
    )
    add(
        "--crop",
        type=numbers("X,Y,W,H", ","),
        metavar="X,Y,W,H",
        help="the part to score, in pixels of the whole photo at scale 1",
    )


def define(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="DATASET | BURST",
        help="SyntheticBurst's or BurstSR's folder; or bursts without a truth, as folders of RAW "
        "frames or the files of one, which are scored on frames that the merge has not seen",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one per core)")
    add_accelerator(parser)
    _add_entrants(parser)
    _add_sampling(parser)
    add_teacher(parser)
    _add_scoring(parser)
    _add_holding_out(parser)
    add = parser.add_argument_group("what to write").add_argument
    add("--save", type=Path, metavar="DIR", help="predictions as NNNN.png, like the truth")
    add("--json", metavar="FILE", help="the scores, also for each burst")
    add("--plot", metavar="FILE", help="perception against distortion, as .png, .svg or .pdf")
    add("--report", metavar="FILE.html", help="one page with the table, plots and pictures")
    add("--profile", metavar="FILE", help="take the report's latency from `profile --json`")
