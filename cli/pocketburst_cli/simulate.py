"""`pocketburst simulate`."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.metrics import to_codes
from pocketburst.evaluate.sets.synthetic import FACTS, write_sample
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.find import frames_in
from pocketburst.files.image import read_image
from pocketburst.files.output import check_folder, staged_folder
from pocketburst.simulate import phone, processing, protocol
from pocketburst.simulate.sensor import Sensor, read_sensor
from pocketburst_cli.options.common import refuse

MIN_SIDE, MAX_PIXELS = 32, 64_000_000  # Of the sensor.
MAX_BURSTS = 10_000  # Their names have four digits.


def _phone(args: Namespace, folder: Path, sensor: Sensor | None, rng: np.random.Generator) -> None:
    if args.enlarge or args.bursts:
        raise PocketburstError("--enlarge and --bursts are for --camera synthetic")
    if len(args.photo) > 1:
        raise PocketburstError(f"--camera {args.camera} takes one photo, got {len(args.photo)}")
    if folder.is_dir() and frames_in(folder):
        raise PocketburstError(f"{folder}: already holds RAW files; name a new folder")
    if args.camera == "jpeg" and any(folder.glob("*.jpg")):
        raise PocketburstError(f"{folder}: already holds JPEG files; name a new folder")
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
    photo, is_quad = photo[: size[1], : size[0]], args.camera == "quad"
    frames = phone.phone_burst(photo, args.frames or 8, args.iso or 200, rng, is_quad, sensor)
    with staged_folder(folder) as staging:
        for i, frame in enumerate(frames):
            if args.camera == "jpeg":
                jpeg = processing.to_jpeg(processing.developed(frame), processing.Processing())
                (staging / f"frame_{i:02}.jpg").write_bytes(jpeg)
            else:
                write_raw_dng(staging / f"frame_{i:02}.dng", frame)


def _enlarged(path: Path, factor: float) -> NDArray[np.uint8]:
    photo = read_image(path)
    width, height = (round(side * factor) for side in photo.shape[1::-1])
    if min(width, height) < protocol.PHOTO_SIDE:
        raise PocketburstError(f"{path}: is under {protocol.PHOTO_SIDE} pixels a side")
    if width * height > 4 * MAX_PIXELS:
        raise PocketburstError(f"{path}: would be over {4 * MAX_PIXELS // 10**6} megapixels")
    return np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling.BICUBIC))


def _data_set(
    args: Namespace, folder: Path, sensor: Sensor | None, rng: np.random.Generator
) -> None:
    if args.size or args.iso:
        raise PocketburstError("--size and --iso are for --camera s8; the protocol fixes both")
    if any((folder / name).exists() for name in ("bursts", "gt", FACTS)):
        raise PocketburstError(f"{folder}: already holds a data set; name a new folder")
    if (count := len(args.photo) * (args.bursts or 1)) > MAX_BURSTS:
        raise PocketburstError(f"a set takes up to {MAX_BURSTS:,} bursts, got {count:,}")
    listing: list[dict[str, object]] = []
    with staged_folder(folder) as staging:
        for path in args.photo:
            photo = _enlarged(path, args.enlarge or 1)
            for _ in range(args.bursts or 1):
                name = f"{len(listing):04}"
                sample, facts = protocol.draw_sample(photo, args.frames or 14, rng, sensor)
                write_sample(staging, name, *map(to_codes, sample))
                listing.append({"burst": name, "photo": path.name, **facts})
        (staging / FACTS).write_text(json.dumps(listing) + "\n")


def run(args: Namespace) -> None:
    check_folder(args.output)
    if args.sensor:
        refuse(args, ("iso",), "is the S8's; a sensor's profile has its own noise")
    sensor = read_sensor(args.sensor) if args.sensor else None
    write = _data_set if args.camera == "synthetic" else _phone
    write(args, Path(args.output), sensor, np.random.default_rng(args.seed))
    print(args.output)
