"""Means over a data set, with 95% confidence intervals."""

from typing import Any, NamedTuple

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.evaluate.perceptual.distances import kid_terms

RESAMPLES = 2000
MIN_SCENES = 5  # With fewer, the bootstrap gives no useful interval.


class Estimate(NamedTuple):
    """A figure, and its value in each bootstrap sample."""

    value: float
    resampled: Floats

    def interval(self) -> list[float] | None:
        finite = self.resampled[np.isfinite(self.resampled)]
        return np.percentile(finite, [2.5, 97.5]).tolist() if len(finite) else None

    def minus(self, other: "Estimate") -> dict[str, Any]:
        """Both were resampled alike, so the interval is that of a paired difference."""
        gap = Estimate(self.value - other.value, self.resampled - other.resampled)
        return {"difference": gap.value, "interval": gap.interval()}


class Bootstrap:
    """A bootstrap over whole scenes, since crops of one scene are not independent."""

    def __init__(self, scenes: list[str]) -> None:
        """`scenes` names the scene of each burst."""
        self.scenes = np.unique(scenes, return_inverse=True)[1]
        self.count = count = int(self.scenes.max()) + 1
        size = RESAMPLES if count >= MIN_SCENES else 0
        self.draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, size)

    def mean(self, values: list[float | None]) -> Estimate | None:
        """The mean over the bursts that have a value."""
        known = np.array([value is not None for value in values])
        if not known.any():
            return None
        sums = np.bincount(self.scenes, [value or 0 for value in values])
        counts = np.bincount(self.scenes, known)
        with np.errstate(invalid="ignore"):
            return Estimate(sums.sum() / counts.sum(), self.draws @ sums / (self.draws @ counts))

    def kid(self, ours: Floats, theirs: Floats, samples: list[int]) -> Estimate | None:
        """`samples` says how many rows of the features each burst gave."""
        scenes = self.scenes.repeat(samples)
        sums, counts = kid_terms(ours, theirs, scenes)
        if not counts.any():
            return None
        draws = self.draws[:, : len(sums)]
        above, below = (np.sum(draws @ terms * draws, 1) for terms in (sums, counts))
        with np.errstate(invalid="ignore"):
            return Estimate(float(sums.sum() / counts.sum()), above / below)
