"""An *entrant* is what `eval` scores: a bundle, a classical method, one frame or saved pictures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pocketburst.burst.frame import Burst, Floats
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.metrics import WHITE
from pocketburst.evaluate.sets.sample import read_codes
from pocketburst.files.photo import Photo
from pocketburst.graphs.bundle import Bundle, StoredBundle
from pocketburst.pipeline.enhance import enhance
from pocketburst.pipeline.refine import Sampler
from pocketburst.simulate.camera import OVERSAMPLING


@dataclass(frozen=True)
class Entrant:
    """
    Attributes:
        predict: From a burst of (H, W) frames, its name, and `enhance`'s `shift`, to the view of
            frame 0 as (4H, 4W, 3) camera RGB in [0, 1]. Several threads call it at once.
            Those that are made with another `scale` enlarge by that.
        labels: For its row of the results: "model", "format", "precision", "steps" and any more.
            "frames" is for one that uses fewer than it gets, and "timed": False for one whose
            time says nothing.
    """

    predict: Callable[[Burst, str, float], Floats]
    labels: Mapping[str, Any]


def _merging(merge: Callable[..., Photo], scale: int) -> Callable[[Burst, str, float], Floats]:
    def predict(burst: Burst, name: str, shift: float) -> Floats:
        photo = merge(burst, scale=scale, reference=0, color="linear", shift=shift, threads=1)
        return photo.pixels / np.float32(65535)

    return predict


def bundle_entrant(
    bundle: Bundle,
    model: str,
    steps: int | None = None,
    seed: int = 0,
    strength: float = 1.0,
    scale: int = OVERSAMPLING,
    correct: bool | None = None,
) -> Entrant:
    """Motion is estimated, and so is noise unless the frames state it."""
    steps = len(Sampler(bundle, steps, seed, strength).levels)  # Also refuses bad settings at once.
    labels: dict[str, Any] = {"model": model, "format": "pytorch", "precision": "float"}
    if isinstance(bundle, StoredBundle):
        labels |= {
            "format": bundle.manifest.format,
            "precision": bundle.manifest.precision,
            "runtime": str(bundle.runtime),
            "emulated": bundle.runtime.emulated,
            "timed": not bundle.runtime.emulated,
            "size_bytes": sum(map(bundle.size_bytes, bundle.manifest.graphs)),
        }
    labels |= {"steps": steps} | ({"strength": strength, "seed": seed} if steps else {})
    labels |= {} if correct is None else {"correct": correct}
    merge = partial(
        enhance, model=bundle, steps=steps, seed=seed, strength=strength, correct=correct
    )
    return Entrant(_merging(merge, scale), labels)


def _plain(model: str, kind: str, **more: Any) -> dict[str, Any]:
    return {"model": model, "format": kind, "precision": "float", "steps": 0, **more}


def classical_entrant(method: str, scale: int = OVERSAMPLING) -> Entrant:
    from pocketburst.classical.enhance import super_resolve

    labels = _plain(method, "classical", **({"frames": 1} if method == "sf-sc" else {}))
    return Entrant(_merging(partial(super_resolve, method=method), scale), labels)


def interpolate(
    burst: Burst, name: str, shift: float, order: int = cv2.INTER_CUBIC, scale: int = OVERSAMPLING
) -> Floats:
    """Frame 0 through a bilinear demosaic, enlarged onto the truth's own grid."""
    frame = burst.frames[0]
    height, width = frame.mosaic.shape
    padded = np.pad(frame.mosaic, 2, "reflect").astype(np.float32)
    colours = np.reshape(["RGB".index(colour) for colour in frame.pattern], (2, 2))
    sites = np.tile(colours, (height // 2 + 2, width // 2 + 2))
    black = np.tile(frame.black, (height // 2 + 2, width // 2 + 2))
    light = ((padded - black) / (frame.white - frame.black.mean())).astype(np.float32)
    square, cross = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]])
    kernels = square, cross / 4, square
    rgb = np.dstack([cv2.filter2D(light * (sites == i), -1, kernels[i]) for i in range(3)])
    step = 1 / scale
    start = 2 + (step - 1) / 2 + shift
    large = cv2.warpAffine(
        rgb,
        np.array([[step, 0, start], [0, step, start]]),
        (scale * width, scale * height),
        flags=order | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(large, np.float32).clip(0, 1)


def baseline_entrant(name: str, bundle: Callable[[], Bundle], scale: int = OVERSAMPLING) -> Entrant:
    """One frame, by "bilinear", "bicubic", or "single-frame", which is a bundle's base network."""
    if name != "single-frame":
        order = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[name]
        return Entrant(
            partial(interpolate, order=order, scale=scale), _plain(name, "baseline", frames=1)
        )
    whole = bundle_entrant(bundle(), name, steps=0, scale=scale)
    return Entrant(
        lambda burst, *more: whole.predict(Burst(burst.frames[:1]), *more),
        {**whole.labels, "frames": 1},
    )


def folder_entrant(folder: Path, names: list[str]) -> Entrant:
    """Another method's predictions: NAME.png, in the format of SyntheticBurst's truth."""
    if not folder.is_dir():
        raise PocketburstError(f"{folder}: no such folder")
    if missing := [name for name in names if not (folder / f"{name}.png").is_file()]:
        raise PocketburstError(
            f"{folder}: lacks {len(missing)} of {len(names)} predictions, first {missing[0]}.png"
        )

    def predict(burst: Burst, name: str, shift: float) -> Floats:
        path = folder / f"{name}.png"
        codes = read_codes(path, 3)
        wanted = OVERSAMPLING * np.array(burst.frames[0].mosaic.shape)
        if codes.shape[:2] != tuple(wanted):
            raise PocketburstError(
                f"{path}: should be {tuple(wanted.tolist())}, got {codes.shape[:2]}"
            )
        if codes.max() > 2 * WHITE:
            raise PocketburstError(
                f"{path}: should have white at {WHITE}, but reaches {codes.max()}"
            )
        return codes / np.float32(WHITE)

    labels = _plain(str(folder), "predictions", precision=None, frames=None, timed=False)
    return Entrant(predict, labels)
