"""Chroma denoising: removes *mottle*, blotches of colour too coarse for the network to see.

The low-pass's two colour differences are split into a Laplacian pyramid, and each band is dropped
where it is no stronger than the noise that is left in the frames' mean. So nothing that stands out
from the noise changes, and no colour can bleed by more than the noise's amplitude.

The network has already taken an unknown part out of the two finest bands. So where both are noise,
its colour is replaced by the cleaned one; elsewhere only the coarser bands' noise is subtracted.
"""

from collections.abc import Sequence

import halide as hl
import numpy as np

from pocketburst.kernels import layout
from pocketburst.kernels.layout import MAP_LOWPASS, TINT_FIELDS
from pocketburst_kernels.common import GUARD, c, k, square, total, x, y
from pocketburst_kernels.kernel import Expr, Floats1, Floats2, Floats3, Func, Image, Int, kernel
from pocketburst_kernels.merge import BLUR, MAP_WEIGHT
from pocketburst_kernels.sensor import Calibration, pedestal_of

DOWN = {-1: 1 / 8, 0: 3 / 8, 1: 3 / 8, 2: 1 / 8}
# For each band, from the finest: the energy, in variances of its noise, at which half of it stays.
# All but the last are judged on 3x3 pixels.
THRESHOLDS = (2.8, 3.0, 3.2, 5.0)
DIFFERENCES, VARIANCES = range(2), range(2, 4)  # Channels of the pyramid.


def _band_variances() -> list[float]:
    """Each band's variance, for white noise of unit variance before the low-pass's blur."""
    size, variances = 16 << len(THRESHOLDS), []
    finer = total([tap * np.roll(np.eye(size), n - 1, 1) for n, tap in enumerate(BLUR)])
    for _ in THRESHOLDS:
        coarser = total([tap * np.roll(finer, -n, 0)[::2] for n, tap in DOWN.items()])
        twice = coarser.repeat(2, 0)
        back = twice / 2 + (np.roll(twice, 1, 0) + np.roll(twice, -1, 0)) / 4
        own, shared, theirs = (
            (a * b).sum(1).mean() for a, b in ((finer, finer), (finer, back), (back, back))
        )
        variances.append(float(own**2 - 2 * shared**2 + theirs**2))
        finer = coarser
    return variances


def _halved(plane: Func) -> Func:
    tall, coarser = Func("tall"), Func("coarser")
    tall[x, y, c] = total([tap * plane[x, 2 * y + n, c] for n, tap in DOWN.items()])
    coarser[x, y, c] = total([tap * tall[2 * x + n, y, c] for n, tap in DOWN.items()])
    tall.compute_at(coarser, y).vectorize(x, 8, GUARD)
    return coarser.compute_root().vectorize(x, 8, GUARD)


