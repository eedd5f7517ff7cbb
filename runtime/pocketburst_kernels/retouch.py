"""What a developed tile still needs if its frames were not Bayer mosaics.

From pictures that sample the scene at few positions, the network recovers little that
interpolation does not, and makes errors of its own. A blend of the two is better than either. What
is interpolated is the *pool*: the mean of the pictures that sample where the reference does.
"""

from collections.abc import Callable, Sequence

import halide as hl

from pocketburst.kernels.layout import BLOCK_PIXELS, POOL_FIELDS, ZONES
from pocketburst_kernels.common import (
    GUARD,
    bilinear,
    bx,
    by,
    c,
    f,
    from_zero,
    index,
    k,
    over,
    square,
    total,
    x,
    y,
)
from pocketburst_kernels.gather import CORNER_X, FAR, GAIN, offsets
from pocketburst_kernels.kernel import (
    U8,
    U16,
    Bytes3,
    Expr,
    Float,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Func,
    Image,
    Int,
    Words3,
    kernel,
)

KEYS = -0.75  # The parameter of Keys's cubic, as OpenCV has it.
# For up to so many pictures, the enlarged pool has this share of the blend, over their count + 1.
FEW_PICTURES, CUBIC_SHARE = 3, 1.2
# If none of them moved it has a single picture's share, and up to this one if they have no noise.
CLEAN_SHARE = 0.95
CLEAN_VARIANCE = 1e-5  # Of light at mid-grey: about one 8-bit code of noise. The share is halfway.
# A picture leaves the pool when its samples are so many pixels off, or its brightness this much.
NEW_POSITION, NEW_BRIGHTNESS = 0.2, 0.03
ROUNDING = 0.01  # More than the sum of a block's likenesses differs between motion and placement.
POOL_WEIGHT = POOL_FIELDS - 1  # It follows the weighted sums of R, G and B.


def _apart(placement: Image, frame: Expr) -> list[Expr]:
    """Pixels from the reference's samples to a frame's in a block, across and down."""
    ours, theirs = offsets(placement, bx, by, 0), offsets(placement, bx, by, frame)
    return [2 * (theirs[axis] - ours[axis]) for axis in range(2)]


def _within(image: Image, axis: int, position: Expr) -> Expr:
    return hl.clamp(position, image.dim(axis).min(), image.dim(axis).max())


def _likeness(apart: Sequence[Expr], brighter: Expr) -> Expr:
    """From 0 to 1, of a picture so many pixels from the reference, and that share brighter."""
    pixels = total([square(each - hl.round(each)) for each in apart])
    return hl.max(1 - (pixels / NEW_POSITION**2 + square(brighter / NEW_BRIGHTNESS)), 0.0)


def _share(likenesses: Expr, count: Expr, cleanness: Expr) -> Expr:
    """The enlarged pool's, from the sum of the likenesses of the pictures after the reference."""
    alike = likenesses / hl.max(count - 1, 1)
    stillness = hl.select(count > 1, hl.max(2 * alike - 1, 0.0), 1.0)
    moving = hl.select(count <= FEW_PICTURES, CUBIC_SHARE / hl.f32(count + 1), 0.0)
    return hl.lerp(moving, hl.lerp(CUBIC_SHARE / 2, CLEAN_SHARE, cleanness), stillness)


@kernel()
def may_blend(motion: Floats4) -> Func:
    """(1) int32: 0 if `plan_blend` would give no share to any block of a stack with this motion."""
    count, (columns, rows) = motion.dim(3).extent(), (motion.dim(n) for n in range(2))
    likenesses, verdict, others = Func("likenesses"), Func("verdict"), over(count - 1)
    moves = [motion[bx, by, n, others.x + 1] - motion[bx, by, n, 0] for n in range(2)]
    likenesses[bx, by] = ROUNDING
    likenesses[bx, by] += _likeness([2 * cells for cells in moves], 0.0)
    r = hl.RDom([hl.Range(axis.min(), axis.extent()) for axis in (columns, rows)])
    verdict[x] = hl.i32(_share(hl.maximum(likenesses[r.x, r.y]), count, 1.0) > 0)

    likenesses.compute_root().vectorize(bx, 4, GUARD)
    likenesses.update().reorder(bx, others.x).vectorize(bx, 4, GUARD)
    return verdict


