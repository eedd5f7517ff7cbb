"""Every shipped network on the compilers and simulators of phone accelerators.

Fails unless each is one partition with nothing on the CPU, and its photo is within 0.1 dB of the
one that the same bundle gives on the CPU. It prints no times, since a simulator's are no phone's.
"""

import argparse
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import print_table

from pocketburst import PocketburstError, load_bundle
from pocketburst.check.accuracy import photo_scores
from pocketburst.check.baseline import Settings
from pocketburst.graphs.backend import Build
from pocketburst.graphs.bundle import StoredBundle, open_backend
from pocketburst.graphs.formats import TARGETS
from pocketburst.graphs.shipped import BUNDLES, CHECKPOINTS
from pocketburst_convert.export import Exporter

MAX_CHANGE_DB = 0.1
# A column's heading -> its accelerator, and the precision of its bundles.
COLUMNS = {
    "8 Gen 2 NPU": ("qnn,soc=8gen2", "int8"),
    "8 Gen 3 NPU": ("qnn,soc=8gen3", "int8"),
    "GPU float32": ("gpu", "float"),
    "GPU fp16": ("gpu", "fp16"),
}


def photo_db(bundle: StoredBundle) -> dict[str, float]:
    """PSNR against the truth of one photo through each graph."""
    scores = photo_scores(bundle, Settings(), threads=1)
    return {name: scores[f"photo_psnr/{name}"] for name in bundle.names}


@cache
def on_cpu(folder: Path) -> dict[str, float]:
    return photo_db(load_bundle(folder))


def cells(folder: Path, accelerator: str) -> dict[str, tuple[str, bool]]:
    """Each graph's figures, and whether they pass. A bundle refuses to fall back to the CPU."""
    bundle, results = StoredBundle(folder, accelerator), {}
    for name, db in photo_db(bundle).items():
        _, placement = bundle.backend.compile(bundle.path(name), bundle.ports(name)[0])
        left, change = sum(placement.fallen_back.values()), db - on_cpu(folder)[name]
        passes = placement.partitions == 1 and not left and abs(change) <= MAX_CHANGE_DB
        results[name] = f"{placement.partitions}, {left}, {change:+.3f}", passes
    return results


def measure(args: argparse.Namespace, scratch: Path) -> list[str]:
    """Prints the table, and returns what failed."""
    columns = {key: value for key, value in COLUMNS.items() if value[0].startswith(args.only or "")}
    for heading, (accelerator, precision) in columns.items():
        form = TARGETS[accelerator.partition(",")[0]]
        print(f"{heading}: {open_backend(form, accelerator, Build(precision)).runtime}")
    rows, failures = [], []
    for model in args.models:
        exporter, found = Exporter(CHECKPOINTS[model], args.gpu_tile), {}
        for heading, (accelerator, precision) in columns.items():
            print(f"{model}, {heading}", file=sys.stderr, flush=True)
            folder = BUNDLES[model]
            if accelerator == "gpu":
                exporter.export("tflite", folder := scratch / f"{model}-{precision}", precision)
            found[heading] = cells(folder, accelerator)
        for name in exporter.eager.names:
            rows.append([model, f"`{name}`", *(c[name][0] for c in found.values())])
            failures += [f"{model} {name}, {key}" for key, c in found.items() if not c[name][1]]
    print("\nPartitions, operators on the CPU, and the change in the photo's PSNR in dB.\n")
    print_table(["Model", "Graph", *columns], rows)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=BUNDLES, default=list(BUNDLES))
    parser.add_argument("--only", choices=TARGETS)
    parser.add_argument("--gpu-tile", type=int, default=64, help="of the exported TFLite bundles")
    args = parser.parse_args()
    try:
        with TemporaryDirectory() as scratch:
            failures = measure(args, Path(scratch))
    except PocketburstError as error:
        failures = [str(error)]
    if failures:
        raise SystemExit("\n".join(["failed:", *failures]))


if __name__ == "__main__":
    main()
