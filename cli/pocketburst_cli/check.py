"""`pocketburst check`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pocketburst.check.baseline import Baseline, Entry, Settings, read_baseline
from pocketburst.check.metrics import PARTS
from pocketburst.check.outputs import Outcome, as_junit, as_markdown, as_text, summary
from pocketburst.check.run import Checker
from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path, writing
from pocketburst.files.versioned import check_outputs
from pocketburst.graphs.bundle import StoredBundle, load_bundle
from pocketburst_cli.options.common import sampling


def _open_baseline(args: Namespace) -> Baseline:
    file = args.baseline
    given = sampling(args) | ({"frames": args.frames} if args.frames else {})
    if args.lpips and not args.update:
        raise PocketburstError("--lpips is for --update; a check scores what its baseline holds")
    if not file.exists() or (args.update and not file.stat().st_size):
        if not args.update:
            raise PocketburstError(f"{file}: no such file; --update writes a new baseline")
        baseline = Baseline(file, Settings(**given))
        baseline.dataset = args.dataset and baseline.relative(args.dataset)
        return baseline
    baseline = read_baseline(file)
    if replace(baseline.settings, **given) != baseline.settings:
        made = ", ".join(f"{name} {getattr(baseline.settings, name)}" for name in given)
        raise PocketburstError(f"{file}: was made with {made}; other settings need another file")
    if args.dataset and baseline.dataset is None:
        raise PocketburstError(f"{file}: is of the built-in bursts; a data set needs another file")
    return baseline


def _pairs(args: Namespace, baseline: Baseline) -> list[tuple[Entry, StoredBundle]]:
    """Each bundle to measure, with its entry."""
    if not args.model and (baseline.bundles or not args.update):
        wanted = [e for e in baseline.bundles if e.parts.intersection(args.only or PARTS)]
        entries = baseline.bundles if args.update else wanted
        return [(e, load_bundle(baseline.locate_bundle(e.path), args.accelerator)) for e in entries]
    bundles = [load_bundle(folder, args.accelerator) for folder in args.model or [None]]
    find = baseline.own_entry if args.update else baseline.counterpart
    return [(find(bundle), bundle) for bundle in bundles]


def _parts(args: Namespace, entry: Entry) -> set[str]:
    """An entry keeps to the parts that it has, unless --update --only adds one."""
    if args.update:
        return set(args.only or entry.parts or PARTS)
    return entry.parts.intersection(args.only or PARTS)


def run(args: Namespace) -> None:
    baseline = _open_baseline(args)
    pairs = _pairs(args, baseline)
    if not pairs or not all(_parts(args, entry) for entry, _ in pairs):
        missing = " or ".join(args.only or ["figures"])
        raise PocketburstError(f"{args.baseline}: has no {missing} to compare; --update adds them")
    inputs = [file for _, bundle in pairs for file in bundle.folder.iterdir()]
    check_outputs([args.junit, args.markdown], [*inputs, args.baseline])
    if args.update:
        check_outputs([args.baseline, args.junit, args.markdown], inputs)

    outcomes = []
    with TemporaryDirectory(prefix="pocketburst-") as scratch, writing(scratch):
        dataset = args.dataset or baseline.locate(baseline.dataset)
        checker = Checker(baseline, Path(scratch), dataset, args.threads)
        for entry, bundle in pairs:
            parts, label = _parts(args, entry), str(bundle.folder) if args.model else entry.label
            ran = f"{bundle.manifest.format} {bundle.manifest.precision} on {bundle.runtime}"
            if args.update:
                verdicts = checker.update(entry, bundle, parts, args.lpips)
            else:
                verdicts = list(checker.check(entry, bundle, parts))
            if baseline.blank_entry(bundle).path != entry.path:
                ran += f", against {entry.label}"
            outcomes.append(Outcome(label, ran, verdicts))
            print(as_text(outcomes[-1]), end="\n\n", flush=True)

    for path, render in ((args.junit, as_junit), (args.markdown, as_markdown)):
        if path:
            with atomic_path(path) as temporary:
                temporary.write_text(render(outcomes), encoding="utf-8")
    statuses = {verdict.status for outcome in outcomes for verdict in outcome.verdicts}
    if args.update:
        baseline.write()
    elif "failed" in statuses or (args.strict and "skipped" in statuses):
        raise PocketburstError(f"the check against {args.baseline} failed: {summary(outcomes)}")
    print(f"{args.baseline}: {summary(outcomes)}")
