"""`pocketburst simulate`."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.metrics import WHITE
from pocketburst.evaluate.synthetic import write_sample
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.find import frames_in
from pocketburst.files.image import read_image
from pocketburst.files.output import staged_folder
from pocketburst.simulate import phone, protocol

MIN_SIDE, MAX_PIXELS = 32, 64_000_000  # Of the sensor.


def _phone(args: Namespace, folder: Path, rng: np.random.Generator) -> None:
    if len(args.photo) > 1:
        raise PocketburstError(f"--camera s8 takes one photo, got {len(args.photo)}")
    if folder.is_dir() and frames_in(folder):
        raise PocketburstError(f"{folder}: already holds RAW files; name a new folder")
    photo = read_image(args.photo[0])
    width, height = args.size or (side // phone.OVERSAMPLING for side in photo.shape[1::-1])
    if min(width, height) < MIN_SIDE or width * height > MAX_PIXELS:
        raise PocketburstError(
            f"{args.photo[0]}: cannot simulate a {width}x{height} sensor; --size takes "
            f"{MIN_SIDE} pixels a side up to {MAX_PIXELS // 10**6} megapixels"
        )
    size = (width * phone.OVERSAMPLING, height * phone.OVERSAMPLING)
    if args.size:
        photo = np.asarray(ImageOps.fit(Image.fromarray(photo), size))
    frames = phone.phone_burst(photo[: size[1], : size[0]], args.frames or 8, args.iso or 200, rng)
    with staged_folder(folder) as staging:
        for i, frame in enumerate(frames):
            write_raw_dng(staging / f"frame_{i:02}.dng", frame)


def _data_set(args: Namespace, folder: Path, rng: np.random.Generator) -> None:
    if args.size or args.iso:
        raise PocketburstError("--size and --iso are for --camera s8; the protocol fixes both")
    if (folder / "bursts").exists() or (folder / "gt").exists():
        raise PocketburstError(f"{folder}: already holds a data set; name a new folder")
    with staged_folder(folder) as staging:
        for i, path in enumerate(args.photo):
            photo = read_image(path)
            if min(photo.shape[:2]) < protocol.PHOTO_SIDE:
                raise PocketburstError(f"{path}: is under {protocol.PHOTO_SIDE} pixels a side")
            sample = protocol.draw_sample(photo, args.frames or 14, rng)
            write_sample(staging, f"{i:04}", *((part * WHITE).astype(np.uint16) for part in sample))


def run(args: Namespace) -> None:
    write = _phone if args.camera == "s8" else _data_set
    write(args, Path(args.output), np.random.default_rng(args.seed))
    print(args.output)
