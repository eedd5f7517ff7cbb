"""`pocketburst enhance`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from pocketburst.cli.progress import Progress
from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_output
from pocketburst.files.read import find_frames, read_burst
from pocketburst.files.write import check_size, color_for
from pocketburst.graphs.bundle import load_bundle
from pocketburst.merge.enhance import enhance, plan_view


def _check_map(path: str, photo: str, inputs: list[Path]) -> None:
    if Path(path).suffix.lower() != ".png":
        raise PocketburstError(f"{path}: the map of frames used needs a .png file")
    if os.path.realpath(path) == os.path.realpath(photo):
        raise PocketburstError(f"{path}: is also the photo; give the map a name of its own")
    check_output(path, inputs)


def run(args: Namespace) -> None:
    color, upright = color_for(args.output, args.linear), not args.linear
    files = find_frames(args.burst)
    check_output(args.output, files)
    if args.frames_used:
        _check_map(args.frames_used, args.output, files)
    bundle = load_bundle(args.model)
    burst = read_burst(files, args.threads)
    reference, view = plan_view(burst, args.scale, args.crop, args.reference, upright)
    check_size(args.output, *view.size)
    if not args.quiet:
        count = f"{len(files)} frames" if len(files) > 1 else "1 frame"
        size = "x".join(map(str, view.size))
        print(f"{count} to {size}; the reference is {files[reference].name}", file=sys.stderr)
    photo = enhance(
        burst,
        scale=args.scale,
        crop=args.crop,
        reference=reference,
        color=color,
        exposure=args.exposure,
        upright=upright,
        frames_used=bool(args.frames_used),
        in_place=True,
        model=bundle,
        threads=args.threads,
        progress=None if args.quiet else Progress("merging"),
    )
    del burst  # Frees the frames for the encoder.
    photo.save(args.output, args.quality, args.threads)
    if args.frames_used:
        photo.save_frames_used(args.frames_used)
