"""Finds sensor pixels that read far too high or too low, and fills them from their neighbours.

One pass over two frames lists the *suspects*, and each is then measured in every frame. A pixel is
filled everywhere if it stands out in nearly all frames, and in the reference if it stands far out
there; the merge itself rejects a spike in any other single frame. A point of light is told from a
defect by its spill into the pixels around it.
"""

from collections.abc import Callable

import halide as hl

from pocketburst.kernels.layout import EVIDENCE_FIELDS
from pocketburst_kernels.common import GUARD, STACK, f, i, k, over, square, total, x, y
from pocketburst_kernels.kernel import (
    I32,
    U16,
    Expr,
    Floats1,
    Floats3,
    Func,
    Image,
    Int,
    Ints1,
    Words2,
    kernel,
)
from pocketburst_kernels.sensor import Calibration

# A suspect lies outside the middle six of its eight neighbours of the same colour by this many
# times their range, in the reference alone or in two frames,
RANGES_ALONE, HALF_RANGES_REPEATED = 3, 2
MIN_EXCESS = 0.01  # and by this share of the white level.
DEAD_SHARE = 0.25  # One with less than this share of its neighbours' light may be dead.
# A verdict needs this many standard deviations of a wider neighbourhood in one frame, and fewer in
# many: chance seldom puts a spike in the same place twice.
DEVIATIONS_ALONE, DEVIATIONS_REPEATED = 10.0, 2.5
# The share of the frames in which a suspect must stand out by one standard deviation.
STANDING_SHARE = 0.75
# The pixels that touch it move by less than this share of its own step. A lens spreads a real
# point of light further than that.
MAX_SPILL = 0.11
# Or it is one of a *cluster* of 2x2, beside which all four sides stay within some share of its
# step. The share is smaller, since a point of light spills least where four pixels meet. Such a
# point gives the two diagonals nearly equal products, unless it is strongly coloured. So the share
# grows between these bounds as the products' relative difference, the *skew*, does between its own.
CLUSTER_SPILLS, CLUSTER_SKEWS = (0.015, 0.055), (0.25, 0.45)
# A star that clips is skewed too, but its spill shows on a plain sky. So beyond the lower share,
# the sides must also stay within this many standard deviations of the neighbourhood.
CLUSTER_DEVIATIONS = 4
COMPARABLE = 8  # A cluster's pixels step by at least its largest step over this.
# A strongly coloured point spills less, since the pixels that touch it have other colours. So a
# bright pixel is also kept if it has a *glow*: a spill of at least this share, and of this many
# times the scatter of the pixels beyond. The frames' mean has less noise, and shows fainter ones.
MIN_GLOW, GLOW_DEVIATIONS = 0.02, 2.0
# A touching pixel that rises by this share may be hot too, which biases the spill upwards.
PAIR_SHARE, PAIR_DEVIATIONS = 0.25, 4.0
RUN = 32

RISE, DEVIATION, SPILL, LEVEL, EXPECTED, CLUSTER_RISE, SKEW, *_REST = range(EVIDENCE_FIELDS)
SIDES, (BRIGHTEST, *BEYOND) = _REST[:4], _REST[4:]
IN_CLUSTER = 1 << 16  # A verdict's flag, above its count.
MEAN_TO_DEVIATION = 1.25  # For normal noise, the standard deviation over the mean absolute one.
_TOUCHING = (-1, 0), (1, 0), (0, -1), (0, 1)
_AROUND = [(dx, dy) for dy in (-2, 0, 2) for dx in (-2, 0, 2) if dx or dy]
# Batcher's odd-even network for eight values.
_SORT_8 = "01 23 45 67 02 13 46 57 12 56 04 15 26 37 24 35 12 34 56"


def _sorted(values: list[Expr]) -> list[Expr]:
    for low, high in (map(int, pair) for pair in _SORT_8.split()):
        pair = values[low], values[high]
        values[low], values[high] = hl.min(*pair), hl.max(*pair)
    return values


def _median(patch: Func, step: Expr) -> Expr:
    """Of the eight neighbours of a patch's pixel (x, y) that have its colour."""
    ranked = _sorted([patch[x + step * dx, y + step * dy, i] for dx, dy in _AROUND])
    return (ranked[3] + ranked[4]) / 2


def _beside(position: Expr, step: Expr, size: Expr) -> Expr:
    """A step from a pixel, or the opposite step where that would leave the frame."""
    ahead = position + step
    return hl.clamp(hl.select((ahead < 0) | (ahead >= size), position - step, ahead), 0, size - 1)


