"""`pocketburst train sensor`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from pocketburst.burst.frame import Frame, Noise
from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_output
from pocketburst.files.read import find_frames, read_burst
from pocketburst.pipeline.prepare import prepare
from pocketburst.simulate.camera import typical_read_noise
from pocketburst.simulate.lens import edge_blurs
from pocketburst.simulate.sensor import MAX_BLUR, Sensor, Shot, write_sensor

MAX_FILES = 200
MIN_EDGES = 20


def _estimate_noise(frame: Frame) -> Noise:
    return Noise(*prepare([replace(frame, noise=None)]).noise.array.astype(float))


def _measure(frame: Frame, is_stated: bool) -> Shot:
    noise = (is_stated and frame.noise) or _estimate_noise(frame)
    shot, read = noise.shot[1], noise.read[1]
    if not shot > 0:
        raise PocketburstError(f"{frame.name}: shows no noise to measure; is it black or blown?")
    floor = np.clip(-frame.black.mean() / frame.span, -1, 0)
    # Some phones state no read noise, although every sensor has it.
    read = read or typical_read_noise(shot)
    return Shot(shot, read, frame.span, floor, frame.neutral, frame.camera_to_srgb)


def _blur(charts: list[Path]) -> tuple[float, float]:
    found = []
    for chart in charts:
        blurs = edge_blurs(read_burst(chart).frames[0])
        if len(blurs) < MIN_EDGES:
            raise PocketburstError(
                f"{chart}: has too few sharp, slanted edges to measure the lens on; "
                "shoot a tilted checkerboard in focus, at low ISO and with no clipping"
            )
        found.append(blurs)
    low, high = np.percentile(np.concatenate(found), [10, 90]).round(3).tolist()
    print(f"blur: {low} to {high} pixels, on {sum(map(len, found))} edges", file=sys.stderr)
    return low, high


def run(args: Namespace) -> None:
    if args.blur and not 0 < args.blur[0] <= args.blur[1] <= MAX_BLUR:
        raise PocketburstError(f"--blur must be a range within 0 to {MAX_BLUR}, got {args.blur}")
    files = [file for path in args.raws for file in find_frames(path)]
    if len(files) > MAX_FILES:
        raise PocketburstError(f"a profile takes up to {MAX_FILES} files, got {len(files)}")
    charts = [file for path in args.chart or () for file in find_frames(path)]
    check_output(args.output, files + charts)
    blur = _blur(charts) if charts else args.blur
    camera, shots = "", list[Shot]()
    for file in files:
        (frame,) = read_burst(file).frames
        if shots and frame.camera != camera:
            raise PocketburstError(f"{file}: is from {frame.camera!r}, the others from {camera!r}")
        is_stated = frame.noise is not None and not args.estimate_noise
        camera, shot = frame.camera, _measure(frame, is_stated)
        shots.append(shot)
        print(
            f"{file}: shot {shot.shot:.2e}, read {shot.read:.2e} "
            f"({'stated' if is_stated else 'estimated'}), {shot.levels:.0f} levels",
            file=sys.stderr,
        )
    write_sensor(args.output, Sensor(camera, shots, blur))
    print(args.output)
