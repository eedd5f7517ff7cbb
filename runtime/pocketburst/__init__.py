"""Merge a burst of RAW frames into one sharp photo.

import pocketburst

burst = pocketburst.read_burst("shots/")
pocketburst.enhance(burst, scale=2).save("photo.jpg")

stack = pocketburst.read_stack("scans/")  # PNG, TIFF or JPEG
pocketburst.super_resolve(stack, scale=3).save("scan.png")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pocketburst.errors import Cancelled, PocketburstError

if TYPE_CHECKING:
    from pocketburst.burst.frame import Burst, Frame, Noise
    from pocketburst.burst.stack import Picture, Stack
    from pocketburst.burst.warp import Warp
    from pocketburst.classical.enhance import super_resolve
    from pocketburst.files.photo import Photo
    from pocketburst.files.read import read_burst
    from pocketburst.files.stack import read_stack
    from pocketburst.graphs.bundle import load_bundle
    from pocketburst.pipeline.enhance import enhance
    from pocketburst.pipeline.stream import Stream
    from pocketburst.pipeline.unpack import unpack_raw10, unpack_yuv

__version__ = "0.7.0"
__all__ = [
    "Burst",
    "Cancelled",
    "Frame",
    "Noise",
    "Photo",
    "Picture",
    "PocketburstError",
    "Stack",
    "Stream",
    "Warp",
    "enhance",
    "load_bundle",
    "read_burst",
    "read_stack",
    "super_resolve",
    "unpack_raw10",
    "unpack_yuv",
]

# Loaded on first use, so that `--help` is quick and training needs no RAW reader.
_HOMES = {
    "Burst": "burst.frame",
    "Frame": "burst.frame",
    "Noise": "burst.frame",
    "Photo": "files.photo",
    "Picture": "burst.stack",
    "Stack": "burst.stack",
    "Stream": "pipeline.stream",
    "Warp": "burst.warp",
    "enhance": "pipeline.enhance",
    "load_bundle": "graphs.bundle",
    "read_burst": "files.read",
    "read_stack": "files.stack",
    "super_resolve": "classical.enhance",
    "unpack_raw10": "pipeline.unpack",
    "unpack_yuv": "pipeline.unpack",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
