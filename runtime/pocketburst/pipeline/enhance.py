"""A burst to a photo."""

from collections.abc import Callable, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Burst, Rect
from pocketburst.errors import PocketburstError
from pocketburst.files.photo import Photo
from pocketburst.files.threads import thread_count, threaded_map
from pocketburst.graphs.bundle import Bundle, load_bundle
from pocketburst.graphs.contract import SCALES
from pocketburst.kernels.buffer import Buffer
from pocketburst.photo.rendering import Color
from pocketburst.photo.view import View
from pocketburst.pipeline.develop import develop_tile
from pocketburst.pipeline.merge import merge
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.records import red_site
from pocketburst.pipeline.reference import merging_order
from pocketburst.pipeline.refine import Network, NetworkInBlocks, Sampler, grown
from pocketburst.pipeline.spans import stage
from pocketburst.pipeline.tiles import Tile, covered_blocks, plan_tiles

MAX_STOPS = 10


def plan_view(
    burst: Burst, scale: int, crop: Sequence[int] | None, reference: int | None, upright: bool
) -> tuple[int, View]:
    """The reference's index and the part of it that the photo will show."""
    if not isinstance(scale, Integral) or scale not in SCALES:
        raise PocketburstError(f"scale must be 1, 2 or 4, got {scale}")
    if crop is not None and (len(crop) != 4 or not all(isinstance(v, Integral) for v in crop)):
        raise PocketburstError(f"crop must be four whole numbers, X,Y,W,H, got {crop}")
    count = len(burst.frames)
    if reference is None:
        reference = merging_order(burst.frames)[0]
    elif not isinstance(reference, Integral) or not 0 <= reference < count:
        raise PocketburstError(f"reference must be from 0 to {count - 1}, got {reference}")
    area = None if crop is None else Rect(*map(int, crop))
    return reference, View(burst.frames[reference], area, scale, upright)


def enhance(
    burst: Burst,
    *,
    scale: int = 2,
    crop: Sequence[int] | None = None,
    reference: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    strength: float = 1.0,
    color: Color = "srgb",
    exposure: float = 0.0,
    upright: bool = True,
    frames_used: bool = False,
    shift: float = 0.0,
    in_place: bool = False,
    model: Bundle | str | PathLike[str] | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Photo:
    """Merges a burst into one photo.

    Args:
        burst: From `read_burst`, or built from `Frame`s.
        scale: Output pixels per sensor pixel: 1, 2 or 4.
        crop: X, Y, width and height in pixels of the whole photo at scale 1.
        reference: Index of the frame whose view the photo shows; the sharpest by default.
        steps: Of the refiner: 0, 1, 2 or 4. By default 1, or 0 for a bundle without a refiner.
        seed: Of the refiner's texture.
        strength: Of the refiner, from 0, which is the base's picture, to 1.5.
        color: "srgb" (8 bits), "srgb16", or "linear" camera RGB, which a DNG needs.
        exposure: Stops by which to brighten sRGB output.
        upright: Whether to turn the photo as the camera was held.
        frames_used: Whether to fill `Photo.frames_used`.
        shift: Sensor pixels, under 1, by which to move the output's grid right and down.
        in_place: Whether bad pixels may be filled in the burst's own arrays, which saves a copy.
        model: A bundle or its folder; the shipped int8 bundle by default.
        threads: One per core by default. The result does not depend on it.
        progress: Called with the number of finished tiles and their total.

    Raises:
        PocketburstError: An argument or the bundle cannot be used.
    """
    if color not in get_args(Color):
        raise PocketburstError(f"color must be one of {', '.join(get_args(Color))}, got {color!r}")
    if not abs(exposure) <= MAX_STOPS:
        raise PocketburstError(f"exposure must be within {MAX_STOPS} stops, got {exposure}")
    if exposure and color == "linear":
        raise PocketburstError("exposure applies to sRGB output; linear output keeps the sensor's")
    if not abs(shift) < 1:
        raise PocketburstError(f"shift must be under one sensor pixel, got {shift}")
    reference, view = plan_view(burst, scale, crop, reference, upright)
    bundle = model if isinstance(model, Bundle) else load_bundle(model)
    sampler = Sampler(bundle, steps, seed, strength)
    network = (NetworkInBlocks if bundle.in_blocks else Network)(bundle, sampler, int(scale))
    pixels = view.blank(np.uint8 if color == "srgb" else np.uint16, 3)
    counts = view.blank(np.uint8) if frames_used else None
    red, rule = red_site(burst.frames[0]), Buffer.of(bundle.rejection)
    tiles = plan_tiles(view.region, red, network)

    @stage("paste")
    def paste(canvas: NDArray[Any], picture: NDArray[Any], tile: Tile) -> None:
        """`picture` shows the tile's cells, of which the sampler's margin is left out."""
        skipped, kept = 2 * scale * sampler.margin, grown(tile.cells, -sampler.margin)
        x, y = (2 * (kept[n] + tile.first_cell[n]) - red[n] for n in range(2))
        view.paste(canvas, picture[skipped : -skipped or None, skipped : -skipped or None], x, y)

    def render(tile: Tile) -> None:
        merged = merge(aligned.window(tile.window, shift), rule, bundle.coarse_blurs)
        place = tile.cells, tile.first_cell
        detail = network(merged, *place)
        paste(pixels, develop_tile(aligned, merged, detail, *place, scale, color, exposure), tile)
        if counts is not None:
            x, y, width, height = (2 * cells for cells in tile.cells)
            used = merged.frames_used()[y : y + height, x : x + width]
            paste(counts, used.repeat(scale, 0).repeat(scale, 1), tile)

    bundle.use_threads(thread_count(threads))
    with threaded_map(threads) as mapper:
        loading = mapper(bundle.graph, [network.name])
        frames = [burst.frames[index] for index in merging_order(burst.frames, reference)]
        aligned = prepare(frames, covered_blocks(tiles), in_place, mapper)
        list(loading)
        for done, _ in enumerate(mapper(render, tiles), 1):
            if progress:
                progress(done, len(tiles))
    return Photo(pixels, color, burst.frames[reference], counts)
