"""Camera RGB to output codes: lens shading, white balance, the look, the matrix and the curve."""

from collections.abc import Callable, Sequence

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels import look
from pocketburst_kernels.common import GUARD, c, from_zero, i, neighbours, square, total, x, y
from pocketburst_kernels.kernel import Expr, Float, Floats1, Floats3, Func, Image, Int, kernel
from pocketburst_kernels.sensor import Calibration

SRGB_TOE = 0.0031308
# The sRGB curve above its toe, as a cubic in the fourth root. It is within 0.08 of an 8-bit code,
# and takes a third of the time of a power.
SRGB_CUBIC = (-0.1376254, 0.956043, 0.2525454, -0.070963)
# As the weakest colour passes through these shares of white, the others are clipped to white.
CLIPPING = (0.6, 0.95)
# The same shares for the removal of fringes, which looks for clipping up to this many units of
# local contrast above the low-pass.
FRINGE, FRINGE_CONTRASTS = (0.7, 1.0), 2.5
WHITE_MARGIN = 0.05  # Stops under the sensor's white from which the photo is white.
MAX_STOPS = 30.0

# Fields of the gains at one place: the look's, then those for R, G and B.
SHADING = layout.LOOK_FIELDS
Gains = Callable[[int], Expr]
# Stores intermediate values for a run of pixels, since one long chain of dependent instructions
# would stall the processor.
Staged = Callable[[Sequence[Expr]], list[Expr]]


def _encode_srgb(light: Expr) -> Expr:
    """Linear light, which is clipped to [0, 1] -> codes in [0, 1]."""
    a, b, c, d = SRGB_CUBIC
    knee = ((a * SRGB_TOE**0.25 + b) * SRGB_TOE**0.25 + c) * SRGB_TOE**0.25 + d
    light = hl.clamp(light, 0.0, 1.0)
    root = hl.sqrt(hl.sqrt(light))
    return hl.select(
        light < SRGB_TOE, light * (knee / SRGB_TOE), ((a * root + b) * root + c) * root + d
    )


def _whitened(balanced: Sequence[Expr], white: Expr) -> list[Expr]:
    """Green clips first, which would turn white light magenta. Other light keeps its hue."""
    low, high = CLIPPING
    share = hl.clamp((hl.min(*balanced) / white - low) * (1 / (high - low)), 0.0, 1.0)
    red, blue = (value - share * hl.max(value - white, 0.0) for value in balanced[::2])
    return [red, hl.min(balanced[1], white), blue]


