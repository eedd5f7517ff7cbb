"""Photos for bursts that need no outside data. All are CC0, by way of scikit-image.

coffee is by Rachel Michetti, chelsea by Stefan van der Walt, camera by Lav Varshney, and gravel
is Gravel04 of CC0Textures.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pocketburst.files.dng import write_raw_dng
from pocketburst.files.image import read_image
from pocketburst.simulate import phone

NAMES = ("coffee", "chelsea", "camera", "gravel")
ISO = 200


def scene(name: str) -> NDArray[np.uint8]:
    """(H, W, 3) sRGB, at least 300 pixels each way."""
    return read_image(Path(__file__).with_name(f"{name}.jpg"))


def repeated(name: str, width: int, height: int) -> NDArray[np.uint8]:
    """A scene cut or mirrored to a size. Enlarging it would make it softer than a real one."""
    photo = scene(name)[:height, :width]
    more = [(0, height - photo.shape[0]), (0, width - photo.shape[1]), (0, 0)]
    return np.pad(photo, more, "symmetric")


def write_phone_burst(
    folder: Path, width: int, height: int, frames: int, name: str = "coffee"
) -> list[Path]:
    """The same S8-style DNGs every time."""
    photo = repeated(name, width * phone.OVERSAMPLING, height * phone.OVERSAMPLING)
    burst = phone.phone_burst(photo, frames, ISO, np.random.default_rng(0))
    files = [folder / f"frame_{i:02}.dng" for i in range(frames)]
    for path, frame in zip(files, burst, strict=True):
        write_raw_dng(path, frame)
    return files
