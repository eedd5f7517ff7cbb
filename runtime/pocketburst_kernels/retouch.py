"""What a developed tile still needs if its frames were not Bayer mosaics."""

import halide as hl

from pocketburst_kernels.common import GUARD, c, from_zero, index, k, total, x, y
from pocketburst_kernels.kernel import (
    U8,
    U16,
    Bytes3,
    Expr,
    Float,
    Func,
    Image,
    Int,
    Words3,
    kernel,
)

KEYS = -0.75  # The parameter of Keys's cubic, as OpenCV has it.
# From one picture or two, the network recovers little that interpolation does not, and makes errors
# of its own. A mean of the two is better than either: the cubic has this share, over frames + 1.
CUBIC_SHARE = 1.2


def _taps(first: Expr, pitch: Expr, size: Expr) -> Func:
    """(tap, pixel) the weight and the index of each of four samples, along one axis."""
    taps, place = Func("taps"), first + pitch * x
    sample = hl.floor(place) + k - 1
    far = hl.abs(place - sample)
    inner, outer = ((KEYS + 2) * far - KEYS - 3) * far * far + 1, ((far - 5) * far + 8) * far - 4
    taps[k, x] = hl.select(far < 1, inner, KEYS * outer), index(sample, 0, size - 1)
    return taps.compute_root()


def _register(depth: str, annotation: object, kind: hl.Type) -> None:
    def rounded(value: Expr) -> Expr:
        return hl.saturating_cast(kind, hl.i32(value + 0.5))

    def enlarge(image: Image, left: Float, top: Float, zoom: Int) -> Func:
        """(colour, x, y) RGB by cubic interpolation, from an image with one colour or three.

        `left` and `top` place the output's corner, in the image's pixels from its own corner.
        """
        colours, width, height = (image.dim(axis).extent() for axis in range(3))
        pitch, wide, large = 1 / hl.f32(hl.max(zoom, 1)), Func("wide"), Func(kind, 3, "large")
        starts = left + pitch / 2 - 0.5, top + pitch / 2 - 0.5
        across, down = _taps(starts[0], pitch, width), _taps(starts[1], pitch, height)
        # The rows that the output reads are interpolated across first.
        first = index(starts[1] - 2, 0, height - 1)
        colour, row = hl.min(c, colours - 1), hl.clamp(first + y, 0, height - 1)
        columns = [hl.clamp(across[n, x][1], 0, width - 1) for n in range(4)]
        wide[c, x, y] = total(
            [across[n, x][0] * hl.f32(image[colour, columns[n], row]) for n in range(4)]
        )
        last = large.output_buffer().dim(2).extent() // hl.max(zoom, 1) + 6
        held = [hl.clamp(down[n, y][1] - first, 0, last) for n in range(4)]
        large[c, x, y] = rounded(total([down[n, y][0] * wide[c, x, held[n]] for n in range(4)]))

        from_zero(large.output_buffer(), 3, None, None)
        large.output_buffer().dim(1).set_stride(3)
        wide.compute_root().reorder_storage(x, c, y).bound(c, 0, 3).unroll(c)
        return large.unroll(c).vectorize(x, 8, GUARD)

    def regrade(tile: Image, cubic: Image, frames: Int, is_grey: Int, gain: Float) -> Func:
        """(colour, x, y) codes times a gain.

        Args:
            cubic: The reference picture enlarged, which is blended in unless `frames` is 0.
            is_grey: Whether every colour takes the mean of all, since the merge treats a
                monochrome frame's pixels as three colours.
        """
        share = hl.select(frames > 0, CUBIC_SHARE / (hl.f32(frames) + 1), 0.0)
        graded, white = Func("graded"), gain * (2 ** kind.bits() - 1)
        rgb = [hl.f32(tile[n, x, y]) for n in range(3)]
        own = hl.select(is_grey != 0, (rgb[0] + 2 * rgb[1] + rgb[2]) / 4, hl.mux(c, rgb))
        graded[c, x, y] = rounded(hl.min(hl.lerp(own * gain, hl.f32(cubic[c, x, y]), share), white))

        for image in (tile, cubic, graded.output_buffer()):
            from_zero(image, 3)
            image.dim(1).set_stride(3)
        return graded.unroll(c).vectorize(x, 8, GUARD)

    enlarge.__annotations__ |= {"image": annotation}
    regrade.__annotations__ |= {"tile": annotation, "cubic": annotation}
    for function in (enlarge, regrade):
        function.__name__ += f"_{depth}"
        kernel()(function)


_register("u8", Bytes3, U8)
_register("u16", Words3, U16)
