"""A stack of pictures, or a RAW burst, to a photo without a network."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from os import PathLike
from typing import get_args

import numpy as np

from pocketburst.burst.frame import Burst, Rect
from pocketburst.burst.stack import Stack
from pocketburst.classical import methods
from pocketburst.classical.calibrate import measure_levels
from pocketburst.classical.dictionary import at_scale, load_dictionary
from pocketburst.classical.operator import BLOCK
from pocketburst.classical.source import PlainSource, RawSource, Source
from pocketburst.classical.tiles import Restorer, plan_tiles
from pocketburst.errors import PocketburstError
from pocketburst.files.photo import Photo
from pocketburst.files.threads import thread_count
from pocketburst.photo.rendering import Color
from pocketburst.photo.view import View
from pocketburst.pipeline.enhance import MAX_STOPS, plan_view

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
        color: For a RAW burst; "srgb" by default. A stack keeps its own depth and encoding.

    Raises:
        PocketburstError: An argument cannot be used, or does not apply.
    """
    is_plain = isinstance(frames, Stack)
    for wrong, message in (
        (not isinstance(frames, Stack | Burst), "frames must be a Stack or a Burst"),
        (method not in methods.METHODS, f"method must be one of {', '.join(methods.METHODS)}"),
        (dictionary and method not in methods.SPARSE_METHODS, f"{method} uses no dictionary"),
        (is_plain and (color or exposure), "color and exposure apply to RAW frames only"),
        (not is_plain and noise is not None, "noise does not apply to RAW frames"),
        (noise is not None and not 0 < noise < 65536, f"noise must be 0 to 65535, got {noise}"),
        (color not in (None, *get_args(Color)), f"color must be one of {get_args(Color)}"),
        (not abs(exposure) <= MAX_STOPS, f"exposure must be within {MAX_STOPS} stops"),
        (exposure and color == "linear", "exposure does not apply to linear output"),
        (not abs(shift) < 1, "shift must be under one input pixel"),
    ):
        if wrong:
            raise PocketburstError(message)
    reference, view = plan_classical(frames, scale, crop, reference, upright)
    blur = _input_blur(blur, scale)
    fine = max(scale, 2) if is_plain else RAW_SCALE
    atoms = at_scale(load_dictionary(dictionary), fine)
    if method == "sf-sc":
        frames, reference = type(frames)([frames.frames[reference]]), 0  # type: ignore[list-item]

    pool = ThreadPoolExecutor(thread_count(threads))
    try:
        source: Source
        if isinstance(frames, Stack):
            source = PlainSource(frames, reference, noise, pool.map)
            picture = frames.frames[reference]
            pixels = view.blank(picture.pixels.dtype, *picture.pixels.shape[2:])
            frame = frames.greys.frames[reference]
            photo = Photo(pixels, frames.color, frame, profile=picture.profile)
        else:
            color = color or "srgb"
            source = RawSource(frames, reference, color, exposure, pool.map)
            pixels = view.blank(np.uint8 if color == "srgb" else np.uint16, 3)
            photo = Photo(pixels, color, frames.frames[reference])

        restorer = Restorer(
            source, measure_levels(source, blur, pool.map), method, fine, blur, atoms
        )
        tiles = plan_tiles(source, view.region)

        def finish(tile: tuple[Rect, Rect]) -> None:
            codes = np.rint(restorer.render(*tile, scale, shift))
            codes = codes[..., 0] if pixels.ndim == 2 else codes
            view.paste(pixels, codes, tile[0].x * BLOCK, tile[0].y * BLOCK)

        for done, _ in enumerate(pool.map(finish, tiles), 1):
            if progress:
                progress(done, len(tiles))
    finally:
        pool.shutdown(cancel_futures=True)
    return photo
