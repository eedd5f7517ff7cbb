"""The ICC profile that marks a file as sRGB."""

import struct
from functools import cache

import imagecodecs


@cache
def srgb_profile() -> bytes:
    return undated(imagecodecs.cms_profile("srgb"))


def undated(profile: bytes) -> bytes:
    """With a fixed creation date, so that equal photos make equal files."""
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]
