"""One camera as a few of its RAW files show it, so that training can simulate that camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.files.find import AnyPath
from pocketburst.files.versioned import number, read_versioned, text, write_json
from pocketburst.simulate.camera import log_uniform

KIND, VERSION = "pocketburst-sensor", 1
MAX_BLUR = 1.5  # Sensor pixels.


class Shot(NamedTuple):
    """What one file shows, or with a leading axis of N on each field, what N bursts are given.

    Attributes:
        shot, read: The noise's variance is shot * x + read for green light x in [0, 1].
        levels: Counts from black to white.
        floor: The light that a count of zero stands for: 0 or less.
        neutral: (3,) camera RGB of a grey object.
        camera_to_srgb: (3, 3) white-balanced camera RGB to linear sRGB.
    """

    shot: Any
    read: Any
    levels: Any
    floor: Any
    neutral: Floats
    camera_to_srgb: Floats


@dataclass(frozen=True)
class Sensor:
    """
    Attributes:
        blur: The least and the most standard deviation of the lens's blur in sensor pixels.
    """

    camera: str
    shots: Sequence[Shot]
    blur: tuple[float, float] | None = None

    def draw(self, rng: np.random.Generator, count: int) -> Shot:
        """Noise from anywhere between two shots, colours from a third, and a margin on both."""
        table = Shot(*map(np.array, zip(*self.shots, strict=True)))
        first, second, third = rng.integers(len(self.shots), size=(3, count))
        share, margin = rng.random(count), log_uniform(rng, 0.7, 1.4, count)
        shot, read = (level[first] ** share * level[second] ** (1 - share) for level in table[:2])
        return Shot(
            shot * margin,
            read * margin**2,
            table.levels[first],
            table.floor[first],
            table.neutral[third] * log_uniform(rng, 0.85, 1.18, (count, 3)),
            table.camera_to_srgb[third],
        )

    def pick(self, rng: np.random.Generator) -> tuple[Shot, float]:
        """One of the shots as it was measured, and a blur from the range."""
        return self.shots[int(rng.integers(len(self.shots)))], rng.uniform(*self.blur or (0, 0))


def _shot(fields: dict[str, Any]) -> Shot:
    shot, read, levels = (number(fields[name], name, 0) for name in Shot._fields[:3])
    floor = number(fields["floor"], "floor", -1)
    neutral = np.array(fields["neutral"], float).reshape(3)
    matrix = np.array(fields["camera_to_srgb"], float).reshape(3, 3)
    if not (0 < shot <= 1 and read <= 1 and 1 <= levels <= 2**17 and floor <= 0):
        raise ValueError("shot and read must be in (0, 1], levels 1 to 2^17, and floor 0 or less")
    bounded = np.all((neutral > 0.01) & (neutral < 100)) and np.abs(matrix).max() < 100
    if not (bounded and np.linalg.cond(matrix) < 100):
        raise ValueError("neutral must be from 0.01 to 100, and camera_to_srgb invertible")
    return Shot(shot, read, levels, floor, neutral, matrix)


def _sensor(fields: dict[str, Any]) -> Sensor:
    if not (shots := [_shot(shot) for shot in fields["shots"]]):
        raise ValueError("it has no shots")
    blur = None
    if fields["blur"] is not None:
        low, high = (number(value, "blur") for value in fields["blur"])
        if not 0 < low <= high <= MAX_BLUR:
            raise ValueError(f"blur must be a range within 0 to {MAX_BLUR}")
        blur = low, high
    return Sensor(text(fields["camera"], "camera"), shots, blur)


def read_sensor(path: AnyPath) -> Sensor:
    return read_versioned(path, KIND, VERSION, _sensor)


def write_sensor(path: AnyPath, sensor: Sensor) -> None:
    shots = [
        {name: np.asarray(value).tolist() for name, value in shot._asdict().items()}
        for shot in sensor.shots
    ]
    fields = {"camera": sensor.camera, "blur": sensor.blur, "shots": shots}
    write_json(path, {"kind": KIND, "version": VERSION, **fields})
