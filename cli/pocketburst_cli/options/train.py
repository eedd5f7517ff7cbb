"""The arguments of `pocketburst train`."""

from argparse import ArgumentParser
from pathlib import Path

from pocketburst.classical.methods import MAX_ATOMS
from pocketburst_cli.options import sensor
from pocketburst_cli.options.common import add_output, add_seed, between

STAGES = {
    "base": "train the base network, or resume its run",
    "teacher": "train the diffusion teacher",
    "distill": "distil a teacher into the refiner",
    "quantize": "calibrate a checkpoint for int8, and fine-tune it there",
    "burstormer": "train the paper's kind of base, for comparison",
    "dictionary": "learn the atoms of the sparse methods",
}


def _run(parser: ArgumentParser) -> None:
    add_output(parser, "DIR", "the run's folder; a run that is there is resumed")
    add = parser.add_argument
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
        type=between(float, 0, float("inf")),
        default=float("inf"),
        metavar="MINUTES",
        help="stop this call early; the same command resumes the run",
    )


def _model(parser: ArgumentParser, text: str) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="CHECKPOINT", help=f"{text} (default: the shipped one)"
    )


def _quantize(parser: ArgumentParser) -> None:
    add_output(parser, "CHECKPOINT", "the calibrated checkpoint")
    _model(parser, "the float checkpoint")
    add = parser.add_argument
    add("--batches", type=between(int, 1, 1000), default=48, metavar="N", help="(default: 48)")
    add(
        "--tune",
        type=between(int, 0, 10**6),
        default=0,
        metavar="STEPS",
        help="of quantization-aware fine-tuning (default: 0)",
    )
    add("--sensitivity", action="store_true", help="print the error that each layer adds in int8")
    add_seed(parser, "(default: 0)")


def _dictionary(parser: ArgumentParser) -> None:
    add_output(parser, "FILE.npz", "for `enhance --dictionary`")
    add = parser.add_argument
    add(
        "--atoms", type=between(int, 16, MAX_ATOMS), default=256, metavar="N", help="(default: 256)"
    )
    add("--batches", type=between(int, 1, 10**6), default=400, metavar="N", help="(default: 400)")
    add_seed(parser, "(default: 0)")


def define(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="stage", required=True, metavar="STAGE")
    stages = {name: subparsers.add_parser(name, help=text) for name, text in STAGES.items()}
    for name, stage in stages.items():
        text = "a folder of photos" + (", or BurstSR's" if name == "base" else "")
        stage.add_argument("photos", type=Path, metavar="PHOTOS", help=text)
        {"quantize": _quantize, "dictionary": _dictionary}.get(name, _run)(stage)
    sensor.define(subparsers.add_parser("sensor", help="measure a camera, to fine-tune for it"))
    stages["base"].add_argument(
        "--rule",
        type=Path,
        metavar="CHECKPOINT",
        help="start a new network with this one's rejection rule",
    )
    for name in ("base", "distill"):
        stages[name].add_argument(
            "--imitate",
            type=Path,
            metavar="CHECKPOINT",
            help="learn from this larger model's output",
        )
    _model(stages["teacher"], "the base whose features condition it")
    stages["distill"].add_argument(
        "--teacher", type=Path, metavar="CHECKPOINT", help="from `train teacher`"
    )
    stages["distill"].add_argument(
        "--backbone",
        type=Path,
        metavar="FILE",
        help="ResNet-18's weights for the perceptual loss (default: from Hugging Face)",
    )
    _model(stages["distill"], "without a teacher, the base to refine")