@kernel(hot=True)
def find_suspects(reference: Words2, other: Words2, calibration: Floats1, has_other: Int) -> Func:
    """(1 + room) int32: how many suspects there are, then each one's y * width + x."""
    sensor, width, height = Calibration(calibration), reference.width(), reference.height()
    excess, black = hl.u16_sat(MIN_EXCESS * sensor.span + 1), hl.u16_sat(sensor.mean_black)

    def tests(mosaic: hl.ImageParam, columns: dict[int, Expr]) -> tuple[Expr, Expr]:
        ranked = _sorted([mosaic[columns[dx], _beside(y, dy, height)] for dx, dy in _AROUND])
        own, low, high = mosaic[columns[0], y], ranked[1], ranked[6]
        outside = hl.saturating_sub(own, high) | hl.saturating_sub(low, own)
        outside, gap = hl.saturating_sub(outside, excess), high - low
        is_dark = hl.saturating_sub(own, black) < hl.saturating_sub(low, black) // int(
            1 / DEAD_SHARE
        )
        is_loose = (outside > hl.saturating_add(gap, gap // HALF_RANGES_REPEATED)) | (
            is_dark & (outside > gap // 4)
        )
        return outside // RANGES_ALONE > gap, is_loose

    def is_suspect(columns: dict[int, Expr]) -> Expr:
        (is_strong, is_loose), (_, is_repeated) = tests(reference, columns), tests(other, columns)
        return hl.u8(is_strong | (is_loose & is_repeated & (has_other != 0)))

    runs, flags = (width + RUN - 1) // RUN, Func("flags")
    inner, ends = hl.RDom([hl.Range(2, width - 4)]), over(4)
    flags[x, y] = hl.u8(0)
    flags[inner.x, y] = is_suspect({dx: inner.x + dx for dx in (-2, 0, 2)})
    end = hl.clamp(hl.select(ends.x < 2, ends.x, width - 4 + ends.x), 0, width - 1)
    flags[end, y] = is_suspect({dx: _beside(end, dx, width) for dx in (-2, 0, 2)})
    marked, lane = Func("marked"), over(RUN)
    marked[x, y] = hl.u8(0)
    marked[x, y] = hl.max(marked[x, y], flags[RUN * x + lane.x, y])

    suspects, r = Func(I32, 1, "suspects"), over(RUN, runs, height)
    room = suspects.output_buffer().dim(0).extent() - 1
    r.where(marked[r.y, r.z] != 0)
    r.where(flags[RUN * r.y + r.x, r.z] != 0)
    suspects[i] = hl.undef(I32)
    suspects[0] = 0
    count = hl.clamp(suspects[0] + 1, 0, room)
    suspects[hl.scatter([count, 0])] = hl.gather([r.z * width + RUN * r.y + r.x, count])

    suspects.output_buffer().dim(0).set_min(0)
    flags.compute_at(suspects, r.z).vectorize(x, RUN).update(0).vectorize(inner.x, RUN, GUARD)
    flags.update(1).unscheduled()
    marked.compute_at(suspects, r.z).update().atomic().vectorize(lane.x)
    return suspects


def _place(suspects: hl.ImageParam, number: Expr, width: Expr, height: Expr) -> tuple[Expr, Expr]:
    place = suspects[number + 1]
    return hl.clamp(place % width, 0, width - 1), hl.clamp(place // width, 0, height - 1)


def _cluster(
    image: Image, step: Expr, sensor: Calibration, place: tuple[Expr, Expr], at: hl.LoopLevel
) -> list[Expr]:
    """The mean step of the 2x2 pixels on a suspect that stand out most, their skew, and the
    mean step of the two pixels along each of their sides. All are white-balanced."""
    shift, lines = step - 1, [Func("columns"), Func("rows")]
    for axis, line in enumerate(lines):
        size, site = image.dim(axis).extent(), place[axis] + (x >> shift)
        source = step * _beside(place[axis], x >> shift, size >> shift) + (x & shift)
        line[x, i] = hl.clamp(source, 0, size - 1), site % 2, hl.f32(site == source >> shift)
    patch, rises, squares, best = map(Func, ("wide_patch", "rises", "squares", "best"))
    column, row = lines[0][x, i], lines[1][y, i]
    patch[x, y, i] = hl.f32(image[column[0], row[0]])
    neutrals = [sensor.neutral(parity, row[1]) for parity in range(2)]
    balance = column[2] * row[2] / hl.select(column[1] == 0, *neutrals)  # 0 outside the frame.
    rises[x, y, i] = (patch[x, y, i] - _median(patch, step)) * balance
    squares[x, y, i] = total([rises[x + n % 2, y + n // 2, i] for n in range(4)]) / 4
    corners = hl.RDom([hl.Range(-1, step + 1)] * 2)
    best[i] = hl.argmax(hl.abs(squares[corners.x, corners.y, i]))
    left, top = (hl.clamp(best[i][axis], -1, 1) for axis in range(2))
    sides = [[rises[left + n, top + along, i] for along in range(2)] for n in (-1, 2)]
    sides += [[rises[left + along, top + n, i] for along in range(2)] for n in (-1, 2)]
    falling, rising = (rises[left + n, top, i] * rises[left + 1 - n, top + 1, i] for n in range(2))
    skew = (falling - rising) / (hl.abs(falling) + hl.abs(rising) + 1)

    for stage in (*lines, patch):
        stage.compute_at(at).store_in(STACK).vectorize(x, 4)
    rises.compute_at(at).bound(x, -2, 6).bound(y, -2, 6).vectorize(x, 4)
    best.compute_at(at)
    return [squares[left, top, i], skew, *(total(side) / 2 for side in sides)]


@kernel()
def examine_suspects(
    mosaic: Words2, image: Words2, step: Int, calibration: Floats1, suspects: Ints1
) -> Func:
    """(field, suspect) one frame's evidence, in counts.

    `mosaic` is the frame's guide, and `image` has `step` of the sensor's pixels across each of its.
    """
    sensor, width, height = Calibration(calibration), mosaic.width(), mosaic.height()
    column, row = _place(suspects, i, width, height)
    patch, medians, evidence = Func("patch"), Func("medians"), Func("evidence")
    patch[x, y, i] = hl.f32(mosaic[_beside(column, x, width), _beside(row, y, height)])
    medians[x, y, i] = _median(patch, 1)
    expected = medians[0, 0, i]

    wider = [(dx, dy) for dy in range(-4, 5, 2) for dx in range(-4, 5, 2) if dx or dy]
    deviation = total([hl.abs(patch[*at, i] - expected) for at in wider])
    deviation *= MEAN_TO_DEVIATION / len(wider)

    def rise(dx: int, dy: int, aside: int = 0) -> Expr:
        """Of a touching pixel, or of one at its side, balanced to the suspect's colour."""
        above = patch[dx + aside * dy, dy + aside * dx, i] - medians[dx, dy, i]
        return above * (sensor.neutral(column, row) / sensor.neutral(column + dx, row + dy))

    # The median of the four, since one of them may be bad as well.
    touching = [rise(*at) for at in _TOUCHING]
    spill = (total(touching) - hl.min(*touching) - hl.max(*touching)) / 2
    beyond = [rise(*at, aside) for at in _TOUCHING for aside in (-2, 2)]
    level = expected - sensor.black(column, row)
    own = [patch[0, 0, i] - expected, deviation, spill, level, expected]
    each = hl.LoopLevel(evidence, i)
    cluster = _cluster(image, hl.clamp(step, 1, 2), sensor, (column, row), each)
    evidence[k, i] = hl.mux(k, [*own, *cluster, hl.max(*touching), *beyond])

    patch.compute_at(evidence, i).store_in(STACK).bound(x, -4, 9).bound(y, -4, 9).unroll(x)
    medians.compute_at(evidence, i).bound(x, -1, 4).vectorize(x)
    return evidence.bound(k, 0, EVIDENCE_FIELDS).unroll(k)


@kernel()
def judge_suspects(evidence: Floats3) -> Func:
    """(suspect, frame) int32 a pixel's new count, perhaps plus `IN_CLUSTER`, or -1 to leave it."""
    count = evidence.dim(2).extent()
    frames, means, verdicts = over(count), Func("means"), Func("verdicts")
    means[k, i] = hl.sum(evidence[k, i, frames.x]) / count

    def stands_out(facts: Callable[[int], Expr], number: Expr) -> Expr:
        rise, deviation, level = map(facts, (RISE, DEVIATION, LEVEL))
        needed = DEVIATIONS_REPEATED + (DEVIATIONS_ALONE - DEVIATIONS_REPEATED) / hl.f32(number)
        # A dead pixel can be no darker than black, however busy its surroundings are.
        is_dead = (level > 0) & (rise < (DEAD_SHARE - 1) * level)
        return hl.abs(rise) > hl.select(is_dead, needed / 3, needed) * deviation

    def is_alone(facts: Callable[[int], Expr]) -> Expr:
        return facts(SPILL) * facts(RISE) < MAX_SPILL * square(facts(RISE))

    def glows(facts: Callable[[int], Expr]) -> Expr:
        scatter = total([hl.abs(facts(n)) for n in BEYOND]) * (MEAN_TO_DEVIATION / len(BEYOND))
        may_be_pair = facts(BRIGHTEST) > PAIR_SHARE * facts(RISE)
        needed = hl.select(may_be_pair, PAIR_DEVIATIONS, GLOW_DEVIATIONS) * scatter
        return (facts(RISE) > 0) & (facts(SPILL) > hl.max(MIN_GLOW * facts(RISE), needed))

    def first(field: int) -> Expr:
        return evidence[field, i, 0]

    def mean(field: int) -> Expr:
        return means[field, i]

    sign = hl.select(evidence[RISE, i, 0] > 0, 1.0, -1.0)
    standing = hl.sum(hl.f32(sign * evidence[RISE, i, frames.x] > evidence[DEVIATION, i, frames.x]))
    is_fixed = (standing >= STANDING_SHARE * count) & stands_out(mean, count)
    # The means are taken at one place on the sensor, so a scene that moves averages out of them.
    spill = hl.max(*(hl.abs(mean(side)) for side in SIDES))
    skewed = (hl.abs(mean(SKEW)) - CLUSTER_SKEWS[0]) / (CLUSTER_SKEWS[1] - CLUSTER_SKEWS[0])
    least, most = (share * sign * mean(CLUSTER_RISE) for share in CLUSTER_SPILLS)
    allowed = hl.lerp(least, most, hl.clamp(skewed, 0.0, 1.0))
    allowed = hl.min(allowed, hl.max(CLUSTER_DEVIATIONS * mean(DEVIATION), least))
    # A lone pixel with a glow is skewed like a cluster, so it gets the lower share.
    allowed = hl.select(is_alone(mean) & glows(mean), least, allowed)
    found = Func("found")
    found[i] = (
        is_fixed & is_alone(mean) & ~glows(mean),
        stands_out(first, 1) & is_alone(first) & ~glows(first) & ~(is_fixed & glows(mean)),
        is_fixed & (spill < allowed),
    )
    is_filled = found[i][0] | (found[i][1] & (f == 0)) | found[i][2]
    flag = hl.select(found[i][2], IN_CLUSTER, 0)
    verdicts[i, f] = hl.select(is_filled, hl.i32(evidence[EXPECTED, i, f]) + flag, -1)

    means.compute_at(found, i)
    found.compute_root()
    return verdicts


@kernel()
def fill_pixels(suspects: Ints1, verdicts: Ints1) -> Func:
    """Changes the output, which is one frame's mosaic, by that frame's verdicts."""
    mosaic, r = Func(U16, 2, "mosaic"), over(verdicts.dim(0).extent())
    size = [mosaic.output_buffer().dim(axis).extent() for axis in range(2)]
    r.where(verdicts[r.x] >= 0)
    mosaic[x, y] = hl.undef(U16)
    mosaic[_place(suspects, r.x, *size)] = hl.u16(verdicts[r.x] % IN_CLUSTER)
    return mosaic


@kernel()
def fill_squares(suspects: Ints1, verdicts: Ints1, step: Int) -> Func:
    """Like `fill_pixels`, for a frame whose guide was judged, with `step` pixels across each of the
    guide's. Of such a square, the pixel that is furthest from the verdict is filled, and in a
    cluster so are those that are comparably far."""
    image, r = Func(U16, 2, "image"), over(verdicts.dim(0).extent())
    size, side = [image.output_buffer().dim(n).extent() for n in range(2)], hl.clamp(step, 1, 2)
    r.where(verdicts[r.x] >= 0)
    image[x, y] = hl.undef(U16)
    corner = _place(suspects, r.x, size[0] // side, size[1] // side)

    def pixel(number: Expr) -> list[Expr]:
        places = (side * corner[n] + (number >> n) % 2 * (side - 1) for n in range(2))
        return [hl.clamp(place, 0, end - 1) for place, end in zip(places, size, strict=True)]

    count, places = verdicts[r.x] % IN_CLUSTER, [pixel(n) for n in range(4)]
    # Each pixel's number is packed under its distance, so that no two are equal.
    ranked = [4 * hl.i32(hl.abs(image[*places[n]] - count)) + n for n in range(4)]
    least = hl.max(*ranked) // hl.select(verdicts[r.x] < IN_CLUSTER, 1, COMPARABLE)
    filled = [hl.select(ranked[n] < least, image[*places[n]], hl.u16(count)) for n in range(4)]
    image[*(hl.scatter(list(axis)) for axis in zip(*places, strict=True))] = hl.gather(filled)
    return image
