"""Scores the classical methods on simulated stacks: PSNR, registration error, time and memory.

Each photo's central crop becomes 5 grey 8-bit frames at a third of its size, with random shifts,
a Gaussian blur of sd 1 and noise of sd 1.4. The methods are told nothing but the scale.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in the CLI.

import argparse
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from pocketburst import Stack, super_resolve
from pocketburst.burst.frame import Rect
from pocketburst.classical.calibrate import measure_levels
from pocketburst.classical.dictionary import load_dictionary
from pocketburst.classical.methods import DEFAULT_BLUR, METHODS
from pocketburst.classical.operator import BLOCK_SAMPLES
from pocketburst.classical.source import PlainSource
from pocketburst.classical.tiles import Restorer
from pocketburst.files.find import find_pictures
from pocketburst.files.image import read_image

FRAMES, SCALE, BLUR, NOISE = 5, 3, 1.0, 1.4
MAX_SHIFT = 2  # Input pixels.
BORDER = 8  # Output pixels that are not scored.
CROP, TIMED = 288, 513  # 513 is the first multiple of 3 to hold 512.
ORACLE = "least-squares, best weight for each photo"


def simulate(scene: np.ndarray, seed: int) -> tuple[Stack, np.ndarray, np.ndarray]:
    """A square grey scene -> its frames, the truth inside its margin, and (F, 2) shifts.

    SciPy's splines move the scene, so that the frames do not come from the methods' own operator.
    """
    rng = np.random.default_rng(seed)
    shifts = rng.uniform(-MAX_SHIFT, MAX_SHIFT, (FRAMES, 2))
    shifts[0] = 0
    inner = (slice(BORDER, -BORDER),) * 2
    frames = []
    for x, y in shifts * SCALE:
        view = ndimage.shift(ndimage.gaussian_filter(scene, BLUR), (y, x), mode="reflect")[inner]
        samples = view[SCALE // 2 :: SCALE, SCALE // 2 :: SCALE]
        frames.append(rng.normal(samples, NOISE).round().clip(0, 255).astype(np.uint8))
    return Stack(frames), scene[inner], shifts


def scene_of(path: Path, side: int) -> np.ndarray:
    """The photo's centre, mirrored outwards if the photo is too small."""
    grey = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY).astype(np.float64)
    side += 2 * BORDER
    top, left = np.maximum(np.array(grey.shape) - side, 0) // 2
    grey = grey[top : top + side, left : left + side]
    return np.pad(grey, [(0, side - size) for size in grey.shape], mode="symmetric")


def psnr(pixels: np.ndarray, truth: np.ndarray) -> float:
    errors = (pixels - truth)[BORDER:-BORDER, BORDER:-BORDER]
    return float(10 * np.log10(255**2 / np.mean(errors**2)))


def registration_error(stack: Stack, method: str, shifts: np.ndarray) -> float:
    """RMS distance, in input pixels, over every block of the frames other than the reference."""
    source = PlainSource(stack, 0, None, map)
    levels = measure_levels(source, DEFAULT_BLUR)
    blocks = Rect(0, 0, *(source.size // BLOCK_SAMPLES))
    restorer = Restorer(source, levels, method, SCALE, DEFAULT_BLUR, load_dictionary())
    motion = restorer.restore(blocks)[1]
    return float(np.sqrt(((motion - shifts)[:, :, 1:] ** 2).sum(-1).mean()))


def run(stack: Stack, method: str, threads: int | None, noise: float | None = None) -> np.ndarray:
    photo = super_resolve(
        stack, method=method, scale=SCALE, reference=0, threads=threads, noise=noise
    )
    return photo.pixels


def timed(stack: Stack, method: str, threads: int | None) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    run(stack, method, threads)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos")
    parser.add_argument("--count", type=int, help="use only this many, evenly spread")
    parser.add_argument("--threads", type=int, help="(default: one per core)")
    args = parser.parse_args()
    paths = find_pictures(args.photos)
    if not paths:
        parser.error(f"{args.photos} holds no photos")
    paths = paths[:: max(len(paths) // (args.count or len(paths)), 1)][: args.count]

    scores, errors = defaultdict(list), defaultdict(list)
    for seed, path in enumerate(paths):
        stack, truth, shifts = simulate(scene_of(path, CROP), seed)
        bicubic = cv2.resize(stack.frames[0].pixels, truth.shape, interpolation=cv2.INTER_CUBIC)
        scores["bicubic"].append(psnr(bicubic, truth))
        for method in METHODS:
            scores[method].append(psnr(run(stack, method, args.threads), truth))
        # The stated noise sets the prior's weight, so this tries weights from 1/4 to 4 times.
        tries = [run(stack, "least-squares", 1, NOISE * 2 ** (i / 4)) for i in range(-4, 5)]
        scores[ORACLE].append(max(scores["least-squares"][-1], *(psnr(t, truth) for t in tries)))
        for method in ("mf-sc", "double-sparsity"):
            errors[method].append(registration_error(stack, method, shifts))

    stack = simulate(scene_of(paths[0], TIMED), 0)[0]
    print(f"{len(paths)} crops of {CROP}x{CROP}; seconds for a {TIMED}x{TIMED} result\n")
    print("| Method | PSNR (dB) | Over least squares | Photos won | Seconds | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for name, values in sorted(scores.items(), key=lambda item: np.mean(item[1])):
        gains = np.subtract(values, scores["least-squares"])
        seconds = " | "
        if name in METHODS:
            times = np.median([timed(stack, name, args.threads) for _ in range(3)], axis=0)
            seconds = "{:.2f} | {:.2f}".format(*times)
        won = (gains > 0).sum()
        print(f"| {name} | {np.mean(values):.2f} | {gains.mean():+.2f} | {won} | {seconds} |")

    print(
        "\n| Registration error (input pixels) | Mean | Median | Worst photo |\n|---|---|---|---|"
    )
    for name, values in errors.items():
        print(f"| {name} | {np.mean(values):.3f} | {np.median(values):.3f} | {max(values):.3f} |")

    print("\n| Method | Result | Seconds | CPU seconds | Peak arrays (MB) |\n|---|---|---|---|---|")
    for side in (TIMED, round(TIMED * 10**0.5 / SCALE) * SCALE):
        stack = simulate(scene_of(paths[0], side), 0)[0]
        for method in errors:
            tracemalloc.start()
            wall, cpu = timed(stack, method, args.threads)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"| {method} | {side}x{side} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
