"""The network's output to finished pixels: root = base + spread x detail, then colour."""

from collections.abc import Sequence

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.common import (
    GUARD,
    LANES,
    STACK,
    c,
    from_zero,
    i,
    j,
    k,
    neighbours,
    square,
    total,
    x,
    xi,
    y,
)
from pocketburst_kernels.kernel import (
    U8,
    U16,
    Bytes4,
    Expr,
    Float,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Int,
    kernel,
)
from pocketburst_kernels.ports import from_port
from pocketburst_kernels.sensor import Calibration, pedestal

SRGB_TOE = 0.0031308
# The sRGB curve above its toe, as a cubic in the fourth root. It is within 0.08 of an 8-bit code,
# and takes a third of the time of a power.
SRGB_CUBIC = (-0.1376254, 0.956043, 0.2525454, -0.070963)
COLOUR_SITES = ((0,), (1, 2), (3,))


def _encode_srgb(light: Expr) -> Expr:
    """Linear light, which is clipped to [0, 1] -> codes in [0, 1]."""
    a, b, c, d = SRGB_CUBIC
    knee = ((a * SRGB_TOE**0.25 + b) * SRGB_TOE**0.25 + c) * SRGB_TOE**0.25 + d
    light = hl.clamp(light, 0.0, 1.0)
    root = hl.sqrt(hl.sqrt(light))
    return hl.select(
        light < SRGB_TOE, light * (knee / SRGB_TOE), ((a * root + b) * root + c) * root + d
    )


class Colour:
    """Camera RGB to output codes: white balance, clipping to white, the matrix, the sRGB curve."""

    def __init__(self, sensor: Calibration, stops: Expr, is_linear: Expr) -> None:
        self.is_linear, self.balance, self.matrix = is_linear != 0, Func("balance"), Func("matrix")
        neutral = [sensor[layout.FRAME_NEUTRAL + colour] for colour in range(3)]
        # No gain is below 1, so a sensor that has clipped in every colour gives white.
        self.balance[c] = hl.select(self.is_linear, 1.0, hl.max(*neutral) / hl.mux(c, neutral))
        gain = hl.pow(2.0, sensor[layout.FRAME_BASELINE_EXPOSURE] + stops)
        self.matrix[i] = sensor[layout.FRAME_MATRIX + i] * gain
        self.balance.compute_root()
        self.matrix.compute_root()

    def codes(self, balanced: Sequence[Expr], may_be_linear: bool) -> list[Expr]:
        """R, G and B times `balance`, with white at 1 -> R, G and B in [0, 1]."""
        clipped = [hl.min(value, 1.0) for value in balanced]
        codes = []
        for row in range(3):
            code = _encode_srgb(total([self.matrix[3 * row + n] * clipped[n] for n in range(3)]))
            linear = hl.max(clipped[row], 0.0)
            codes.append(hl.select(self.is_linear, linear, code) if may_be_linear else code)
        return codes


def _gains(
    sensor: Calibration, shading: Image, colour: Colour, column: Expr, row: Expr, at: hl.LoopLevel
) -> Func:
    """(colour, x, y) lens shading times white balance, at a sensor position that x and y give."""
    points = [shading.dim(axis).extent() for axis in (1, 2)]
    places, gain_rows, gains = Func("places"), Func("gain_rows"), Func("gains")
    places[x] = neighbours(sensor.on_grid(column, 0, points[0]), points[0])
    top, bottom, down = neighbours(sensor.on_grid(row, 1, points[1]), points[1])
    gain_rows[c, i, y] = (
        hl.lerp(shading[c, i, top], shading[c, i, bottom], down) * colour.balance[c]
    )
    left, right = (hl.clamp(places[x][n], 0, points[0] - 1) for n in range(2))
    gains[c, x, y] = hl.lerp(gain_rows[c, left, y], gain_rows[c, right, y], places[x][2])

    places.compute_root()
    gain_rows.compute_at(at).bound(c, 0, 3).unroll(c)
    return gains.compute_at(at).bound(c, 0, 3).unroll(c)


