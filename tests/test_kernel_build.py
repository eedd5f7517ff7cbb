"""The built libraries. A schedule can miscompile for one target alone, so each build repeats
recorded calls, whose results the other tests hold to the truth."""

import os
import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import halide as hl
import numpy as np
import pytest

from bundles import thawed
from pocketburst import (
    Burst,
    PocketburstError,
    Stack,
    Stream,
    enhance,
    super_resolve,
    unpack_raw10,
    unpack_yuv,
)
from pocketburst.kernels import library
from pocketburst.kernels.buffer import Buffer
from pocketburst.pipeline.align import align_coarsely
from pocketburst_kernels.build import objects
from pocketburst_kernels.build.link import zig
from pocketburst_kernels.build.paths import ROOT, RUNTIME, SHIPPED, WORK
from pocketburst_kernels.build.platforms import PLATFORMS
from pocketburst_kernels.build.stamp import stale_files, write_stamp
from pocketburst_kernels.catalog import KERNELS
from replay import compile_replayer, differences, make_wild, recording, replay
from scenes import WHITE, moved, scene, shake, shoot

TESTS = Path(__file__).parent
X86 = ["sse4", "avx2", "avx512"]
QEMU = ["qemu-aarch64-static", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
DESKTOPS = [each for each in PLATFORMS.values() if each.desktop]

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)


def odd_burst(width, height, frames, pixels=4.0, **fields):
    view = scene(width + width % 2, height + height % 2)
    shots = [shoot(moved(view, *m), i, **fields) for i, m in enumerate(shake(frames, pixels))]
    return Burst([replace(shot, mosaic=shot.mosaic[:height, :width]) for shot in shots])


def hard_burst(pattern="GRBG", **fields):
    """With hot pixels, clipped highlights, lens shading and unequal exposures."""
    rng, view = np.random.default_rng(0), scene(166, 98)
    shading = rng.uniform(1, 1.3, (5, 7, 3)).astype(np.float32)
    hot = rng.integers(98, size=12), rng.integers(166, size=12)
    frames = []
    for seed, (move, gain) in enumerate(zip(shake(5), [3, 2, 4, 3, 1], strict=True)):
        frame = shoot(moved(view, *move), seed, pattern, gain, shading=shading, **fields)
        mosaic = frame.mosaic.copy()
        mosaic[hot] = WHITE
        frames.append(replace(frame, mosaic=mosaic))
    return Burst(frames)


def banded_bracket():
    rows, view = np.arange(98)[:, None], scene(166, 98)
    return [
        shoot(view, i, gain=gain * (1 + depth * np.sin(rows / 5 + 2 * i)))
        for i, (gain, depth) in enumerate([(0.3, 0.3), (0.1, 0.4), (1.2, 0.05)])
    ]


def encode_samples(light, valid):
    """The one kernel that only training calls."""
    inputs = map(Buffer.of, (light, valid, np.full((2, 3), 1e-4)))
    library.run("encode_samples", *inputs, Buffer.empty((3, 5, 37), dtype=np.uint16))


