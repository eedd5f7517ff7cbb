"""Builds the kernel library. With no arguments, it rebuilds and stamps the shipped ones."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import halide as hl

from pocketburst_kernels.build.glue import Variants, write_headers
from pocketburst_kernels.build.link import BuildError, link, write_notice
from pocketburst_kernels.build.objects import Object, compile_kernel, fingerprint
from pocketburst_kernels.build.paths import NATIVE, SHIPPED, WORK
from pocketburst_kernels.build.platforms import PLATFORMS, Platform
from pocketburst_kernels.build.stamp import stale_files, write_stamp
from pocketburst_kernels.catalog import KERNELS


def compile_kernels(
    platforms: Sequence[Platform], variants: Callable[[Platform, bool], list[str]]
) -> list[Variants]:
    """For each platform, each kernel's objects. `variants` is told whether the kernel is hot."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        fingerprints = dict(zip(KERNELS, pool.map(fingerprint, KERNELS), strict=True))
        plans: list[Variants] = [
            {
                name: [
                    Object(name, fingerprints[name], variant, platform.kernel_target(variant))
                    for variant in variants(platform, kernel.hot)
                ]
                for name, kernel in KERNELS.items()
            }
            for platform in platforms
        ]
        jobs = dict.fromkeys(job for plan in plans for group in plan.values() for job in group)
        list(pool.map(compile_kernel, jobs))
    write_headers(plans[0])
    return plans


def host_sources(platform: Platform) -> list[Path]:
    sources = sorted(NATIVE.glob("*.c"))
    return [path for path in sources if platform.system != "ios" or path.name != "jni.c"]


def build(platforms: Sequence[Platform], folder: Path) -> None:
    plans = compile_kernels(platforms, Platform.variants)
    for platform, plan in zip(platforms, plans, strict=True):
        link(platform, plan, host_sources(platform), folder / platform.library)
        print(os.path.relpath(folder / platform.library))
    write_notice(folder)


def build_quickly() -> None:
    """Replaces this machine's shipped library by one with a single variant of each kernel."""
    host = hl.get_host_target()
    system = {hl.TargetOS.OSX: "macos", hl.TargetOS.Windows: "windows"}.get(host.os, "linux")
    platform = PLATFORMS[f"{system}-{'x86_64' if host.arch == hl.TargetArch.X86 else 'arm64'}"]
    newer = sum(map(host.has_feature, (hl.TargetFeature.AVX2, hl.TargetFeature.AVX512_Skylake)))
    (plan,) = compile_kernels([platform], lambda _, hot: platform.variants(hot)[: newer + 1][-1:])
    try:
        link(platform, plan, host_sources(platform), SHIPPED / platform.library)
    except BuildError as error:
        print(
            "Linking without the C host:", *str(error).splitlines()[:6], sep="\n", file=sys.stderr
        )
        link(platform, plan, [], SHIPPED / platform.library)


def check_shipped(platforms: Sequence[Platform]) -> None:
    stale = stale_files(SHIPPED) or [
        str(platform.library)
        for platform in platforms
        if (WORK / platform.library).read_bytes() != (SHIPPED / platform.library).read_bytes()
    ]
    if stale:
        sys.exit(f"The shipped libraries are stale ({', '.join(stale)}): run `make kernels`.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m pocketburst_kernels.build", description=__doc__)
    parser.add_argument(
        "platforms",
        nargs="*",
        metavar="PLATFORM",
        help=f"build these into build/kernels instead: {', '.join(PLATFORMS)}",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help=build_quickly.__doc__)
    mode.add_argument(
        "--check",
        action="store_true",
        help="fail if the stamp is stale, or if a library built here differs from the shipped one",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.platforms) - set(PLATFORMS):
        parser.error(f"unknown platform {min(unknown)}: choose from {', '.join(PLATFORMS)}")
    platforms = [PLATFORMS[name] for name in arguments.platforms]
    if arguments.quick and platforms:
        parser.error("--quick builds for this machine only")
    try:
        if platforms:
            build(platforms, WORK)
        if arguments.check:
            check_shipped([platform for platform in platforms if platform.desktop])
        elif arguments.quick:
            build_quickly()
        elif not platforms:
            build([platform for platform in PLATFORMS.values() if platform.desktop], SHIPPED)
            write_stamp(SHIPPED)
    except BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
