"""Every format and precision against float PyTorch: accuracy, delegation and speed.

Bundles are taken from BUNDLES/FORMAT-PRECISION, as `pocketburst export all --precision all`
leaves them, and have to be of the same checkpoint.
"""

import argparse
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import median_seconds, print_table

from pocketburst import enhance, load_bundle, read_burst
from pocketburst.evaluate.entrants import bundle_entrant
from pocketburst.evaluate.judges import Judges
from pocketburst.evaluate.run import Evaluation, Row
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.files.threads import thread_count
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.graphs.formats import FORMATS, PRECISIONS
from pocketburst.profile.machine import processor
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE
from pocketburst_cli.progress import Progress
from pocketburst_convert.eager import EagerBundle
from pocketburst_train.model.model import load_checkpoint

NETWORKS = ("network_x2", "refine_x2")
NETWORK_ROUNDS = 30


def delegated(bundle: StoredBundle) -> str:
    """The share of all operators that the delegate takes."""
    if bundle.manifest.format == "coreml":  # It places operators only on a device.
        return "-"
    graphs = [entry.operators for entry in bundle.manifest.graphs.values() if entry.operators]
    return f"{sum(graph.delegated for graph in graphs) / sum(graph.total for graph in graphs):.1%}"


def accuracy(
    args: argparse.Namespace, eager: EagerBundle, bundles: Mapping[str, StoredBundle]
) -> None:
    dataset, judges = open_dataset(args.dataset, args.frames, limit=args.limit), Judges(["lpips"])
    for name, why in judges.missing.items():
        raise SystemExit(f"{name} cannot be scored: {why}")
    named = {"pytorch-float": eager, **bundles}
    entrants = [bundle_entrant(bundle, name, args.steps) for name, bundle in named.items()]
    with Evaluation(dataset, judges, args.threads) as evaluation:
        evaluation.add(entrants, progress=Progress("scoring"))
        first, *rest = evaluation.results()

    def versus(row: Row) -> list[str]:
        ratios = (f"{row[name] / first[name] - 1:+.2%}" for name in ("lpips", "display_lpips"))
        return [f"{row['psnr'] - first['psnr']:+.3f}", *ratios]

    scores = [f"{first['psnr']:.3f}", f"{first['lpips']:.4f}", f"{first['display_lpips']:.4f}"]
    rows = [["pytorch-float", *scores, "-", "-"]]
    for row, (name, bundle) in zip(rest, bundles.items(), strict=True):
        label = f"{name} (emulated)" if bundle.runtime.emulated else name
        rows.append([label, *versus(row), delegated(bundle), f"{row['size_bytes'] / 1e6:.1f}"])
    print(f"{len(dataset.names)} bursts of {first['frames']} frames, steps {first['steps']}\n")
    print_table(["Bundle", "PSNR, dB", "LPIPS", "Display LPIPS", "Operators delegated", "MB"], rows)


def speed(args: argparse.Namespace, eager: EagerBundle, bundles: dict[str, StoredBundle]) -> None:
    networks = [network for network in NETWORKS if network in eager.names]
    calls = {}
    for name, bundle in bundles.items():
        bundle.use_threads(1)
        for network in networks:
            inputs = [np.ones(port.shape, port.dtype) for port in bundle.ports(network)[0].values()]
            calls[name, network] = partial(bundle.graph(network), *inputs)
    call = median_seconds(calls, NETWORK_ROUNDS)

    with tempfile.TemporaryDirectory() as scratch:
        if args.burst is None:
            write_phone_burst(Path(scratch), *S8_SIZE, S8_FRAMES)
        burst = read_burst(args.burst or scratch)
        merge = partial(enhance, burst, steps=args.steps, threads=args.threads)
        jobs = {name: partial(merge, model=bundle) for name, bundle in bundles.items()}
        for job in jobs.values():
            job(crop=(0, 0, 2, 2))  # Loads the graphs.
        whole = median_seconds(jobs, args.rounds)

    rows = []
    for name, bundle in bundles.items():
        form, precision = bundle.manifest.format, bundle.manifest.precision
        row = [name, str(bundle.runtime)]
        for network in networks:
            seconds, exact = call[name, network], call.get((f"{form}-float", network))
            row.append(f"{1000 * seconds:.1f} ms" + (f", {exact / seconds:.1f}x" if exact else ""))
        best = min(whole[other] for other in bundles if other.endswith(precision))
        rows.append([*row, f"{whole[name]:.2f} s", f"{whole[name] / best:.2f}x"])
    height, width = burst.frames[0].mosaic.shape
    print(f"{processor()}. Networks: one tile on one thread, and the speed-up over float.")
    print(
        f"Pipeline: {len(burst.frames)} frames of {width}x{height} in memory to scale 2, ", end=""
    )
    print(f"{thread_count(args.threads)} threads, median of {args.rounds}.\n")
    print_table(["Bundle", "Runtime", *networks, "Pipeline", "Over its precision's fastest"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("bundles", type=Path, metavar="BUNDLES")
    add("--model", type=Path, metavar="CHECKPOINT")
    add("--only", choices=["accuracy", "speed"])
    add("--burst", type=Path, help="to time (default: the 12 MP one of `pocketburst profile`)")
    for name in ("--frames", "--limit", "--steps", "--threads"):
        add(name, type=int)
    add("--rounds", type=int, default=3)
    args = parser.parse_args()
    names = (f"{form}-{precision}" for form in FORMATS for precision in PRECISIONS)
    found = {
        name: load_bundle(args.bundles / name) for name in names if (args.bundles / name).is_dir()
    }
    if len(tiles := {bundle.tile for bundle in found.values()}) != 1:
        parser.error(f"{args.bundles} must hold bundles, all of one tile size")
    torch.set_num_threads(1)
    eager = EagerBundle(load_checkpoint(args.model), *tiles)
    if args.only != "speed":
        accuracy(args, eager, found)
    if args.only != "accuracy":
        speed(args, eager, {name: b for name, b in found.items() if not b.runtime.emulated})


if __name__ == "__main__":
    main()
