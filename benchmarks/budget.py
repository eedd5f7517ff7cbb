"""The arithmetic and the memory traffic of each stage of a merge, which hold on any processor.

A network's MACs are its manifest's. A kernel's are counted as it runs: this compiles it again,
with a counter in each basic block of its LLVM IR. That needs Linux on x86-64, and the Python in
.venv-kernels.
"""

import argparse
import ctypes
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import halide as hl
import numpy as np
from costs import stage_costs
from timing import print_table

from pocketburst import Burst, load_bundle, read_burst
from pocketburst.graphs.shipped import BUNDLES, DEFAULT
from pocketburst.kernels import library
from pocketburst.kernels.buffer import Buffer
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.profile import S8_FRAMES, S8_SIZE
from pocketburst_kernels.build.link import zig
from pocketburst_kernels.build.objects import KERNEL_FEATURES, halide_runtime
from pocketburst_kernels.catalog import KERNELS

TARGET = "x86-64-linux-sse41"  # It has no fused multiply-add, so each product stands alone.
COUNTERS = ("macs", "operations")

_INSTRUCTION = re.compile(r"  %.+? = (?:tail )?(\w+) (.*)")
_TYPE = re.compile(r"(?:<(\d+) x )?\b(float|double|i\d+)\b")
_ARITHMETIC = re.compile(
    r"f?(add|sub|mul|neg)|[fsu](div|rem)|[fi]cmp|select|sh[lr]|[al]shr|and|x?or"
)
_TERMINATOR = re.compile(r"  (br|ret|switch|unreachable)\b")


def _cost(line: str) -> tuple[int, int]:
    """The products and all the arithmetic in one instruction, over its lanes.

    Scalar integer arithmetic, which is loops and addresses, does not count. Nor do conversions.
    """
    if not (found := _INSTRUCTION.match(line)) or not (kind := _TYPE.search(found[2])):
        return 0, 0
    name, lanes = found[1], int(kind[1] or 1)
    if name == "call":
        name = "".join(re.findall(r"@llvm\.([\w.]+)", line))
    if not (kind[1] or kind[2] in ("float", "double")) or not name or "pack" in name:
        return 0, 0
    if found[1] != "call" and not _ARITHMETIC.fullmatch(name):
        return 0, 0
    if "pmadd" in name:  # Each lane is the sum of two products.
        return 2 * lanes, 3 * lanes
    return lanes * ("mul" in name), lanes


def instrumented(assembly: str) -> str:
    """LLVM IR in which each basic block adds its costs to the globals named in COUNTERS."""
    lines, block = [], np.zeros(2, int)
    for line in assembly.splitlines():
        block += _cost(line)
        if _TERMINATOR.match(line):
            for counter, count in zip(COUNTERS, block, strict=True):
                old, new = f"%count.old.{len(lines)}", f"%count.new.{len(lines)}"
                add = f"{old} = load i64, ptr @{counter}\n{new} = add i64 {old}, {count}"
                lines += [f"{add}\nstore i64 {new}, ptr @{counter}"] if count else []
            block[:] = 0
        lines.append(line)
    return "\n".join(lines + [f"@{counter} = global i64 0" for counter in COUNTERS])


@cache
def counting_kernel(name: str) -> ctypes.CDLL:
    with TemporaryDirectory() as folder:
        (pipeline, inputs), source = KERNELS[name].define(), Path(folder, "kernel.ll")
        outputs = {hl.OutputFileType.llvm_assembly: str(source)}
        pipeline.compile_to(outputs, inputs, f"pb_{name}", hl.Target(f"{TARGET}-{KERNEL_FEATURES}"))
        source.write_text(instrumented(source.read_text()))
        flags = "-shared", "-fPIC", "-O1", "-msse4.1", "-o", "kernel.so"
        zig(Path(folder), "cc", *flags, source, halide_runtime(TARGET))
        return ctypes.CDLL(f"{folder}/kernel.so")


def run_counting(name: str, *arguments: Any) -> Counter[str]:
    kernel = counting_kernel(name)
    function: Callable[..., int] = kernel[f"pb_{name}"]
    function.argtypes = library._function(name).argtypes
    counters = {key: ctypes.c_int64.in_dll(kernel, key) for key in COUNTERS}
    for counter in counters.values():
        counter.value = 0
    if function(*[a.address if type(a) is Buffer else a for a in arguments]):
        raise RuntimeError(f"the {name} kernel refused its input")
    return Counter({key: counter.value for key, counter in counters.items()})


def print_budget(burst: Burst, model: str, scale: int, steps: int | None) -> None:
    stages = stage_costs(
        burst, bundle := load_bundle(model), run_counting, scale=scale, steps=steps
    )
    kernels = (costs for name, costs in stages.items() if name not in bundle.names)
    stages |= {"all kernels": sum(kernels, Counter()), "all": sum(stages.values(), Counter())}
    height, width = burst.frames[0].mosaic.shape
    print(f"{len(burst.frames)} frames of {width}x{height} to scale {scale}, model {model}.\n")
    rows = [
        [name, f"{c['macs'] / 1e9:.2f}", f"{c['operations'] / 1e9:.2f}", f"{c['bytes'] / 1e6:.0f}"]
        for name, c in stages.items()
    ]
    print_table(["Stage", "GMAC", "G operations", "MB"], rows)


def print_networks() -> None:
    rows = []
    for model, folder in BUNDLES.items():
        for name, entry in (bundle := load_bundle(folder)).manifest.graphs.items():
            ports = (
                sum(math.prod(port.shape) for port in side.values()) for side in bundle.ports(name)
            )
            sizes = (f"{size / 1e3:.0f}" for size in (*ports, entry.weight_bytes))
            rows.append([model, f"`{name}`", f"{entry.macs / 1e9:.2f}", *sizes])
    print("One call of each shipped network, in int8.\n")
    print_table(["Model", "Graph", "GMAC", "kB in", "kB out", "kB of weights"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--burst", type=Path, help="(default: the 12 MP one of `pocketburst profile`)")
    add("--model", default=DEFAULT)
    add("--scale", type=int, default=2)
    add("--steps", type=int)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if args.burst is None:
            write_phone_burst(Path(scratch), *S8_SIZE, S8_FRAMES)
        burst = read_burst(args.burst or scratch)
    print_budget(burst, args.model, args.scale, args.steps)
    print_networks()


if __name__ == "__main__":
    main()
