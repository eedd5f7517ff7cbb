"""What the options of `pocketburst eval` ask it to score."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from pocketburst.evaluate import entrants as kinds
from pocketburst.evaluate.entrants import Entrant
from pocketburst.graphs.bundle import load_bundle
from pocketburst.graphs.manifest import FILE_NAME
from pocketburst.simulate.camera import OVERSAMPLING
from pocketburst_cli.options.common import is_checkpoint, refuse, sampling
from pocketburst_cli.options.teacher import TEACHER_OPTIONS


def model_entrants(
    path: Path, args: Namespace, settings: list[dict[str, object]], scale: int = OVERSAMPLING
) -> Iterator[Entrant]:
    """Those of one `--model`, for each of some settings of the refiner."""
    variants = [Namespace(**vars(args) | setting) for setting in settings]
    if is_checkpoint(path):
        from pocketburst_cli import checkpoint_entrants  # It needs PyTorch.

        for variant in variants:
            yield from checkpoint_entrants.load(path, variant, scale)
    else:
        bundle = load_bundle(path, args.accelerator)
        for variant in variants:
            yield kinds.bundle_entrant(bundle, str(path), scale=scale, **sampling(variant))


def chosen_entrants(args: Namespace, names: list[str], scale: int = OVERSAMPLING) -> list[Entrant]:
    """One for each row of the results. `names` are the bursts'."""
    settings: list[dict[str, object]] = [
        {"steps": steps, "strength": strength}
        for steps in args.steps or [None]
        for strength in (steps != 0 and args.strength) or [None]
    ]
    entrants: list[Entrant] = []
    for kind, value in args.entrants:
        if kind == "model":
            entrants += model_entrants(value, args, settings, scale)
        elif kind == "method":
            entrants.append(kinds.classical_entrant(value, scale))
        elif kind == "baseline":
            entrants.append(kinds.baseline_entrant(value, load_bundle, scale))
        else:
            entrants.append(kinds.folder_entrant(value, names))
    if not any("tau" in entrant.labels for entrant in entrants):
        refuse(args, TEACHER_OPTIONS, "is for a teacher")
    if not any(kind == "model" for kind, _ in args.entrants):
        refuse(
            args, ("steps", "strength", "seed", "correct"), "is for the network, not for a method"
        )
    return entrants


def entrants_files(args: Namespace) -> list[Path]:
    """What no output may replace."""
    return [
        path / FILE_NAME if kind == "model" and path.is_dir() else path
        for kind, path in args.entrants
        if kind in ("model", "predictions")
    ]
