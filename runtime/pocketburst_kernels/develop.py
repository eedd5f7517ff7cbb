"""The network's output to finished pixels: root = low-pass + contrast x detail, then colour."""

from collections.abc import Sequence

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.colour import ALL_MODES, FRINGE_CONTRASTS, SRGB_MODES, Colour
from pocketburst_kernels.common import (
    GUARD,
    LANES,
    STACK,
    c,
    from_zero,
    i,
    j,
    k,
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
from pocketburst_kernels.mottle import retinted
from pocketburst_kernels.ports import from_port
from pocketburst_kernels.sensor import pedestal_of

COLOUR_SITES = ((0,), (1, 2), (3,))
RUN = 16  # Cells that go through each stage together.


def enlarged(maps: Image, zoom: Expr) -> tuple[Func, list[Expr], list[Expr]]:
    """The low-pass and the contrast, enlarged bilinearly, as RGB at pixel `i` of cell (x, y).

    Also returns the stage that has interpolated them downwards, for the caller to schedule.
    """
    tents, tall = Func("tents"), Func("tall")
    # (pixel, neighbouring cell, parity of the site, axis)
    position = (hl.f32(hl.select(c == 0, i % zoom, i // zoom)) + 0.5) / zoom - 0.5
    # The mean over the pixel, whose halves each lie on one straight piece of the tent.
    halves = [position + side * 0.25 / hl.f32(zoom) - (j + k / 2.0 - 0.25) for side in (-1, 1)]
    tents[i, j, k, c] = total([hl.max(1 - hl.abs(half), 0.0) for half in halves]) / 2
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
    return tall, planes(layout.MAP_LOWPASS), planes(layout.MAP_CONTRAST)


def _register(name: str, tensor: object, kind: hl.Type) -> None:
    def develop(
        detail: Image,
        detail_port: Floats1,
        change: Image,
        change_port: Floats1,
        strength: Float,
        maps: Floats3,
        tints: Floats3,
        noise: Floats2,
        calibration: Floats1,
        shading: Floats3,
        levels: Floats1,
        grid: Floats3,
        first_x: Int,
        first_y: Int,
        stops: Float,
        mode: Int,
    ) -> Func:
        """(RGB values of a cell's row, cell x, row within the cell, cell y) output codes.

        Args:
            detail, change: (pixel, colour, cell x, cell y) the network's. Their sum, with the
                change times `strength`, is in units of the contrast.
            tints, grid: From `remove_mottle` and `plan_look`.
            first_x, first_y: The cell of the sensor at which the window starts.
            stops: By which to brighten sRGB.
        """
        pixels, light, cells = Func(kind, 4, "pixels"), Func("light"), Func("cells")
        output, pedestal = pixels.output_buffer(), Func("pedestal")
        zoom = output.dim(2).extent()
        tall, lowpass, contrast = enlarged(maps, zoom)
        pedestal[()] = pedestal_of(noise)
        residuals = [
            from_port(detail_port, detail[i, n, x, y])
            + strength * from_port(change_port, change[i, n, x, y])
            for n in range(3)
        ]
        roots = [lowpass[n] + contrast[n] * residuals[n] for n in range(3)]
        colour = Colour(calibration, shading, levels, grid, stops, mode)
        lights = [square(root) - pedestal[()] for root in roots]
        nearby = square(lowpass[1] + FRINGE_CONTRASTS * contrast[1])
        light[i, x, y] = tuple(colour.defringed(retinted(lights, tints, colour.sensor), nearby))

        centres = [
            2 * hl.f32(n + start) + 0.5 - red
            for n, start, red in zip((x, y), (first_x, first_y), colour.sensor.red, strict=True)
        ]
        gains = colour.gains(centres[0], centres[1], hl.LoopLevel(pixels, y))(x, y)
        modes = SRGB_MODES if kind == U8 else ALL_MODES
        stages = [tall, light]

        def staged(values: Sequence[Expr]) -> list[Expr]:
            stages.append(Func("look"))
            stages[-1][i, x, y] = tuple(values)
            return [stages[-1][i, x, y][n] for n in range(len(values))]

        codes = colour.codes([light[i, x, y][n] for n in range(3)], gains, modes, staged)
        rounded = [hl.i32(code * float(2 ** kind.bits() - 1) + 0.5) for code in codes]
        narrow = hl.u16_sat if kind == U16 else lambda code: hl.u8_sat(hl.i16_sat(code))
        cells[c, i, x, y] = hl.mux(c, [narrow(code) for code in rounded])
        pixels[k, x, j, y] = cells[k % 3, j * zoom + k // 3, x, y]

        from_zero(output, 3 * zoom)
        output.dim(2).set_min(0)
        pixels.split(x, x, xi, RUN, GUARD).reorder(k, j, xi, x, y)
        for width in (4, 8, 2):
            pixels.specialize(zoom == width).vectorize(k).unroll(j)
        pixels.specialize_fail("a cell is 2, 4 or 8 pixels across")
        pedestal.compute_root()
        tall.bound(k, 0, 4).bound(c, 0, 2).unroll(k).unroll(c)
        cells.bound(c, 0, 3).unroll(c)
        for stage in (*stages, cells):
            stage.compute_at(pixels, x).store_in(STACK)
            narrowest = stage.specialize(zoom == 2).vectorize(i, 4)
            stage.vectorize(i, LANES)
        for number in modes:
            narrowest.specialize(mode == number)
            cells.specialize(mode == number)
        for stage in (narrowest, cells):
            stage.specialize_fail("there is no such mode of colour at this depth")
        return pixels

    develop.__name__ = name
    develop.__annotations__ |= {"detail": tensor, "change": tensor}
    kernel(hot=tensor is Bytes4)(develop)


# By the type of the network's tensors, then by that of the codes.
_register("develop_u8_u8", Bytes4, U8)
_register("develop_u8_u16", Bytes4, U16)
_register("develop_f32_u8", Floats4, U8)
_register("develop_f32_u16", Floats4, U16)
