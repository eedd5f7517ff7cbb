"""SyntheticBurst on disk: bursts/NNNN/im_raw_NN.png and gt/NNNN/im_rgb.png.

The challenge's download has NNNN/im_raw_NN.png directly under its root, and no truth.
"""

from pathlib import Path
from typing import Any

import numpy as np

from pocketburst.burst.frame import Burst, Frame
from pocketburst.evaluate.display import Display, checked_display
from pocketburst.evaluate.metrics import WHITE
from pocketburst.evaluate.packing import pack, unpack
from pocketburst.evaluate.sets.pickles import interpreting, numbers, read_pickle
from pocketburst.evaluate.sets.sample import (
    Codes,
    Sample,
    first_frames,
    read_codes,
    read_truth,
    write_codes,
)
from pocketburst.files.versioned import read_json
from pocketburst.simulate.camera import BLACK_LEVEL

FACTS = "truth.json"  # A list with each burst's photo, camera, noise and motion.
MAX_FACTS_BYTES = 2**27


class SyntheticBurst:
    title = "SyntheticBurst"

    def __init__(self, root: Path) -> None:
        self.root = root
        self.bursts = root / "bursts" if (root / "bursts").is_dir() else root
        folders = [path for path in self.bursts.glob("[!.]*") if path.is_dir()]
        if self.bursts == root:
            folders = [path for path in folders if (path / "im_raw_00.png").exists()]
        self.names = sorted(path.name for path in folders)
        self.has_truth = (root / "gt").is_dir()
        self.displays: dict[str, Display] = {}
        self.photos: dict[str, str] = {}
        if self.names and (root / FACTS).is_file():
            with interpreting(root / FACTS):
                for facts in read_json(root / FACTS, MAX_FACTS_BYTES, list):
                    self._learn(facts["burst"], facts)

    def _learn(self, name: str, facts: dict[str, Any]) -> None:
        self.photos[name] = str(facts.get("photo", name))
        self.displays[name] = checked_display(facts["neutral"], np.linalg.inv(facts["to_camera"]))

    def scene(self, name: str) -> str:
        return self.photos.get(name, name)

    def _display(self, name: str) -> Display | None:
        path = self.root / "gt" / name / "meta_info.pkl"
        if name in self.displays or not path.exists():
            return self.displays.get(name)
        meta = read_pickle(path)
        with interpreting(path):
            red, blue = (numbers(meta[key]).item() for key in ("red_gain", "blue_gain"))
            return checked_display([1 / red, 1, 1 / blue], numbers(meta["cam2rgb"]))

    def read(self, name: str, frames: int | None) -> Sample:
        black = np.array(BLACK_LEVEL * WHITE)
        white = WHITE + float(black)
        burst = Burst(
            [
                Frame(unpack(read_codes(path, 4)), "RGGB", black, white, name=str(path))
                for path in first_frames(self.bursts / name, "im_raw_*.png", frames)
            ]
        )
        if not self.has_truth:
            return Sample(burst, None, None)
        truth = read_truth(self.root / "gt" / name / "im_rgb.png", burst)
        return Sample(burst, truth / np.float32(WHITE), self._display(name))


def write_sample(root: Path, name: str, mosaics: Codes, truth: Codes) -> None:
    """(F, h, w) RGGB mosaics and their (4h, 4w, 3) truth, both with white at 16384."""
    for i, mosaic in enumerate(mosaics):
        write_codes(root / "bursts" / name / f"im_raw_{i:02}.png", pack(mosaic))
    write_codes(root / "gt" / name / "im_rgb.png", truth)
