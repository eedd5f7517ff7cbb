"""Small pieces that several stages use."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import halide as hl
import numpy as np
from numpy.typing import ArrayLike

from pocketburst_kernels.kernel import Expr, Func, Image

LANES = 16  # One row of a block. It is one register with AVX-512, two with AVX2, four with NEON.
GUARD = hl.TailStrategy.GuardWithIf
STACK = hl.MemoryType.Stack

x, y, c, f, k, i, j, xi, yi, bx, by = (
    hl.Var(name) for name in ("x", "y", "c", "f", "k", "i", "j", "xi", "yi", "bx", "by")
)


def table(values: ArrayLike) -> hl.Buffer:
    """A float32 constant, indexed by NumPy's axes in reverse."""
    array = np.array(values, np.float32, order="C")
    return hl.Buffer(array).copy()  # A buffer does not keep its array alive.


def total(terms: Sequence[Expr]) -> Expr:
    return reduce(add, terms)


def square(value: Expr) -> Expr:
    return value * value


def over(*extents: Expr) -> hl.RDom:
    """A reduction from 0 along each axis."""
    return hl.RDom([hl.Range(0, extent) for extent in extents])


def index(value: Expr, low: Expr, high: Expr) -> Expr:
    """A float as an integer within bounds, even if it is infinite or not a number."""
    return hl.clamp(hl.i32(hl.clamp(value, -(2.0**30), 2.0**30)), low, high)


def mirror(position: Expr, size: Expr) -> Expr:
    """Reflects into [0, size) about the end pixels, which keeps each pixel's Bayer colour.

    A position that one reflection does not bring back takes the first pixel of its colour.
    """
    distance = hl.max(position, -position)
    reflected = hl.min(distance, 2 * size - 2 - distance)
    return hl.clamp(hl.max(reflected, reflected & 1), 0, size - 1)


def by_site(value: Callable[[Expr, Expr], Expr], column: Expr, row: Expr) -> Expr:
    """A function of a pixel's parities, from a table that a block's row loads as one vector.

    Halide would split a vector that depends on `x % 2` into halves, and interleave them again.
    """
    sites = Func("sites")
    sites[i, j] = value(i % 2, j)
    sites.compute_root().bound(i, 0, LANES).bound(j, 0, 2)
    return sites[column % LANES, row % 2]


def from_zero(image: Image, *extents: Expr | None) -> None:
    """Requires the first dimensions to start at 0, and to have those extents that are given."""
    for axis, extent in enumerate(extents):
        image.dim(axis).set_min(0)
        if extent is not None:
            image.dim(axis).set_extent(extent)


def whole_multiples(image: Image, step: int) -> tuple[list[Expr], list[Expr]]:
    """Requires the first two dimensions to start and end on multiples of a step.

    Returns their starts and their extents, in steps.
    """
    starts = [image.dim(axis).min() // step for axis in range(2)]
    extents = [image.dim(axis).extent() // step for axis in range(2)]
    for axis in range(2):
        image.dim(axis).set_bounds(starts[axis] * step, extents[axis] * step)
    return starts, extents


def bilinear(at: Callable[[Expr, Expr], Expr], place: Sequence[Expr], size: Sequence[Expr]) -> Expr:
    """A plane of some width and height, between its pixels; past its edges, the nearest."""
    (left, right, across), (top, bottom, down) = map(neighbours, place, size)
    upper, lower = (hl.lerp(at(left, row), at(right, row), across) for row in (top, bottom))
    return hl.lerp(upper, lower, down)


def neighbours(place: Expr, size: Expr) -> tuple[Expr, Expr, Expr]:
    """The two indices around a place on a line, and the weight of the second."""
    first = index(place, 0, size - 1)
    return first, hl.min(first + 1, size - 1), hl.clamp(place - first, 0.0, 1.0)


def along_rows(terms: list[Expr], width: Expr, is_wanted: Expr | None = None) -> Func:
    """(y, colour, frame) the sums of some expressions of x, y, colour and frame.

    A sum is skipped, and stays next to 0, unless it `is_wanted`.
    """
    pixels, sums, r = Func("pixels"), Func("row_sums"), over(width)
    if is_wanted is not None:
        r.where(is_wanted)
    pixels[x, y, c, f] = tuple(terms)
    sums[y, c, f] = (1e-9,) * len(terms)
    sums[y, c, f] = tuple(sums[y, c, f][n] + pixels[r.x, y, c, f][n] for n in range(len(terms)))
    sums.compute_root().update().atomic().vectorize(r.x, 8, GUARD)
    return sums


def eliminate(system: Func, size: Expr, *outer: hl.Var) -> None:
    """Adds Gauss-Jordan elimination to a positive definite (column, row, *outer) system.

    Unknown n is then the right-hand side, which is column `size`, over the diagonal.
    """
    step = over(size + 1, size, size)
    step.where((step.y != step.z) & (step.x > step.z))
    pivot, own = (system[step.z, row, *outer] for row in (step.z, step.y))
    system[step.x, step.y, *outer] -= own / pivot * system[step.x, step.z, *outer]


class Histogram:
    """Quantiles without sorting. Within a bin, values are taken to be spread evenly.

    Attributes:
        counts: (bin, *outer).
        count: (*outer) of all the values.
    """

    def __init__(
        self,
        value: Expr,
        counted: Expr,
        outer: Sequence[hl.Var],
        low: float,
        high: float,
        bins: int,
    ) -> None:
        """`value` and its weight, `counted`, depend on one reduction and on `outer`."""
        self.low, self.width, self.bins, self.outer = low, (high - low) / bins, bins, outer
        self.counts, self.below, self.count = Func("counts"), Func("below"), Func("count")
        self.counts[i, *outer] = 0.0
        self.counts[index((value - low) / self.width, 0, bins - 1), *outer] += hl.f32(counted)
        r = over(bins)
        self.below[i, *outer] = 0.0
        self.below[r.x + 1, *outer] = self.below[r.x, *outer] + self.counts[r.x, *outer]
        self.count[*outer] = self.below[bins, *outer]

        self.counts.compute_root().vectorize(i, 8, GUARD).update().unscheduled()
        self.below.compute_root().vectorize(i, 8, GUARD).update().unscheduled()

    def centre(self, number: Expr) -> Expr:
        return self.low + (hl.f32(number) + 0.5) * self.width

    def sum(self, terms: Func) -> Func:
        """(bin, *outer) -> (*outer)."""
        lanes, result = Func("lanes"), Func("over_bins")
        r, lane = over(self.bins // 8), over(8)
        lanes[i, *self.outer] = 0.0
        lanes[i, *self.outer] += terms[8 * r.x + i, *self.outer]
        result[*self.outer] = hl.sum(lanes[lane.x, *self.outer])

        lanes.compute_root().bound(i, 0, 8).vectorize(i).update().vectorize(i)
        return result.compute_root()

    def quantile(self, share: float) -> Expr:
        passed, here = Func("passed"), (i, *self.outer)
        left = share * self.count[*self.outer] - self.below[here]
        passed[here] = hl.clamp(left / hl.max(self.counts[here], 1e-3), 0.0, 1.0)
        return self.low + self.sum(passed)[*self.outer] * self.width
