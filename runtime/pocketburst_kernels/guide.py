"""Readies frames that are not Bayer mosaics: their guides, their weights, and RGB from YUV."""

import halide as hl

from pocketburst_kernels.common import GUARD, LANES, c, f, from_zero, k, total, x, xi, y
from pocketburst_kernels.kernel import (
    U8,
    U16,
    Bytes2,
    Expr,
    Float,
    Floats1,
    Floats2,
    Func,
    Image,
    Int,
    kernel,
)
from pocketburst_kernels.pixels import FORMATS, Format, Pixels

# A part's weight, where a mosaic's is 1. An RGB frame's parts have each green twice, a monochrome
# frame's have each pixel four times, and a picture's pixels share much of their noise.
RGB_WEIGHT, MONO_WEIGHT, PICTURE_WEIGHT = 0.5, 0.25, 0.35
# Denoising and compression make pictures differ by more than their noise shows, so rejection allows
# this much more shot variance. The network is not told, since it would smooth texture away.
PICTURE_MISMATCH = 1e-3


def _register(form: Format) -> None:
    def guide(image: Image, peak: Float, white: Float) -> Func:
        """(x, y) the mosaic on which a frame is surveyed, aligned and metered.

        A Quad Bayer frame is binned, and a square has clipped if any of its pixels has.
        """
        pixels, mosaic = Pixels(image, form, peak), Func(U16, 2, "mosaic")
        square = [(a, b) for b in range(form.step) for a in range(form.step)]
        counts = [pixels((x, y), within, (x, y)) for within in square]
        most = hl.max(*counts, 0.0)
        mean = hl.select(most < white, total(counts) / len(counts), most)
        mosaic[x, y] = hl.u16_sat(hl.i32(mean + 0.5))

        from_zero(mosaic.output_buffer(), None, None)
        return mosaic.split(x, x, xi, LANES, GUARD).vectorize(xi)

    guide.__name__ = f"guide_{form.name}"
    guide.__annotations__ |= {"image": form.annotation}
    kernel(hot=True)(guide)


for _form in FORMATS:
    _register(_form)


@kernel()
def weigh_parts(
    weights: Floats1, noise: Floats2, step: Int, colours: Int, peak: Float
) -> list[Func]:
    """From what `weigh_frames` gave: (frame) the weight of each part, and (colour, 2) the noise by
    which `reject` is to judge. A frame has `colours` at each pixel; `peak` is as for `Pixels`."""
    part_weight = hl.select(
        step == 2, 1.0, peak > 0, PICTURE_WEIGHT, colours == 3, RGB_WEIGHT, MONO_WEIGHT
    )
    parts, tolerance = Func("parts"), Func("tolerance")
    parts[f] = weights[f] * part_weight
    tolerance[c, k] = noise[c, k] + hl.select((peak > 0) & (k == 0), PICTURE_MISMATCH, 0.0)
    return [parts, tolerance]


@kernel()
def yuv_to_rgb(luma: Bytes2, blue: Bytes2, red: Bytes2, is_bt709: Int, is_limited: Int) -> Func:
    """(colour, x, y) 8-bit RGB from YUV 4:2:0, by BT.601 unless it `is_bt709`.

    The chroma planes may have any strides, so they may be interleaved, as in NV12 and NV21. Their
    samples are taken to lie at the centres of their squares. `is_limited` is video's range, in
    which black is 16 and white is 235.
    """

    def chroma(plane: Image) -> Expr:
        rows, tall, wide = Func("chroma_rows"), Func("tall"), Func("chroma")
        last = plane.width() - 1, plane.height() - 1
        rows[x, y] = hl.i16(plane[hl.clamp(x, 0, last[0]), hl.clamp(y, 0, last[1])]) - 128
        tall[x, y] = 3 * rows[x, y // 2] + rows[x, y // 2 + 2 * (y % 2) - 1]
        wide[x, y] = 3 * tall[x // 2, y] + tall[x // 2 + 2 * (x % 2) - 1, y]

        plane.dim(0).set_stride(hl.Expr())
        tall.compute_at(rgb, y).vectorize(x, 8)
        wide.compute_at(rgb, y).align_bounds(x, 2).split(x, x, xi, 2).unroll(xi).vectorize(x, 8)
        return hl.f32(wide[x, y]) * hl.select(is_limited != 0, 255 / 224 / 16, 1 / 16)

    rgb = Func(U8, 3, "rgb")
    grey = hl.f32(luma[x, y])
    grey = hl.select(is_limited != 0, (grey - 16) * (255 / 219), grey)
    kr, kb = hl.select(is_bt709 != 0, 0.2126, 0.299), hl.select(is_bt709 != 0, 0.0722, 0.114)
    more_red, more_blue = 2 * (1 - kr) * chroma(red), 2 * (1 - kb) * chroma(blue)
    more_green = (kr * more_red + kb * more_blue) * (1 / (kr + kb - 1))
    codes = [hl.u8_sat(hl.i32(grey + more + 0.5)) for more in (more_red, more_green, more_blue)]
    rgb[c, x, y] = hl.mux(c, codes)

    from_zero(rgb.output_buffer(), 3)
    rgb.output_buffer().dim(1).set_stride(3)
    return rgb.unroll(c).vectorize(x, 8, GUARD)
