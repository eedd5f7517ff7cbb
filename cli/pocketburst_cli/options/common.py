"""Argument types, and the options that several subcommands share."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import MAX_STRENGTH, STEP_PLANS


def between(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}, got {text}")
        return value

    return number


def numbers(form: str, separator: str) -> Callable[[str], list[int]]:
    def parse(text: str) -> list[int]:
        parts = [part.strip() for part in text.lower().split(separator)]
        if len(parts) != len(form.split(separator)) or not all(map(str.isdecimal, parts)):
            raise ArgumentTypeError(f"must be {form} in whole numbers, got {text}")
        return [int(part) for part in parts]

    return parse


def add_output(parser: ArgumentParser, metavar: str, text: str, default: str = "") -> None:
    text += f" (default: {default})" if default else ""
    parser.add_argument(
        "-o", "--output", metavar=metavar, default=default, required=not default, help=text
    )


def add_seed(parser: ArgumentParser, text: str, default: int | None = 0) -> None:
    parser.add_argument(
        "--seed", type=between(int, 0, 2**32 - 1), default=default, metavar="N", help=text
    )


def add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--steps",
        type=int,
        choices=STEP_PLANS,
        help="of the refiner; 0 is the base network alone (default: 1)",
    )
    add_seed(parser, "of the refiner's texture (default: 0)", None)
    add(
        "--strength",
        type=between(float, 0, MAX_STRENGTH),
        metavar="X",
        help=f"of the refiner, from 0 for fidelity to {MAX_STRENGTH:g} for texture (default: 1)",
    )
    add("--threads", type=int, metavar="N", help="(default: one per core)")


def add_correct(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--correct",
        action=BooleanOptionalAction,
        help="move the picture toward the RAW samples (default: if the model has a refiner)",
    )


def is_checkpoint(model: Path | None) -> bool:
    return model is not None and model.suffix == ".safetensors"


def sampling(args: Namespace) -> dict[str, Any]:
    """The options of the refiner and the correction that were given, for `enhance`."""
    given = {name: vars(args).get(name) for name in ("steps", "seed", "strength", "correct")}
    return {name: value for name, value in given.items() if value is not None}


def refuse(args: Namespace, options: tuple[str, ...], cause: str) -> None:
    """Refuse any of these options that was given."""
    for option in options:
        value = getattr(args, option)
        if value is not None and value is not False:
            raise PocketburstError(f"--{option.replace('_', '-')} {cause}")
