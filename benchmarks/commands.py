"""Times every command as a whole process, once on a small input and once on a large one.

All inputs are simulated from the built-in photos. The perceptual rows need their backbones, as
`eval` does.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from timing import POCKETBURST, process_cost

from pocketburst.classical.methods import METHODS
from pocketburst.files.threads import thread_count
from pocketburst.graphs.formats import FORMATS
from pocketburst.profile.machine import processor
from pocketburst.simulate import phone, protocol, scenes
from pocketburst_cli.options.common import numbers
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE

STACK_FRAMES, STACK_SHRINK = 5, 8  # The classical methods get a stack with sides this much shorter.


class Size(NamedTuple):
    """Of a burst's frames, and the number of bursts in a data set."""

    width: int
    height: int
    bursts: int


def write_inputs(folder: Path, size: Size) -> None:
    for name in ("burst", "stack", "photos"):
        (folder / name).mkdir(parents=True)
    scenes.write_phone_burst(folder / "burst", size.width, size.height, S8_FRAMES)
    large = scenes.repeated("coffee", *(phone.OVERSAMPLING * side for side in size[:2]))
    Image.fromarray(large).save(folder / "photo.jpg")
    width, height = (max(side // STACK_SHRINK, 64) for side in size[:2])
    scene = Image.fromarray(scenes.repeated("coffee", 4 * width + 8, 4 * height + 8))
    shifts = np.random.default_rng(0).integers(8, size=(STACK_FRAMES, 2)).tolist()
    for i, (x, y) in enumerate(shifts):
        view = scene.crop((x, y, x + 4 * width, y + 4 * height))
        view.reduce(4).save(folder / f"stack/{i}.png")
    for i in range(size.bursts):
        photo = scenes.repeated(scenes.NAMES[i % len(scenes.NAMES)], *[protocol.PHOTO_SIDE] * 2)
        Image.fromarray(photo).save(folder / f"photos/{i}.jpg")
    photos = sorted(folder.glob("photos/*"))
    process_cost(*POCKETBURST, "simulate", *photos, "--camera=synthetic", "-o", folder / "set")


def sized_commands(folder: Path, bundles: list[Path]) -> dict[str, list[object]]:
    burst, photos = folder / "burst", sorted(folder.glob("photos/*"))
    enhance, score = ["enhance", burst, "-o"], ["eval", folder / "set", "--frames=8"]
    stack = ["enhance", folder / "stack", "-o", folder / "stack.png"]
    return {
        "simulate": ["simulate", folder / "photo.jpg", "-o", folder / "new"],
        "simulate a set": ["simulate", *photos, "--camera=synthetic", "-o", folder / "new_set"],
        **{
            f"enhance to {kind}": [*enhance, folder / f"out.{kind}"]
            for kind in ("jpg", "png", "tif", "dng")
        },
        "enhance to linear tif": [*enhance, folder / "out.tif", "--linear"],
        **{f"enhance by {b.name}": [*enhance, folder / "out.jpg", "--model", b] for b in bundles},
        **{f"stack by {method}": [*stack, "--method", method] for method in METHODS},
        "eval": [*score, "--metrics=none"],
        "eval with LPIPS": [*score, "--metrics=lpips"],
        "eval with KID": [*score, "--metrics=kid", "--display-only"],
        "eval with a report": [*score, "--metrics=none", "--report", folder / "report.html"],
        "profile, one warm run": ["profile", burst, "--runs=1"],
    }


def plain_commands(folder: Path) -> dict[str, list[object]]:
    check = ["check", "--baseline", folder / "baseline.json", "--update"]
    return {
        "demo": ["demo", "-o", folder / "demo"],
        "check accuracy and graphs": [*check, "--only=accuracy", "--only=graphs"],
        "train one step": ["train", "base", folder / "photos", "-o", folder / "run", "--steps=1"],
        **{f"export {form}": ["export", form, "-o", folder / form] for form in FORMATS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression that picks rows")
    add("--bundle", action="append", type=Path, default=[], help="also enhance with this one")
    add("--size", type=numbers("WxH", "x"), default=S8_SIZE, help="of the large burst")
    add("--bursts", type=int, default=50, help="in the large set")
    args = parser.parse_args()
    sizes = {"small": Size(256, 192, 2), "large": Size(*args.size, args.bursts)}
    print(f"{processor()}, cores {thread_count(None)}; one run of each.")
    for label, (width, height, bursts) in sizes.items():
        print(f"{label}: {S8_FRAMES} frames of {width}x{height}, or {bursts} bursts.")
    print("\n| Command | Input | Seconds | CPU seconds | Peak memory (MB) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for label, size in sizes.items():
            write_inputs(folder := Path(scratch, label), size)
            rows += [(*item, label) for item in sized_commands(folder, args.bundle).items()]
        rows += [(*item, "") for item in plain_commands(Path(scratch, "small")).items()]
        for name, words, label in rows:
            if re.search(args.pattern, f"{name} {label}"):
                wall, cpu, peak = process_cost(*POCKETBURST, *words)
                print(f"| {name} | {label} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
