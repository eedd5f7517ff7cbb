"""Times the paper's tile, 8x4x32x32 to 256x256 in camera RGB, beside a Burstormer-style base.

All is warm and on one thread. Ours is a whole call of `pocketburst.enhance`, which also aligns the
frames and estimates their noise. The baseline is eager float PyTorch with random weights.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in the CLI.

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import tables
import torch
from provenance import provenance
from timing import seconds

import pocketburst
from pocketburst.evaluate.metrics import WHITE, to_codes
from pocketburst.files.versioned import write_json
from pocketburst.graphs.shipped import BUNDLES
from pocketburst.simulate import camera, protocol, scenes
from pocketburst_train.burstormer.model import Burstormer, BurstormerShape

FRAMES, CELLS, SCALE = 8, 32, 4
BASELINE_ROUNDS = 5


def tile_mosaics() -> np.ndarray:
    """(8, 64, 64) RGGB in [0, 1], by SyntheticBurst's protocol."""
    photo = scenes.repeated("coffee", protocol.PHOTO_SIDE, protocol.PHOTO_SIDE)
    mosaics = protocol.draw_sample(photo, FRAMES, np.random.default_rng(0))[0].mosaics
    start = (protocol.TRUTH_SIDE // camera.OVERSAMPLING - 2 * CELLS) // 2
    return mosaics[:, start : start + 2 * CELLS, start : start + 2 * CELLS]


def warm_seconds(job, rounds: int) -> float:
    job()
    return statistics.median(seconds(job) for _ in range(rounds))


@torch.inference_mode()
def baseline_seconds(mosaics: np.ndarray, rounds: int) -> float:
    frames = torch.pixel_unshuffle(torch.tensor(mosaics).float()[None, :, None], 2)
    return warm_seconds(partial(Burstormer(BurstormerShape()).eval(), frames), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("bundles", nargs="*", metavar="BUNDLE", help="beside the shipped ones")
    add("--rounds", type=int, default=50)
    add("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    torch.set_num_threads(1)
    mosaics = tile_mosaics()
    burst = pocketburst.Burst([pocketburst.Frame(m, "RGGB", 0, WHITE) for m in to_codes(mosaics)])

    rows, options = [], {"scale": SCALE, "reference": 0, "color": "linear", "threads": 1}
    for model in [*BUNDLES, *args.bundles]:
        bundle = pocketburst.load_bundle(model)
        for steps in range(1 + bundle.has_refiner):
            job = partial(pocketburst.enhance, burst, model=bundle, steps=steps, **options)
            rows.append(
                {"model": model, "steps": steps, "ms": 1000 * warm_seconds(job, args.rounds)}
            )
    baseline_ms = 1000 * baseline_seconds(mosaics, min(args.rounds, BASELINE_ROUNDS))
    result = {"provenance": provenance(), "burstormer_ms": baseline_ms, "rows": rows}
    print(tables.tile(result))
    if args.json:
        write_json(args.json, result)


if __name__ == "__main__":
    main()
