"""What the kernels make of a frame's calibration and of its noise."""

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.common import bilinear
from pocketburst_kernels.kernel import Expr, Image

MIN_PEDESTAL = 0.003
BRACKET_STEP = 0.7  # A frame with less than this share of another's light extends its range.


def overview_step(width: Expr, height: Expr) -> Expr:
    """Sensor pixels across a pixel of the finest level that fits one panel."""
    panels = (hl.max(width, height) - 1) // (layout.PANEL * layout.PATCH)
    return 1 << hl.clamp(32 - hl.count_leading_zeros(panels), 1, 16)


class Calibration:
    """One record of `layout.FRAME_FIELDS`, or that of some frame among several."""

    def __init__(self, records: Image, *frame: Expr) -> None:
        self.records, self.frame = records, frame
        self.size = [hl.i32(self[layout.FRAME_WIDTH + axis]) for axis in range(2)]
        self.red = [hl.clamp(hl.i32(self[layout.FRAME_RED_X + axis]), 0, 1) for axis in range(2)]
        self.blacks = [self[layout.FRAME_BLACK + site] for site in range(4)]
        self.mean_black = sum(self.blacks[1:], self.blacks[0]) / 4
        self.white = self[layout.FRAME_WHITE]
        # As in DNG, the highest black counts, so that every site reaches 1.
        self.span = self.white - hl.max(*self.blacks)

    def __getitem__(self, field: Expr) -> Expr:
        return self.records[field, *self.frame]

    def black(self, x: Expr, y: Expr) -> Expr:
        """At a sensor pixel."""
        return self[layout.FRAME_BLACK + 2 * (y % 2) + x % 2]

    def neutral(self, x: Expr, y: Expr) -> Expr:
        """The response of a sensor pixel's colour to grey."""
        return self[layout.FRAME_NEUTRAL + (x + self.red[0]) % 2 + (y + self.red[1]) % 2]

    def balance(self, colour: int) -> Expr:
        """No gain of the white balance is below 1, so clipping in every colour gives white."""
        neutral = [self[layout.FRAME_NEUTRAL + n] for n in range(3)]
        return hl.max(*neutral) / neutral[colour]

    def from_overview(self, pixel: Expr) -> Expr:
        """The sensor coordinate of the centre of an overview's pixel."""
        return (hl.f32(pixel) + 0.5) * overview_step(*self.size) - 0.5

    def to_overview(self, position: Expr) -> Expr:
        return (position + 0.5) / overview_step(*self.size) - 0.5

    def on_grid(self, position: Expr, axis: int, points: Expr) -> Expr:
        """A sensor coordinate on a grid whose end points lie on the sensor's outer edges."""
        return (position + 0.5) * (hl.f32(points - 1) / self[layout.FRAME_WIDTH + axis])

    def shading(self, gains: Image, colour: Expr, x: Expr, y: Expr) -> Expr:
        """The lens-shading gain at a sensor position, from a (colour, x, y) grid."""
        points = [gains.dim(axis).extent() for axis in (1, 2)]
        place = [self.on_grid(x, 0, points[0]), self.on_grid(y, 1, points[1])]
        return bilinear(lambda column, row: gains[colour, column, row], place, points)


def pedestal_of(noise: Image) -> Expr:
    """Light that is added before a root is taken, to keep the noise at black above zero.

    `noise` is (colour, 2): the reference's shot variance, then its read variance.
    """
    return MIN_PEDESTAL + 2 * noise[1, 0] + 3 * hl.sqrt(noise[1, 1])
