"""Measures the shipped models, stores the results, and writes the docs' tables from them."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import scores
from provenance import provenance
from scores import Setting
from tables import TABLES, Results

from pocketburst.evaluate.perceptual.backbones import FOLDER_VARIABLE
from pocketburst.files.output import atomic_path
from pocketburst.files.versioned import write_json
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.report.columns import COLUMNS
from pocketburst.report.plots import perception_distortion, save_plot

HERE = Path(__file__).parent
STORE = HERE / "results"
PAGES = [HERE.parent / name for name in ("README.md", "MODEL_CARD.md", "docs/benchmarks.md")]
PLOT = HERE.parent / "docs/perception.png"
MARKED = re.compile(r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def _timed(script: str, trial: list[object], setting: Setting) -> dict:
    """Each script has a process of its own, since it sets its libraries' threads on import."""
    path, options = setting.scratch / "times.json", trial if setting.limit else []
    command = [sys.executable, HERE / script, *options, "--json", path]
    if status := subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode:
        sys.exit(status)
    return json.loads(path.read_text())


PARTS: dict[str, Callable[[Setting], dict]] = {
    "models": scores.models,
    "accuracy": scores.accuracy,
    "refiner": scores.refiner,
    "soft": scores.soft,
    "real": scores.real,
    "speed": partial(_timed, "speed.py", [DEMO_BURST, "--rounds=1"]),
    "tile": partial(_timed, "tile.py", ["--rounds=1"]),
}
NEED_DATA = ("accuracy", "refiner", "soft", "real")


def stored() -> Results:
    return {path.stem: json.loads(path.read_text()) for path in STORE.glob("*.json")}


def filled(page: str, results: Results) -> str:
    """A page with each marked table written anew."""
    return MARKED.sub(lambda found: f"{found[1]}{TABLES[found[2]](results)}\n{found[3]}", page)


def _cpu_minutes() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (used.ru_utime + used.ru_stime) / 60


def measure(parts: list[str], data: Path, limit: int | None) -> None:
    """Stores each part as it ends. A trial only prints the tables that it would change."""
    if (data / "lpips").is_dir():
        os.environ.setdefault(FOLDER_VARIABLE, str(data / "lpips"))
    before, results = stored(), stored()
    for part in parts:
        start = _cpu_minutes()
        with TemporaryDirectory() as scratch:
            results[part] = {"provenance": provenance()} | PARTS[part](
                Setting(data, Path(scratch), limit)
            )
        if not limit:
            rounded = json.loads(
                json.dumps(results[part]), parse_float=lambda x: round(float(x), 6)
            )
            write_json(STORE / f"{part}.json", rounded)
        print(f"{part}: {_cpu_minutes() - start:.1f} CPU minutes", file=sys.stderr)
    for name, table in TABLES.items() if limit else ():
        if table(results) != table(before):
            print(f"{name}\n\n{table(results)}")


def write() -> None:
    results = stored()
    for path, page in [(path, filled(path.read_text("utf-8"), results)) for path in PAGES]:
        with atomic_path(path) as temporary:
            temporary.write_text(page, "utf-8")
    unscored = dict.fromkeys(column.key for column in COLUMNS)
    figure = perception_distortion([unscored | row for row in results["refiner"]["rows"]])
    with atomic_path(PLOT) as temporary:
        save_plot(figure, temporary, "png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("measure", help=f"store results in {STORE.name}/").add_argument
    add("--only", nargs="+", action="extend", choices=PARTS, help="(default: every part)")
    add(
        "--data",
        type=Path,
        default=os.environ.get("POCKETBURST_TEST_DATA"),
        help="holds synthetic_val/, photos/val/ and phone_bursts/ "
        "(default: $POCKETBURST_TEST_DATA)",
    )
    add("--limit", type=int, metavar="N", help="a trial on N bursts, which stores nothing")
    commands.add_parser("write", help="rewrite the docs' tables and plot from the stored results")
    args = parser.parse_args()
    if args.command == "write":
        write()
        return
    parts = args.only or list(PARTS)
    if set(parts).intersection(NEED_DATA) and not (args.data and args.data.is_dir()):
        parser.error(f"--data has to name a folder, for {', '.join(NEED_DATA)}")
    measure(parts, args.data or Path(), args.limit)


if __name__ == "__main__":
    main()
