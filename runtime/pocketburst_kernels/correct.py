"""One step of back-projection, which moves the network's picture toward the samples.

The merge's features are weighted means, which blur where each sample lies. So the picture still
misses the samples by more than their noise. Here it is read at each sample's own position, and what
it misses is spread back over the pixels around that position. docs/method.md has the equations.

A block's samples share their offsets. So the picture is transposed to *planes*, indexed by (cell x,
column in the cell, row of pixels, colour, strip). A row of a block then reads and writes whole
vectors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import halide as hl

from pocketburst.kernels.layout import BLOCK_CELLS, MAP_CONTRAST, MAP_LOWPASS, SAMPLE_UNIT
from pocketburst_kernels.common import (
    GUARD,
    LANES,
    STACK,
    bx,
    by,
    c,
    f,
    from_zero,
    i,
    index,
    j,
    k,
    over,
    square,
    total,
    x,
    xi,
    y,
    yi,
)
from pocketburst_kernels.develop import enlarged
from pocketburst_kernels.gather import offsets
from pocketburst_kernels.kernel import (
    F32,
    U8,
    Bytes4,
    Expr,
    Float,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Words3,
    kernel,
)
from pocketburst_kernels.ports import from_port, to_port
from pocketburst_kernels.reject import PixelTrust, root_variance

STRIP = 16  # Rows of cells that go through all stages together.
MAX_MISS = 1.0  # In contrasts. A sample that is further off shows something else.
MODEL_VARIANCE = 0.002  # What the lens and the motion add to a sample's noise, in contrasts.
NOISE_CONTRAST = 1.3  # The squared contrast, in noise variances, that noise alone makes.
MIN_CURVATURE = 0.6  # A cell with much less weighted, squared curvature tells nothing of the lens.
ROUND_UP = hl.TailStrategy.RoundUp
strip = hl.Var("strip")


class Step(NamedTuple):
    """The step has a part that the colours share, and one of each colour's own.

    Attributes:
        shared, own: Their lengths.
        shared_prior, own_prior: The weight that the network's picture has against the samples.
        aperture: Whether the pixels are so small that a sample covers several.
        spread: The outer taps of the blur that keeps the step from making dots.
    """

    shared: float
    own: float
    shared_prior: float
    own_prior: float
    aperture: bool
    spread: float


# By the pixels across a cell. They are fitted on bursts simulated from training photos.
STEPS = {4: Step(0.95, 0.6, 10.0, 19.0, False, 0.125), 8: Step(0.8, 0.68, 4.4, 4.6, True, 0.25)}


def _transpose(source: Func, along: hl.Var, across: hl.Var, at: hl.LoopLevel) -> None:
    """Loads 8 vectors along one axis into registers, for a reader of vectors across it."""
    source.in_().compute_at(at).store_in(hl.MemoryType.Register).vectorize(along).unroll(across)


def _blurred(planes: Func, zoom: int, at: hl.LoopLevel, outer: float = 0.25) -> Func:
    """By three taps each way."""
    tall, both = Func("blurred_down"), Func("blurred")
    above, own, below = (planes[x, i, j + n, c, k] for n in (-1, 0, 1))
    tall[x, i, j, c, k] = outer * (above + below) + (1 - 2 * outer) * own
    left, own, right = (tall[x + (i + n) // zoom, (i + n) % zoom, j, c, k] for n in (-1, 0, 1))
    both[x, i, j, c, k] = outer * (left + right) + (1 - 2 * outer) * own

    for stage in (both.compute_at(at), tall.compute_at(both, j).hoist_storage_root()):
        stage.bound(i, 0, zoom).reorder(i, x).unroll(i).vectorize(x, 8, ROUND_UP)
    return both


class Strips:
    """The cells of the output, in strips of rows. Each strip counts its rows from 0."""

    def __init__(self, result: Func, zoom: int) -> None:
        output, self.zoom = result.output_buffer(), zoom
        (self.left, self.right), (self.top, self.bottom) = (
            (output.dim(axis).min(), output.dim(axis).max()) for axis in (2, 3)
        )
        self.level = hl.LoopLevel(result, strip)

    def row(self, within: Expr) -> Expr:
        """The window's row of cells, or the nearest that the output has."""
        return hl.clamp(self.top + STRIP * strip + within, self.top, self.bottom)


