"""Compiles kernels to object files, and keeps each one until its pipeline changes.

Halide numbers the names that it makes up from counters that live as long as the process. So each
job runs in a process of its own, and an object's bytes do not depend on what was built before it.
"""

import hashlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import halide as hl

from pocketburst_kernels.build.paths import WORK
from pocketburst_kernels.catalog import KERNELS

# The assertions stay in, to refuse a buffer that is too small. A long burst can exceed 2 GB.
KERNEL_FEATURES = "no_runtime-no_bounds_query-large_buffers"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Object:
    """One kernel, compiled for one instruction set of one system."""

    kernel: str
    fingerprint: str
    variant: str
    target: str

    @property
    def symbol(self) -> str:
        return f"kernel_{self.kernel}_{self.variant}"

    @property
    def path(self) -> Path:
        folder = WORK / "objects" / f"{self.target}-{KERNEL_FEATURES}"
        return folder / f"{self.kernel}-{self.fingerprint}.o"

    @property
    def header(self) -> Path:
        return self.path.with_suffix(".h")


def fingerprint(kernel: str) -> str:
    """A hash of the kernel's algorithm, schedule and arguments, and of the compiler's version."""
    return _in_new_process(_fingerprint, kernel)


def compile_kernel(job: Object) -> None:
    if not job.path.exists():
        start = time.monotonic()
        _in_new_process(_compile_kernel, job)
        seconds = time.monotonic() - start
        system = "-".join(job.target.split("-")[:3])
        print(f"{seconds:5.1f} s  {job.kernel}, {system}, {job.variant}", file=sys.stderr)


def halide_runtime(target: str) -> Path:
    """The object with Halide's allocator and error messages, which all kernels share."""
    path = WORK / "objects" / f"runtime-{version('halide')}-{target}.o"
    if not path.exists():
        _in_new_process(_compile_runtime, target, path)
    return path


def _fingerprint(kernel: str) -> str:
    pipeline, inputs = KERNELS[kernel].define()
    serialized, used = hl.serialize_pipeline(pipeline, get_params=True)
    facts = [
        version("halide"),
        [(each.name(), str(each.type())) for each in inputs],
        [(name, _constraints(used[name])) for name in sorted(used)],
    ]
    return hashlib.sha256(serialized + repr(facts).encode()).hexdigest()[:16]


def _constraints(parameter: hl.Parameter) -> list[str]:
    """What a pipeline demands of an input. Halide leaves this out when it serializes."""
    if not parameter.is_buffer():
        return [str(parameter.min_value()), str(parameter.max_value())]
    getters = (parameter.min_constraint, parameter.extent_constraint, parameter.stride_constraint)
    shape = [str(get(axis)) for axis in range(parameter.dimensions()) for get in getters]
    return [*shape, str(parameter.host_alignment())]


def _compile_kernel(job: Object) -> None:
    pipeline, inputs = KERNELS[job.kernel].define()
    partial = _partial(job.path)
    outputs = {hl.OutputFileType.object: str(partial), hl.OutputFileType.c_header: str(job.header)}
    pipeline.compile_to(outputs, inputs, job.symbol, hl.Target(f"{job.target}-{KERNEL_FEATURES}"))
    partial.replace(job.path)


def _compile_runtime(target: str, path: Path) -> None:
    partial = _partial(path)
    hl.compile_standalone_runtime(str(partial), hl.Target(target))
    partial.replace(path)


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_suffix(f".{os.getpid()}.partial")


def _in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, mp_context=context) as process:
        return process.submit(function, *arguments).result()
