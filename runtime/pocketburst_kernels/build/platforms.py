"""The platforms that the library is built for, and the instruction sets that each one holds."""

from dataclasses import dataclass
from pathlib import Path

# Halide's features for each variant, oldest first. support.c tests the processor for the same ones.
VARIANTS = {
    "x86_64": {
        "sse4": "-sse41",
        "avx2": "-sse41-avx-avx2-f16c-fma",
        "avx512": "-sse41-avx-avx2-f16c-fma-avx512-avx512_skylake",
    },
    "arm64": {"neon": ""},
}
SUFFIXES = {"linux": "so", "macos": "dylib", "windows": "dll", "android": "so", "ios": "a"}


@dataclass(frozen=True)
class Platform:
    system: str
    machine: str
    zig_target: str
    """The triple, with the oldest supported release of the system. See link.py for Android."""

    @property
    def name(self) -> str:
        return f"{self.system}-{self.machine}"

    @property
    def desktop(self) -> bool:
        return self.system not in ("android", "ios")

    @property
    def library(self) -> Path:
        """The library's path within an output folder. Android's folders are named for Gradle."""
        folder = self.name
        if self.system == "android":
            folder = f"android/{self.machine.replace('arm64', 'arm64-v8a')}"
        elif self.system == "ios":
            folder = "ios"
        return Path(folder, f"libpocketburst.{SUFFIXES[self.system]}")

    def variants(self, hot: bool) -> list[str]:
        """The instruction sets that a kernel is compiled for, oldest first."""
        names = list(VARIANTS[self.machine])
        return names if hot else names[:1]

    def kernel_target(self, variant: str) -> str:
        """Linux and Android share their kernels' objects, so checking one checks the other.

        On arm64 they follow Android's stricter convention, which reserves the register x18.
        """
        shared = "android" if self.machine == "arm64" else "linux"
        system = shared if self.system in ("linux", "android") else self.system
        return self._halide_target(system) + VARIANTS[self.machine][variant]

    @property
    def runtime_target(self) -> str:
        return self._halide_target(self.system)

    def _halide_target(self, system: str) -> str:
        machine = "x86-64" if self.machine == "x86_64" else "arm-64"
        return f"{machine}-{system.replace('macos', 'osx')}"


PLATFORMS = {
    platform.name: platform
    for platform in [
        Platform("linux", "x86_64", "x86_64-linux-gnu.2.17"),
        Platform("linux", "arm64", "aarch64-linux-gnu.2.17"),
        Platform("macos", "x86_64", "x86_64-macos.11.0"),
        Platform("macos", "arm64", "aarch64-macos.11.0"),
        Platform("windows", "x86_64", "x86_64-windows-gnu"),
        Platform("windows", "arm64", "aarch64-windows-gnu"),
        Platform("android", "x86_64", "x86_64-linux-musl"),
        Platform("android", "arm64", "aarch64-linux-musl"),
        Platform("ios", "arm64", "aarch64-ios.17.0"),
    ]
}
