"""A burst to a photo."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Floats, Rect
from pocketburst.burst.stack import Stack
from pocketburst.errors import PocketburstError
from pocketburst.files.photo import Photo
from pocketburst.files.threads import thread_count, threaded_map
from pocketburst.graphs.bundle import Bundle, load_bundle
from pocketburst.graphs.contract import SCALES
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.layout import MOTTLE_REACH
from pocketburst.photo.rendering import Color, Look
from pocketburst.photo.view import View
from pocketburst.pipeline import sensors
from pocketburst.pipeline.canvases import Canvases, Layer
from pocketburst.pipeline.contributions import contributions
from pocketburst.pipeline.correct import corrected
from pocketburst.pipeline.develop import Developer, Finish
from pocketburst.pipeline.merge import merge
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.records import red_site
from pocketburst.pipeline.reference import check_reference, merging_order
from pocketburst.pipeline.refine import Network, NetworkInBlocks, Sampler
from pocketburst.pipeline.spans import stage
from pocketburst.pipeline.tiles import Tile, covered_blocks, plan_tiles


def plan_view(
    burst: Burst | Stack,
    scale: int,
    crop: Sequence[int] | None,
    reference: int | None,
    upright: bool,
) -> tuple[int, View]:
    """The reference's index and the part of it that the photo will show."""
    burst = burst.burst if isinstance(burst, Stack) else burst
    if not isinstance(scale, Integral) or scale not in SCALES:
        raise PocketburstError(f"scale must be 1, 2 or 4, got {scale}")
    if crop is not None and (len(crop) != 4 or not all(isinstance(v, Integral) for v in crop)):
        raise PocketburstError(f"crop must be four whole numbers, X,Y,W,H, got {crop}")
    check_reference(reference, len(burst.frames))
    if reference is None:
        reference = merging_order(burst.frames)[0]
    area = None if crop is None else Rect(*map(int, crop))
    return reference, View(burst.frames[reference], area, scale, upright)


def _finish(
    stack: Stack | None, color: Color | None, also: Sequence[Color], look: Look | None, stops: float
) -> Finish:
    if stack is None:
        return Finish((color or "srgb", *also), look or "natural", stops)
    if color or also or look or stops:
        raise PocketburstError("color, look and exposure apply to RAW frames only")
    # A picture's codes were decoded as sRGB, so the neutral look gives its own tones back.
    return Finish(("srgb" if stack.color == "plain" else "srgb16",), "neutral", 0.0)


def _as_picture(photo: Photo, stack: Stack, reference: int) -> Photo:
    picture = stack.frames[reference]
    pixels = photo.pixels if picture.pixels.ndim == 3 else photo.pixels[..., 0].copy()
    return replace(photo, pixels=pixels, color=stack.color, profile=picture.profile)


