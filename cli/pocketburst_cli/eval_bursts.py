"""`pocketburst eval` on bursts that have no truth."""

from argparse import Namespace
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.held_out.bursts import plan_trial
from pocketburst.evaluate.held_out.run import HeldOutEvaluation
from pocketburst.evaluate.held_out.scoring import SCALE
from pocketburst.files.output import atomic_path
from pocketburst.files.read import read_burst
from pocketburst.files.versioned import check_outputs, write_json
from pocketburst.report.held_out_table import held_out_table
from pocketburst_cli.eval_entrants import chosen_entrants, entrants_files
from pocketburst_cli.options.common import refuse
from pocketburst_cli.progress import Progress

HELD_OUT = 2
_NEED_TRUTH = (
    *("control", "limit", "protocol", "flow", "metrics", "display_only", "backbones"),
    *("inception", "save", "plot", "profile"),
)


def score_bursts(args: Namespace, bursts: dict[str, list[Path]]) -> None:
    """`bursts` has each one's files by its name."""
    cause = "is for a data set, not for bursts without a truth"
    refuse(args, _NEED_TRUTH, cause)
    if any(kind == "predictions" for kind, _ in args.entrants):
        raise PocketburstError(f"--predictions {cause}")
    entrants = chosen_entrants(args, list(bursts), SCALE)
    frames = [path for files in bursts.values() for path in files]
    check_outputs([args.json, args.report], [*frames, *entrants_files(args)])
    gallery = None
    if args.report:  # A missing extra is to show before the scoring.
        from pocketburst.report.held_out_page import Gallery

        gallery = Gallery()
    evaluation = HeldOutEvaluation(entrants, args.blur or 0.0, args.threads)
    progress = Progress("scoring")
    for done, (name, files) in enumerate(bursts.items(), 1):
        burst = read_burst(files, args.threads)
        trial = plan_trial(name, burst, args.hold_out or HELD_OUT, args.frames, args.crop)
        evaluation.add(trial, gallery.add if gallery else None)
        progress(done, len(bursts))
    rows = evaluation.results()
    print(held_out_table(rows))
    if args.json:
        write_json(args.json, {"results": rows})
    if gallery:
        with atomic_path(args.report) as temporary:
            temporary.write_text(gallery.page(rows), "utf-8", "replace")