def _picture(detail: Func, maps: Image, strips: Strips) -> Func:
    """(pixel, colour, cell x, cell y) detail -> planes of light, with the pedestal."""
    light, cells, planes, zoom = Func("light"), Func("cells"), Func("planes"), strips.zoom
    tall, lowpass, contrast = enlarged(maps, zoom)
    roots = [lowpass[n] + contrast[n] * detail[i, n, x, y] for n in range(3)]
    light[i, c, x, y] = hl.mux(c, [square(root) for root in roots])
    cells[i, x, j, c, strip] = light[i, c, hl.clamp(x, strips.left, strips.right), strips.row(j)]
    planes[x, i, j, c, strip] = cells[j % zoom * zoom + i, x, j // zoom, c, strip]

    planes.compute_at(strips.level).hoist_storage_root()
    planes.bound(i, 0, zoom).bound(c, 0, 3).align_bounds(j, zoom)
    planes.split(x, x, xi, 8, ROUND_UP).split(j, j, k, zoom, ROUND_UP).split(k, k, yi, 8 // zoom)
    planes.reorder(xi, i, yi, k, c, x, j).vectorize(xi).unroll(i).unroll(yi).unroll(k)
    _transpose(cells, i, x, hl.LoopLevel(planes, k))
    light.bound(c, 0, 3).reorder(c, i, x).unroll(c)
    tall.bound(k, 0, 4).bound(c, 0, 2).unroll(k).unroll(c)
    for stage in (light, tall):
        stage.compute_at(planes, x).hoist_storage_root().vectorize(i, LANES)
    return _blurred(planes, zoom, strips.level) if STEPS[zoom].aperture else planes


class Taps:
    """The four pixels around each sample, and their bilinear weights."""

    def __init__(self, placement: Image, strips: Strips) -> None:
        self.strips, self.spots, zoom = strips, Func("spots"), strips.zoom
        self.limits = -zoom // 2, zoom - 2
        # Where the first site of each cell looks, in pixels from the cell's first.
        places = [zoom * offset + (zoom / 4 - 0.5) for offset in offsets(placement, bx, by, f)]
        wholes = [index(hl.floor(place), *self.limits) for place in places]
        self.spots[bx, by, f] = *wholes, *(hl.clamp(places[n] - wholes[n], 0, 1) for n in range(2))
        self.spots.compute_root().vectorize(bx, 4, GUARD)

    def __call__(
        self, lane: Expr, site: Expr, block: Expr, frame: Expr, row: Expr
    ) -> list[tuple[tuple[Expr, ...], Expr]]:
        """Indices into planes and weights, for a site of a cell in a strip's row of a block."""
        zoom, spot = self.strips.zoom, self.spots[block, self.strips.row(row) // BLOCK_CELLS, frame]
        left, top = (
            hl.unsafe_promise_clamped(spot[n], *self.limits) + zoom // 2 * parity
            for n, parity in enumerate((site % 2, site // 2))
        )
        cell, colour = BLOCK_CELLS * block + lane, site % 2 + site // 2
        return [
            (
                (cell + column // zoom, column % zoom, zoom * row + line, colour, strip),
                down * across,
            )
            for line, down in ((top, 1 - spot[3]), (top + 1, spot[3]))
            for column, across in ((left, 1 - spot[2]), (left + 1, spot[2]))
        ]


def _spread_misses(picture: Func, window: Sequence[Image], strips: Strips) -> Func:
    """Planes of two sums over the samples: of their weighted misses, and of their weights.

    A miss is in units of the contrast, and its weight is an inverse variance in those units.
    """
    samples, placement, trust, maps, weights, noise = window
    scales, observed, misses, sums = map(Func, ("scales", "observed", "misses", "sums"))
    trusted, taps = PixelTrust(trust), Taps(placement, strips)
    lowpass, contrast = (maps[x, y, field] * SAMPLE_UNIT for field in (MAP_LOWPASS, MAP_CONTRAST))
    ratio = hl.max(square(contrast) / root_variance(noise, lowpass, x, y) - NOISE_CONTRAST, 0.0)
    scales[x, y] = 1 / contrast, ratio / (1 + MODEL_VARIANCE * ratio)
    # Squaring keeps a ghost out of the pixels that no trusted sample reaches.
    confidence = square(trusted(hl.f32(samples[x, y, f]), x, y, f))
    observed[x, y, f] = weights[f] * confidence * scales[x, y][1]

    pixel = 2 * (BLOCK_CELLS * bx + i) + k % 2, 2 * strips.row(j) + k // 2
    predicted = hl.sqrt(total([picture[*at] * share for at, share in taps(i, k, bx, f, j)]))
    miss = (hl.f32(samples[*pixel, f]) - predicted * SAMPLE_UNIT) * scales[*pixel][0]
    weight = observed[*pixel, f]
    misses[i, k, bx, f, j, strip] = weight * hl.clamp(miss, -MAX_MISS, MAX_MISS), weight

    first, last = strips.left // BLOCK_CELLS, strips.right // BLOCK_CELLS
    spans = (0, BLOCK_CELLS), (0, 4), (first, last + 1 - first), (0, weights.dim(0).extent())
    r = hl.RDom([hl.Range(*span) for span in (*spans, (-1, STRIP + 2))])
    lane, site, block, frame, row = sample = [r[n] for n in range(5)]
    around = taps(*sample)
    targets = [hl.scatter([at[axis] for at, _ in around]) for axis in range(3)]
    sums[x, i, j, c, strip] = 0.0, 0.0
    sums[*targets, *around[0][0][3:]] = tuple(
        hl.gather([sums[*at][n] + share * misses[*sample, strip][n] for at, share in around])
        for n in range(2)
    )

    sums.compute_at(strips.level).hoist_storage_root().align_storage(x, 8).vectorize(x, 8, ROUND_UP)
    sums.update().allow_race_conditions().vectorize(lane).unroll(site)  # Each lane has its cell.
    misses.compute_at(sums, block).bound(i, 0, BLOCK_CELLS).vectorize(i).unroll(k)
    observed.compute_at(sums, block).vectorize(x, LANES).unroll(y)
    scales.compute_at(sums, row).hoist_storage_root().vectorize(x, LANES)
    trusted.compute_at(hl.LoopLevel(sums, frame)).reorder(i, y, bx, f).unroll(y)
    trusted.rows.hoist_storage_root()
    return sums


def _steps(sums: Func, picture: Func, maps: Image, strips: Strips, result: Func) -> Func:
    """(pixel, cell x, colour, cell y) the correction, in units of the contrast.

    The network has undone part of the lens's blur, which the samples still have. That makes a miss
    in proportion to the picture's curvature, so each cell's best fit of the two is taken away.
    """
    zoom, row, at_row = strips.zoom, k - strips.top, hl.LoopLevel(result, y)
    step = STEPS[zoom]
    inverse, bends, fit, lens = map(Func, ("inverse_contrast", "bends", "fit", "lens"))
    light, pull, mass, steps, turned = map(Func, ("lit", "pull", "mass", "steps", "turned"))
    at = x, i, row % STRIP * zoom + j, c, row // STRIP
    light[x, i, j, c, k] = picture[*at]
    pull[x, i, j, c, k], mass[x, i, j, c, k] = sums[*at][0], sums[*at][1]
    pull, mass = (_blurred(each, zoom, at_row, step.spread) for each in (pull, mass))
    softer = _blurred(light, zoom, at_row)

    cell = 2 * hl.clamp(x, strips.left, strips.right)
    inverse[x, c, y] = 1 / maps[cell + (c + 1) // 2, 2 * y + c // 2, MAP_CONTRAST]
    here = x, i, j, c, y
    bends[here] = (softer[here] - light[here]) / hl.sqrt(light[here] + 1e-12) * inverse[x, c, y]
    r = over(zoom, zoom, 3)
    each = x, r.x, r.y, r.z, y
    fit[x, y] = 0.0, MIN_CURVATURE
    fit[x, y] = (
        fit[x, y][0] + pull[each] * bends[each],
        fit[x, y][1] + mass[each] * square(bends[each]),
    )
    lens[x, y] = fit[x, y][0] / fit[x, y][1]

    colours = [(x, i % zoom, i // zoom, n, y) for n in range(3)]
    masses = [mass[own] for own in colours]
    pulls = [pull[own] - lens[x, y] * mass[own] * bends[own] for own in colours]
    shared = step.shared * total(pulls) / (total(masses) + step.shared_prior)
    own = [step.own * pulls[n] / (masses[n] + step.own_prior) for n in range(3)]
    steps[x, i, c, y] = shared + hl.mux(c, own)
    turned[i, x, c, y] = steps[x, i, c, y]

    for stage in (pull, mass, softer):
        stage.hoist_storage_root()
    for stage in (inverse, bends, lens, steps, turned):
        stage.compute_at(result, x).store_in(STACK).bound_extent(x, 8)
    for stage in (inverse, bends, fit, lens, steps):
        stage.vectorize(x, 8)
    bends.bound(i, 0, zoom).unroll(i)
    fit.compute_at(lens, y).update().vectorize(x, 8).unroll(r.x)
    steps.bound(c, 0, 3).reorder(c, i, x).unroll(c).unroll(i, zoom)
    turned.split(i, k, i, 8).reorder(i, x, k, c).vectorize(i).unroll(x)
    _transpose(steps, x, i, hl.LoopLevel(turned, k))
    return turned


def _register(name: str, tensor: object, kind: hl.Type, zoom: int) -> None:
    def correct(
        detail: Image,
        detail_port: Floats1,
        change: Image,
        change_port: Floats1,
        strength: Float,
        samples: Words3,
        placement: Floats4,
        trust: Floats4,
        maps: Floats3,
        weights: Floats1,
        noise: Floats2,
        port: Floats1,
    ) -> Func:
        """(pixel, colour, cell x, cell y) the change times `strength`, plus the correction.

        The cells are those of `detail` and `change`, and the outermost ones lack their neighbours.
        """
        result, whole = Func(kind, 4, "corrected"), Func("whole_detail")
        strips, changed = (
            Strips(result, zoom),
            strength * from_port(change_port, change[i, c, x, y]),
        )
        whole[i, c, x, y] = from_port(detail_port, detail[i, c, x, y]) + changed
        window = samples, placement, trust, maps, weights, noise
        picture = _picture(whole, maps, strips)
        steps = _steps(_spread_misses(picture, window, strips), picture, maps, strips, result)
        result[i, c, x, y] = to_port(kind, port, changed + steps[i, x, c, y])

        from_zero(result.output_buffer(), zoom * zoom, 3)
        result.split(y, strip, y, STRIP, GUARD).split(x, x, xi, 8, GUARD)
        result.vectorize(i, LANES).unroll(c).never_partition_all()
        return result

    correct.__name__ = name
    correct.__annotations__ |= {"detail": tensor, "change": tensor}
    kernel(hot=tensor is Bytes4)(correct)


for scale in (2, 4):
    _register(f"correct_x{scale}_u8", Bytes4, U8, 2 * scale)
    _register(f"correct_x{scale}_f32", Floats4, F32, 2 * scale)
