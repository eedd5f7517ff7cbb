"""Calls the compiled kernels. `runtime/pocketburst_kernels` documents each one."""

import ctypes
import os
import platform
import sys
from functools import cache
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.kernels.buffer import Buffer

_SYSTEMS = {"linux": ("linux", "so"), "darwin": ("macos", "dylib"), "win32": ("windows", "dll")}
_PROCESSORS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "arm64", "arm64": "arm64"}
_FLOAT = 2


class _Argument(ctypes.Structure):
    """halide_filter_argument_t."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int32),
        ("dimensions", ctypes.c_int32),
        ("type", ctypes.c_uint8 * 4),
        ("estimates", ctypes.c_void_p * 5),
    )


class _Metadata(ctypes.Structure):
    """The start of halide_filter_metadata_t."""

    _fields_ = (
        ("version", ctypes.c_int32),
        ("count", ctypes.c_int32),
        ("arguments", ctypes.POINTER(_Argument)),
    )


def library_path() -> Path:
    """The library that ships for this platform, unless POCKETBURST_KERNELS names another."""
    if chosen := os.environ.get("POCKETBURST_KERNELS"):
        return Path(chosen)
    machine = platform.machine().lower()
    if sys.platform not in _SYSTEMS or machine not in _PROCESSORS or sys.maxsize < 2**32:
        raise PocketburstError(
            f"there are no kernels for {sys.platform} on {machine}; they need a 64-bit Python on "
            "Linux, macOS or Windows, on x86-64 or arm64"
        )
    system, suffix = _SYSTEMS[sys.platform]
    folder = Path(__file__).parent / "lib" / f"{system}-{_PROCESSORS[machine]}"
    return folder / f"libpocketburst.{suffix}"


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(os.fspath(library_path()))
    except OSError as error:
        raise PocketburstError(f"the kernels cannot be loaded: {error}") from None
    loaded.pb_kernel_error.restype = loaded.pb_kernel_variant.restype = ctypes.c_char_p
    return loaded


@cache
def _function(name: str) -> Any:
    metadata, function = library()[f"pb_{name}_metadata"], library()[f"pb_{name}"]
    metadata.restype = ctypes.POINTER(_Metadata)
    described = metadata().contents
    function.argtypes = [
        ctypes.c_void_p if a.kind else ctypes.c_float if a.type[0] == _FLOAT else ctypes.c_int32
        for a in described.arguments[: described.count]
    ]
    return function


def run(name: str, *arguments: Buffer | float) -> Buffer:
    """Calls a kernel with its inputs and then its outputs, and returns the last of those.

    Other threads run meanwhile.
    """
    if _function(name)(*[a.address if type(a) is Buffer else a for a in arguments]):
        cause = library().pb_kernel_error().decode(errors="replace").strip()
        raise PocketburstError(f"the {name} kernel refused its input: {cause}")
    return arguments[-1]  # type: ignore[return-value]
