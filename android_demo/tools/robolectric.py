"""Runs the APK's classes on Android 7's framework in a JVM, through AppTest."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from android_demo.tools.apk import APP, CLASSES, WORK, build_apk
from android_demo.tools.install import libraries
from android_demo.tools.jvm import classpath, compile_java, library_path
from android_demo.tools.shell import BRIEF_JVM, BUILD, MissingToolsError, cached, files_in, run
from android_demo.tools.tflite import port_to_linux

CHECK = APP.parent / "check"
FRAMEWORK_JAR = "android-all-7.0.0_r1-robolectric-r1.jar"  # Robolectric's name for it.


def _java_8() -> Path:
    """Debian has none."""
    folder = BUILD / "java8"
    if not (folder / "bin" / "java").exists():
        if not shutil.which("micromamba"):
            raise MissingToolsError("missing: micromamba, which installs Java 8 for Robolectric")
        package = ("-c", "conda-forge", "--no-deps", "openjdk=8")
        run("micromamba", "create", "-q", "-y", "-p", folder, *package, error=MissingToolsError)
    return folder / "bin" / "java"


def _fetch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    goal = ("dependency:copy-dependencies", f"-DoutputDirectory={folder}")
    run("mvn", "-B", "-q", "-C", "-f", CHECK / "pom.xml", *goal, error=MissingToolsError)


def use_app(folder: Path, tflite: Path) -> subprocess.CompletedProcess[str]:
    """Runs the test in an empty folder, where it leaves what the app wrote.

    The app is also given a TFLite bundle, and TFLite for the CPU.
    """
    apk, java = build_apk(), _java_8()
    jars = files_in(cached(BUILD / "robolectric", [CHECK / "pom.xml"], _fetch))
    # The desktop's runtime comes first, in place of the APK's.
    path = [*jars, libraries() / "onnxruntime.jar", CLASSES, libraries() / "android-all.jar"]
    compile_java(folder / "classes", [CHECK / "org"], path)
    with zipfile.ZipFile(apk) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if n.startswith("assets/")])
    shutil.copytree(tflite, folder / "assets" / "tflite")
    port_to_linux(folder)
    shutil.copy(WORK / "AndroidManifest.xml", folder)
    shutil.copytree(APP / "res", folder / "res")
    (folder / FRAMEWORK_JAR).symlink_to(libraries() / "android-all.jar")
    return subprocess.run(
        [
            *(java, *BRIEF_JVM, "-Drobolectric.offline=true", f"-Djava.io.tmpdir={folder}"),
            *(
                f"{library_path()}{os.pathsep}{folder}",
                "-cp",
                classpath([folder / "classes", *path]),
            ),
            *("org.junit.runner.JUnitCore", "org.pocketburst.demo.AppTest"),
        ],
        cwd=folder,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        text=True,
        timeout=180,
    )
