"""A checkpoint of any kind for `eval` and `enhance`, run by PyTorch."""

from argparse import Namespace
from pathlib import Path

import torch

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.entrants import Entrant, bundle_entrant, folder_entrant, interpolate
from pocketburst.graphs.bundle import load_bundle
from pocketburst.simulate.camera import OVERSAMPLING
from pocketburst_cli.options.common import sampling
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.burstormer.model import Burstormer
from pocketburst_train.diffusion.entrant import Predict, burstormer_predict, teacher_predict
from pocketburst_train.diffusion.schedule import sigmas
from pocketburst_train.diffusion.teacher import Teacher
from pocketburst_train.model.checkpoint import read_checkpoint
from pocketburst_train.model.model import Model

CALLS = 20


def _start(teacher: Teacher, name: str) -> Predict | str:
    if name == "noise" or (name == "base" and teacher.base):
        return name
    if name == "base":
        return bundle_entrant(load_bundle(), name, steps=0).predict
    return interpolate if name == "bicubic" else folder_entrant(Path(name), []).predict


def _teacher(teacher: Teacher, labels: dict[str, str], args: Namespace) -> list[Entrant]:
    shape, entrants = teacher.shape, []
    schedule, start = args.schedule or shape.schedule, args.start or "base"
    sampler, calls, seed = args.sampler or "ddpm", args.calls or CALLS, args.seed or 0
    last = int((sigmas(schedule) <= sigmas(shape.schedule)[shape.last_step]).sum()) - 1
    for tau in [0] if args.steps == 0 else args.tau or [last]:
        if tau > last:
            raise PocketburstError(
                f"{labels['model']}: was trained up to step {last} of the {schedule} schedule, "
                f"so tau cannot be {tau}"
            )
        facts = {"tau": tau, "schedule": schedule, "start": start, "sampler": sampler, "seed": seed}
        label = f"{labels['model']}, {schedule} tau {tau} from {start}"
        predict = teacher_predict(
            teacher, _start(teacher, start), schedule, tau, sampler, calls, seed
        )
        entrants.append(
            Entrant(predict, labels | facts | {"steps": min(tau, calls), "label": label})
        )
    return entrants


def eager_bundle(path: Path) -> EagerBundle:
    torch.set_num_threads(1)  # Each of our threads takes a tile.
    return EagerBundle(read_checkpoint(path, Model))


def load(path: Path, args: Namespace, scale: int) -> list[Entrant]:
    """`args` has one value, or None, for each of the refiner's options."""
    model = read_checkpoint(path, Model, Teacher, Burstormer)
    torch.set_num_threads(1)  # Each of eval's threads takes a burst.
    if isinstance(model, Model):
        return [bundle_entrant(EagerBundle(model), str(path), scale=scale, **sampling(args))]
    if scale != OVERSAMPLING:
        raise PocketburstError(f"{path}: is a {model.kind}, which is scored on data sets only")
    if args.steps or args.strength is not None:
        raise PocketburstError(
            f"{path}: is a {model.kind}; --steps and --strength are the refiner's"
        )
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    labels = {"model": str(path), "format": "pytorch", "precision": "float"}
    if isinstance(model, Burstormer):
        return [Entrant(burstormer_predict(model), {**labels, "steps": 0})]
    assert isinstance(model, Teacher)
    return _teacher(model, labels, args)
