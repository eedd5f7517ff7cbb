"""A stack of pictures, or a RAW burst, to a photo without a network."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from os import PathLike

import numpy as np

from pocketburst.burst.frame import Burst, Floats, Rect
from pocketburst.burst.stack import Stack
from pocketburst.classical import methods
from pocketburst.classical.calibrate import measure_levels
from pocketburst.classical.dictionary import at_scale, load_dictionary
from pocketburst.classical.operator import BLOCK_SAMPLES
from pocketburst.classical.source import PlainSource, RawSource
from pocketburst.classical.tiles import Restorer, plan_tiles
from pocketburst.errors import PocketburstError
from pocketburst.files.photo import Photo
from pocketburst.files.threads import threaded_map
from pocketburst.photo.rendering import Color, Look
from pocketburst.photo.view import View
from pocketburst.pipeline.canvases import Canvases
from pocketburst.pipeline.contributions import contributions
from pocketburst.pipeline.develop import Finish
from pocketburst.pipeline.enhance import plan_view

RAW_SCALE = 2  # A mosaic holds nothing finer, so larger scales are interpolated from this one.


def plan_classical(
    frames: Stack | Burst,
    scale: int,
    crop: Sequence[int] | None,
    reference: int | None,
    upright: bool,
) -> tuple[int, View]:
    """Like `plan_view`, for stacks and for scale 3 too."""
    if not isinstance(scale, Integral) or scale not in methods.SCALES:
        raise PocketburstError(f"scale must be 1, 2, 3 or 4, got {scale}")
    burst = frames.greys if isinstance(frames, Stack) else frames
    if not (first := burst.frames[0]).is_bayer:
        raise PocketburstError(
            f"{first.name}: the classical methods take Bayer frames and pictures, not "
            f"{first.kind} RAW frames; use the network"
        )
    reference, _ = plan_view(burst, 1, crop, reference, upright)
    area = None if crop is None else Rect(*map(int, crop))
    return reference, View(burst.frames[reference], area, scale, upright)


def _input_blur(blur: float | None, scale: int) -> float:
    low, high = methods.MIN_BLUR * scale, methods.MAX_BLUR * scale
    if blur is not None and not low - 1e-9 <= blur <= high:
        raise PocketburstError(f"blur must be from {low:g} to {high:g} at this scale, got {blur}")
    return methods.DEFAULT_BLUR if blur is None else blur / scale


def super_resolve(
    frames: Stack | Burst,
    *,
    method: str = methods.DEFAULT_METHOD,
    scale: int = 2,
    crop: Sequence[int] | None = None,
    reference: int | None = None,
    blur: float | None = None,
    noise: float | None = None,
    dictionary: str | PathLike[str] | None = None,
    color: Color | None = None,
    also: Sequence[Color] = (),
    look: Look | None = None,
    exposure: float = 0.0,
    upright: bool = True,
    shift: float = 0.0,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Photo:
    """Merges frames by a classical method. Arguments not listed here are those of `enhance`.

    Args:
        frames: From `read_stack` or `read_burst`, or built from arrays.
        method: "double-sparsity", "mf-sc", "sf-sc", "btv", "labtv" or "least-squares".
        scale: 1, 2, 3 or 4.
        blur: Standard deviation of the camera's blur in output pixels; `scale` / 3 by default.
        noise: Standard deviation of a stack's brightness, in its codes; estimated by default.
        dictionary: A file from `train dictionary`, for the sparse methods.
        color, look: For a RAW burst; "srgb" and "natural" by default.
            A stack keeps its own depth and encoding.

    Raises:
        PocketburstError: An argument cannot be used, or does not apply.
    """
    is_plain = isinstance(frames, Stack)
    for wrong, message in (
        (not isinstance(frames, Stack | Burst), "frames must be a Stack or a Burst"),
        (method not in methods.METHODS, f"method must be one of {', '.join(methods.METHODS)}"),
        (dictionary and method not in methods.SPARSE_METHODS, f"{method} uses no dictionary"),
        (
            is_plain and (color or also or look or exposure),
            "color, look and exposure apply to RAW frames only",
        ),
        (not is_plain and noise is not None, "noise does not apply to RAW frames"),
        (noise is not None and not 0 < noise < 65536, f"noise must be 0 to 65535, got {noise}"),
        (not abs(shift) < 1, "shift must be under one input pixel"),
    ):
        if wrong:
            raise PocketburstError(message)
    finish = Finish((color or "srgb", *also), look or "natural", exposure)
    reference, view = plan_classical(frames, scale, crop, reference, upright)
    blur = _input_blur(blur, scale)
    fine = max(scale, 2) if is_plain else RAW_SCALE
    atoms = at_scale(load_dictionary(dictionary), fine)
    whole, whole_reference = frames, reference
    if method == "sf-sc":
        frames, reference = type(frames)([frames.frames[reference]]), 0  # type: ignore[list-item]

    with threaded_map(threads) as mapper:
        source: PlainSource | RawSource
        if isinstance(frames, Stack):
            source, picture = (
                PlainSource(frames, reference, noise, mapper),
                frames.frames[reference],
            )
            pixels = view.blank(picture.pixels.dtype, *picture.pixels.shape[2:])
            pastes, region = [partial(view.paste, np.atleast_3d(pixels))], view.region
        else:
            source, canvases = (
                RawSource(frames, reference, finish, mapper),
                Canvases(view, finish.colors, threads),
            )
            pastes, region = (
                [partial(canvases.paste, one) for one in finish.colors],
                canvases.region,
            )
        levels = measure_levels(source, blur, mapper)
        if whole is not frames and isinstance(whole, Stack) and len(whole.frames) > 1:
            # One frame cannot show how well the camera model fits.
            every = PlainSource(whole, whole_reference, noise, mapper)
            levels = levels._replace(edge_error=measure_levels(every, blur, mapper).edge_error)
        restorer = Restorer(source, levels, method, fine, blur, atoms)
        tiles, used = plan_tiles(source, region), np.zeros(source.count)

        def render(tile: tuple[Rect, Rect]) -> Floats:
            layers, samples = restorer.render(*tile, scale, shift)
            for paste, codes in zip(pastes, layers, strict=True):
                paste(np.rint(codes), tile[0].x * BLOCK_SAMPLES, tile[0].y * BLOCK_SAMPLES)
            return samples

        for done, samples in enumerate(mapper(render, tiles), 1):
            used += samples
            if progress:
                progress(done, len(tiles))
    shares = contributions(
        [frame.name for frame in frames.frames], source.order, source.aligned, used
    )
    if isinstance(frames, Stack):
        grey = frames.greys.frames[reference]
        return Photo(pixels, frames.color, grey, profile=picture.profile, contributions=shares)
    assert isinstance(source, RawSource)
    return canvases.photo(frames.frames[reference], source.developer, shares)