@kernel()
def plan_blend(placement: Floats4, weights: Floats1, noise: Floats2) -> list[Func]:
    """For the blocks of a window of pictures, and for those around it.

    Returns:
        (block x, block y) the enlarged pool's share of the blend.
        (block x, block y, frame) each picture's weight in the pool.
        (frame) int32 whether it is needed there at all. The reference is if any blend is.
    """
    count = weights.dim(0).extent()
    likeness, share, others = Func("likeness"), Func("share"), over(count - 1)
    brighter = placement[bx, by, GAIN, f] / placement[bx, by, GAIN, 0] - 1
    likeness[bx, by, f] = _likeness(_apart(placement, f), brighter)
    cleanness = 1 / (1 + (0.18 * noise[1, 0] + noise[1, 1]) / CLEAN_VARIANCE)
    share[bx, by] = _share(hl.sum(likeness[bx, by, others.x + 1]), count, cleanness)

    shares, pooled, is_needed = Func("shares"), Func("pooled"), Func("is_needed")
    shares[bx, by] = share[bx, by]
    pooled[bx, by, f] = likeness[bx, by, f] * weights[f] / weights[0]
    r = hl.RDom([hl.Range(placement.dim(n).min(), placement.dim(n).extent()) for n in range(2)])
    is_blended = hl.maximum(share[r.x, r.y]) > 0
    is_needed[f] = hl.i32(is_blended & (hl.maximum(likeness[r.x, r.y, f]) > 0))

    likeness.compute_root()
    share.compute_root()
    return [shares, pooled, is_needed]


def _taps(first: Expr, pitch: Expr, size: Expr) -> Func:
    """(tap, pixel) the weight and the index of each of four samples, along one axis."""
    taps, place = Func("taps"), first + pitch * x
    sample = hl.floor(place) + k - 1
    far = hl.abs(place - sample)
    inner, outer = ((KEYS + 2) * far - KEYS - 3) * far * far + 1, ((far - 5) * far + 8) * far - 4
    taps[k, x] = hl.select(far < 1, inner, KEYS * outer), index(sample, 0, size - 1)
    return taps.compute_root()


def _cubic(
    at: Callable[[Expr, Expr], Expr],
    size: Sequence[Expr],
    corner: Sequence[Expr],
    zoom: Expr,
    output: Func,
) -> Expr:
    """Pixel (x, y) of an output, interpolated from an image whose colour `c` is `at` each pixel.

    `corner` places the output's corner, in the image's pixels from its own corner.
    """
    pitch, wide, (width, height) = 1 / hl.f32(hl.max(zoom, 1)), Func("wide"), size
    starts = [start + pitch / 2 - 0.5 for start in corner]
    across, down = _taps(starts[0], pitch, width), _taps(starts[1], pitch, height)
    # The rows that the output reads are interpolated across first.
    first = index(starts[1] - 2, 0, height - 1)
    row = hl.clamp(first + y, 0, height - 1)
    columns = [hl.clamp(across[n, x][1], 0, width - 1) for n in range(4)]
    wide[c, x, y] = total([across[n, x][0] * at(columns[n], row) for n in range(4)])
    last = output.output_buffer().dim(2).extent() // hl.max(zoom, 1) + 6
    held = [hl.clamp(down[n, y][1] - first, 0, last) for n in range(4)]

    wide.compute_root().reorder_storage(x, c, y).bound(c, 0, 3).unroll(c)
    return total([down[n, y][0] * wide[c, x, held[n]] for n in range(4)])


def _interleaved(output: Func, *inputs: Image) -> Func:
    """Schedules a tile of RGB codes."""
    from_zero(output.output_buffer(), 3, None, None)
    for image in (output.output_buffer(), *inputs):
        from_zero(image, 3)
        image.dim(1).set_stride(3)
    return output.unroll(c).vectorize(x, 8, GUARD)


