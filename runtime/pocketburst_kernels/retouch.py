"""What a developed tile still needs if its frames were not Bayer mosaics."""

import halide as hl

from pocketburst_kernels.common import GUARD, c, from_zero, total, x, xi, y
from pocketburst_kernels.kernel import U8, U16, Bytes3, Expr, Float, Func, Image, Int, Words3, kernel

# Catmull-Rom's cubic, a quarter of a pixel before the third of four samples.
CUBIC = (-3 / 128, 29 / 128, 111 / 128, -9 / 128)


def _register(depth: str, annotation: object, kind: hl.Type) -> None:
    def rounded(value: Expr) -> Expr:
        return hl.saturating_cast(kind, hl.i32(value + 0.5))

    def enlarge(tile: Image) -> Func:
        """(colour, x, y) at twice the size, for the scale beyond the networks' largest."""
        tall, large = Func("tall"), Func("large")

        def between(place: Expr, size: Expr) -> list[tuple[Expr, Expr]]:
            direction = 1 - 2 * (place % 2)
            taps = (place // 2 + direction * (n - 2) for n in range(4))
            return list(zip(CUBIC, (hl.clamp(tap, 0, size - 1) for tap in taps), strict=True))

        down, across = between(y, tile.dim(2).extent()), between(x, tile.dim(1).extent())
        tall[c, x, y] = total([weight * hl.f32(tile[hl.min(c, 2), x, n]) for weight, n in down])
        large[c, x, y] = rounded(total([weight * tall[c, n, y] for weight, n in across]))

        from_zero(large.output_buffer(), 3)
        tall.compute_at(large, y).bound(c, 0, 4).vectorize(c)
        return large.split(x, x, xi, 2, GUARD).vectorize(c, 4, GUARD).unroll(xi)

    def regrade(tile: Image, is_grey: Int, gain: Float) -> Func:
        """(colour, x, y) codes times a gain. If `is_grey`, every colour that the output has takes
        their mean, since the merge treats a monochrome frame's pixels as three colours."""
        graded = Func("graded")
        red, green, blue = (hl.f32(tile[n, x, y]) for n in range(3))
        own = hl.select(is_grey != 0, (red + 2 * green + blue) / 4, hl.mux(c, [red, green, blue]))
        graded[c, x, y] = rounded(own * gain)

        tile.dim(1).set_stride(3)
        return graded.reorder(x, c, y).vectorize(x, 8, GUARD)

    for function in (enlarge, regrade):
        function.__name__ += f"_{depth}"
        function.__annotations__ |= {"tile": annotation}
        kernel()(function)


_register("u8", Bytes3, U8)
_register("u16", Words3, U16)
