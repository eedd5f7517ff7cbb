"""`pocketburst train`."""

import sys
from argparse import Namespace
from pathlib import Path


def run(args: Namespace) -> None:
    if args.stage == "base":
        from pocketburst_train.fit.config import read_settings
        from pocketburst_train.fit.loop import train_base

        settings = read_settings(args.config, args.set)
        folder = Path(args.output)
        print(train_base(args.photos, folder, settings, args.init, args.device, args.pause_after))
    elif args.stage == "dictionary":
        from pocketburst.cli.progress import Progress
        from pocketburst_train.dictionary.learn import learn_dictionary

        before, after = learn_dictionary(
            args.photos,
            Path(args.output),
            args.atoms,
            args.batches,
            args.seed,
            Progress("learning"),
        )
        print(
            f"the cost of held-out patches went from {before:.4f} to {after:.4f}", file=sys.stderr
        )
        print(args.output)
    else:
        from pocketburst_train.quantize.calibrate import calibrate_checkpoint

        calibrate_checkpoint(args.photos, args.model, Path(args.output), args.batches, args.seed)
        print(args.output)
