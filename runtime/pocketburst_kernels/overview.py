"""Small colour pictures of the whole view, from which exposure, flicker and the look are taken."""

import halide as hl

from pocketburst.kernels.layout import BLOCK_CELLS, THUMBNAIL_FIELDS, VIEW_FIELDS
from pocketburst_kernels.common import GUARD, LANES, bilinear, c, f, j, over, total, x, y
from pocketburst_kernels.kernel import (
    Expr,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Words2,
    kernel,
)
from pocketburst_kernels.sensor import Calibration, overview_step

# R, G and B are followed by the brightest sample, and in a view by the mean of the four sites,
# and by green as the sensor saw it, without alignment.
PEAK, GREY, UNMOVED = 3, 4, 5
DARKEST = 0.001  # Under this, a pixel's logarithm is mostly noise.
CLIPPED = 0.98  # A pixel whose peak is over this has lost some of its light.


@kernel(hot=True)
def thumbnail(mosaic: Words2, calibration: Floats1) -> Func:
    """(x, y, field) means over squares, at the size of the finest level that fits one panel.

    The frame's own white is at 1.
    """
    sensor, small = Calibration(calibration), Func("small")
    cells = mosaic.width() // 2, mosaic.height() // 2
    step = overview_step(mosaic.width(), mosaic.height()) // 2
    sides = [hl.min(step, count) for count in cells]
    across, down = over(sides[0]), over(sides[1])
    left, top = (
        hl.clamp(n * step, 0, count - side)
        for n, count, side in zip((x, y), cells, sides, strict=True)
    )
    columns, sites = Func("columns"), Func("sites")
    count = mosaic[x, 2 * hl.min(top + down.x, cells[1] - 1) + j]
    columns[x, j, y] = hl.u32(0), hl.u16(0)
    columns[x, j, y] = columns[x, j, y][0] + hl.u32(count), hl.max(columns[x, j, y][1], count)
    source = columns[2 * hl.min(left + across.x, cells[0] - 1) + c % 2, c // 2, y]
    sites[c, x, y] = 0.0, hl.u16(0)
    sites[c, x, y] = sites[c, x, y][0] + hl.f32(source[0]), hl.max(sites[c, x, y][1], source[1])

    def light(site: int) -> Expr:
        """The mean of a site of the RGGB cell."""
        column, row = (site % 2 + sensor.red[0]) % 2, (site // 2 + sensor.red[1]) % 2
        mean = sites[2 * row + column, x, y][0] / hl.f32(sides[0] * sides[1])
        return (mean - sensor.black(column, row)) / sensor.span

    peak = (hl.f32(hl.max(*(sites[n, x, y][1] for n in range(4)))) - sensor.white) / sensor.span + 1
    small[x, y, c] = hl.mux(c, [light(0), (light(1) + light(2)) / 2, light(3), peak])

    small.bound(c, 0, THUMBNAIL_FIELDS).reorder(c, x, y).unroll(c)
    columns.compute_at(small, y).bound(j, 0, 2).vectorize(x, LANES, GUARD)
    columns.update().reorder(x, j, down.x).vectorize(x, LANES, GUARD)
    sites.compute_at(small, x).bound(c, 0, 4).unroll(c).update().unroll(c)
    return small


def view_size(views: Image) -> tuple[Expr, Expr]:
    return views.dim(0).extent(), views.dim(1).extent()


@kernel()
def overview(thumbnails: Floats4, calibrations: Floats2, shading: Floats3, motion: Floats4) -> Func:
    """(x, y, field, frame) the thumbnails, blurred and moved to the reference's view.

    What a frame does not show is black. `motion` is at the thumbnails' level.
    """
    size, sensor = view_size(thumbnails), Calibration(calibrations, 0)
    gains, even, tall, smooth = Func("gains"), Func("even"), Func("tall"), Func("smooth")
    gains[x, y] = sensor.shading(shading, 1, *map(sensor.from_overview, (x, y)))
    held = hl.clamp(x, 0, size[0] - 1), hl.clamp(y, 0, size[1] - 1)
    even[x, y, c, f] = thumbnails[*held, c, f] * hl.select(c == PEAK, 1.0, hl.f32(gains[held]))
    for source, blurred, (dx, dy) in ((even, tall, (0, 1)), (tall, smooth, (1, 0))):
        three = [source[x + n * dx, y + n * dy, c, f] for n in (-1, 0, 1)]
        blurred[x, y, c, f] = hl.select(c == PEAK, hl.max(*three), total(three) / 3)

    place = [
        n + motion[x // BLOCK_CELLS, y // BLOCK_CELLS, axis, f] for axis, n in enumerate((x, y))
    ]
    is_shown = hl.min(*place, size[0] - 1 - place[0], size[1] - 1 - place[1]) > -0.01
    warped = Func("warped")
    warped[x, y, c, f] = bilinear(lambda column, row: smooth[column, row, c, f], place, size)
    red, green, blue, peak = (warped[x, y, n, f] for n in range(THUMBNAIL_FIELDS))
    fields = [value / gains[x, y] for value in (red, green, blue, (red + 2 * green + blue) / 4)]
    views = Func("views")
    moved = [value * hl.f32(is_shown) for value in (*fields[:PEAK], peak, fields[3])]
    views[x, y, c, f] = hl.mux(c, [*moved, thumbnails[x, y, 1, f]])

    gains.compute_root()
    even.compute_at(views, f)
    for stage in (tall, smooth):
        stage.compute_at(views, f).vectorize(x, 4, GUARD)
    return views.bound(c, 0, VIEW_FIELDS).reorder(c, x, y, f).unroll(c)
