"""Times whole `pocketburst` processes beside LibRaw developing the same frames, then each stage.

Without a BURST it simulates eight 4032x3024 DNGs of gravel, which has detail in every tile.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # As in the CLI.
os.environ.pop("OMP_NUM_THREADS", None)  # LibRaw gets every core, as we do.

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import rawpy
import tables
from floors import measure_stages
from provenance import provenance
from timing import POCKETBURST, process_cost, seconds, usual

from pocketburst.files.read import find_frames
from pocketburst.files.threads import thread_count
from pocketburst.files.versioned import write_json
from pocketburst.profile.replay import Job
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE

SCENE = "gravel"
WITHOUT_NETWORKS = (sys.executable, str(Path(__file__).with_name("without_networks.py")))
HELP_ROUNDS = 9


class Case(NamedTuple):
    options: tuple[str, ...] = ()
    threads: int = thread_count(None)
    command: tuple[str, ...] = POCKETBURST


def cases(width: int, height: int) -> dict[str, Case]:
    """By the names that `tables.JOBS` explains."""
    zoom = f"{3 * width // 8},{3 * height // 8},{width // 4},{height // 4}"
    return {
        "shipped": Case(),
        "one thread": Case(threads=1),
        "no networks": Case(command=WITHOUT_NETWORKS),
        "neutral": Case(("--look", "neutral")),
        "base": Case(("--steps", "0")),
        "uncorrected": Case(("--no-correct",)),
        "fast": Case(("--model", "fast")),
        "fast corrected": Case(("--model", "fast", "--correct")),
        "best": Case(("--model", "best")),
        "scale 1": Case(("--scale", "1")),
        "zoom": Case(("--scale", "4", "--crop", zoom)),
    }


def develop(files: list[Path]) -> None:
    for path in files:
        with rawpy.imread(os.fspath(path)) as raw:
            raw.postprocess()


def measure_jobs(files: list[Path], named: dict[str, Case], photo: Path, rounds: int) -> dict:
    libraw, runs = [], defaultdict(list)
    job = ("enhance", *files, "-o", photo, "--threads")
    for _ in range(rounds):  # Interleaved, so that a busy spell slows all alike.
        libraw.append(seconds(partial(develop, files)))
        for name, case in named.items():
            runs[name].append(process_cost(*case.command, *job, case.threads, *case.options))
    wait = usual([process_cost(*POCKETBURST, "--help") for _ in range(HELP_ROUNDS)])
    return {
        "libraw_seconds": statistics.median(libraw),
        "help_seconds": wait.seconds,
        "jobs": {name: usual(costs)._asdict() for name, costs in runs.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst", nargs="?", type=Path, metavar="BURST")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["jobs", "stages"])
    parser.add_argument("--json", type=Path, metavar="FILE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.burst is None:
            write_phone_burst(Path(scratch), *S8_SIZE, S8_FRAMES, SCENE)
        files, photo = find_frames(args.burst or scratch), Path(scratch, "photo.jpg")
        with rawpy.imread(os.fspath(files[0])) as raw:
            width, height = raw.sizes.width, raw.sizes.height
        burst = (
            f"{len(files)} frames of {width}x{height} ({args.burst.name if args.burst else SCENE})"
        )
        result = {"provenance": provenance(), "burst": burst, "rounds": args.rounds}
        if args.only != "stages":
            result |= measure_jobs(files, cases(width, height), photo, args.rounds)
            print(tables.jobs(result), flush=True)
        if args.only != "jobs":
            job = Job(list(map(str, files)), thread_count(None))
            result |= measure_stages(job, photo, args.rounds)
            print(tables.stages(result))
    if args.json:
        write_json(args.json, result)


if __name__ == "__main__":
    main()
