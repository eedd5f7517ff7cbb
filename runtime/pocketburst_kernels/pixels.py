"""Reads the pixels of any sensor as those of a Bayer mosaic.

A frame that is not a Bayer mosaic is four of them, its *parts*, at known offsets. The parts of a
Quad Bayer frame are half its size, and each has one of the four pixels of every colour's square.
The parts of an RGB or monochrome frame start one pixel apart, and each takes from a pixel only the
colour that a mosaic would have there. An RGB image is passed as (3 * x + colour, y).
"""

from collections.abc import Sequence
from typing import NamedTuple

import halide as hl
import numpy as np

from pocketburst.kernels.layout import PICTURE_WHITE
from pocketburst_kernels.colour import SRGB_CUBIC, SRGB_TOE
from pocketburst_kernels.common import by_site
from pocketburst_kernels.kernel import F32, Bytes2, Expr, Image, Words2


class Format(NamedTuple):
    """
    Attributes:
        name: What the names of its kernels end in.
        step: Its pixels across one pixel of a part.
    """

    name: str
    annotation: object
    step: int = 1
    channels: int = 1


BAYER, QUAD = Format("bayer", Words2), Format("quad_u16", Words2, step=2)
RGB, MONO = Format("rgb_u16", Words2, channels=3), Format("mono_u16", Words2)
RAW_FORMATS = QUAD, RGB, MONO
FORMATS = *RAW_FORMATS, Format("rgb_u8", Bytes2, channels=3), Format("mono_u8", Bytes2)


def _decode_srgb(code: Expr) -> Expr:
    """[0, 1] -> light. It inverts the curve that `develop` applies, to within a 16-bit code."""
    roots = np.linspace(SRGB_TOE**0.25, 1, 64)
    codes = np.polyval(SRGB_CUBIC, roots)
    root = 0.0
    for coefficient in np.polyfit(codes, roots, 6).round(7).tolist():
        root = root * code + coefficient
    knee = float(codes[0])
    return hl.select(code < knee, code * (SRGB_TOE / knee), (root * root) * (root * root))


class Pixels:
    """One frame. `peak` is a picture's code for white, or 0 if the pixels are a sensor's counts.

    Attributes:
        size: Of a part.
    """

    def __init__(self, image: Image, form: Format, peak: Expr | None = None) -> None:
        self.image, self.form, self.peak = image, form, peak
        self.size = image.width() // (form.step * form.channels), image.height() // form.step

    def start(self, corner: Expr) -> tuple[Expr, Expr]:
        """A coordinate of the frame -> that in a part, and which pixel of a square it is."""
        return corner // self.form.step, corner % self.form.step

    def __call__(self, at: Sequence[Expr], within: Sequence[Expr], site: Sequence[Expr]) -> Expr:
        """Float counts at a pixel of a part. The parities of `site` give its place in RGGB."""
        column, row = (self.form.step * at[axis] + within[axis] for axis in range(2))
        if self.form.channels == 1:
            value = hl.f32(self.image[column, row])
        else:
            even, odd = (hl.f32(self.image[3 * column + site[1] % 2 + n, row]) for n in range(2))
            value = even + (odd - even) * by_site(lambda i, _: hl.f32(i), *site)
        if self.peak is None or self.form.step > 1:
            return value
        # Without the promise, Halide spends seconds on the polynomial's bounds in terms of `peak`.
        code = hl.unsafe_promise_clamped(value * (1 / hl.max(self.peak, 1.0)), 0.0, F32.max())
        light = _decode_srgb(code) * PICTURE_WHITE
        light = hl.select(value < self.peak, light, float(PICTURE_WHITE))
        return light if self.form.annotation is Bytes2 else hl.select(self.peak > 0, light, value)
