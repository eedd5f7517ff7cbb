"""The pictures of a report: the worst bursts and some typical ones, with error maps."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats
from pocketburst.evaluate.display import Display
from pocketburst.evaluate.entrants import Entrant, interpolate
from pocketburst.evaluate.protocols import Pair
from pocketburst.evaluate.sets.dataset import Dataset

WORST, TYPICAL = 4, 2
FULL_ERROR = 48  # Display codes, of 255, at which an error map reaches its last colour.
IGNORED = (110, 130, 140)

Picture = NDArray[np.uint8]  # (H, W, 3) display RGB.


class Card(NamedTuple):
    """One burst.

    Attributes:
        place: Its index in the set.
        results: Each entrant's picture and error map.
    """

    place: int
    name: str
    is_worst: bool
    has_camera: bool
    frame: Picture
    truth: Picture
    results: list[tuple[Picture, Picture]]


def choose_bursts(dataset: Dataset, rows: Sequence[dict[str, Any]]) -> list[int]:
    """The lowest in PSNR over all rows, then some from the middle, each of another scene."""
    ranked = sorted(
        range(len(dataset.names)), key=lambda i: fmean(r["bursts"][i]["psnr"] or 0 for r in rows)
    )
    by_scene: dict[str, int] = {}
    for index in ranked:
        by_scene.setdefault(dataset.files.scene(dataset.names[index]), index)
    order = list(by_scene.values())
    return order[:WORST] + order[max(WORST, len(order) // 2) :][:TYPICAL]


def heat(errors: NDArray[np.uint8]) -> Picture:
    return np.asarray(cv2.applyColorMap(errors, cv2.COLORMAP_INFERNO), np.uint8)[..., ::-1]


def _whole(pairs: list[Pair]) -> Pair:
    """A protocol's square grid of patches, put together."""
    across = round(len(pairs) ** 0.5)

    def joined(parts: Sequence[Any]) -> Any:
        if parts[0] is None:
            return None
        return np.vstack([np.hstack(parts[i : i + across]) for i in range(0, len(parts), across)])

    return Pair(*map(joined, zip(*pairs, strict=True)))


def draw_card(dataset: Dataset, entrants: Sequence[Entrant], index: int, is_worst: bool) -> Card:
    """The pictures are the ones that were scored: aligned, and without the border."""
    name, protocol = dataset.names[index], dataset.protocol
    burst, truth, camera = dataset.read(name)
    assert truth is not None
    average = truth.mean((0, 1), dtype=float).clip(1e-3)
    display = camera or Display(average / average[1], np.eye(3))

    def shown(linear: Floats) -> Picture:
        return np.rint(display.render(linear) * 255).astype(np.uint8)

    frame, *pairs = (
        _whole(protocol.pairs(predict(burst, name, protocol.shift), truth, burst.frames[0]))
        for predict in (interpolate, *(entrant.predict for entrant in entrants))
    )
    wanted, results = shown(frame.truth), []
    for pair in pairs:
        picture = shown(pair.prediction)
        error = np.sqrt(np.mean((picture.astype(np.float32) - wanted) ** 2, 2))
        error_map = heat((error * (255 / FULL_ERROR)).clip(0, 255).astype(np.uint8))
        if pair.valid is not None:
            error_map[~pair.valid] = IGNORED
        results.append((picture, error_map))
    return Card(index, name, is_worst, bool(camera), shown(frame.prediction), wanted, results)
