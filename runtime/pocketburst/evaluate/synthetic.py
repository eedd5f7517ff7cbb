"""SyntheticBurst on disk: bursts/NNNN/im_raw_NN.png and gt/NNNN/im_rgb.png.

Its files went through OpenCV with no channel swap, so OpenCV returns R, G, G, B and R, G, B.
"""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Frame
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.metrics import BORDER, SSIM_SIDE, WHITE
from pocketburst.files.output import atomic_path
from pocketburst.simulate.camera import BLACK_LEVEL, OVERSAMPLING

Codes = NDArray[np.uint16]


def find_bursts(root: Path) -> list[str]:
    names = sorted(path.name for path in root.glob("bursts/[!.]*") if path.is_dir())
    if not names:
        raise PocketburstError(f"{root}: is not a SyntheticBurst root: it has no bursts/NNNN")
    return names


def _read(path: Path, channels: int) -> Codes:
    if not path.is_file():
        raise PocketburstError(f"{path}: no such file")
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if image is None:
        raise PocketburstError(f"{path}: is damaged, or not a PNG")
    if image.dtype != np.uint16 or image.shape[2:] != (channels,):
        raise PocketburstError(
            f"{path}: should have {channels} channels of 16 bits, got {image.shape} {image.dtype}"
        )
    return np.asarray(image, np.uint16)


def write_codes(path: Path, image: Codes) -> None:
    with atomic_path(path) as temporary:
        cv2.imencode(".png", image)[1].tofile(temporary)


def unpack(planes: Codes) -> Codes:
    """(h, w, 4) R, G, G, B -> (2h, 2w) RGGB mosaic."""
    height, width, _ = planes.shape
    return planes.reshape(height, width, 2, 2).transpose(0, 2, 1, 3).reshape(2 * height, 2 * width)


def read_sample(root: Path, name: str, frames: int | None) -> tuple[Burst, Codes]:
    """The first frames of a burst, and its (H, W, 3) truth with white at 16384."""
    folder = root / "bursts" / name
    paths = sorted(folder.glob("im_raw_*.png"))
    if len(paths) < (frames or 1):
        raise PocketburstError(f"{folder}: has {len(paths)} frames, fewer than {frames or 1}")
    black = np.array(BLACK_LEVEL * WHITE)
    burst = Burst(
        [
            Frame(unpack(_read(path, 4)), "RGGB", black, WHITE + float(black), name=str(path))
            for path in paths[:frames]
        ]
    )
    path = root / "gt" / name / "im_rgb.png"
    truth = _read(path, 3)
    wanted = tuple(OVERSAMPLING * side for side in burst.frames[0].mosaic.shape)
    if truth.shape[:2] != wanted:
        raise PocketburstError(f"{path}: should be {wanted} for its frames, got {truth.shape[:2]}")
    if min(wanted) < 2 * BORDER + SSIM_SIDE:
        raise PocketburstError(f"{path}: is too small to score inside a border of {BORDER}")
    return burst, truth


def write_sample(root: Path, name: str, mosaics: Codes, truth: Codes) -> None:
    """(F, h, w) RGGB mosaics and their (4h, 4w, 3) truth, both with white at 16384."""
    for i, mosaic in enumerate(mosaics):
        planes = np.stack([mosaic[y::2, x::2] for y in (0, 1) for x in (0, 1)], -1)
        write_codes(root / "bursts" / name / f"im_raw_{i:02}.png", planes)
    write_codes(root / "gt" / name / "im_rgb.png", truth)
