"""Times the paper's tile, 8x4x32x32 to 256x256 in camera RGB, beside the networks that it replaces.

All is on one thread. Ours is a whole, warm call of `pocketburst.enhance`, which also aligns the
frames and estimates their noise. The baselines are eager float PyTorch with random weights. They
are warm too, but for BSRD's step: its steps are alike, so one is run and counted tau times.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in the CLI.

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import print_table, seconds

import pocketburst
import pocketburst_train.diffusion
from pocketburst.evaluate.metrics import WHITE, to_codes
from pocketburst.profile.machine import processor
from pocketburst.simulate import camera, protocol, scenes
from pocketburst_train.burstormer.model import Burstormer, BurstormerShape
from pocketburst_train.diffusion.schedule import reverse
from pocketburst_train.diffusion.stage import TeacherConfig
from pocketburst_train.diffusion.teacher import Teacher, TeacherShape
from pocketburst_train.fit.config import read_settings

FRAMES, CELLS, SCALE, TAU = 8, 32, 4, 5
TARGET_MS = 5  # With VNNI.
PAPER = Path(pocketburst_train.diffusion.__file__).parent / "configs/paper.toml"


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
def baseline_seconds(mosaics: np.ndarray, config: Path) -> dict[str, float]:
    frames = torch.pixel_unshuffle(torch.tensor(mosaics).float()[None, :, None], 2)
    base = Burstormer(BurstormerShape()).eval()
    shape = TeacherShape.of(TeacherConfig(**read_settings(TeacherConfig, config, [])))
    teacher = Teacher(shape, None).eval()
    features, image, _ = teacher.condition(frames)
    start, denoise = image(base(frames)), partial(teacher, features)
    parts = {
        "base": warm_seconds(partial(base, frames), 5),
        "encoder": warm_seconds(partial(teacher.condition, frames), 1),
        "step": seconds(lambda: reverse(denoise, start, shape.schedule, TAU, "ddpm", 1, None)),
    }
    millions = sum(map(torch.numel, teacher.parameters())) / 1e6
    print(
        f"BSRD has {millions:.0f} million parameters. Its time is the sum of the base, "
        f"{parts['base']:.2f} s, the encoder, {parts['encoder']:.2f} s, "
        f"and {TAU} times one step, {parts['step']:.2f} s.\n"
    )
    return {
        "Burstormer": parts["base"],
        "BSRD": parts["base"] + parts["encoder"] + TAU * parts["step"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("bundles", nargs="*", metavar="BUNDLE", help="beside the shipped one")
    add("--rounds", type=int, default=50)
    add("--config", type=Path, default=PAPER, help="of BSRD (default: the paper's size)")
    args = parser.parse_args()
    torch.set_num_threads(1)
    mosaics = tile_mosaics()
    burst = pocketburst.Burst([pocketburst.Frame(m, "RGGB", 0, WHITE) for m in to_codes(mosaics)])
    print(f"The paper's tile on one thread of {processor()}, torch {torch.__version__}.")

    ours = {}
    options = {"scale": SCALE, "reference": 0, "color": "linear", "threads": 1}
    for folder in [*args.bundles, None]:
        bundle = pocketburst.load_bundle(folder)
        for steps, part in ((1, ""), (0, ", base alone")):
            job = partial(pocketburst.enhance, burst, model=bundle, steps=steps, **options)
            name = f"{folder or 'Default'}{part}"
            ours[name] = warm_seconds(job, args.rounds)
    theirs = baseline_seconds(mosaics, args.config)

    names = ["Burstormer-style base", f"BSRD, tau = {TAU}"]
    rows = [[n, f"{1000 * s:,.0f}", "", ""] for n, s in zip(names, theirs.values(), strict=True)]
    for name, time in ours.items():
        rows.append([name, f"{1000 * time:.1f}", *(f"{s / time:,.0f}x" for s in theirs.values())])
    heads = (f"Faster than {name}" for name in theirs)
    print_table(["Model", f"ms (target {TARGET_MS}, with VNNI)", *heads], rows)


if __name__ == "__main__":
    main()
