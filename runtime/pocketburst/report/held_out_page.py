"""The report on bursts without a truth: the models side by side, on telling parts of each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Burst, Floats
from pocketburst.evaluate.display import Display
from pocketburst.evaluate.entrants import interpolate
from pocketburst.evaluate.held_out.bursts import Trial
from pocketburst.evaluate.held_out.samples import HeldOut
from pocketburst.evaluate.held_out.scoring import SCALE, Misfit
from pocketburst.report.held_out_table import COLUMNS, held_out_notes
from pocketburst.report.html import render
from pocketburst.report.pictures import IGNORED, Picture, heat

SIDE = 60  # Cells across a part, which the page shows pixel for pixel.
FULL_RATIO = 6  # The squared error over the noise's variance at which a map has its last colour.
MOST_GAIN = 32  # By which a dark part is brightened.
ZOOM = 2 * SCALE  # A picture's pixels across a cell.


class Part(NamedTuple):
    """A square of one burst.

    Attributes:
        corner: Its first row and column, in cells.
        results: Each entrant's picture and error map.
    """

    name: str
    corner: tuple[int, int]
    display: Display
    frame: Picture
    results: list[tuple[Picture, Picture]]


def _cut(image: Any, corner: tuple[int, int], zoom: int = 1) -> Any:
    top, left = corner
    return image[zoom * top : zoom * (top + SIDE), zoom * left : zoom * (left + SIDE)]


def _shown(display: Display, linear: Floats) -> Picture:
    return np.rint(255 * display.render(linear)).astype(np.uint8)


def _corners(frame: HeldOut, first: Misfit) -> dict[str, tuple[int, int]]:
    """Squares that do not overlap, by what each has the most of."""
    level = cv2.GaussianBlur(frame.light.mean(0), (0, 0), 1)
    slopes = sum(slope**2 for slope in np.gradient(level)) / frame.variance.mean(0)
    wanted = {
        "largest error": first.ratios.clip(max=4 * FULL_RATIO) * frame.valid,
        "most detail": np.log1p(slopes) * frame.valid,
        "darkest": -level,
    }
    rows, columns = (max(side - SIDE, 0) + 1 for side in level.shape)
    is_free, corners = np.ones((rows, columns), bool), {}
    for name, values in wanted.items():
        if is_free.any():
            means = cv2.blur(values, (SIDE, SIDE), anchor=(0, 0))[:rows, :columns]
            top, left = corners[name] = divmod(
                int(np.where(is_free, means, -np.inf).argmax()), columns
            )
            is_free[max(top - SIDE + 1, 0) : top + SIDE, max(left - SIDE + 1, 0) : left + SIDE] = 0
    return corners


class Gallery:
    """Keeps a few parts of each picture that it is shown."""

    def __init__(self) -> None:
        self.parts: dict[str, list[Part]] = {}

    def add(self, trial: Trial, frame: HeldOut, picture: Floats, misfit: Misfit) -> None:
        """A burst's parts are chosen on the first picture of it."""
        if trial.name not in self.parts:
            self.parts[trial.name] = self._choose(trial, frame, misfit)
        ratios = cv2.GaussianBlur(misfit.ratios, (0, 0), 1)
        for part in self.parts[trial.name]:
            errors = heat(
                (_cut(ratios, part.corner) * (255 / FULL_RATIO)).clip(0, 255).astype("u1")
            )
            errors[~_cut(frame.valid, part.corner)] = IGNORED
            shown = _shown(part.display, _cut(picture, part.corner, ZOOM))
            part.results.append((shown, errors.repeat(ZOOM, 0).repeat(ZOOM, 1)))

    def _choose(self, trial: Trial, frame: HeldOut, first: Misfit) -> list[Part]:
        reference, parts = trial.frames[0], []
        single = interpolate(Burst([reference]), trial.name, 0.0, scale=SCALE)
        for name, corner in _corners(frame, first).items():
            light = _cut(single, corner, ZOOM)
            white = float(np.clip(1.2 * np.percentile(light[..., 1], 98), 1 / MOST_GAIN, 1))
            display = Display(white * reference.neutral, reference.camera_to_srgb)
            title = f"{Path(trial.name).resolve().name}: {name}"
            parts.append(Part(title, corner, display, _shown(display, light), []))
        return parts

    def page(self, rows: Sequence[dict[str, Any]]) -> str:
        """One HTML file that needs nothing else."""
        return render(
            "held_out.html",
            title="held-out frames",
            rows=rows,
            columns=COLUMNS,
            notes=held_out_notes(rows),
            parts=[part for parts in self.parts.values() for part in parts],
            full_ratio=FULL_RATIO,
        )
