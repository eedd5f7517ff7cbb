"""`pocketburst train`."""

import sys
import threading
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from pocketburst.errors import PocketburstError
from pocketburst_cli.progress import Progress

if TYPE_CHECKING:
    from pocketburst_train.fit.stage import Stage


def _on_thread_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands a failed write to the main one, and would also print it."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def _stage(args: Namespace) -> tuple[type["Stage"], tuple[str, ...]]:
    """A run's class, and the options that name checkpoints for it.

    Each is imported only when it is asked for, since BurstSR needs more libraries than the others.
    """
    if args.stage == "base":
        from pocketburst.evaluate.sets.burstsr import BurstSR
        from pocketburst_train.fit.base import BaseStage

        if not (BurstSR(args.photos, "train").names or BurstSR(args.photos).names):
            return BaseStage, ("rule", "imitate")
        from pocketburst_train.fit.burstsr import BurstSRStage

        if args.imitate:
            raise PocketburstError("--imitate is for a folder of photos, not for BurstSR")
        return BurstSRStage, ("rule",)
    if args.stage == "teacher":
        from pocketburst_train.diffusion.stage import TeacherStage

        return TeacherStage, ("model",)
    if args.stage == "distill":
        from pocketburst_train.distill.stage import DistillStage

        return DistillStage, ("model", "teacher", "backbone", "imitate")
    from pocketburst_train.burstormer.stage import BurstormerStage

    return BurstormerStage, ()


def _train(args: Namespace) -> Path:
    from pocketburst_train.fit.config import read_settings
    from pocketburst_train.fit.loop import train

    threading.excepthook = _on_thread_error
    stage, options = _stage(args)
    settings = read_settings(stage.kind, args.config, args.set)
    inputs = {option: getattr(args, option) for option in options}
    folder = Path(args.output)
    return train(
        stage, args.photos, folder, settings, args.init, args.device, args.pause_after, **inputs
    )


def _dictionary(args: Namespace) -> Path:
    from pocketburst_train.dictionary.learn import learn_dictionary

    output = Path(args.output)
    before, after = learn_dictionary(
        args.photos, output, args.atoms, args.batches, args.seed, Progress("learning")
    )
    print(f"the cost of held-out patches went from {before:.4f} to {after:.4f}", file=sys.stderr)
    return output


def _quantize(args: Namespace) -> Path:
    from pocketburst_train.quantize.tune import quantize_checkpoint

    output = Path(args.output)
    quantize_checkpoint(
        args.photos, args.model, output, args.batches, args.tune, args.sensitivity, args.seed
    )
    return output


def run(args: Namespace) -> None:
    if args.stage == "sensor":
        from pocketburst_cli import sensor

        return sensor.run(args)
    print({"dictionary": _dictionary, "quantize": _quantize}.get(args.stage, _train)(args))
