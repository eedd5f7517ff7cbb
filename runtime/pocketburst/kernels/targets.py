"""Where the C library and its header lie, for each platform that an app can be built for."""

from pathlib import Path

from pocketburst.errors import PocketburstError

_HERE = Path(__file__).parent
_CHECKOUT = _HERE.parents[2]
_SUFFIXES = {"linux": "so", "macos": "dylib", "windows": "dll"}
_BUILT = _CHECKOUT / "build" / "kernels"
# The desktops' libraries ship with the package, and the phones' are built in a checkout.
TARGETS = {
    f"{system}-{machine}": _HERE / "lib" / f"{system}-{machine}" / f"libpocketburst.{suffix}"
    for system, suffix in _SUFFIXES.items()
    for machine in ("x86_64", "arm64")
} | {
    "android-arm64": _BUILT / "android" / "arm64-v8a" / "libpocketburst.so",
    "android-x86_64": _BUILT / "android" / "x86_64" / "libpocketburst.so",
    "ios-arm64": _BUILT / "ios" / "libpocketburst.a",
}


def target_library(target: str) -> Path:
    if target not in TARGETS:
        raise PocketburstError(f"the library's target is one of {', '.join(TARGETS)}, got {target}")
    if not TARGETS[target].is_file():
        system = target.partition("-")[0]
        goal = "kernels" if system in _SUFFIXES else f"kernels-{system}"
        raise PocketburstError(f"there is no library for {target}; run `make {goal}` in a checkout")
    return TARGETS[target]


def header_path() -> Path:
    """A wheel has its own copy."""
    packaged = _HERE / "pocketburst.h"
    return packaged if packaged.exists() else _CHECKOUT / "runtime" / "native" / packaged.name


def notices() -> list[Path]:
    """The licences of the code that the libraries take from others."""
    return list((_HERE / "lib").glob("NOTICE*"))
