"""A folder of photos, held on the training device, that yields random square crops."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst.files.image import read_image
from pocketburst.simulate.sensor import read_sensor
from pocketburst_train.data.capture import on_device

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
MAX_SIDE = 1600  # Larger photos are reduced, which also removes their own noise and blur.
MAX_PIXELS = 10**9  # 3 GB, and half as much again reduced. Past it, each photo gives only a part.
REDUCTION = 1.4
MAX_PHOTOS = 200_000


def split_photos(folder: Path, held_out: int) -> tuple[list[Path], list[Path]]:
    """Finds the photos under a folder and keeps up to `held_out` of them, a tenth at most."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not 2 <= len(paths) <= MAX_PHOTOS:
        raise PocketburstError(
            f"{folder}: found {len(paths)} photos; training takes 2 to {MAX_PHOTOS:,}"
        )
    count = max(1, min(held_out, len(paths) // 10))
    validation = paths[:: len(paths) // count][:count]
    return [path for path in paths if path not in validation], validation


def _load(path: Path, side: int, max_pixels: int) -> NDArray[np.uint8]:
    """(H, W, 3) uint8 sRGB, at least `side` each way."""
    image = read_image(path)
    factor = min(-(-max(image.shape) // MAX_SIDE), min(image.shape[:2]) // side)
    if factor > 1:
        planes = torch.tensor(image).permute(2, 0, 1).float()
        image = (
            torch.nn.functional.avg_pool2d(planes, factor).round().byte().permute(1, 2, 0).numpy()
        )
    if image.shape[0] * image.shape[1] > max_pixels:
        keep = max(side, int(max_pixels**0.5))
        top, left = (max(0, (size - keep) // 2) for size in image.shape[:2])
        image = image[top : top + keep, left : left + keep].copy()
    if min(image.shape[:2]) < side:
        print(f"{path}: smaller than {side} pixels, so it is mirrored to fit", file=sys.stderr)
        padding = [(0, max(0, side - size)) for size in image.shape[:2]]
        image = np.pad(image, [*padding, (0, 0)], mode="symmetric")
    return image


def _reduced(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = (math.ceil(size / REDUCTION) for size in image.shape[:2])
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


class Photos:
    """All photos in one flat tensor, so that a batch of crops is a single gather.

    Each is also held reduced, which gives denser detail and hides its JPEG blocks.

    Attributes:
        sensor: The camera that the wide model shoots them with; any camera if None.
    """

    def __init__(
        self, paths: list[Path], side: int, device: torch.device, sensor: str | Path | None = None
    ) -> None:
        """`sensor` names a file from `train sensor`."""
        self.sensor = read_sensor(sensor) if sensor else None
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(lambda path: _load(path, side, MAX_PIXELS // len(paths)), paths))
            large = [image for image in images if min(image.shape[:2]) >= REDUCTION * side]
            images += pool.map(_reduced, large)
        self.paths, self.side = paths, side
        self.device = device
        self.sizes = np.array([image.shape[:2] for image in images])
        self.starts = np.cumsum([0] + [image.size for image in images[:-1]])
        flat = torch.from_numpy(np.concatenate([image.ravel() for image in images])).to(device)
        self.rows = flat.unfold(0, 3 * side, 1)

    def crops(self, rng: np.random.Generator, count: int) -> Tensor:
        """(count, 3, side, side) uint8 sRGB, randomly flipped and transposed."""
        index = rng.integers(len(self.sizes), size=count)
        top, left = rng.integers(self.sizes[index] - self.side + 1).T
        rows = np.arange(self.side)
        rows = top[:, None] + np.where(rng.random((count, 1)) < 0.5, rows, rows[::-1])
        starts = self.starts[index, None] + 3 * (rows * self.sizes[index, 1:] + left[:, None])
        crops = self.rows[on_device(starts.ravel(), self.device)]
        crops = crops.view(count, self.side, self.side, 3).permute(0, 3, 1, 2)
        crops = (crops.mT if rng.random() < 0.5 else crops).contiguous()
        return crops.flip(-1) if rng.random() < 0.5 else crops
