"""Records the kernel calls that Python makes, and repeats them with replay.c on any library."""

import ctypes
import os
import struct
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import halide
import numpy as np

from pocketburst.kernels import library

MAX_DIMENSIONS = 5
HEAD = struct.Struct(f"<i4sqq{4 * MAX_DIMENSIONS}i")  # As in replay.c.
WILD_FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 4e4, -4e4, 300, -300, 0]


@dataclass(frozen=True)
class Argument:
    """A buffer, with the bytes from its lowest element to its highest, or a scalar.

    Attributes:
        word: The buffer's halide_type_t, or the scalar's value.
        shape: Minimum, extent, stride and flags for each dimension. A scalar has None.
        first: Bytes from the start of `memory` to the first element.
    """

    word: bytes
    dtype: np.dtype
    shape: tuple[tuple[int, ...], ...] | None = None
    first: int = 0
    memory: bytes = b""

    def pack(self):
        fields = [field for dimension in self.shape or () for field in dimension]
        fields += [0] * (4 * MAX_DIMENSIONS - len(fields))
        dimensions = -1 if self.shape is None else len(self.shape)
        return HEAD.pack(dimensions, self.word, self.first, len(self.memory), *fields) + self.memory

    def view(self, memory):
        """The buffer's elements as float64, if `memory` took the place of its own."""
        extents = [dimension[1] for dimension in self.shape]
        strides = [dimension[2] * self.dtype.itemsize for dimension in self.shape]
        with np.errstate(invalid="ignore"):
            return np.ndarray(extents, self.dtype, memory, self.first, strides).astype(float)


@dataclass(frozen=True)
class Call:
    """`results` holds each argument's memory after the call."""

    kernel: str
    arguments: list[Argument]
    results: list[bytes]
    status: int = 0


def _snapshot(value, kind):
    if kind is not ctypes.c_void_p:
        return Argument(bytes(kind(value)), np.dtype(kind))
    host, word, count, dimensions = struct.unpack("<16xQ8x4siQ", ctypes.string_at(value, 48))
    dtype = np.dtype(f"{'iuf'[word[0]]}{word[1] // 8}")
    shape = tuple(struct.iter_unpack("<4i", ctypes.string_at(dimensions, 16 * count)))
    reach = [(extent - 1) * stride * dtype.itemsize for _, extent, stride, _ in shape]
    first = -sum(min(each, 0) for each in reach)
    size = sum(map(abs, reach)) + dtype.itemsize if all(d[1] for d in shape) else 0
    return Argument(word, dtype, shape, first, ctypes.string_at(host - first, size))


@contextmanager
def recording(calls):
    """Appends to `calls` the first call of each kernel with each set of shapes and scalars."""
    find, seen = library._function, set()

    def find_recorder(kernel):
        function = find(kernel)

        def record(*values):
            before = list(map(_snapshot, values, function.argtypes))
            status = function(*values)
            key = kernel, *((each.word, each.shape) for each in before)
            if key not in seen:
                seen.add(key)
                after = map(_snapshot, values, function.argtypes)
                calls.append(Call(kernel, before, [each.memory for each in after], status))
            return status

        return record

    with patch.object(library, "_function", find_recorder):
        yield


def make_wild(call, index, rng):
    """The call with absurd values in one argument, such as a motion of NaN or of 2^31 cells."""
    old = call.arguments[index]
    count = 1 if old.shape is None else len(old.memory) // old.dtype.itemsize
    if old.dtype.kind == "f":
        values = rng.choice(WILD_FLOATS, count)
    elif old.shape is None:
        values = rng.choice([-1000, -1, 0, 1, 7, 1000], 1)
    else:
        limits = np.iinfo(old.dtype)
        values = rng.choice([limits.min, limits.max, limits.max // 2, 1000 % limits.max, 1], count)
    new = replace(
        old, **{"word" if old.shape is None else "memory": values.astype(old.dtype).tobytes()}
    )
    return replace(call, arguments=[*call.arguments[:index], new, *call.arguments[index + 1 :]])


def compile_replayer(target, program):
    headers = Path(halide.__file__).parent / "include"
    source = Path(__file__).with_suffix(".c")
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-O2", "-s"]
    subprocess.run([*compiler, f"-I{headers}", source, "-o", program], check=True)
    return program


def replay(calls, command, folder, wild_calls=(), **environment):
    """Runs `command` on all calls. Gives the instruction set used, and `calls` as they went."""
    with (folder / "calls").open("wb") as file:
        for call in [*calls, *wild_calls]:
            file.write(struct.pack("<60si", f"pb_{call.kernel}_argv".encode(), len(call.arguments)))
            file.writelines(argument.pack() for argument in call.arguments)
    process = subprocess.run(
        [*command, "calls", "results"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    (folder / "log").write_text(process.stderr)
    assert process.returncode == 0, f"{process.stderr[-2000:]}\nSee {folder / 'log'}"
    repeated = []
    with (folder / "results").open("rb") as file:
        for call in calls:
            (status,) = struct.unpack("<i", file.read(4))
            results = [file.read(len(argument.memory)) for argument in call.arguments]
            repeated.append(replace(call, results=results, status=status))
    for large in ("calls", "results"):
        (folder / large).unlink()
    return process.stdout.strip(), repeated


def differences(recorded, repeated):
    """The errors in each buffer that differs: in codes, or in parts of the largest float."""
    for argument, *memories in zip(
        recorded.arguments, recorded.results, repeated.results, strict=True
    ):
        if memories[0] != memories[1]:
            known, found = map(argument.view, memories)
            unit = max(np.abs(known).max(), 0.01) if argument.dtype.kind == "f" else 1
            yield argument.dtype, np.abs(found - known) / unit
