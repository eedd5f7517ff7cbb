"""`pocketburst export`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_folder
from pocketburst.graphs.bundle import StoredBundle, load_bundle
from pocketburst.graphs.formats import FORMATS, PRECISIONS
from pocketburst.graphs.manifest import GraphEntry, Operators
from pocketburst_convert.export import Exporter


def _listed(label: str, counts: Mapping[str, int]) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    return f"  {label}: {kinds}" if counts else ""


def _placement(form: str, entries: Iterable[GraphEntry]) -> str:
    """The share of operators on the delegate, then those that fell off it or stayed float."""
    parts = [entry.operators for entry in entries if entry.operators]
    whole = Operators(
        *(
            sum((Counter(vars(part)[field]) for part in parts), Counter())
            for field in vars(parts[0])
        )
    )
    # Core ML places operators only when a device loads them.
    share = "-" if form == "coreml" else f"{1000 * whole.delegated // whole.total / 10:.1f}%"
    notes = _listed("off the delegate", whole.off_delegate) + _listed("float", whole.left_float)
    return f"{share:>11}{notes}"


def _one(exporter: Exporter, form: str, precision: str, folder: Path) -> None:
    header = [f"{'graph':<14}{'precision':<10}{'kB':>6}{'dB':>8}{'delegated':>11}\n"]

    def report(name: str, entry: GraphEntry, size: int) -> None:
        figures = f"{entry.precision:<10}{size / 1000:>6.0f}{entry.parity_db:>8.1f}"
        print(*header, f"{name:<14}{figures}{_placement(form, [entry])}", sep="", flush=True)
        header.clear()

    exporter.export(form, folder, precision, report)
    print(f"dB: signal to error against float PyTorch, on {load_bundle(folder).runtime}")
    print(folder)


def _summary(bundle: StoredBundle) -> str:
    graphs = bundle.manifest.graphs
    size = sum(map(bundle.size_bytes, graphs))
    parities: dict[bool, list[float]] = {True: [], False: []}
    for name, entry in graphs.items():
        parities[name.startswith(("network", "refine"))].append(entry.parity_db or 0)
    status = "emulated" if bundle.runtime.emulated else "ran"
    figures = (
        f"{status:<10}{size / 1000:>6.0f}{min(parities[True]):>13.1f}{min(parities[False]):>11.1f}"
    )
    return figures + _placement(bundle.manifest.format, graphs.values())


def _several(exporter: Exporter, wanted: list[tuple[str, str]], root: Path) -> None:
    rows, failures = [], 0
    for form, precision in wanted:
        folder = root / f"{form}-{precision}"
        print(f"exporting {folder}", file=sys.stderr)
        try:
            exporter.export(form, folder, precision)
            row = _summary(load_bundle(folder))
        except PocketburstError as error:
            row, failures = f"{'failed':<10}{error}", failures + 1
        rows.append(f"{folder.name:<18}{row}")
    columns = f"{'status':<10}{'kB':>6}{'networks dB':>13}{'others dB':>11}{'delegated':>11}"
    print(f"{'bundle':<18}{columns}", *rows, sep="\n")
    print("dB: signal to error of the worst graph, against float PyTorch")
    if failures:
        raise PocketburstError(f"{failures} of {len(wanted)} bundles failed and were not written")
    print(root)


def run(args: Namespace) -> None:
    forms = FORMATS if args.format == "all" else [args.format]
    wanted = list(product(forms, PRECISIONS if args.precision == "all" else [args.precision]))
    check_folder(args.output)
    exporter = Exporter(args.model, args.tile)
    if len(wanted) > 1:
        _several(exporter, wanted, Path(args.output))
    else:
        _one(exporter, *wanted[0], Path(args.output))