def enhance(
    burst: Burst | Stack,
    *,
    scale: int = 2,
    crop: Sequence[int] | None = None,
    reference: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    strength: float = 1.0,
    correct: bool | None = None,
    color: Color | None = None,
    also: Sequence[Color] = (),
    look: Look | None = None,
    exposure: float = 0.0,
    upright: bool = True,
    frames_used: bool = False,
    shift: float = 0.0,
    in_place: bool = False,
    surveys: Sequence[Floats] | None = None,
    model: Bundle | str | PathLike[str] | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Photo:
    """Merges a burst into one photo.

    Args:
        burst: From `read_burst` or `read_stack`, or built from `Frame`s or `Picture`s. The photo
            of a stack keeps its depth, tones and profile, so it takes no color, look or exposure.
        scale: Output pixels per sensor pixel: 1, 2 or 4.
        crop: X, Y, width and height in pixels of the whole photo at scale 1.
        reference: Index of the frame whose view the photo shows; by default the sharpest of those
            at the metered exposure.
        steps: Of the refiner: 0, 1, 2 or 4. By default 1, or 0 for a bundle without a refiner.
        seed: Of the refiner's texture.
        strength: Of the refiner, from 0, which is the base network's picture, to 1.5.
        correct: Whether to move the picture toward the RAW samples, at scales 2 and 4. By default
            it does, unless the bundle has no refiner.
        color: "srgb" (8 bits, the default), "srgb16", "linear" or "scene" camera RGB, or "hdr".
            `Rendering` describes each; a DNG takes "scene" or "linear".
        also: More colours to make of the same merge, which `Photo.also` will hold. With "hdr"
            among them, the "srgb" photo is saved as Ultra HDR if the file is a JPEG.
        look: "natural", the default, has automatic exposure and local tone mapping; "neutral" is
            plain sRGB.
        exposure: Stops by which to brighten sRGB output.
        upright: Whether to turn the photo as the camera was held.
        frames_used: Whether to fill `Photo.frames_used`.
        shift: Sensor pixels, under 1, by which to move the output's grid right and down.
        in_place: Whether bad pixels may be filled in the burst's own arrays, which saves a copy.
        surveys: What a `Stream` has measured of each frame on its arrival.
        model: A bundle or its folder; the shipped int8 bundle by default.
        threads: One per core by default. The result does not depend on it.
        progress: Called with the number of finished tiles and their total.

    Raises:
        PocketburstError: An argument or the bundle cannot be used.
    """
    stack, burst = (burst, burst.burst) if isinstance(burst, Stack) else (None, burst)
    finish = _finish(stack, color, also, look, exposure)
    if not abs(shift) < 1:
        raise PocketburstError(f"shift must be under one sensor pixel, got {shift}")
    order = merging_order(burst.frames, reference, surveys)
    reference, view = plan_view(burst, scale, crop, order[0], upright)
    bundle = model if isinstance(model, Bundle) else load_bundle(model)
    frame = burst.frames[reference]
    step = sensors.step(frame)
    zoom = int(scale) * step  # Output pixels across one of the guide's.
    sampler = Sampler(bundle, steps, seed, strength, correct)
    kind = NetworkInBlocks if bundle.in_blocks else Network
    network = kind(bundle, sampler, zoom, frame.is_encoded)
    canvases = Canvases(view, finish.colors, threads, frames_used)
    red, rule = red_site(frame), Buffer.of(bundle.rejection)

    @stage("paste")
    def paste(name: Layer, picture: NDArray[Any], tile: Tile) -> None:
        """`picture` shows the tile's cells, of which the network's margin is left out."""
        skipped, kept = 2 * zoom * network.margin, tile.cells.grown(-network.margin)
        x, y = (step * (2 * (kept[n] + tile.first_cell[n]) - red[n]) for n in range(2))
        canvases.paste(name, picture[skipped : -skipped or None, skipped : -skipped or None], x, y)

    def render(tile: Tile) -> NDArray[np.float32]:
        merged = merge(aligned.window(tile.window, shift / step), rule, bundle.coarse_blurs)
        place = tile.cells, tile.first_cell
        detail, tints = network(merged, *place), developer.tints(merged.maps, *place)
        if network.corrects:
            detail = corrected(detail, merged, tile.cells)
        for one in finish.colors:
            codes = developer.tile(merged.maps, tints, detail, *place, one)
            codes = sensors.regraded(
                sensors.doubled(codes) if zoom > network.scale else codes, frame
            )
            if may_blend:
                codes = sensors.blended(codes, aligned.frames, merged, *place, shift)
            paste(one, codes, tile)
        if frames_used:
            x, y, width, height = (2 * cells for cells in tile.cells)
            used = merged.frames_used()[y : y + height, x : x + width]
            paste("frames used", used.repeat(zoom, 0).repeat(zoom, 1), tile)
        return merged.zones_used(tile.shown)

    bundle.use_threads(thread_count(threads))
    with threaded_map(threads) as mapper:
        loading = mapper(bundle.graph, [network.name])
        plan = partial(plan_tiles, sensors.guide_region(canvases.region, frame), red, network)
        area = covered_blocks(plan(MOTTLE_REACH))
        aligned = prepare([burst.frames[index] for index in order], area, in_place, mapper)
        may_blend = sensors.may_blend(frame, aligned.motion)
        developer, tiles, used = (
            Developer(aligned, finish),
            plan(aligned.margin),
            np.zeros(len(order)),
        )
        list(loading)
        for done, zones in enumerate(mapper(render, tiles), 1):
            used += zones
            if progress:
                progress(done, len(tiles))
        names = [frame.name for frame in burst.frames]
        photo = canvases.photo(frame, developer, contributions(names, order, aligned, used))
    return _as_picture(photo, stack, reference) if stack else photo
