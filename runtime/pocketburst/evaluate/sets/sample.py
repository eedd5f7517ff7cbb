"""One burst of a data set, and the 16-bit PNG files that the sets are made of.

Those went through OpenCV with no channel swap, so OpenCV returns R, G, G, B and R, G, B.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Floats
from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.display import Display
from pocketburst.files.image import opened
from pocketburst.files.output import atomic_path
from pocketburst.simulate.camera import OVERSAMPLING

Codes = NDArray[np.uint16]


class Sample(NamedTuple):
    """
    Attributes:
        burst: RGGB frames of (H, W), the first being the reference.
        truth: (4H, 4W, 3) float32 camera RGB with white at 1, if the set has one.
        display: The colours of the truth's camera, if the set gives them.
    """

    burst: Burst
    truth: Floats | None
    display: Display | None


def read_codes(path: Path, channels: int) -> Codes:
    if not path.is_file():
        raise PocketburstError(f"{path}: no such file")
    with opened(path):  # Refuses a size that OpenCV would set aside gigabytes for.
        data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        image = None
    if image is None:
        raise PocketburstError(f"{path}: is damaged, or not a PNG")
    if image.dtype != np.uint16 or image.shape[2:] != (channels,):
        raise PocketburstError(
            f"{path}: should have {channels} channels of 16 bits, got {image.shape} {image.dtype}"
        )
    return np.asarray(image, np.uint16)


def read_truth(path: Path, burst: Burst) -> Codes:
    truth = read_codes(path, 3)
    wanted = tuple(OVERSAMPLING * side for side in burst.frames[0].mosaic.shape)
    if truth.shape[:2] != wanted:
        raise PocketburstError(f"{path}: should be {wanted} for its frames, got {truth.shape[:2]}")
    return truth


def write_codes(path: Path, image: Codes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(cv2.imencode(".png", image)[1].data)


def first_frames(folder: Path, pattern: str, frames: int | None) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    if len(paths) < (frames or 1):
        raise PocketburstError(f"{folder}: has {len(paths)} frames, fewer than {frames or 1}")
    if len(paths[:frames]) > MAX_FRAMES:
        raise PocketburstError(f"{folder}: has {len(paths)} frames; use up to {MAX_FRAMES} of them")
    return paths[:frames]
