"""Every kernel, by name. Importing a stage registers its kernels."""

from pocketburst_kernels import (  # noqa: F401
    align,
    bad_pixels,
    colour,
    correct,
    develop,
    exposure,
    flicker,
    gather,
    guide,
    levels,
    look,
    merge,
    mottle,
    noise,
    old_bundles,
    overview,
    preview,
    pyramid,
    refine,
    reject,
    retouch,
    survey,
    unpack,
)
from pocketburst_kernels.kernel import KERNELS

__all__ = ["KERNELS"]