def other_sensors():
    corner = {"threads": 1, "crop": (0, 0, 21, 17), "reference": 0}
    enhance(hard_burst(is_quad=True), scale=4, color="linear", also=["srgb"], **corner)
    enhance(hard_burst("RGB"), scale=1, **corner)
    enhance(hard_burst("MONO"), scale=1, color="linear", **corner)
    pictures = [
        (frame.mosaic // 16).astype(np.uint8)
        for frame in odd_burst(37, 33, 2, pattern="RGB").frames
    ]
    enhance(Stack(pictures), **corner)
    enhance(Stack([picture[..., 1] for picture in pictures]), **corner)
    enhance(Stack([np.uint16(pictures[0]) * 16 + n for n in range(2)]), **corner)
    luma, chroma = Buffer(pictures[0][..., 0].copy()), pictures[1][:17, :19, :2].copy()
    inputs = luma, Buffer(chroma[..., 0]), Buffer(chroma[..., 1]), True, True
    library.run("yuv_to_rgb", *inputs, Buffer(np.empty_like(pictures[0])))


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """What the kernels are asked for on small bursts of odd sizes, and what they answered."""
    old = thawed("bundle-v2", tmp_path_factory.mktemp("bundle"))
    burst = odd_burst(71, 53, 3, noise=None)
    recorded = []
    with recording(recorded):
        enhance(burst, threads=1, frames_used=True)
        enhance(burst, threads=1, scale=4, crop=(37, 5, 21, 17), color="linear", model="fast")
        enhance(odd_burst(33, 35, 1, pattern="GBRG"), threads=1, scale=1, model=old)
        enhance(odd_burst(35, 33, 2), threads=1, model=old, color="linear")
        enhance(odd_burst(33, 33, 2), threads=1, scale=4, model=old)
        enhance(odd_burst(301, 139, 3, pixels=60, pattern="BGGR"), threads=1, crop=(0, 0, 40, 30))
        enhance(hard_burst(), threads=1, scale=1, steps=2, exposure=-1, shift=0.25)
        enhance(hard_burst(), threads=1, scale=1, color="scene", also=["hdr", "srgb16"])
        enhance(odd_burst(41, 37, 2, shot=0.03), threads=1, look="neutral", model="fast")
        align_coarsely(banded_bracket())
        other_sensors()
        super_resolve(burst, threads=1, crop=(0, 0, 16, 16))
        encode_samples(*np.random.default_rng(0).uniform(-0.1, 1.1, (2, 3, 5, 37)))
        (stream := Stream()).add(burst.frames[0])
        stream.preview()
        noise = np.random.default_rng(0).integers(0, 256, (19, 47), np.uint8)
        unpack_raw10(noise, 35)
        unpack_yuv(noise, noise[:10, :24], noise[9:, 23:])
    return recorded


@pytest.fixture(scope="module")
def wild_calls(calls):
    """Each kernel's smallest call, once for each argument with that argument made absurd."""
    rng = np.random.default_rng(int(os.environ.get("POCKETBURST_FUZZ_SEED", 0)))
    by_size = sorted(calls, key=lambda call: -sum(map(len, call.results)))
    chosen = {call.kernel: call for call in by_size}.values()
    return [make_wild(call, index, rng) for call in chosen for index in range(len(call.arguments))]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """The command that replays calls on the library that Python has loaded."""
    program = compile_replayer("x86_64-linux-gnu", tmp_path_factory.mktemp("native") / "replay")
    return [program, library.library_path().absolute()]


def assert_same_answers(calls, wild_calls, command, folder, variant, **environment):
    """Fused multiply-adds and the order of sums differ between targets, and so do the last bits."""
    used, repeated = replay(calls, command, folder, wild_calls, **environment)
    assert used == variant
    faults = []
    for known, found in zip(calls, repeated, strict=True):
        if found.status != known.status:
            faults.append(f"{known.kernel}: status {found.status}, see {folder / 'log'}")
            continue
        for dtype, errors in differences(known, found):
            if not errors.max() <= (1e-3 if dtype.kind == "f" else 1):
                faults.append(f"{known.kernel}: {errors.max():.3g} in {dtype}{errors.shape}")
    assert not faults, "\n".join(faults)


def test_the_recording_holds_every_kernel(calls):
    assert {call.kernel for call in calls} == set(KERNELS)


@pytest.mark.parametrize("variant", X86)
def test_each_instruction_set_gives_the_same_answers(variant, calls, wild_calls, native, tmp_path):
    if X86.index(variant) > X86.index(library.library().pb_kernel_variant().decode()):
        pytest.skip(f"this processor cannot run {variant}")
    # A thread on Android or Windows has 1 MB of stack, and one on iOS has 512 KB.
    command = ["sh", "-c", 'ulimit -s 256; exec "$@"', "sh", *native]
    assert_same_answers(calls, wild_calls, command, tmp_path, variant, POCKETBURST_SIMD=variant)


@pytest.mark.emulated
def test_under_bochs(calls, native, tmp_path):
    """Bochs 2.7 gives 0 for a 16-bit mask shifted by 15, which kernels use to check their buffers.
    So it runs a copy of the library with 32-bit shifts in those places."""
    program, code = native[0], native[1].read_bytes()
    word, double = rb"\xc4\xe3\xf9", b"\xc4\xe3\x79"  # Then opcode, registers and count.
    left, right = word + rb"\x32(.)\x0f", word + rb"\x30(.)\x0f"
    for pattern, opcode in ((left, b"\x33"), (right, b"\x31")):
        code = re.sub(pattern, double + opcode + b"\\g<1>\x0f", code, flags=re.DOTALL)
    (tmp_path / "widened.so").write_bytes(code)
    command = [TESTS / "bochs.sh", program, tmp_path / "widened.so"]
    assert_same_answers(calls, [], command, tmp_path, "avx512")


@pytest.mark.emulated
@pytest.mark.parametrize("variant", ["sse4", "avx2"])
def test_under_valgrind(variant, calls, wild_calls, native, tmp_path):
    command = ["valgrind", "-q", "--error-exitcode=1", "--leak-check=full", "--partial-loads-ok=no"]
    command += ["--redzone-size=1024", *native]
    assert_same_answers(calls, wild_calls, command, tmp_path, variant, POCKETBURST_SIMD=variant)


@pytest.mark.emulated
def test_linux_under_qemu(calls, wild_calls, tmp_path):
    program = compile_replayer("aarch64-linux-gnu", tmp_path / "replay")
    command = [*QEMU, program, SHIPPED / PLATFORMS["linux-arm64"].library]
    assert_same_answers(calls, wild_calls, command, tmp_path, "neon")


@pytest.mark.emulated
def test_android_under_qemu(calls, wild_calls, tmp_path):
    """glibc stands in for Android's system libraries."""
    built = WORK / PLATFORMS["android-arm64"].library
    headers = subprocess.check_output(["readelf", "-dlW", built], text=True).splitlines()
    assert {line.split()[-1] for line in headers if line.split()[:1] == ["LOAD"]} == {"0x4000"}
    needed = {line.split()[-1].strip("[]") for line in headers if "(NEEDED)" in line}
    assert {"libc.so", "libdl.so", "liblog.so"} <= needed
    for name in needed - {"liblog.so"}:
        (tmp_path / name).symlink_to(next(Path(QEMU[-1], "lib").glob(f"{name}.*")))
    (tmp_path / "log.c").write_text("void __android_log_print(void) {}")
    zig(tmp_path, "cc", "-target", "aarch64-linux-gnu", "-O2", "-shared", "log.c", "-oliblog.so")
    program = compile_replayer("aarch64-linux-gnu", tmp_path / "replay")
    command = [*QEMU, "-E", f"LD_LIBRARY_PATH={tmp_path}", program, built]
    assert_same_answers(calls, wild_calls, command, tmp_path, "neon")


@pytest.mark.emulated
@pytest.mark.parametrize("variant", ["sse4", "avx2"])
def test_under_wine(variant, calls, wild_calls, tmp_path):
    program = compile_replayer("x86_64-windows-gnu", tmp_path / "replay.exe")
    command = ["wine", program, SHIPPED / PLATFORMS["windows-x86_64"].library]
    wine = {"WINEPREFIX": str(WORK / "wine"), "WINEDEBUG": "-all", "POCKETBURST_SIMD": variant}
    assert_same_answers(calls, wild_calls, command, tmp_path, variant, **wine)


def test_an_unknown_instruction_set_is_refused(calls, native, tmp_path):
    used, (call,) = replay(calls[:1], native, tmp_path, POCKETBURST_SIMD="neon")
    assert used == "none"
    assert call.status != 0
    assert "POCKETBURST_SIMD" in (tmp_path / "log").read_text()


def test_each_thread_keeps_its_own_error():
    both_failed = Barrier(2)

    def message(short):
        rows = {name: 2 if name == short else 5 for name in ("light", "valid")}
        with pytest.raises(PocketburstError, match=f"buffer {short}"):
            encode_samples(*(np.ones((3, count, 37)) for count in rows.values()))
        both_failed.wait(10)
        return library.library().pb_kernel_error().decode()

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(message, ["light", "valid"])
    assert "buffer light" in first
    assert "buffer valid" in second


def test_an_unsupported_platform_is_refused(monkeypatch):
    monkeypatch.delenv("POCKETBURST_KERNELS", raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(PocketburstError, match="no kernels for linux on riscv64"):
        library.library_path()


@pytest.mark.parametrize("desktop", DESKTOPS, ids=lambda each: each.name)
def test_the_loader_finds_a_library_that_names_no_build_folder(desktop, monkeypatch):
    system = {"linux": "linux", "macos": "darwin", "windows": "win32"}[desktop.system]
    with monkeypatch.context() as elsewhere:
        elsewhere.delenv("POCKETBURST_KERNELS", raising=False)
        elsewhere.setattr(platform, "machine", lambda: desktop.machine)
        elsewhere.setattr(sys, "platform", system)
        path = library.library_path()
    assert path.resolve() == SHIPPED / desktop.library
    contents = path.read_bytes()
    for folder in (ROOT, Path.home() / ".cache", "site-packages", "build/kernels"):
        assert str(folder).encode() not in contents


def test_the_linux_library_exports_only_its_interface_and_needs_an_old_glibc():
    table = subprocess.check_output(["nm", "-D", library.library_path()], text=True)
    symbols = [line.split()[-2:] for line in table.splitlines()]
    exported = {name for kind, name in symbols if kind not in "Uw"}
    assert {f"pb_{name}" for name in KERNELS} <= exported
    assert all(name.startswith(("pb_", "pocketburst_", "Java_", "JNI_")) for name in exported)
    assert max(int(name.split(".")[1]) for _, name in symbols if "@GLIBC" in name) <= 17


def test_the_stamp_names_what_changed(tmp_path):
    runtime, libraries = tmp_path / "runtime", tmp_path / "lib"
    shutil.copytree(RUNTIME, runtime, ignore=shutil.ignore_patterns("shipped", "lib"))
    built = libraries / DESKTOPS[0].library
    built.parent.mkdir(parents=True)
    built.write_bytes(b"full")
    assert stale_files(libraries, runtime) == ["stamp.json"]
    write_stamp(libraries, runtime)
    assert stale_files(libraries, runtime) == []

    changed = ["native/new.c", "pocketburst/kernels/layout.py", "pocketburst_kernels/merge.py"]
    for name in [*changed, "pocketburst/errors.py"]:
        (runtime / name).parent.mkdir(exist_ok=True)
        (runtime / name).write_text("")
    built.write_bytes(b"quick")
    assert stale_files(libraries, runtime) == [DESKTOPS[0].library.as_posix(), *changed]


@pytest.mark.parametrize(
    "change",
    [
        lambda image, result: result.vectorize(result.args()[0], 4),
        lambda image, result: image.dim(0).set_min(0),
        lambda image, result: result.output_buffer().dim(0).set_extent(8),
    ],
    ids=["schedule", "input", "output"],
)
def test_a_changed_kernel_is_not_taken_from_the_cache(change, monkeypatch):
    x, image, result = hl.Var("x"), hl.ImageParam(hl.Float(32), 1, "image"), hl.Func("result")
    result[x] = image[x] + 1
    monkeypatch.setitem(
        KERNELS, "toy", SimpleNamespace(define=lambda: (hl.Pipeline(result), [image]))
    )
    before = objects._fingerprint("toy")
    assert objects._fingerprint("toy") == before
    change(image, result)
    assert objects._fingerprint("toy") != before
