"""Programs in C on the C host: its own checks and the example, under the sanitizers."""

import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from android_demo.tools.install import libraries
from PIL import Image

from native import packed
from pocketburst import Burst, Frame, PocketburstError, enhance, load_bundle
from pocketburst.kernels import targets
from pocketburst.kernels.library import library_path
from pocketburst_cli.export import run
from pocketburst_cli.parser import build_parser
from pocketburst_convert.library import add_library
from scenes import burst_of, scene
from test_android_core import built

ROOT = Path(__file__).parent.parent
NATIVE, HEADERS = ROOT / "runtime" / "native", ROOT / "build" / "kernels" / "include"
TARGET = f"linux-{platform.machine().replace('aarch64', 'arm64')}"

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux"
)


def gcc(folder, *arguments, standard="c23"):
    subprocess.run(
        ["gcc", f"-std={standard}", "-g", "-pthread", *arguments], cwd=folder, check=True
    )


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitized(request, tmp_path_factory):
    """What links a program to the host with a sanitizer, and to the kernels without one."""
    if not HEADERS.exists():
        pytest.skip("`make check-kernels` writes the kernels' header")
    folder, library = tmp_path_factory.mktemp("host"), library_path()
    flags = f"-fsanitize={request.param}", "-fno-sanitize-recover=all", f"-I{NATIVE}"
    sources = [path for path in NATIVE.glob("*.c") if path.name != "jni.c"]
    gcc(
        folder,
        *flags,
        f"-I{HEADERS}",
        f"-I{ROOT}/runtime/pocketburst_kernels/build",
        "-c",
        *sources,
    )
    return [*flags, *folder.glob("*.o"), library, f"-Wl,-rpath,{library.parent}"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The default one with its library, and with ONNX Runtime's headers and library in `onnx`."""
    folder = shutil.copytree(load_bundle().folder, tmp_path_factory.mktemp("example") / "bundle")
    add_library(folder, TARGET)
    with zipfile.ZipFile(built(libraries) / "onnxruntime-android.aar") as archive:
        archive.extractall(folder / "onnx", [n for n in archive.namelist() if n.endswith(".h")])
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (folder / "onnx" / "libonnxruntime.so.1").symlink_to(runtime)
    return folder


def assert_the_example_gives_pythons_photo(bundle, folder, *library):
    onnx = bundle / "onnx"
    runtime = f"-I{onnx}/headers", onnx / "libonnxruntime.so.1", f"-Wl,-rpath,{onnx}"
    strict = "-Wall", "-Wextra", "-Werror", f"-I{bundle}/library"
    gcc(folder, *strict, ROOT / "examples" / "merge.c", *library, *runtime, "-o", "merge")
    frames = [
        Frame(shot.mosaic // 4, "RGGB", 64, 1023, neutral=(0.5, 1, 0.625))
        for shot in burst_of(scene(302, 60), 10).frames
    ]
    for index, frame in enumerate(frames):
        packed(frame.mosaic).tofile(folder / str(index))
    command = [folder / "merge", bundle, "302", "60", "photo.ppm", *map(str, range(10))]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(result.stdout.splitlines()) == ["1 of 2", "2 of 2"]
    theirs = enhance(Burst(frames[2:])).pixels
    np.testing.assert_array_equal(Image.open(folder / "photo.ppm"), theirs)


@pytest.mark.parametrize("standard", ["c99", "c23", "c++11", "c++23"])
def test_the_headers_suit_an_app_in_older_c_or_in_cpp(bundle, tmp_path, standard):
    source = tmp_path / ("app.cpp" if "++" in standard else "app.c")
    source.write_text('#include "bundle.h"\n')
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror"
    gcc(tmp_path, *strict, f"-I{bundle}/library", "-fsyntax-only", source, standard=standard)


def test_the_example_builds_from_an_export_alone(bundle, tmp_path):
    library = bundle / "library" / TARGET
    flags = f"-L{library}", "-lpocketburst", f"-Wl,-rpath,{library}"
    assert_the_example_gives_pythons_photo(bundle, tmp_path, *flags)


def test_the_sanitizers_find_nothing_in_the_example(bundle, sanitized, tmp_path):
    assert_the_example_gives_pythons_photo(bundle, tmp_path, *sanitized)


def test_the_sanitizers_find_nothing_in_the_host(sanitized, tmp_path):
    """On odd sizes, with threads, a cancellation, and a failure of each allocation in turn. The
    address sanitizer also holds the host to its stated memory."""
    gcc(tmp_path, ROOT / "tests" / "native_check.c", *sanitized, "-Wl,--wrap=malloc", "-o", "check")
    rule = load_bundle().folder / "rejection.bin"
    result = subprocess.run([tmp_path / "check", rule], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("passed\n", "")


def test_export_writes_the_library_or_says_how_to_build_it(tmp_path, monkeypatch):
    def export(target):
        words = "export", "onnx", "--model", "fast", "--scales", "1", "--tile", "16", "--library"
        run(build_parser().parse_args([*words, target, "-o", str(tmp_path / "bundle")]))

    monkeypatch.setitem(targets.TARGETS, "ios-arm64", tmp_path / "missing.a")
    with pytest.raises(PocketburstError, match="make kernels-ios"):
        export("ios-arm64")
    assert not list(tmp_path.iterdir())
    export(TARGET)
    written = {path.name for path in (tmp_path / "bundle" / "library").rglob("*.*")}
    assert written - {"NOTICE.txt"} == {"pocketburst.h", "bundle.h", "libpocketburst.so"}
