"""Quantiles of small arrays, for which numpy's own spend most of their time on setting up."""

import numpy as np

from pocketburst.burst.frame import Floats


def quantiles(values: Floats, *shares: float) -> list[Floats]:
    """As `np.quantile` along the last axis, for values without NaN."""
    ranked, last = np.sort(values), values.shape[-1] - 1
    found = []
    for share in shares:
        index, part = divmod(share * last, 1)
        low, high = ranked[..., int(index)], ranked[..., min(int(index) + 1, last)]
        found.append(low + (high - low) * part)
    return found


def median(values: Floats) -> Floats:
    return quantiles(values, 0.5)[0]
