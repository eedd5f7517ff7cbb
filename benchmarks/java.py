"""Times the Java core beside `pocketburst enhance`: whole processes, from DNGs to a JPEG.

The JVM has only a Galaxy S8's 256 MB for its heap and direct buffers together. Without a BURST it
takes the eight simulated 4032x3024 DNGs of `pocketburst profile`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import POCKETBURST, process_cost, usual

from pocketburst.files.read import find_frames, read_burst
from pocketburst.files.threads import thread_count
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE

ROOT = Path(__file__).parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst", nargs="?", type=Path, metavar="BURST")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    subprocess.run([sys.executable, "-m", "android_demo.tools", "jvm"], cwd=ROOT, check=True)
    hosts: dict[str, list[str | Path]] = {
        "Python": [*POCKETBURST, "enhance", "-q"],
        "Java": [ROOT / "android_demo" / "build" / "pocketburst-jvm"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        if args.burst is None:
            write_phone_burst(Path(scratch), *S8_SIZE, S8_FRAMES)
        burst, photo = args.burst or Path(scratch), Path(scratch) / "photo.jpg"
        _, _, width, height = read_burst(find_frames(burst)[0]).frames[0].visible
        side = min(width, height)  # Inside the photo whichever way up it is.
        zoom = f"{3 * side // 8},{3 * side // 8},{width // 4},{height // 4}"
        threads = ["--threads", str(min(thread_count(None), 4))]
        cases = {
            "Scale 2": threads,
            "Scale 2, four threads": ["--threads", "4"],
            "4x zoom": [*threads, "--scale", "4", "--crop", zoom],
        }
        print(f"{width}x{height}, {os.cpu_count()} cores, median of {args.rounds}\n")
        print("| Job | Host | Seconds | CPU seconds | Against Python | Peak memory (MB) |")
        print("|---|---|---|---|---|---|")
        for case, options in cases.items():
            rounds = [  # Interleaved, so that a busy spell slows both alike.
                [process_cost(*host, burst, "-o", photo, *options) for host in hosts.values()]
                for _ in range(args.rounds)
            ]
            costs = list(map(usual, zip(*rounds, strict=True)))
            for host, (wall, cpu, peak) in zip(hosts, costs, strict=True):
                figures = f"{wall:.2f} | {cpu:.2f} | {wall / costs[0].seconds:.2f}x | {peak:.0f}"
                print(f"| {case} | {host} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
