"""`pocketburst export`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_folder
from pocketburst.graphs.backend import Build
from pocketburst.graphs.bundle import StoredBundle, load_bundle, open_backend
from pocketburst.graphs.formats import FORMATS, PRECISIONS
from pocketburst.graphs.manifest import GraphEntry
from pocketburst_convert.export import Exporter
from pocketburst_convert.target import Target


def _placement(form: str, entries: Iterable[GraphEntry]) -> str:
    """The share of operators on the delegate, then those that fell off it."""
    if form == "coreml":  # It places operators only when a device loads them.
        return f"{'-':>11}"
    parts = [entry.operators for entry in entries if entry.operators]
    permille = 1000 * sum(part.delegated for part in parts) // sum(part.total for part in parts)
    off = sum((Counter(part.off_delegate) for part in parts), Counter[str]())
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(off.items()))
    return f"{permille / 1000:>11.1%}" + (f"  off the delegate: {kinds}" if off else "")


def _db(parity: float | None) -> str:
    return f"{'-' if parity is None else f'{parity:.1f}':>8}"


def _target(args: Namespace, form: str, precision: str) -> Target | None:
    return Target(args.verify_on, form, precision, args.save_compiled) if args.verify_on else None


def _one(exporter: Exporter, args: Namespace, form: str, precision: str) -> None:
    folder, target = Path(args.output), _target(args, form, precision)
    header = [f"{'graph':<14}{'precision':<10}{'kB':>6}{'dB':>8}{'delegated':>11}\n"]

    def report(name: str, entry: GraphEntry, size: int) -> None:
        figures = f"{entry.precision:<10}{size / 1000:>6.0f}{_db(entry.parity_db)}"
        print(*header, f"{name:<14}{figures}{_placement(form, [entry])}", sep="", flush=True)
        header.clear()

    exporter.export(form, folder, precision, report, args.scales, args.delegate, target)
    backend = open_backend(form, build=Build(precision, args.delegate))
    if backend.can_run:
        print(f"dB: signal to error against float PyTorch, on {backend.runtime}")
    else:
        print(f"not run, so its results are unchecked: {backend.runtime} is not built in here")
    if target:
        print(f"on {target.backend.runtime}")
        for name, (placement, parity) in target.verdicts.items():
            print(f"{name:<30}{_db(parity)}  {placement}")
    print(folder)


def _summary(bundle: StoredBundle, target: Target | None) -> str:
    graphs = bundle.manifest.graphs
    size = sum(map(bundle.size_bytes, graphs))
    parities = [entry.parity_db for entry in graphs.values() if entry.parity_db is not None]
    status = "not run" if not parities else "emulated" if bundle.runtime.emulated else "ran"
    row = f"{status:<10}{size / 1000:>6.0f}{_db(min(parities, default=None))}"
    row += _placement(bundle.manifest.format, graphs.values())
    if target:
        placement = max((v.placement for v in target.verdicts.values()), key=lambda p: p.partitions)
        worst = min(verdict.parity_db for verdict in target.verdicts.values())
        row += f"  {target.backend.runtime}: {worst:.1f} dB, {placement}"
    return row


def _several(exporter: Exporter, args: Namespace, wanted: list[tuple[str, str]]) -> None:
    rows, failures, root = [], 0, Path(args.output)
    for form, precision in wanted:
        folder = root / f"{form}-{precision}"
        print(f"exporting {folder}", file=sys.stderr)
        try:
            target = _target(args, form, precision)
            exporter.export(form, folder, precision, None, args.scales, args.delegate, target)
            row = _summary(load_bundle(folder), target)
        except PocketburstError as error:
            row, failures = f"{'failed':<10}{error}", failures + 1
        rows.append(f"{folder.name:<18}{row}")
    columns = f"{'status':<10}{'kB':>6}{'dB':>8}{'delegated':>11}"
    print(f"{'bundle':<18}{columns}", *rows, sep="\n")
    print("dB: signal to error of the worst graph, against float PyTorch")
    if failures:
        raise PocketburstError(f"{failures} of {len(wanted)} bundles failed and were not written")
    print(root)


def run(args: Namespace) -> None:
    forms = FORMATS if args.format == "all" else [args.format]
    wanted = list(product(forms, PRECISIONS if args.precision == "all" else [args.precision]))
    if args.format == "all" and (args.delegate or args.verify_on):
        raise PocketburstError("--delegate and --verify-on are each for one format, not for all")
    if args.save_compiled and not args.verify_on:
        raise PocketburstError("--save-compiled needs --verify-on qnn")
    check_folder(args.output)
    exporter = Exporter(args.model, args.tile)
    if len(wanted) > 1:
        _several(exporter, args, wanted)
    else:
        _one(exporter, args, *wanted[0])
