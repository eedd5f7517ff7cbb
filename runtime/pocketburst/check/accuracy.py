"""A bundle's scores on a data set, and on one finished photo for each of its networks."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Floats
from pocketburst.check.baseline import Figures, Settings
from pocketburst.check.metrics import METRICS
from pocketburst.evaluate.entrants import bundle_entrant
from pocketburst.evaluate.judges import Judges
from pocketburst.evaluate.metrics import psnr, to_codes
from pocketburst.evaluate.run import evaluate
from pocketburst.evaluate.sets.dataset import Dataset
from pocketburst.evaluate.sets.synthetic import FACTS, write_sample
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.pipeline.enhance import enhance
from pocketburst.pipeline.refine import Sampler
from pocketburst.simulate import phone, protocol, scenes

PHOTO_WINDOW = np.s_[120:312, 300:492]  # Of the coffee: the cup's rim, the spoon and the wood.


def write_seeded_set(root: Path, frames: int) -> None:
    """One burst of each built-in scene, by SyntheticBurst's protocol and in its layout."""
    listing = []
    for seed, name in enumerate(scenes.NAMES):
        photo = scenes.repeated(name, protocol.PHOTO_SIDE, protocol.PHOTO_SIDE)
        sample, facts = protocol.draw_sample(photo, frames, np.random.default_rng(seed))
        write_sample(root, name, *map(to_codes, sample))
        listing.append({"burst": name, **facts})
    (root / FACTS).write_text(json.dumps(listing))


def set_scores(
    bundle: StoredBundle, dataset: Dataset, settings: Settings, judges: Judges, threads: int | None
) -> Figures:
    entrant = bundle_entrant(bundle, str(bundle.folder), **settings.sampling)
    (row,) = evaluate(dataset, [entrant], judges, threads)
    accuracy = (name for name, metric in METRICS.items() if metric.part == "accuracy")
    means = {name: row[name] for name in accuracy if row.get(name) is not None}
    scored = (burst for burst in row["bursts"] if burst["psnr"] is not None)
    return means | {f"burst_psnr/{burst['burst']}": burst["psnr"] for burst in scored}


def _resized(pixels: NDArray[Any], side: int) -> Floats:
    return np.asarray(cv2.resize(pixels / 255, (side, side), interpolation=cv2.INTER_AREA), float)


def _detail(picture: Floats) -> float:
    return float(cv2.Laplacian(picture, -1).std())


def photo_scores(bundle: StoredBundle, settings: Settings, threads: int | None) -> Figures:
    """A data set is scored at scale 4 in camera RGB, which leaves most graphs unused.

    So this develops a phone's burst to sRGB at each scale, with and without the refiner. Losing
    texture can raise PSNR, so the fine detail is measured too, as a share of the truth's.
    """
    photo = scenes.scene("coffee")[PHOTO_WINDOW]
    frames = phone.phone_burst(photo, settings.frames, scenes.ISO, np.random.default_rng(0))
    burst, figures = Burst(list(frames)), {}
    for scale in bundle.scales:
        side = min(len(photo), len(photo) * scale // phone.OVERSAMPLING)
        options = [settings.sampling | {"steps": 0}, settings.sampling]
        for graph, sampling in {Sampler(bundle, **o).graph_name(scale): o for o in options}.items():
            result = enhance(
                burst,
                scale=scale,
                reference=0,
                look="neutral",
                model=bundle,
                threads=threads,
                **sampling,
            )
            ours, truth = (_resized(pixels, side) for pixels in (result.pixels, photo))
            figures[f"photo_psnr/{graph}"] = psnr(ours, truth)
            figures[f"photo_detail/{graph}"] = _detail(ours) / _detail(truth)
    return figures