class Colour:
    """The settings that `layout.COLOR_NEUTRAL` and its siblings name."""

    def __init__(
        self,
        calibration: Image,
        shading: Image,
        levels: Image,
        grid: Image,
        stops: Expr,
        mode: Expr,
    ) -> None:
        self.sensor, self.shading, self.grid = Calibration(calibration), shading, grid
        self.stops, self.mode, self.constants = stops, mode, Func("constants")
        matrix = [self.sensor[layout.FRAME_MATRIX + n] for n in range(9)]
        values = [
            *matrix,
            *map(self.sensor.balance, range(3)),
            hl.pow(2.0, self.sensor[layout.FRAME_BASELINE_EXPOSURE] + stops),
            levels[layout.LEVEL_CEILING],
            hl.pow(2.0, -levels[layout.LEVEL_HEADROOM]),
        ]
        self.constants[()] = tuple(values)
        self.constants.compute_root()
        values = [self.constants[()][n] for n in range(len(values))]
        self.matrix, self.balance = values[:9], values[9:12]
        self.plain_gain, self.ceiling, self.scene_gain = values[12:]

    def gains(self, column: Expr, row: Expr, at: hl.LoopLevel) -> Callable[[Expr, Expr], Gains]:
        """The gains at each (x, y), whose sensor position the expressions of x and of y give."""

        def interpolated(grid: Image, fields: int) -> Func:
            points = [grid.dim(axis).extent() for axis in (1, 2)]
            places, rows, values = Func("places"), Func("grid_rows"), Func("gains")
            places[x] = neighbours(self.sensor.on_grid(column, 0, points[0]), points[0])
            top, bottom, down = neighbours(self.sensor.on_grid(row, 1, points[1]), points[1])
            rows[c, i, y] = hl.lerp(grid[c, i, top], grid[c, i, bottom], down)
            left, right = (hl.clamp(places[x][n], 0, points[0] - 1) for n in range(2))
            values[c, x, y] = hl.lerp(rows[c, left, y], rows[c, right, y], places[x][2])

            places.compute_root()
            for stage in (rows, values):
                stage.compute_at(at).bound(c, 0, fields)
                stage.unroll(c) if fields == 3 else stage.vectorize(c)
            return values

        shading, curves = interpolated(self.shading, 3), interpolated(self.grid, layout.LOOK_FIELDS)
        # The shoulder needs 1 / u^2, where u is the sensor's white in units of the shoulder.
        shoulders, white = (
            Func("shoulders"),
            curves[look.SHOULDER, x, y] + self.stops - WHITE_MARGIN,
        )
        reach = (look.exp2(hl.clamp(white, 0.0, MAX_STOPS)) - look.KNEE) / (1 - look.KNEE)
        shoulders[x, y] = 1 / square(reach)
        shoulders.compute_at(at).vectorize(x, 8, GUARD)

        def at_place(*place: Expr) -> Gains:
            def field(number: int) -> Expr:
                if number >= SHADING:
                    return shading[number - SHADING, *place]
                return shoulders[place] if number == look.SHOULDER else curves[number, *place]

            return field

        return at_place

    def defringed(self, light: Sequence[Expr], brightest: Expr) -> list[Expr]:
        """Camera RGB without the magenta that lines an edge where the sensor clipped.

        `brightest` is about the most green that is near. Plain sRGB hides it by clipping.
        """
        low, high = FRINGE
        has_look = (self.mode == layout.COLOR_NATURAL) | (self.mode == layout.COLOR_HDR)
        share = hl.clamp(
            (brightest / self.ceiling - low) * (1 / (high - low)), 0.0, hl.f32(has_look)
        )
        red, blue = (light[n] * (self.balance[n] / self.balance[1]) for n in (0, 2))
        return [light[0], light[1] + share * hl.max(hl.min(red, blue) - light[1], 0.0), light[2]]

    def _to_srgb(self, balanced: Sequence[Expr], gain: Expr) -> list[Expr]:
        return [
            total([self.matrix[3 * row + n] * balanced[n] for n in range(3)]) * gain
            for row in range(3)
        ]

    def _look_gain(self, level: Expr, gains: Gains) -> Expr:
        """The look's gain at a brightness. Both are in stops."""
        level = hl.min(level * gains(look.SCALE) + gains(look.SHIFT), float(look.KNOTS))
        return total([gains(n) * hl.max(level, float(n)) for n in range(look.KNOTS)]) + gains(
            look.OFFSET
        )

    def _natural(self, balanced: Sequence[Expr], gains: Gains, staged: Staged) -> list[Expr]:
        """Linear sRGB. The brightest of R, G and B rolls off, and the others keep the hue."""
        *balanced, level = staged([*balanced, look.log2(look.brightness(*balanced))])
        stops = hl.clamp(self._look_gain(level, gains) + self.stops, -MAX_STOPS, MAX_STOPS)
        rgb = staged(self._to_srgb(balanced, look.exp2(stops)))
        most = hl.max(*rgb, look.KNEE)
        excess = (most - look.KNEE) * (1 / (1 - look.KNEE))
        rolled = hl.min(excess * (1 + excess * gains(look.SHOULDER)) / (1 + excess), 1.0)
        peak = look.KNEE + (1 - look.KNEE) * rolled
        ratio = peak / most
        # A colour that had to be dimmed also grows paler, as it does on film.
        return staged([peak - (peak - value * ratio) * (1 + ratio) / 2 for value in rgb])

    def _hdr(self, balanced: Sequence[Expr], gains: Gains) -> list[Expr]:
        """The look without its compression of highlights, over 2^HDR_HEADROOM."""
        level = look.log2(look.brightness(*balanced))
        stops = hl.max(self._look_gain(level, gains), gains(look.MIDTONES)) + self.stops
        rgb = self._to_srgb(
            balanced, look.exp2(hl.clamp(stops, -MAX_STOPS, MAX_STOPS) - layout.HDR_HEADROOM)
        )
        return [value / hl.max(*rgb, 1.0) for value in rgb]

    def _scene(self, balanced: Sequence[Expr], gains: Gains) -> list[Expr]:
        """With headroom, an editor cannot tell where the sensor clipped, so that is made grey."""
        grey = _whitened(balanced, self.ceiling * gains(SHADING + 1))
        kept = [hl.select(self.scene_gain < 1, a, b) for a, b in zip(grey, balanced, strict=True)]
        return [
            value / gain * self.scene_gain for value, gain in zip(kept, self.balance, strict=True)
        ]

    def codes(
        self, light: Sequence[Expr], gains: Gains, modes: Sequence[int], staged: Staged = list
    ) -> list[Expr]:
        """Camera RGB with the reference's white at 1 -> R, G and B in [0, 1], for some modes."""
        shaded = [value * gains(SHADING + n) for n, value in enumerate(light)]
        balanced = [value * gain for value, gain in zip(shaded, self.balance, strict=True)]
        white = _whitened(balanced, self.ceiling)
        plain = self._to_srgb([hl.min(value, self.ceiling) for value in balanced], self.plain_gain)
        choices = {
            layout.COLOR_NEUTRAL: list(map(_encode_srgb, plain)),
            layout.COLOR_NATURAL: list(map(_encode_srgb, self._natural(white, gains, staged))),
            layout.COLOR_LINEAR: shaded,
            layout.COLOR_SCENE: self._scene(balanced, gains),
            layout.COLOR_HDR: self._hdr(white, gains),
        }
        for mode in set(choices) - {layout.COLOR_NEUTRAL, layout.COLOR_NATURAL}:
            choices[mode] = [hl.clamp(value, 0.0, 1.0) for value in choices[mode]]
        codes = choices[modes[0]]
        for mode in modes[1:]:
            codes = [
                hl.select(self.mode == mode, a, b)
                for a, b in zip(choices[mode], codes, strict=True)
            ]
        return codes


SRGB_MODES = layout.COLOR_NEUTRAL, layout.COLOR_NATURAL
ALL_MODES = *SRGB_MODES, layout.COLOR_LINEAR, layout.COLOR_SCENE, layout.COLOR_HDR


@kernel()
def encode_light(
    light: Floats3,
    columns: Floats1,
    rows: Floats1,
    calibration: Floats1,
    shading: Floats3,
    levels: Floats1,
    grid: Floats3,
    stops: Float,
    mode: Int,
) -> Func:
    """(colour, x, y) codes in [0, 1], as `develop` gives them, of camera RGB from elsewhere.

    `columns` and `rows` give each pixel's position on the sensor.
    """
    codes, colour = Func("codes"), Colour(calibration, shading, levels, grid, stops, mode)
    gains = colour.gains(columns[x], rows[y], hl.LoopLevel(codes, y))(x, y)
    codes[c, x, y] = hl.mux(c, colour.codes([light[n, x, y] for n in range(3)], gains, ALL_MODES))

    for image in (light, codes.output_buffer()):
        from_zero(image, 3)
        image.dim(1).set_stride(3)
    return codes.unroll(c).vectorize(x, 4, GUARD)
