"""Chooses the reference frame, and finds the frames that add nothing to it."""

from collections.abc import Callable

import halide as hl

from pocketburst.kernels.layout import (
    FRAME_EXPOSURE,
    FRAME_EXPOSURE_BIAS,
    SURVEY_FIELDS,
    SURVEY_SHARPNESS,
)
from pocketburst_kernels.common import c, f, i, j, k, over, square, total
from pocketburst_kernels.kernel import Expr, Floats1, Floats2, Func, Int, Words2, kernel
from pocketburst_kernels.refine import mix
from pocketburst_kernels.sensor import Calibration

PROBE_CELLS = 150_000  # Sharpness is read on about this many cells, in evenly spaced rows.
THUMBNAIL = 8
STRAY_CORRELATION = 0.3  # A frame this much less like the others than usual is of another scene.
BLANK_CORRELATION = 0.6  # A frame whose two greens are less alike shows nothing but noise.
# A survey is a thumbnail through each green, these figures, and the two halves of a checksum.
SHARPNESS, LEVEL, EXPOSURE, BIAS, CHECKSUM = range(SURVEY_SHARPNESS, SURVEY_FIELDS - 1)
SAME_EXPOSURE = 1.35  # The frames of a bracket are a larger ratio apart.


@kernel(hot=True)
def survey(mosaic: Words2, calibration: Floats1) -> Func:
    """(field) what `rank` needs to know of one frame.

    Sharpness is the energy of the fine gradients, relative to brightness. Each gradient is
    multiplied by its twin in the other green: the two share the scene but not their noise, so a
    noisy frame does not pass for a sharp one.
    """
    sensor, width, height = Calibration(calibration), mosaic.width(), mosaic.height()
    first_green = (sensor.red[0] + sensor.red[1] + 1) % 2

    def green(site: Expr, column: Expr, row: Expr) -> Expr:
        return hl.f32(mosaic[2 * column + (first_green + site) % 2, 2 * row + site])

    step = hl.max((width // 2) * (height // 2) // PROBE_CELLS, 1)
    columns, rows = width // 2 - 1, (height // 2 - 2) // step + 1
    down, across, sums = over(rows), over(columns), Func("sums")
    row = hl.clamp(down.x * step, 0, height // 2 - 2)
    a, b = (green(site, i, row) for site in range(2))
    ahead = (i + 1, row), (i, row + 1)
    energy = total([(green(0, *to) - a) * (green(1, *to) - b) for to in ahead])
    word = hl.u32(down.x * columns + i)
    for dy in range(2):
        left, right = (hl.u32(mosaic[2 * i + dx, 2 * row + dy]) for dx in range(2))
        word = mix(word ^ left ^ (right << 16))
    sums[i] = 0.0, 0.0, hl.u32(0)
    sums[i] = sums[i][0] + energy, sums[i][1] + a, sums[i][2] + word
    totals = Func("totals")
    totals[()] = tuple(hl.sum(sums[across.x][n]) for n in range(3))
    count = hl.f32(columns * rows)
    level = hl.max(totals[()][1] / count - sensor.black(first_green, 0), 0.0) + sensor.span / 1000

    sparse = hl.max(hl.min(width, height) // 256, 1)
    cells = [side // 2 // sparse for side in (width, height)]
    within, thumbnails = over(*(n // THUMBNAIL for n in cells)), Func("thumbnails")
    place = [
        hl.clamp((start * n // THUMBNAIL + r) * sparse, 0, side // 2 - 1)
        for start, n, r, side in zip(
            (i, j), cells, (within.x, within.y), (width, height), strict=True
        )
    ]
    thumbnails[i, j, c] = hl.sum(green(c, *place))

    fields = Func("fields")
    pixel = k % THUMBNAIL, k // THUMBNAIL % THUMBNAIL, k // THUMBNAIL**2 % 2
    fields[k] = hl.select(
        k < SHARPNESS,
        thumbnails[pixel] - thumbnails[0, 0, pixel[2]],  # So that a flat frame's is exactly zero.
        k == SHARPNESS,
        totals[()][0] / count / square(level),
        k == LEVEL,
        level / sensor.span,
        k == EXPOSURE,
        sensor[FRAME_EXPOSURE],
        k == BIAS,
        sensor[FRAME_EXPOSURE_BIAS],
        hl.f32(hl.select(k == CHECKSUM, totals[()][2] >> 16, totals[()][2] & 0xFFFF)),
    )

    sums.compute_root().update().reorder(i, down.x).vectorize(i, 8, hl.TailStrategy.GuardWithIf)
    totals.compute_root()
    thumbnails.compute_root()
    return fields.bound(k, 0, SURVEY_FIELDS)


def _median(value: Callable[[Expr], Expr], counted: Func, count: Expr, *outer: hl.Var) -> Func:
    """(*outer) the lower median of a function of the frame, over the frames that are counted."""
    r, place, median = over(count), Func("place"), Func("median")
    is_before = (value(r.x) < value(j)) | ((value(r.x) == value(j)) & (r.x < j))
    place[j, *outer] = hl.sum(hl.i32(counted[r.x] & is_before))
    number, own = hl.sum(hl.i32(counted[r.x])), place[r.x, *outer]
    size = Func("size")
    size[()] = number
    is_middle = counted[r.x] & (own == (size[()] - 1) // 2)
    median[*outer] = hl.sum(hl.select(is_middle, value(r.x), 0.0))

    size.compute_root()
    return median.compute_root()


@kernel()
def rank(surveys: Floats2, wanted: Int) -> Func:
    """(place) int32 indices of the frames to merge, the reference first, and then -1s.

    Unless a frame is `wanted` by its index, the reference is the sharpest of those that show
    roughly what most of them show, at the metered exposure: that of the frames without an exposure
    bias, or else the median. Blank frames, black or blown, count only if there are no others.
    An exact copy is left out: its noise is not its own, so the merge would take it for detail.
    """
    count = surveys.dim(1).extent()
    frames, pixels = over(count), over(THUMBNAIL**2)
    centred, views, means, lengths = (Func(n) for n in ("centred", "views", "means", "lengths"))
    means[c, f] = hl.sum(surveys[c * THUMBNAIL**2 + pixels.x, f]) / THUMBNAIL**2
    centred[i, c, f] = surveys[c * THUMBNAIL**2 + i, f] - means[c, f]
    lengths[c, f] = hl.sqrt(hl.sum(square(centred[pixels.x, c, f]))) + 1e-9
    views[i, c, f] = centred[i, c, f] / lengths[c, f]

    shown, votes, likeness = Func("shown"), Func("votes"), Func("likeness")
    shown[f] = hl.sum(views[pixels.x, 0, f] * views[pixels.x, 1, f]) > BLANK_CORRELATION
    votes[f] = shown[f] | (hl.sum(hl.i32(shown[frames.x])) == 0)
    likeness[k, f] = hl.sum(views[pixels.x, 0, k] * views[pixels.x, 0, f])
    typical = _median(lambda other: likeness[other, f], votes, count, f)
    usual = _median(lambda frame: typical[frame], votes, count)
    belongs, is_metered = Func("belongs"), Func("is_metered")
    belongs[f] = votes[f] & (typical[f] >= usual[()] - STRAY_CORRELATION)
    # A bracket's longest frame may be blank, but it still counts if the frames' tags differ.
    tags, light = surveys[EXPOSURE, frames.x], Func("light")
    are_tagged = (hl.minimum(tags) > 0) & (hl.maximum(tags) > SAME_EXPOSURE * hl.minimum(tags))
    light[f] = hl.select(are_tagged, hl.f32(surveys[EXPOSURE, f]), hl.f32(surveys[LEVEL, f]))
    has_unbiased = hl.sum(hl.i32(surveys[BIAS, frames.x] == 0)) > 0
    is_metered[f] = (votes[f] | are_tagged) & ((surveys[BIAS, f] == 0) | ~has_unbiased)
    ratio, apart = (
        light[f] / hl.max(_median(lambda n: light[n], is_metered, count)[()], 1e-30),
        Func("apart"),
    )
    apart[f] = hl.select(belongs[f], hl.min(hl.max(ratio, 1 / ratio), 1e9), 1e30)
    nearest = Func("nearest")
    nearest[()] = hl.minimum(apart[frames.x])
    may_lead = apart[frames.x] < SAME_EXPOSURE * nearest[()]
    sharpest = hl.argmax(hl.select(may_lead, surveys[SHARPNESS, frames.x], -1e30))[0]
    reference, kept, order = Func("reference"), Func("kept"), Func("order")
    reference[()] = hl.select(wanted >= 0, wanted, sharpest)

    halves = [surveys[CHECKSUM + n, frames.x] == surveys[CHECKSUM + n, f] for n in range(2)]
    is_earlier = (frames.x < f) | (frames.x == reference[()])
    kept[f] = (hl.sum(hl.i32(halves[0] & halves[1] & is_earlier)) == 0) & (f != reference[()])
    places = Func("places")
    places[f] = hl.sum(hl.i32(kept[frames.x] & (frames.x <= f)))
    follower = hl.maximum(hl.select(kept[frames.x] & (places[frames.x] == i), frames.x, -1))
    order[i] = hl.select(i == 0, reference[()], follower)

    for stage in (
        means,
        lengths,
        views,
        shown,
        votes,
        likeness,
        belongs,
        is_metered,
        reference,
        kept,
        places,
    ):
        stage.compute_root()
    for stage in (light, apart, nearest):
        stage.compute_root()
    return order
