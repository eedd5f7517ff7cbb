"""`pocketburst eval`."""

import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.control import Control
from pocketburst.evaluate.entrants import Entrant
from pocketburst.evaluate.flow import onnx_flow
from pocketburst.evaluate.held_out.bursts import find_bursts
from pocketburst.evaluate.judges import Judges
from pocketburst.evaluate.perceptual.backbones import METRICS, backbone_folder, local_file
from pocketburst.evaluate.run import Evaluation, Row
from pocketburst.evaluate.sets.dataset import Dataset, open_dataset
from pocketburst.evaluate.sets.synthetic import FACTS
from pocketburst.files.output import atomic_path, staged_folder
from pocketburst.files.versioned import check_outputs, write_json
from pocketburst.graphs.shipped import DEFAULT
from pocketburst.profile.record import read_profile
from pocketburst.report.table import score_table
from pocketburst_cli.eval_bursts import score_bursts
from pocketburst_cli.eval_entrants import chosen_entrants, entrants_files, model_entrants
from pocketburst_cli.options.common import refuse
from pocketburst_cli.progress import Progress


def _judges(args: Namespace) -> Judges:
    folder = backbone_folder(args.backbones)
    if folder and not folder.is_dir():
        raise PocketburstError(f"{folder}: no such folder of backbones")
    metrics = set(METRICS if "all" in (args.metrics or ()) else args.metrics or ())
    if args.control or (args.metrics is None and (args.plot or local_file("alex", folder))):
        metrics.add("lpips")
    elif args.metrics is None:
        _say("LPIPS is not scored; --metrics lpips fetches its backbone")
    judges = Judges(metrics, folder, args.inception or "patches", args.display_only)
    for name, why in judges.missing.items():
        _say(f"{name} is not scored: {why}")
    if args.control and "lpips" in judges.missing:
        raise PocketburstError("--control is tuned by LPIPS, which could not be loaded")
    return judges


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _check(args: Namespace, dataset: Dataset, entrants: list[Entrant]) -> None:
    has_model = any(kind == "model" for kind, _ in args.entrants)
    is_refined = any(entrant.labels.get("steps") for entrant in entrants)
    for wrong, message in (
        (args.control and not has_model, "--control needs a --model, whose base it sharpens"),
        (args.profile and not args.report, "--profile is for --report"),
        (args.control and dataset.protocol.flow, "--control is for SyntheticBurst"),
        (
            None in (args.control or ()) and not is_refined,
            "--control needs a PSNR, since no row is refined",
        ),
        (
            args.save and (len(entrants) > 1 or args.control),
            "--save takes one model, since each would write the same names",
        ),
        (
            not dataset.files.has_truth
            and (not args.save or args.plot or args.report or args.control),
            f"{dataset.files.root}: has no truth in gt/ to score by; --save DIR writes predictions",
        ),
        (
            args.plot and Path(args.plot).suffix.lower() not in (".png", ".svg", ".pdf"),
            f"{args.plot}: a plot must be a .png, .svg or .pdf file",
        ),
    ):
        if wrong:
            raise PocketburstError(message)


def _add_controls(args: Namespace, evaluation: Evaluation) -> None:
    path = next(value for kind, value in args.entrants if kind == "model")
    base = next(model_entrants(path, args, [{"steps": 0, "strength": None}]))
    levels = [level for level in args.control if level is not None]
    if None in args.control:
        levels += [row["psnr"] for row in evaluation.results() if row.get("steps")]
    _say("tuning the control")
    control = Control(evaluation.dataset, base, evaluation.judges, args.threads)
    controls = [control.entrant(level) for level in dict.fromkeys(levels)]
    evaluation.add(controls, progress=Progress("scoring the control"))


def _plot(path: Path, rows: list[Row]) -> None:
    from pocketburst.report.plots import perception_distortion, save_plot

    if not (figure := perception_distortion(rows)):
        raise PocketburstError(f"{path}: is not drawn, since no perceptual metric was scored")
    with atomic_path(path) as temporary:
        save_plot(figure, temporary, path.suffix[1:].lower())


def _report(args: Namespace, evaluation: Evaluation, rows: list[Row], profile: Row | None) -> None:
    from pocketburst.report.html import profiled_ms, render_report

    for row in rows:
        if profile and row["median_ms"] and profiled_ms(row, profile) is None:
            _say(f"{args.profile}: has no time for {row['model']} at {row['steps']} steps")
    page = render_report(evaluation.dataset, evaluation.entrants, rows, profile, args.threads)
    with atomic_path(args.report) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def run(args: Namespace) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Our threads each take a burst of their own.
    args.entrants = args.entrants or [("model", Path(DEFAULT))]
    if bursts := find_bursts(args.inputs):
        score_bursts(args, bursts)
    else:
        _score_dataset(args, args.inputs[0])


def _score_dataset(args: Namespace, root: Path) -> None:
    refuse(args, ("hold_out", "blur", "crop"), "is for bursts without a truth, not for a data set")
    flow = onnx_flow(args.flow) if args.flow else None
    dataset = open_dataset(root, args.frames, args.protocol or "official", flow, args.limit)
    entrants = chosen_entrants(args, dataset.names)
    _check(args, dataset, entrants)
    inputs = [root / FACTS, args.profile, args.flow, *entrants_files(args)]
    check_outputs([args.json, args.plot, args.report], inputs, args.save)
    if args.report:  # A missing extra is to show before the scoring.
        import pocketburst.report.html
    if args.plot:
        import pocketburst.report.plots  # noqa: F401
    profile = read_profile(args.profile) if args.profile else None
    judges = _judges(args) if dataset.files.has_truth else Judges()
    with Evaluation(dataset, judges, args.threads) as evaluation:
        with staged_folder(args.save) if args.save else nullcontext() as save:
            evaluation.add(entrants, save, Progress("scoring"))
        if args.control:
            _add_controls(args, evaluation)
        rows = evaluation.results()
    if dataset.files.has_truth:
        if rows[0]["display_psnr"] is None:
            _say("Display scores need each burst's camera, in meta_info.pkl or truth.json")
        if "kid" in judges.set_metrics and (rows[0]["kid"], rows[0]["display_kid"]) == (None, None):
            _say("KID needs bursts of two scenes or more")
        print(score_table(rows))
    else:
        print(args.save)
    if args.json:
        write_json(args.json, {"results": rows})
    if args.report:
        _report(args, evaluation, rows, profile)
    if args.plot:
        _plot(Path(args.plot), rows)
