"""`pocketburst export`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_folder
from pocketburst.graphs.bundle import StoredBundle, load_bundle
from pocketburst.graphs.formats import FORMATS, PRECISIONS
from pocketburst.graphs.manifest import GraphEntry
from pocketburst.kernels.targets import target_library
from pocketburst_convert.export import Exporter
from pocketburst_convert.library import add_library


def _placement(form: str, entries: Iterable[GraphEntry]) -> str:
    """The share of operators on the delegate, then those that fell off it."""
    if form == "coreml":  # It places operators only when a device loads them.
        return f"{'-':>11}"
    parts = [entry.operators for entry in entries if entry.operators]
    permille = 1000 * sum(part.delegated for part in parts) // sum(part.total for part in parts)
    off = sum((Counter(part.off_delegate) for part in parts), Counter[str]())
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(off.items()))
    return f"{permille / 1000:>11.1%}" + (f"  off the delegate: {kinds}" if off else "")


def _one(
    exporter: Exporter, form: str, precision: str, folder: Path, scales: Sequence[int]
) -> None:
    header = [f"{'graph':<14}{'precision':<10}{'kB':>6}{'dB':>8}{'delegated':>11}\n"]

    def report(name: str, entry: GraphEntry, size: int) -> None:
        figures = f"{entry.precision:<10}{size / 1000:>6.0f}{entry.parity_db:>8.1f}"
        print(*header, f"{name:<14}{figures}{_placement(form, [entry])}", sep="", flush=True)
        header.clear()

    exporter.export(form, folder, precision, report, scales)
    print(f"dB: signal to error against float PyTorch, on {load_bundle(folder).runtime}")
    print(folder)


def _summary(bundle: StoredBundle) -> str:
    graphs = bundle.manifest.graphs
    size = sum(map(bundle.size_bytes, graphs))
    parity = min(entry.parity_db or 0 for entry in graphs.values())
    status = "emulated" if bundle.runtime.emulated else "ran"
    figures = f"{status:<10}{size / 1000:>6.0f}{parity:>8.1f}"
    return figures + _placement(bundle.manifest.format, graphs.values())


def _several(
    exporter: Exporter, wanted: list[tuple[str, str]], root: Path, scales: Sequence[int]
) -> None:
    rows, failures = [], 0
    for form, precision in wanted:
        folder = root / f"{form}-{precision}"
        print(f"exporting {folder}", file=sys.stderr)
        try:
            exporter.export(form, folder, precision, scales=scales)
            row = _summary(load_bundle(folder))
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
    check_folder(args.output)
    for target in args.library:
        target_library(target)
    exporter = Exporter(args.model, args.tile)
    if len(wanted) > 1:
        _several(exporter, wanted, Path(args.output), args.scales)
    else:
        _one(exporter, *wanted[0], Path(args.output), args.scales)
    for (form, precision), target in product(wanted, args.library):
        add_library(Path(args.output, f"{form}-{precision}" if len(wanted) > 1 else ""), target)
