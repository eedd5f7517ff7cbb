"""Distances between two sets of feature vectors, each (N, D)."""

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats

ROWS_AT_ONCE = 256


def fid(ours: Floats, theirs: Floats) -> float:
    """The Fréchet distance between Gaussians fitted to the sets (Heusel et al. 2017)."""
    means = [part.mean(0, dtype=float) for part in (ours, theirs)]
    # Each covariance is R'R, so the root of their product has the trace of a nuclear norm. That
    # stays exact with fewer samples than dimensions, where a matrix square root does not.
    a, b = (
        np.linalg.qr(part - mean, "r") / (len(part) - 1) ** 0.5
        for part, mean in zip((ours, theirs), means, strict=True)
    )
    trace_term = np.sum(a * a) + np.sum(b * b) - 2 * np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(np.sum((means[0] - means[1]) ** 2) + trace_term))


def kid_terms(ours: Floats, theirs: Floats, scenes: NDArray[np.integer]) -> tuple[Floats, Floats]:
    """KID (Bińkowski et al. 2018) for paired sets, as (S, S) sums and counts by pairs of scenes.

    KID is the total of the sums over that of the counts. The usual estimator takes the sets to be
    independent, and comes out too low, even negative, when row i of each shows the same content.
    So pairs from one scene are left out.

    Args:
        scenes: (N,) the scene of each row, from 0 to S - 1.
    """
    ours, theirs = ours.astype(float), theirs.astype(float)
    member = np.eye(scenes.max() + 1)[scenes]

    def kernel(a: Floats, b: Floats) -> Floats:
        return (a @ b.T / a.shape[1] + 1) ** 3

    sums = np.zeros((member.shape[1],) * 2)
    for start in range(0, len(ours), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        terms = kernel(ours[rows], ours) + kernel(theirs[rows], theirs)
        sums += member[rows].T @ (terms - 2 * kernel(ours[rows], theirs)) @ member
    apart = 1 - np.eye(len(sums))
    return sums * apart, np.outer(member.sum(0), member.sum(0)) * apart
