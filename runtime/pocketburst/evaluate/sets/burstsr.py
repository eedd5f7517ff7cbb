"""BurstSR on disk: SPLIT/CROP/{samsung_NN,canon}/{im_raw.png,meta_info.pkl}."""

from pathlib import Path
from typing import Any

import numpy as np

from pocketburst.burst.frame import Burst, Floats, Frame, Noise
from pocketburst.evaluate.display import Display, checked_display
from pocketburst.evaluate.packing import unpack
from pocketburst.evaluate.sets.pickles import interpreting, numbers, read_pickle
from pocketburst.evaluate.sets.sample import Sample, first_frames, read_codes, read_truth
from pocketburst.simulate.camera import camera_matrix

# The protocol divides by these after it subtracts black, and reads no white level.
PHONE_RANGE, CANON_RANGE = 1023, 16383
IMAGE, META = "im_raw.png", "meta_info.pkl"
NOISE_TAG = "Image Tag 0xC761"


def _light(meta: dict[str, Any], directory: str) -> float:
    """Exposure time x ISO / f-number^2."""
    seconds, iso, aperture = (
        numbers(meta["exif_data"][f"{directory} {name}"]).flat[0]
        for name in ("ExposureTime", "ISOSpeedRatings", "FNumber")
    )
    if min(seconds, iso, aperture) <= 0:
        raise ValueError("exposure time, ISO and f-number must be positive")
    return float(seconds * iso / aperture**2)


def _rgb(value: Any) -> Floats:
    """R, G, B from a list of those or of R, G, G, B."""
    values = numbers(value)
    return (values[[0, 1, 3]] if len(values) == 4 else values).reshape(3)


def _neutral(meta: dict[str, Any]) -> Floats:
    gains = _rgb(meta["cam_wb"])
    return gains[1] / gains


def _frame(folder: Path) -> Frame:
    mosaic, meta = unpack(read_codes(folder / IMAGE, 4)), read_pickle(folder / META)
    with interpreting(folder / META):
        black, tags = numbers(meta["black_level"]), meta["exif_data"]
        noise = Noise(*numbers(tags[NOISE_TAG]).reshape(3, 2).T) if NOISE_TAG in tags else None
        return Frame(
            mosaic,
            "RGGB",
            black,
            PHONE_RANGE + black.mean(),
            _neutral(meta),
            noise=noise,
            exposure=_light(meta, "Image"),
            name=str(folder),
        )


def _canon(folder: Path, burst: Burst) -> tuple[Floats, Display]:
    """The truth at the reference frame's exposure, and its colours."""
    codes, meta = read_truth(folder / IMAGE, burst), read_pickle(folder / META)
    with interpreting(folder / META):
        gain = (burst.frames[0].exposure or 1) / _light(meta, "EXIF") / CANON_RANGE
        truth = (codes - _rgb(meta["black_level"]).astype(np.float32)) * np.float32(gain)
        to_srgb = np.linalg.inv(camera_matrix(numbers(meta["rgb_xyz_matrix"])[:3]))
        return truth, checked_display(_neutral(meta), to_srgb)


class BurstSR:
    title = "BurstSR"
    has_truth = True

    def __init__(self, root: Path, split: str = "val") -> None:
        """`root` holds the splits, or is one."""
        self.root = root / split if (root / split).is_dir() else root
        self.names = sorted(
            path.name
            for path in self.root.glob("[!.]*")
            if (path / "samsung_00").is_dir() or (path / "canon").is_dir()
        )

    def scene(self, name: str) -> str:
        return name[:4]

    def read(self, name: str, frames: int | None) -> Sample:
        folders = first_frames(self.root / name, "samsung_[0-9][0-9]", frames)
        burst = Burst([_frame(folder) for folder in folders])
        return Sample(burst, *_canon(self.root / name / "canon", burst))
