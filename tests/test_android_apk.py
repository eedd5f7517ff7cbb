"""The APK's build, and that its checks notice what they are for."""

import os
import subprocess
import sys
import zipfile

import pytest
from android_demo.tools import check
from android_demo.tools.apk import CLASSES, build_apk
from android_demo.tools.install import libraries
from android_demo.tools.jvm import classpath, compile_java
from android_demo.tools.robolectric import use_app
from android_demo.tools.shell import BRIEF_JVM, PROJECT, run
from PIL import Image
from PIL.ExifTags import Base

from pocketburst import enhance, read_burst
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
def apk():
    run(sys.executable, "-m", "pocketburst_kernels.build", "android-arm64")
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
    assert {"assets/bundle/manifest.json", "assets/burst/frame_07.dng"} <= set(names)
    assert {"lib/arm64-v8a/libpocketburst.so", "legacy-rejection.bin"} <= set(names)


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
    result = built(lambda: use_app(tmp_path))
    assert "OK (1 test)" in result.stdout, result.stdout[:5000] + result.stderr[:2000]
    burst = read_burst(DEMO_BURST)
    for name, crop, orientation in ("sample", None, 1), ("zoomed", (75, 50, 150, 100), 6):
        enhance(burst, scale=4, crop=crop).save(tmp_path / "python.jpg")
        assert psnr(picture(tmp_path / f"{name}.jpg"), picture(tmp_path / "python.jpg")) > 45
        assert Image.open(tmp_path / f"{name}.jpg").getexif()[Base.Orientation] == orientation
    assert read_profile(tmp_path / "profile.json")["machine"]["system"].startswith("Android 7")
    assert Image.open(tmp_path / "photo.jpg").size == (300, 200)
    assert (tmp_path / "error.txt").read_text() == "scale must be 1, 2 or 4, got 3\n"


def test_gradle_names_the_same_runtime():
    pom = "".join((PROJECT / "tools" / "pom.xml").read_text().split())
    version = pom.split("onnxruntime-android</artifactId><version>")[1].split("<")[0]
    assert f"onnxruntime-android:{version}'" in (PROJECT / "app" / "build.gradle").read_text()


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
