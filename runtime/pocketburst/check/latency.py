"""Time as a ratio to a fixed workload that runs just before and after, and so shares the noise."""

import math
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import NamedTuple

import numpy as np

Clock = Callable[[], float]

# The wall clock also sees waiting. CPU time misses that, and is steadier on a busy machine.
CLOCKS: dict[str, Clock] = {"latency": time.perf_counter, "cpu_time": time.process_time}
MIN_ROUNDS, MAX_ROUNDS = 9, 45
CONFIDENCE = 0.99


class Ratio(NamedTuple):
    """A median with its confidence interval.

    Attributes:
        stretch: How many times longer the reference took by this clock than by the quickest.
    """

    median: float
    low: float
    high: float
    stretch: float = 1.0


class Reference:
    """Vector arithmetic, memory traffic and interpreted code, as the pipeline has them.

    It uses neither pocketburst nor a runtime, whose slowdowns would cancel. Stored ratios depend
    on it, so a change here needs a new version of the baseline file.
    """

    def __init__(self) -> None:
        self.matrices = np.full((2, 256, 48, 48), 0.5, np.float32)  # Too small for BLAS's threads.
        self.vectors = np.full((2, 2**23), 0.5, np.float32)

    def __call__(self) -> None:
        for _ in range(100):
            np.matmul(self.matrices[0], self.matrices[0], out=self.matrices[1])
        # Other programs mostly cost the pipeline its caches, so these have to lose theirs too.
        for length, repeats in ((2**21, 256), (2**23, 32)):
            source, target = self.vectors[:, :length]
            for _ in range(repeats):
                np.multiply(source, 0.5, out=target)
        sum(i & 3 for i in range(300_000))


def median_interval(values: list[float]) -> tuple[float, float, float]:
    """By order statistics, which assume nothing of the noise's shape."""
    count, ordered = len(values), sorted(values)
    outside, chance = 0, 1 / 2**count
    while (chance := chance + math.comb(count, outside + 1) / 2**count) <= (1 - CONFIDENCE) / 2:
        outside += 1
    return median(ordered), ordered[outside], ordered[-1 - outside]


def measure_ratios(
    work: Callable[[], object],
    settled: Callable[[str, Ratio], bool],
    reference: Callable[[], object] | None = None,
    clocks: Mapping[str, Clock] = CLOCKS,
) -> dict[str, Ratio]:
    """Alternates the two until the ratio by each clock is `settled`, or for MAX_ROUNDS."""

    def seconds(task: Callable[[], object]) -> np.ndarray:
        start = np.array([clock() for clock in clocks.values()])
        task()
        return np.array([clock() for clock in clocks.values()]) - start

    reference = reference or Reference()
    work()  # Loads the graphs and fills the caches.
    reference()
    references, rounds = [seconds(reference)], []
    while True:
        during = seconds(work)
        references.append(seconds(reference))
        rounds.append(2 * during / (references[-2] + references[-1]))
        if len(rounds) >= MIN_ROUNDS:
            usual = np.median(references, 0)
            columns = zip(clocks, np.transpose(rounds).tolist(), usual / usual.min(), strict=True)
            ratios = {key: Ratio(*median_interval(values), by) for key, values, by in columns}
            if len(rounds) == MAX_ROUNDS or all(settled(*item) for item in ratios.items()):
                return ratios
