"""Times eight 12 MP JPEGs and eight 50 MP Quad Bayer DNGs against eight 12 MP Bayer DNGs."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from timing import POCKETBURST, print_table, process_cost, usual

from pocketburst.simulate.scenes import repeated


class Case(NamedTuple):
    """
    Attributes:
        camera, size: What `simulate` is given.
        max_ratio: The target, against the first case's time.
    """

    camera: str
    size: tuple[int, int]
    scale: int
    max_ratio: float | None = None
    max_mb: int | None = None


CASES = {
    "12 MP DNGs, scale 2": Case("s8", (4032, 3024), 2),
    "12 MP JPEGs, scale 2": Case("jpeg", (4032, 3024), 2, max_ratio=2),
    "50 MP Quad Bayer DNGs, scale 1": Case("quad", (8160, 6144), 1, max_ratio=3, max_mb=1500),
}


def simulate(case: Case, folder: Path) -> None:
    """All cases show the same scene, with the same detail for each pixel of the photo."""
    scene = folder.with_suffix(".tif")
    Image.fromarray(repeated("coffee", *(side * case.scale for side in case.size))).save(scene)
    size = "x".join(map(str, case.size))
    command = "simulate", scene, "--camera", case.camera, "--size", size, "-o", folder
    subprocess.run([*POCKETBURST, *command], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the bursts for later runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = args.keep or Path(scratch)
        place.mkdir(parents=True, exist_ok=True)
        commands = []
        for case in CASES.values():
            if not (folder := place / case.camera).exists():
                simulate(case, folder)
            commands.append(["enhance", folder, "--scale", case.scale, "-o", f"{scratch}/out.jpg"])
        # Interleaved, so that a busy spell slows all alike.
        runs = [[process_cost(*POCKETBURST, *c) for c in commands] for _ in range(args.rounds)]
    costs, rows = list(map(usual, zip(*runs, strict=True))), []
    for (name, case), (wall, cpu, peak) in zip(CASES.items(), costs, strict=True):
        ratio, target = cpu / costs[0].cpu_seconds, ""
        if case.max_ratio:
            is_met = ratio <= case.max_ratio and peak <= (case.max_mb or peak)
            memory = f" and {case.max_mb} MB" if case.max_mb else ""
            target = f"{case.max_ratio}x{memory}: {'met' if is_met else 'missed'}"
        rows.append([name, f"{wall:.2f}", f"{cpu:.2f}", f"{ratio:.2f}x", f"{peak:.0f}", target])
    print_table(["Eight frames", "Seconds", "CPU seconds", "CPU ratio", "Peak MB", "Target"], rows)


if __name__ == "__main__":
    main()
