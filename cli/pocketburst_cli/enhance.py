"""`pocketburst enhance`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np

from pocketburst.classical.methods import DEFAULT_METHOD, SPARSE_METHODS
from pocketburst.errors import PocketburstError
from pocketburst.files.find import find_pictures
from pocketburst.files.output import check_output
from pocketburst.files.read import find_frames, read_burst
from pocketburst.files.write import check_map_name, check_plain, check_size, color_for
from pocketburst.graphs.bundle import load_bundle
from pocketburst.graphs.contract import SCALES
from pocketburst.photo.view import View
from pocketburst.pipeline.enhance import enhance, plan_view
from pocketburst_cli.options.common import sampling
from pocketburst_cli.progress import Progress

SLOW_PIXELS = 2_000_000


def _check_map(path: str, photo: str, inputs: list[Path]) -> None:
    check_map_name(path)
    if os.path.realpath(path) == os.path.realpath(photo):
        raise PocketburstError(f"{path}: is also the photo; give the map a name of its own")
    check_output(path, inputs)


def _refuse(args: Namespace, options: tuple[str, ...], cause: str) -> None:
    for option in options:
        value = getattr(args, option)
        if value is not None and value is not False:
            raise PocketburstError(f"--{option.replace('_', '-')} {cause}")


def _announce(args: Namespace, names: list[str], reference: int, view: View) -> Progress | None:
    check_size(args.output, *view.size)
    if args.quiet:
        return None
    count = f"{len(names)} frames" if len(names) > 1 else "1 frame"
    size = "x".join(map(str, view.size))
    print(f"{count} to {size}; the reference is {Path(names[reference]).name}", file=sys.stderr)
    return Progress("merging")


def run(args: Namespace) -> None:
    # glibc returns freed memory to the system, to be faulted in anew for the next array, until it
    # has seen a larger block freed. It heeds blocks of up to 32 MB.
    np.empty(31 * 2**20, np.uint8)
    pictures = find_pictures(args.burst)
    if pictures or args.method:
        _run_classical(args, pictures)
    else:
        _run_network(args)


def _run_classical(args: Namespace, pictures: list[Path]) -> None:
    from pocketburst.classical.enhance import plan_classical, super_resolve
    from pocketburst.files.stack import read_stack

    method = args.method or DEFAULT_METHOD
    _refuse(
        args,
        ("model", "accelerator", "steps", "seed", "strength", "frames_used"),
        f"is for the network, not for {method}",
    )
    files = pictures or find_frames(args.burst)
    check_output(args.output, files)
    if pictures:
        _refuse(args, ("linear", "exposure"), "is for RAW frames; pictures keep their own tones")
        check_plain(args.output, "plain")
        stack = read_stack(files)
        check_plain(args.output, stack.color)
    color = None if pictures else color_for(args.output, args.linear)
    frames = stack if pictures else read_burst(files, args.threads)
    reference, view = plan_classical(frames, args.scale, args.crop, args.reference, not args.linear)
    progress = _announce(args, [frame.name for frame in frames.frames], reference, view)
    if (
        progress
        and method in SPARSE_METHODS
        and view.region.width * view.region.height > SLOW_PIXELS
    ):
        print("this takes minutes; --crop or --method btv is quicker", file=sys.stderr)
    photo = super_resolve(
        frames,
        method=method,
        scale=args.scale,
        crop=args.crop,
        reference=reference,
        blur=args.blur,
        noise=args.noise,
        dictionary=args.dictionary,
        color=color,
        exposure=args.exposure or 0.0,
        upright=not args.linear,
        threads=args.threads,
        progress=progress,
    )
    photo.save(args.output, args.quality, args.threads)


def _run_network(args: Namespace) -> None:
    _refuse(args, ("blur", "noise", "dictionary"), "is for the classical methods; add --method")
    if args.scale not in SCALES:
        raise PocketburstError(f"--scale {args.scale} is for the classical methods; add --method")
    color, upright = color_for(args.output, args.linear), not args.linear
    files = find_frames(args.burst)
    check_output(args.output, files)
    if args.frames_used:
        _check_map(args.frames_used, args.output, files)
    bundle = load_bundle(args.model, args.accelerator)
    burst = read_burst(files, args.threads)
    reference, view = plan_view(burst, args.scale, args.crop, args.reference, upright)
    photo = enhance(
        burst,
        scale=args.scale,
        crop=args.crop,
        reference=reference,
        color=color,
        exposure=args.exposure or 0.0,
        upright=upright,
        frames_used=bool(args.frames_used),
        in_place=True,
        model=bundle,
        threads=args.threads,
        progress=_announce(args, [file.name for file in files], reference, view),
        **sampling(args),
    )
    del burst  # Frees the frames for the encoder.
    photo.save(args.output, args.quality, args.threads)
    if args.frames_used:
        photo.save_frames_used(args.frames_used)
