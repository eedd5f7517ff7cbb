"""Times whole `pocketburst` processes beside LibRaw developing the same frames, then each stage.

Without a BURST it takes the eight simulated 4032x3024 DNGs of `pocketburst profile`, for which the
targets are set.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in the CLI.
os.environ.pop("OMP_NUM_THREADS", None)  # LibRaw gets every core, as we do.

import argparse
import platform
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import rawpy
from floors import print_floors
from timing import POCKETBURST, Cost, print_table, process_cost, seconds, usual

from pocketburst.files.read import find_frames
from pocketburst.files.threads import thread_count
from pocketburst.profile.machine import processor
from pocketburst.profile.replay import Job
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE

MAX_MB, MIN_SPEED_UP, MAX_HELP_SECONDS = 600, 1.8, 0.2
WITHOUT_NETWORKS = (sys.executable, str(Path(__file__).with_name("without_networks.py")))
HELP_ROUNDS = 9


class Case(NamedTuple):
    """
    Attributes:
        targets: The most time that it should take against LibRaw's, with VNNI and without.
        once: For a slow case that no target depends on.
    """

    options: tuple[str, ...] = ()
    threads: int = thread_count(None)
    targets: tuple[float, float] | None = None
    once: bool = False
    command: tuple[str, ...] = POCKETBURST


DEFAULT, ONE_THREAD, TWO_THREADS = Case(targets=(0.65, 1.1)), Case(threads=1), Case(threads=2)


def cases(width: int, height: int) -> dict[str, Case]:
    zoom = f"{3 * width // 8},{3 * height // 8},{width // 4},{height // 4}"
    return {
        "Scale 2": DEFAULT,
        "Scale 2, one thread": ONE_THREAD,
        **({} if DEFAULT.threads == 2 else {"Scale 2, two threads": TWO_THREADS}),
        "Scale 2, all but the networks": Case(targets=(0.3, 0.3), command=WITHOUT_NETWORKS),
        "Scale 2, `--look neutral`": Case(("--look", "neutral")),
        "Scale 2, `--steps 0`": Case(("--steps", "0")),
        "Scale 2, `--model fast`": Case(("--model", "fast"), targets=(0.35, 0.5)),
        "Scale 2, `--model best` (one run)": Case(("--model", "best"), once=True),
        "Scale 1": Case(("--scale", "1")),
        "4x zoom of the middle sixteenth": Case(
            ("--scale", "4", "--crop", zoom), targets=(0.15, 0.25)
        ),
    }


def develop(files: list[Path]) -> None:
    for path in files:
        with rawpy.imread(os.fspath(path)) as raw:
            raw.postprocess()


def has_dot_products() -> bool:
    """Whether the processor has VNNI or Arm's like, with which int8 is about three times faster."""
    flags = Path("/proc/cpuinfo")
    words = flags.read_text() if flags.exists() else ""
    return "vnni" in words or "asimddp" in words or platform.machine() == "arm64"


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else 'missed'}"


def print_jobs(libraw: float, named: dict[str, Case], costs: dict[Case, Cost]) -> None:
    rows = [["LibRaw", f"{libraw:.2f}", "1.00x", "", ""]]
    for name, case in named.items():
        time, _, peak = costs[case]
        ratio = time / libraw
        most = case.targets and case.targets[not has_dot_products()]
        target = verdict(f"{most}x", ratio <= most) if most else ""
        rows.append([name, f"{time:.2f}", f"{ratio:.2f}x", target, f"{peak:.0f}"])
    print_table(["Job", "Seconds", "Against LibRaw", "Target", "Peak memory (MB)"], rows)


def print_others(costs: dict[Case, Cost]) -> None:
    peak = costs[DEFAULT].peak_mb
    gain = costs[ONE_THREAD].seconds / costs.get(TWO_THREADS, costs[DEFAULT]).seconds
    wait = usual([process_cost(*POCKETBURST, "--help") for _ in range(HELP_ROUNDS)]).seconds
    rows = [
        ["Peak memory at scale 2", f"{peak:.0f} MB", verdict(f"{MAX_MB} MB", peak <= MAX_MB)],
        ["Two threads over one", f"{gain:.2f}x", verdict(f"{MIN_SPEED_UP}x", gain >= MIN_SPEED_UP)],
        ["`--help`", f"{wait:.2f} s", verdict(f"{MAX_HELP_SECONDS} s", wait <= MAX_HELP_SECONDS)],
    ]
    print_table(["Figure", "Measured", "Target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst", nargs="?", type=Path, metavar="BURST")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["jobs", "stages"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.burst is None:
            write_phone_burst(Path(scratch), *S8_SIZE, S8_FRAMES)
        files, photo = find_frames(args.burst or scratch), Path(scratch, "photo.jpg")
        with rawpy.imread(os.fspath(files[0])) as raw:
            width, height = raw.sizes.width, raw.sizes.height
        tools = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "rawpy"))
        vnni = "with" if has_dot_products() else "without"
        print(f"{processor()}, {vnni} VNNI, cores {DEFAULT.threads}, {tools}.")
        print(f"{len(files)} frames of {width}x{height} to a JPEG; median of {args.rounds}.\n")

        if args.only != "stages":
            named, libraw, runs = cases(width, height), [], defaultdict(list)
            job = ("enhance", *files, "-o", photo, "--threads")
            for _ in range(args.rounds):  # Interleaved, so that a busy spell slows all alike.
                libraw.append(seconds(partial(develop, files)))
                for case in named.values():
                    if not (case.once and runs[case]):
                        runs[case].append(
                            process_cost(*case.command, *job, case.threads, *case.options)
                        )
            costs = {case: usual(costs) for case, costs in runs.items()}
            print_jobs(statistics.median(libraw), named, costs)
            print_others(costs)
        if args.only != "jobs":
            print_floors(Job(list(map(str, files)), DEFAULT.threads), photo, args.rounds)


if __name__ == "__main__":
    main()
