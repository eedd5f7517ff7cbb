"""The AAR's and the APK's build, and that its checks notice what they are for."""

import os
import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from android_demo.tools import check
from android_demo.tools.aar import build_aar
from android_demo.tools.apk import CLASSES, build_apk
from android_demo.tools.install import libraries
from android_demo.tools.jvm import classpath, compile_java
from android_demo.tools.robolectric import use_app
from android_demo.tools.shell import BRIEF_JVM, PROJECT, run
from PIL import Image
from PIL.ExifTags import Base

from bundles import thawed
from pocketburst import Burst, Stack, enhance, read_burst, unpack_yuv
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.profile.record import read_profile
from scenes import psnr
from test_android_core import CHECKS, built, picture

NEWER = """
class Newer {
  Runnable task = () -> System.gc();
  Object now = java.time.Instant.now();
  boolean hidden = android.os.Build.IS_DEBUGGABLE;
}
"""


@pytest.fixture(scope="module")
def apk(kernel_python):
    run(kernel_python, "-m", "pocketburst_kernels.build", "android-arm64")
    return built(build_apk)


def test_make_apk_checks_the_build_and_does_not_repeat_it(apk):
    written = apk.stat().st_mtime_ns
    result = subprocess.run(
        [sys.executable, "-m", "android_demo.tools"], cwd=PROJECT.parent, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    assert apk == PROJECT / "build" / "pocketburst.apk"
    assert apk.stat().st_mtime_ns == written
    names = zipfile.ZipFile(apk).namelist()
    assert {"assets/pocketburst/manifest.json", "assets/burst/frame_07.dng"} <= set(names)
    assert {"lib/arm64-v8a/libpocketburst.so", "legacy-rejection.bin"} <= set(names)


def test_the_aar_holds_the_library_and_nothing_of_the_app(apk):
    with zipfile.ZipFile(build_aar()) as aar:
        names, classes = set(aar.namelist()), zipfile.ZipFile(aar.open("classes.jar")).namelist()
        assert b'minSdkVersion="24"' in aar.read("AndroidManifest.xml")
    assert {
        "R.txt",
        "proguard.txt",
        "jni/arm64-v8a/libpocketburst.so",
        "assets/pocketburst/manifest.json",
    } <= names
    assert {name.split("/")[2] for name in classes if "/" in name} == {"core", "android"}


def test_a_changed_apk_fails_the_checks(apk, tmp_path):
    changed = tmp_path / "changed.apk"
    with zipfile.ZipFile(apk) as source, zipfile.ZipFile(changed, "w") as copy:
        for name in source.namelist():
            if not name.endswith("libonnxruntime.so"):
                copy.writestr(name, b"" if name.endswith("00.dng") else source.read(name))
    assert list(check.signature_faults(changed))
    missing, different = check.content_faults(changed)
    assert "lacks lib/arm64-v8a/libonnxruntime.so" in missing
    assert "frame_00.dng differs" in different


def test_newer_calls_hidden_ones_and_lambdas_fail_the_checks(apk, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "Newer.java").write_text(NEWER)
    classes, dex = tmp_path / "classes", tmp_path / "classes.dex"
    compile_java(classes, [tmp_path / "source"], [libraries() / "android-all.jar"])
    faults = "\n".join(check.api_faults(classes))
    assert "java.time.Instant" in faults
    assert "IS_DEBUGGABLE" in faults
    dx = ("java", "-cp", libraries() / "dalvik-dx.jar", "com.android.dx.command.Main", "--dex")
    run(*dx, "--min-sdk-version=26", f"--output={dex}", classes)
    custom, collection = check.dex_faults(dex)
    assert "invoke-custom" in custom
    assert "System.gc()" in collection


def test_the_classes_in_the_apk_pass_the_verifier(apk):
    path = classpath([CLASSES, libraries() / "android-all.jar"])
    assert int(run("java", *BRIEF_JVM, "-cp", path, CHECKS / "VerifyClasses.java", CLASSES)) > 150


def test_the_app_shoots_replays_saves_and_benchmarks(apk, tmp_path):
    """AppTest drives the APK's classes. Its fake camera records the demo's frames."""
    tflite = thawed("bundle-v3-tflite", tmp_path)
    result = built(lambda: use_app(tmp_path, tflite))
    assert "OK (1 test)" in result.stdout, result.stdout[:5000] + result.stderr[:2000]
    burst = read_burst(DEMO_BURST)
    darker = [
        replace(
            frame,
            mosaic=(frame.mosaic + part // 2) // part,
            exposure=frame.exposure / part,
        )
        for frame, part in zip(burst.frames[6:], (4, 16), strict=True)
    ]
    zoom = {"crop": (75, 50, 150, 100)}
    for name, frames, options, orientation in (
        ("sample", burst, {}, 1),
        ("zoomed", burst, zoom, 6),
        ("ring", burst, zoom, 6),
        ("bracket", Burst([*burst.frames[:6], *darker]), zoom | {"model": tflite}, 6),
        ("tflite", burst, {"model": tflite}, 1),
    ):
        enhance(frames, scale=4, **options).save(tmp_path / "python.jpg")
        assert psnr(picture(tmp_path / f"{name}.jpg"), picture(tmp_path / "python.jpg")) > 45
        assert Image.open(tmp_path / f"{name}.jpg").getexif()[Base.Orientation] == orientation
    for index, frame in enumerate(burst.frames):  # The fake DngCreator writes only the pixels.
        saved = np.fromfile(tmp_path / f"ring-{index}.raw", np.uint16).reshape(208, 308)
        np.testing.assert_array_equal(saved[4:-4, 4:-4], frame.mosaic)
    raw16, raw10, yuv = (
        picture(tmp_path / f"{code}.ppm") for code in (32, 37, 35)
    )  # ImageFormat's.
    assert (raw16 == raw10).all()
    assert psnr(raw16, enhance(Burst(burst.frames[-3:])).pixels / 255) > 50
    chroma = [np.full((104, 154), code, np.uint8) for code in (100, 150)]
    lumas = [np.pad(frame.mosaic // 4, 4).astype(np.uint8) for frame in burst.frames[-3:]]
    np.testing.assert_array_equal(
        yuv, enhance(Stack([unpack_yuv(luma, *chroma) for luma in lumas])).pixels / 255
    )
    assert read_profile(tmp_path / "profile.json")["machine"]["system"].startswith("Android 7")
    assert Image.open(tmp_path / "photo.jpg").size == (300, 200)
    assert (tmp_path / "error.txt").read_text() == "scale must be 1, 2 or 4, got 3\n"


def test_gradle_names_the_same_runtimes():
    pom = "".join((PROJECT / "tools" / "pom.xml").read_text().split())
    for module in "app", "library":
        named = re.findall(
            r"'[\w.]+:([\w-]+):([\d.]+)'", (PROJECT / module / "build.gradle").read_text()
        )
        assert len(named) == 4
        assert all(f"{name}</artifactId><version>{version}<" in pom for name, version in named)


def test_without_tools_the_build_says_what_to_install(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "android_demo.tools"],
        cwd=PROJECT.parent,
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "sudo apt-get install aapt" in result.stderr
    assert "Traceback" not in result.stderr
