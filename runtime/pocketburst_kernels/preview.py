"""One frame as a plain converter shows it, in the colours of the merged photo.

The demosaic is the linear one of Malvar, He and Cutler, "High-quality linear interpolation for
demosaicing of Bayer-patterned color images" (2004).
"""

import halide as hl

from pocketburst_kernels.common import GUARD, LANES, c, from_zero, i, mirror, neighbours, x, y, yi
from pocketburst_kernels.develop import Colour
from pocketburst_kernels.kernel import U8, Floats1, Floats3, Func, Words2, kernel
from pocketburst_kernels.sensor import Calibration

ROWS = 64  # Rows that share their working memory.


@kernel()
def demosaic(mosaic: Words2, calibration: Floats1, shading: Floats3) -> Func:
    """(colour, x, y) 8-bit sRGB, for any rectangle of the sensor."""
    sensor = Calibration(calibration)
    colour = Colour(sensor, hl.f32(0), hl.i32(0))
    column, row = ((n + red) % 2 for n, red in zip((x, y), sensor.red, strict=True))

    # White-balanced light, after lens shading.
    points = [shading.dim(axis).extent() for axis in (1, 2)]
    left, right, across = neighbours(sensor.on_grid(hl.f32(x), 0, points[0]), points[0])
    top, bottom, down = neighbours(sensor.on_grid(hl.f32(y), 1, points[1]), points[1])
    gains, light = Func("gains"), Func("light")
    gains[i, c, y] = hl.lerp(shading[c, i, top], shading[c, i, bottom], down) * colour.balance[c]
    gain = hl.lerp(gains[left, column + row, y], gains[right, column + row, y], across)
    count = mosaic[mirror(x, mosaic.width()), mirror(y, mosaic.height())]
    light[x, y] = hl.min((hl.f32(count) - sensor.black(x, y)) * gain / sensor.span, 1.0)

    own = light[x, y]
    beside, far_beside = (light[x - n, y] + light[x + n, y] for n in (1, 2))
    above, far_above = (light[x, y - n] + light[x, y + n] for n in (1, 2))
    corners = light[x - 1, y - 1] + light[x + 1, y - 1] + light[x - 1, y + 1] + light[x + 1, y + 1]
    green = (4 * own + 2 * (beside + above) - far_beside - far_above) / 8
    opposite = (6 * own + 2 * corners - 1.5 * (far_beside + far_above)) / 8
    in_row = (5 * own + 4 * beside - corners - far_beside + far_above / 2) / 8
    in_column = (5 * own + 4 * above - corners - far_above + far_beside / 2) / 8
    site = 2 * row + column
    balanced = [
        hl.mux(site, [own, in_row, in_column, opposite]),
        hl.select(column == row, green, own),
        hl.mux(site, [opposite, in_column, in_row, own]),
    ]
    pixels = Func(U8, 3, "pixels")
    codes = colour.codes(balanced, may_be_linear=False)
    pixels[c, x, y] = hl.mux(c, [hl.u8_sat(hl.i32(code * 255 + 0.5)) for code in codes])

    from_zero(pixels.output_buffer(), 3)
    pixels.output_buffer().dim(1).set_stride(3)
    pixels.split(y, y, yi, ROWS, GUARD).vectorize(x, LANES, GUARD).unroll(c)
    light.compute_at(pixels, y).vectorize(x, LANES)
    gains.compute_at(light, y)
    return pixels
