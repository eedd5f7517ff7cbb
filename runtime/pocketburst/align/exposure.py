"""How much light each frame holds, relative to the reference."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.align.flow import PANEL_BLOCKS, Flow
from pocketburst.align.pyramid import Pyramids
from pocketburst.burst.frame import Floats, Frame, Rect
from pocketburst.burst.quantile import quantiles
from pocketburst.burst.shading import shading_gains
from pocketburst.graphs.contract import BLOCK

# Grey levels between which a ratio means something: above this, green is likely clipped.
DARKEST, BRIGHTEST = 0.002, 0.6
MIN_PIXELS = 16
# Tags are exact where they are right at all, so a measurement replaces them only if it differs
# by more than its own error: this much before alignment, and after.
ROUGH_TOLERANCE, FINE_TOLERANCE = 0.15, 0.01
UNEVEN_REACH = (0.08, 0.04)
# Noise and aliasing alone leave a smooth part with up to this share of their own energy.
CHANCE_SHARE = 0.02


def stated_exposures(frames: Sequence[Frame]) -> Floats:
    """(F,) ratios by the frames' tags, or ones if any frame has none."""
    stated = [frame.exposure for frame in frames if frame.exposure is not None]
    return np.array(stated) / stated[0] if len(stated) == len(frames) else np.ones(len(frames))


def _usable(reference: Floats, other: Floats) -> NDArray[np.bool_]:
    return (np.minimum(reference, other) > DARKEST) & (np.maximum(reference, other) < BRIGHTEST)


def _settle(stated: float, reference: Floats, other: Floats, tolerance: float) -> float:
    """The stated ratio, unless two grey pictures of the same view contradict it."""
    usable = _usable(reference, other)
    if usable.sum() < MIN_PIXELS:
        return stated
    low, middle, high = quantiles(np.log(other[usable] / reference[usable]), 0.25, 0.5, 0.75)
    doubt = 4 * (high - low) / np.sqrt(usable.sum())
    return float(np.exp(middle)) if abs(middle - np.log(stated)) > tolerance + doubt else stated


def rough_exposures(stated: Floats, pyramids: Pyramids) -> Floats:
    """(F,) ratios from the unaligned tops of the pyramids: good enough to align by."""
    tops = pyramids.light(pyramids.levels[-1])
    return np.array(
        [_settle(tag, tops[0], top, ROUGH_TOLERANCE) for tag, top in zip(stated, tops, strict=True)]
    )


def aligned_overviews(flow: Flow, reference: Frame) -> list[Floats]:
    """Each frame as a small grey picture in the reference's view, with its own white at 1."""
    whole = Rect(0, 0, PANEL_BLOCKS, PANEL_BLOCKS)
    flow.compute([whole], level=flow.overview)
    width, height = flow.sizes[flow.overview]
    motion = flow.blocks(whole, flow.overview).repeat(BLOCK, 0).repeat(BLOCK, 1)[:height, :width]
    rows, columns = np.indices((height, width), np.float32)
    step = 2 ** (flow.overview + 1)
    shading = shading_gains(reference, columns[0] * step, rows[:, 0] * step)[1]
    views: list[Floats] = []
    lights = flow.pyramids.light(flow.pyramids.levels[flow.overview])
    for shaded, (x, y) in zip(lights, motion.transpose(2, 3, 0, 1), strict=True):
        light = cv2.blur(shaded * shading, (3, 3))
        # What a frame does not show comes out black, and so unusable.
        views.append(cv2.remap(light, columns + x, rows + y, cv2.INTER_LINEAR) / shading)
    return views


def fine_exposures(stated: Floats, views: Sequence[Floats]) -> Floats:
    """(F,) ratios from aligned overviews."""
    pairs = zip(stated, views, strict=True)
    return np.array([_settle(tag, views[0], view, FINE_TOLERANCE) for tag, view in pairs])


def _uneven_light(reference: Floats, other: Floats, exposure: float) -> Floats:
    """(h, w) log of the smooth factor by which a frame is brighter than its exposure explains."""
    usable = _usable(reference, other)
    ratio = np.log(np.where(usable, other / exposure, 1) / np.where(usable, reference, 1))
    weight = usable * reference.clip(max=0.1)
    field = np.zeros_like(ratio)
    if usable.sum() < MIN_PIXELS:
        return field
    for reach in UNEVEN_REACH:  # Larger differences are things that moved.
        near = weight * np.exp(-(((ratio - field) / reach) ** 2))
        total, count = (cv2.GaussianBlur(x, (0, 0), 10, sigmaY=3) for x in (near * ratio, near))
        field = total / (count + 0.02 * weight.mean())
    signal, noise = (np.sum(weight * x**2) for x in (field, (ratio - field).clip(-0.1, 0.1)))
    return field * max(0, 1 - CHANCE_SHARE * noise / (signal + 1e-12))


def uneven_gains(exposures: Floats, views: Sequence[Floats]) -> Floats:
    """(F, h, w) gains that undo flickering lamps' bands and vignetting that no tag describes."""
    pairs = zip(views[1:], exposures[1:], strict=True)
    fields = [np.zeros_like(views[0]), *(_uneven_light(views[0], v, float(e)) for v, e in pairs)]
    return np.exp(-np.array(fields, np.float32))