def _enlarged(maps: Image, zoom: Expr) -> tuple[Func, list[Expr], list[Expr]]:
    """The base and the spread, enlarged bilinearly, as R, G and B at pixel `i` of cell (x, y).

    Also returns the stage that has interpolated them downwards, for the caller to schedule.
    """
    tents, tall = Func("tents"), Func("tall")
    # (pixel, neighbouring cell, parity of the site, axis)
    position = (hl.f32(hl.select(c == 0, i % zoom, i // zoom)) + 0.5) / zoom - 0.5
    tents[i, j, k, c] = hl.max(1 - hl.abs(position - (j + k / 2.0 - 0.25)), 0.0)
    tall[i, k, c, x, y] = total(
        [tents[i, n, k // 2, 1] * maps[2 * x + k % 2, 2 * (y + n) + k // 2, c] for n in (-1, 0, 1)]
    )

    def planes(field: int) -> list[Expr]:
        return [
            total(
                [
                    tents[i, n, s % 2, 0] * tall[i, s, field, x + n, y]
                    for s in sites
                    for n in (-1, 0, 1)
                ]
            )
            / len(sites)
            for sites in COLOUR_SITES
        ]

    tents.compute_root()
    return tall, planes(layout.MAP_BASE), planes(layout.MAP_SPREAD)


def _develop(
    kind: hl.Type,
    detail: Image,
    detail_port: Image,
    change: Image,
    change_port: Image,
    strength: Expr,
    maps: Image,
    noise: Image,
    calibration: Image,
    shading: Image,
    first_x: Expr,
    first_y: Expr,
    stops: Expr,
    is_linear: Expr,
) -> Func:
    pixels, sensor = Func(kind, 4, "pixels"), Calibration(calibration)
    output, colour = pixels.output_buffer(), Colour(sensor, stops, is_linear)
    zoom = output.dim(2).extent()

    centre = [
        2 * hl.f32(n + start) + 0.5 - red
        for n, start, red in zip((x, y), (first_x, first_y), sensor.red, strict=True)
    ]
    gains = _gains(sensor, shading, colour, *centre, hl.LoopLevel(pixels, y))

    tall, bases, spreads = _enlarged(maps, zoom)
    lift, balanced = Func("lift"), []
    lift[()] = pedestal(noise)
    for n in range(3):
        residual = from_port(detail_port, detail[i, n, x, y])
        residual += strength * from_port(change_port, change[i, n, x, y])
        balanced.append((square(bases[n] + spreads[n] * residual) - lift[()]) * gains[n, x, y])
    peak, cells = float(2 ** kind.bits() - 1), Func("cells")
    rounded = [hl.i32(code * peak + 0.5) for code in colour.codes(balanced, kind == U16)]
    narrow = hl.u16_sat if kind == U16 else lambda code: hl.u8_sat(hl.i16_sat(code))
    cells[c, i, x, y] = hl.mux(c, [narrow(code) for code in rounded])
    pixels[k, x, j, y] = cells[k % 3, j * zoom + k // 3, x, y]

    from_zero(output, 3 * zoom)
    output.dim(2).set_min(0)
    pixels.split(x, x, xi, 16, GUARD).reorder(k, j, xi, x, y)
    run = hl.LoopLevel(pixels, x)
    lift.compute_root()
    tall.compute_at(run).store_in(STACK).bound(k, 0, 4).bound(c, 0, 2).unroll(k).unroll(c)
    cells.compute_at(run).store_in(STACK).bound(c, 0, 3).unroll(c)
    for width in (4, 8, 2):
        pixels.specialize(zoom == width).vectorize(k).unroll(j)
    pixels.specialize_fail("a cell is 2, 4 or 8 pixels across")
    for stage in (tall, cells):
        stage.specialize(zoom == 2).vectorize(i, 4)
        stage.vectorize(i, LANES)
    return pixels


def _variant(name: str, tensor: type, kind: hl.Type) -> None:
    def develop(
        detail: Image,
        detail_port: Floats1,
        change: Image,
        change_port: Floats1,
        strength: Float,
        maps: Floats3,
        noise: Floats2,
        calibration: Floats1,
        shading: Floats3,
        first_x: Int,
        first_y: Int,
        stops: Float,
        is_linear: Int,
    ) -> Func:
        return _develop(
            kind,
            detail,
            detail_port,
            change,
            change_port,
            strength,
            maps,
            noise,
            calibration,
            shading,
            first_x,
            first_y,
            stops,
            is_linear,
        )

    develop.__name__ = name
    develop.__annotations__ |= {"detail": tensor, "change": tensor}
    kernel(hot=True)(develop)


_variant("develop_u8_u8", Bytes4, U8)
_variant("develop_u8_u16", Bytes4, U16)
_variant("develop_f32_u8", Floats4, U8)
_variant("develop_f32_u16", Floats4, U16)


@kernel(hot=True)
def encode_light(
    light: Floats3,
    columns: Floats1,
    rows: Floats1,
    calibration: Floats1,
    shading: Floats3,
    stops: Float,
    is_linear: Int,
) -> Func:
    """(colour, x, y) codes in [0, 1], as `develop` gives them, of camera RGB from elsewhere.

    `columns` and `rows` give each pixel's position on the sensor, for lens shading.
    """
    sensor, codes = Calibration(calibration), Func("codes")
    colour = Colour(sensor, stops, is_linear)
    gains = _gains(sensor, shading, colour, columns[x], rows[y], hl.LoopLevel(codes, y))
    codes[c, x, y] = hl.mux(
        c, colour.codes([light[n, x, y] * gains[n, x, y] for n in range(3)], True)
    )

    for image in (light, codes.output_buffer()):
        from_zero(image, 3)
        image.dim(1).set_stride(3)
    return codes.unroll(c).vectorize(x, 8, GUARD)
