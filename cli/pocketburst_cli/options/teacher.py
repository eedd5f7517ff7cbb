"""The options with which `eval` samples a teacher."""

from argparse import ArgumentParser

from pocketburst_cli.options.common import between

TEACHER_OPTIONS = ("tau", "schedule", "start", "sampler", "calls")


def add_teacher(parser: ArgumentParser) -> None:
    step = between(int, 0, 1000)

    def steps(text: str) -> list[float]:
        return [step(part) for part in text.split(",")]

    add = parser.add_argument_group("for a --model that is a teacher's checkpoint").add_argument
    add("--tau", type=steps, metavar="N,N", help="steps to start at (default: its last)")
    add("--schedule", choices=["linear", "sigmoid"], help="(default: the one it was trained on)")
    add(
        "--start",
        metavar="IMAGE",
        help="base, bicubic, noise, or a folder that --save wrote (default: base)",
    )
    add("--sampler", choices=["ddpm", "ddim"], help="(default: ddpm)")
    add(
        "--calls",
        type=between(int, 1, 1000),
        metavar="N",
        help="the most steps to take, spread evenly below tau (default: 20)",
    )