def _doubled(plane: Func) -> Func:
    wide, finer = Func("wide"), Func("finer")
    across, down = (0.25 + 0.5 * hl.f32(1 - n % 2) for n in (x, y))
    wide[x, y, c] = hl.lerp(plane[(x - 1) // 2, y, c], plane[(x + 1) // 2, y, c], across)
    finer[x, y, c] = hl.lerp(wide[x, (y - 1) // 2, c], wide[x, (y + 1) // 2, c], down)
    wide.compute_root().vectorize(x, 8, GUARD)
    return finer


@kernel(hot=True)
def remove_mottle(
    maps: Floats3, calibration: Floats1, noise: Floats2, levels: Floats1, first_x: Int, first_y: Int
) -> Func:
    """(field, cell x, cell y) what `retinted` needs, from `average`'s maps.

    It reads `layout.MOTTLE_REACH` cells around them. The pyramid lies on the sensor's own grid, so
    the result does not depend on the window, which starts at cell (`first_x`, `first_y`).
    """
    neutral = [Calibration(calibration)[layout.FRAME_NEUTRAL + colour] for colour in range(3)]
    pedestal, finest = Func("pedestal"), Func("finest")
    pedestal[()] = pedestal_of(noise)

    def at_site(site: int, field: int) -> Expr:
        return maps[2 * (x - first_x) + site % 2, 2 * (y - first_y) + site // 2, field]

    def light(site: int) -> Expr:
        """Corrected for bias: the square of a mean of noisy roots is low by their variance."""
        raised, colour = (
            hl.max(square(at_site(site, MAP_LOWPASS)), pedestal[()] / 4),
            (site + 1) // 2,
        )
        variance = noise[colour, 0] * hl.max(raised - pedestal[()], 0.0) + noise[colour, 1]
        return raised - pedestal[()] + variance / (4 * raised)

    red, *greens, blue = map(light, range(4))
    lights = red, total(greens) / 2, blue
    unit = 1 / at_site(0, MAP_WEIGHT)
    variances = [
        (noise[n, 0] * hl.max(light, 0.0) + noise[n, 1]) * unit / square(neutral[n])
        for n, light in enumerate(lights)
    ]
    differences = [lights[n] / neutral[n] - lights[1] for n in (0, 2)]
    finest[x, y, c] = hl.mux(c, differences + [variances[n] + variances[1] / 2 for n in (0, 2)])
    pyramid = [
        finest.compute_root().bound(c, 0, 4).reorder(c, x, y).unroll(c).vectorize(x, 8, GUARD)
    ]
    for _ in THRESHOLDS:
        pyramid.append(_halved(pyramid[-1]))

    above, gains, removals, shares = None, _band_variances(), {}, {}
    for number in reversed(range(len(THRESHOLDS))):
        own, smooth = pyramid[number], _doubled(pyramid[number + 1])
        band, energy, removed = Func("band"), Func("energy"), Func("removed")
        band[x, y, c] = own[x, y, c] - smooth[x, y, c]
        energy[x, y] = total(
            [
                square(band[x, y, d]) / smooth[x, y, v]
                for d, v in zip(DIFFERENCES, VARIANCES, strict=True)
            ]
        )
        steps = (0,) if above is None else (-1, 0, 1)
        pooled = total([energy[x + dx, y + dy] for dx in steps for dy in steps]) / len(steps) ** 2
        odds = hl.min(pooled / (2 * gains[number] * THRESHOLDS[number]), 100.0)
        share = shares[number] = Func("share")
        share[x, y, c] = 1 / (1 + square(square(odds)))
        removed[x, y, c] = band[x, y, c] * share[x, y, 0] + (
            0.0 if above is None else _doubled(above)[x, y, c]
        )
        above = removals[number] = removed
        for stage in (band, energy, share, removed):
            stage.compute_root().vectorize(x, 8, GUARD)
        removed.bound(c, 0, 2).reorder(c, x, y).unroll(c)

    flat = shares[0][x, y, 0] * _doubled(shares[1])[x, y, 0]
    coarse, mixed, tints = _doubled(_doubled(removals[2])), Func("mixed"), Func("tints")
    shifts = [
        flat * (finest[x, y, d] - removals[0][x, y, d]) - (1 - flat) * coarse[x, y, d]
        for d in DIFFERENCES
    ]
    mixed[x, y] = tuple(value * levels[layout.LEVEL_MOTTLE] for value in (flat, *shifts))
    tints[k, x, y] = hl.mux(k, [mixed[x + first_x, y + first_y][n] for n in range(TINT_FIELDS)])

    pedestal.compute_root()
    mixed.compute_root().vectorize(x, 8, GUARD)
    return tints.bound(k, 0, TINT_FIELDS).unroll(k)


def retinted(light: Sequence[Expr], tints: Image, sensor: Calibration) -> list[Expr]:
    """Camera RGB in cell (x, y), with the colour differences that `remove_mottle` asks for."""
    neutral = [sensor[layout.FRAME_NEUTRAL + colour] for colour in (0, 2)]
    red, blue = (
        tints[1 + n, x, y] - tints[0, x, y] * (light[2 * n] * (1 / neutral[n]) - light[1])
        for n in DIFFERENCES
    )
    # Green has the least noise, so it takes the smallest part of the change.
    green = (red + blue) / -8
    return [
        light[0] + (red + green) * neutral[0],
        light[1] + green,
        light[2] + (blue + green) * neutral[1],
    ]