def _register(depth: str, annotation: object, kind: hl.Type) -> None:
    def rounded(value: Expr) -> Expr:
        return hl.saturating_cast(kind, hl.i32(value + 0.5))

    def enlarge(image: Image) -> Func:
        """(colour, x, y) at twice the size, by cubic interpolation."""
        large, size = Func(kind, 3, "large"), [image.dim(axis).extent() for axis in (1, 2)]
        value = _cubic(lambda *pixel: hl.f32(image[c, *pixel]), size, (0.0, 0.0), hl.i32(2), large)
        large[c, x, y] = rounded(value)
        return _interleaved(large)

    def regrade(tile: Image, is_grey: Int, gain: Float) -> Func:
        """(colour, x, y) codes times a gain.

        Args:
            is_grey: Whether every colour takes the mean of all, since the merge treats a
                monochrome frame's pixels as three colours.
        """
        graded, rgb = Func("graded"), [hl.f32(tile[n, x, y]) for n in range(3)]
        own = hl.select(is_grey != 0, (rgb[0] + 2 * rgb[1] + rgb[2]) / 4, hl.mux(c, rgb))
        graded[c, x, y] = rounded(own * gain)
        return _interleaved(graded, tile)

    def pool(
        image: Image,
        placement: Floats4,
        pooled: Floats3,
        trust: Floats4,
        frame: Int,
        left: Int,
        top: Int,
    ) -> Func:
        """(x, y, field) adds a picture of one colour or three to the pool, in place.

        The pool has the window's coordinates, which start at the reference's `left` and `top`.
        """
        sums, shifts, size = Func("sums"), Func("shifts"), [image.dim(n).extent() for n in (1, 2)]
        moves = [
            placement[bx, by, CORNER_X + n, frame] - placement[bx, by, CORNER_X + n, 0]
            for n in range(2)
        ]
        shifts[bx, by] = tuple(
            index(move - hl.round(apart), -FAR, FAR)
            for move, apart in zip(moves, _apart(placement, frame), strict=True)
        )
        # Past the reference's edges, its last pixel is repeated.
        corner = left, top
        own = [hl.clamp(v + corner[n], 0, size[n] - 1) - corner[n] for n, v in enumerate((x, y))]
        block = [_within(trust, n + 1, own[n] // BLOCK_PIXELS) for n in range(2)]
        there = [own[n] + corner[n] + shifts[*block][n] for n in range(2)]
        held = [hl.clamp(there[n], 0, size[n] - 1) for n in range(2)]
        zone = [pixel % BLOCK_PIXELS * ZONES // BLOCK_PIXELS for pixel in own]
        weight = pooled[*block, frame] * trust[zone[0] + ZONES * zone[1], *block, frame]
        weight = hl.select((held[0] == there[0]) & (held[1] == there[1]), weight, 0.0)
        code = hl.f32(image[hl.min(c, image.dim(0).extent() - 1), *held])
        sums[x, y, c] = hl.undef(hl.Float(32))
        sums[x, y, c] += weight * hl.select(c == POOL_WEIGHT, 1.0, code)

        shifts.compute_root()
        sums.bound(c, 0, POOL_FIELDS).update().reorder(c, x, y).unroll(c)
        return sums

    def blend(
        tile: Image, sums: Floats3, shares: Floats2, left: Float, top: Float, zoom: Int, peak: Float
    ) -> Func:
        """(colour, x, y) codes up to `peak`, with the enlarged pool blended in.

        `left` and `top` place the tile's corner in the window.
        """
        blended, mean, axes = Func(kind, 3, "blended"), Func("mean"), [sums.dim(0), sums.dim(1)]
        pixel = x + axes[0].min(), y + axes[1].min()
        mean[x, y, c] = sums[*pixel, c] / sums[*pixel, POOL_WEIGHT]
        corner, size = (left - axes[0].min(), top - axes[1].min()), [n.extent() for n in axes]
        cubic = hl.clamp(_cubic(lambda *at: mean[*at, c], size, corner, zoom, blended), 0.0, peak)

        # A block's share holds at its centre.
        share, blocks = Func("share"), [shares.dim(0), shares.dim(1)]
        place = [
            (start + (v + 0.5) / hl.max(zoom, 1)) / BLOCK_PIXELS - 0.5 - axis.min()
            for start, v, axis in zip((left, top), (x, y), blocks, strict=True)
        ]
        share[x, y] = bilinear(
            lambda column, row: shares[column + blocks[0].min(), row + blocks[1].min()],
            place,
            [axis.extent() for axis in blocks],
        )
        blended[c, x, y] = rounded(hl.lerp(hl.f32(tile[c, x, y]), cubic, share[x, y]))

        mean.compute_root().vectorize(x, 8, GUARD)
        share.compute_at(blended, y).vectorize(x, 8, GUARD)
        return _interleaved(blended, tile)

    for function, argument in (
        (enlarge, "image"),
        (regrade, "tile"),
        (pool, "image"),
        (blend, "tile"),
    ):
        function.__annotations__ |= {argument: annotation}
        function.__name__ += f"_{depth}"
        kernel()(function)


_register("u8", Bytes3, U8)
_register("u16", Words3, U16)
