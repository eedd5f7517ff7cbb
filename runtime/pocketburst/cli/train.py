"""`pocketburst train`."""

from argparse import Namespace
from pathlib import Path


def run(args: Namespace) -> None:
    if args.stage == "base":
        from pocketburst_train.fit.config import read_settings
        from pocketburst_train.fit.loop import train_base

        settings = read_settings(args.config, args.set)
        folder = Path(args.output)
        print(train_base(args.photos, folder, settings, args.init, args.device, args.pause_after))
    else:
        from pocketburst_train.quantize.calibrate import calibrate_checkpoint

        calibrate_checkpoint(args.photos, args.model, Path(args.output), args.batches, args.seed)
        print(args.output)
