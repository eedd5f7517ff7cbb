"""The control that a refiner has to beat: an unsharp mask and grain on the base's picture.

It is tuned on the very set that it is scored on, and by the very metric, so that it is as strong
an opponent as it can be.
"""

import zlib
from collections.abc import Callable
from functools import cache
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np

from pocketburst.burst.frame import Burst, Floats
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.entrants import Entrant
from pocketburst.evaluate.judges import Judges
from pocketburst.evaluate.sets.dataset import Dataset
from pocketburst.files.threads import map_in_order

TUNING_BURSTS = 25
RADII = (0.5, 0.7, 1.0, 1.5, 2.2, 3.3)  # Standard deviations in truth pixels, as are the sizes.
GAMMAS = (1.0, 2.2)
GRAIN_SIZES = (0.0, 0.45, 0.55, 0.7, 1.0, 1.5)
GRAIN_POWERS = (0.0, 0.25, 0.55, 1.0)  # 0.55 is even on a display.
# Shares of the most sharpening that the PSNR allows, and then of the most grain that it still
# allows.
SHARPEN_SHARES = (0.0, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 1.0)
GRAIN_SHARES = (0.0, 0.3, 0.45, 0.6, 0.75, 0.88, 1.0)
AXES = (SHARPEN_SHARES, GRAIN_SHARES, RADII, GRAIN_SIZES, GAMMAS, GRAIN_POWERS)
START = (6, 6, 1, 1, 1, 1)
# One place along any axis, or along both shares, which depend on each other.
MOVES = np.vstack([np.eye(len(AXES), dtype=int), [1, 1, 0, 0, 0, 0]])
MASKS, GRAINS = list(product(RADII, GAMMAS)), list(product(GRAIN_SIZES, GRAIN_POWERS))
DARK = 1e-3


class Sharpening(NamedTuple):
    """The parameters of an unsharp mask and of added grain.

    Attributes:
        gamma: Of the encoding in which the mask is taken.
        grain_power: Grain is grey, and grows as brightness to this power.
    """

    radius: float
    gamma: float
    amount: float
    grain_size: float
    grain_power: float
    grain: float

    def apply(self, image: Floats, name: str) -> Floats:
        """(H, W, 3) linear camera RGB -> the same."""
        image = image.astype(np.float32)
        edges = _mask(image, self.radius, self.gamma)
        grain = _grain(image, _noise(image, name, self.grain_size), self.grain_power)
        return (image + self.amount * edges + self.grain * grain).clip(0, 1)


def _mask(image: Floats, radius: float, gamma: float) -> Floats:
    """An unsharp mask, carried back to linear light by the encoding's slope."""
    raised = image + DARK
    encoded = raised ** (1 / gamma)
    return (encoded - cv2.GaussianBlur(encoded, (0, 0), radius)) * (gamma * raised / encoded)


def _noise(image: Floats, name: str, size: float) -> Floats:
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    noise: Any = rng.standard_normal(image.shape[:2], np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), size) if size else noise
    return noise / noise.std()


def _grain(image: Floats, noise: Floats, power: float) -> Floats:
    """The grain scales a pixel's colour, and so changes brightness alone."""
    return image * (noise * (image[..., 1] + DARK) ** (power - 1))[..., None]


class Control:
    """Searches for the best `Sharpening` by coordinate descent on a grid.

    The squared error is quadratic in the two amounts, so PSNR is known without making a picture.
    """

    def __init__(self, dataset: Dataset, base: Entrant, judges: Judges, threads: int | None):
        self.dataset, self.base, self.judges, self.threads = dataset, base, judges, threads
        self.kept: list[tuple[str, Floats, Callable[[Floats], float]]] = []
        self.tuning = dataset.evenly_spaced(TUNING_BURSTS)
        self.products = np.array(list(map_in_order(self._study, dataset.names, threads)))
        self.kept.sort(key=lambda item: item[0])
        self.lpips = cache(self._lpips)

    def _study(self, name: str) -> Floats:
        """The mean products of the base's error, each mask and each grain with one another."""
        protocol = self.dataset.protocol
        burst, truth, display = self.dataset.read(name)
        if truth is None or display is None:
            raise PocketburstError(f"the control needs a truth and a camera; burst {name} has none")
        image = self.base.predict(burst, name, protocol.shift).astype(np.float32)
        noises = {size: _noise(image, name, size) for size in GRAIN_SIZES}
        if name in self.tuning:
            distance = self.judges.lpips_to("lpips", display.render(protocol.inner(truth)), True)
            self.kept.append((name, image, lambda x: distance(display.render(protocol.inner(x)))))
        parts = [image - truth, *(_mask(image, *mask) for mask in MASKS)]
        parts += [_grain(image, noises[size], power) for size, power in GRAINS]
        rows = np.stack([protocol.inner(part).ravel() for part in parts])
        return (rows @ rows.T).astype(float) / rows.shape[1]

    def _lpips(self, sharpening: Sharpening) -> float:
        def distance(item: Any) -> float:
            name, image, measure = item
            return measure(sharpening.apply(image, name))

        return fmean(map_in_order(distance, self.kept, self.threads))

    def _sharpening(self, place: tuple[int, ...], psnr: float) -> Sharpening | None:
        """The sharpening at a place in the search, if any with that shape reaches the PSNR."""
        share, grain_share, radius, size, gamma, power = map(tuple.__getitem__, AXES, place)
        rows = [0, 1 + MASKS.index((radius, gamma)), 1 + len(MASKS) + GRAINS.index((size, power))]
        products = self.products[:, rows][:, :, rows]

        def reach(start: Floats, direction: Floats) -> float | None:
            """How far the weights can go from `start` and still hold the PSNR."""
            distances = np.append(0, np.geomspace(1e-4, 30, 3000))
            weights = start + distances[:, None] * direction
            errors = ((weights @ products) * weights).sum(-1) + self.dataset.protocol.floor
            held = distances[-10 * np.log10(errors.clip(1e-20)).mean(0) >= psnr]
            return float(held[-1]) if len(held) else None

        error, mask, grain = np.eye(3)
        if (most := reach(error, mask)) is None:
            return None
        if (most_grain := reach(error + share * most * mask, grain)) is None:
            return None
        return Sharpening(radius, gamma, share * most, size, power, grain_share * most_grain)

    def search(self, psnr: float) -> Sharpening:
        """The sharpening with the lowest display LPIPS among those that keep a PSNR."""

        def cost(place: tuple[int, ...]) -> float:
            is_inside = all(0 <= i < len(axis) for i, axis in zip(place, AXES, strict=True))
            sharpening = self._sharpening(place, psnr) if is_inside else None
            return self.lpips(sharpening) if sharpening else np.inf

        best: tuple[int, ...] = START
        while True:
            before = best
            for move in (*MOVES, *-MOVES):
                while cost(trial := tuple(best + move)) < cost(best):
                    best = trial
            if best == before:
                # Above the base's own PSNR, the closest that the control can come is the base.
                return self._sharpening(best, psnr) or Sharpening(1, 1, 0, 0, 1, 0)

    def entrant(self, psnr: float) -> Entrant:
        sharpening = self.search(psnr)

        def predict(burst: Burst, name: str, shift: float) -> Floats:
            return sharpening.apply(self.base.predict(burst, name, shift), name)

        labels = {
            "model": "control",
            "label": f"unsharp mask + grain at {psnr:.2f} dB",
            "format": "control",
            "precision": self.base.labels["precision"],
            "steps": 0,
            "timed": False,
            "control": {"base": self.base.labels["model"], "psnr": psnr, **sharpening._asdict()},
        }
        return Entrant(predict, labels)
