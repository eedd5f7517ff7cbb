"""A camera's packed rows as 16-bit counts."""

import halide as hl

from pocketburst_kernels.common import GUARD, from_zero, x, xi, y
from pocketburst_kernels.kernel import U16, Bytes2, Func, Int, kernel


@kernel(hot=True)
def unpack_raw10(packed: Bytes2, left: Int) -> Func:
    """(x, y) counts from pixel `left` of each row on.

    In MIPI's RAW10, four pixels are four bytes of high bits, and then one byte of their low bits,
    with the first pixel's lowest.
    """
    row, mosaic = Func("row"), Func(U16, 2, "mosaic")
    high, low = (hl.u16(packed[x // 4 * 5 + byte, y]) for byte in (x % 4, 4))
    row[x, y] = high << 2 | (low >> hl.u16(2 * (x % 4))) & 3
    mosaic[x, y] = row[x + left, y]

    from_zero(mosaic.output_buffer(), None, None)
    row.compute_at(mosaic, y).align_bounds(x, 4).split(x, x, xi, 4).unroll(xi)
    row.vectorize(x, 8, GUARD)
    return mosaic.vectorize(x, 16, GUARD)
