"""One frame as a plain converter shows it, in the colours of the merged photo.

The demosaic is the linear one of Malvar, He and Cutler, "High-quality linear interpolation for
demosaicing of Bayer-patterned color images" (2004).
"""

import halide as hl

from pocketburst_kernels.colour import SRGB_MODES, Colour
from pocketburst_kernels.common import GUARD, LANES, c, from_zero, mirror, x, y, yi
from pocketburst_kernels.kernel import U8, Float, Floats1, Floats3, Func, Int, Words2, kernel

ROWS = 64  # Rows that share their working memory.


@kernel()
def demosaic(
    mosaic: Words2,
    calibration: Floats1,
    shading: Floats3,
    levels: Floats1,
    grid: Floats3,
    stops: Float,
    mode: Int,
) -> Func:
    """(colour, x, y) 8-bit sRGB, for any rectangle of the sensor."""
    colour, pixels = Colour(calibration, shading, levels, grid, stops, mode), Func(U8, 3, "pixels")
    sensor, light = colour.sensor, Func("light")
    column, row = ((n + red) % 2 for n, red in zip((x, y), sensor.red, strict=True))

    # The demosaic works best on white-balanced light.
    count = hl.f32(mosaic[mirror(x, mosaic.width()), mirror(y, mosaic.height())])
    balanced = (count - sensor.black(x, y)) * hl.mux(column + row, colour.balance) / sensor.span
    light[x, y] = hl.select(count < sensor.white, hl.min(balanced, 1.0), colour.ceiling + 0)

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
    gains = colour.gains(hl.f32(x), hl.f32(y), hl.LoopLevel(pixels, yi))(x, y)
    unbalanced = [value / gain for value, gain in zip(balanced, colour.balance, strict=True)]
    codes = colour.codes(unbalanced, gains, SRGB_MODES)
    pixels[c, x, y] = hl.mux(c, [hl.u8_sat(hl.i32(code * 255 + 0.5)) for code in codes])

    from_zero(pixels.output_buffer(), 3)
    pixels.output_buffer().dim(1).set_stride(3)
    pixels.split(y, y, yi, ROWS, GUARD).vectorize(x, LANES, GUARD).unroll(c)
    light.compute_at(pixels, y).vectorize(x, LANES)
    return pixels
