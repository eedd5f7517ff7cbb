"""Runs the APK's classes on Android 7's framework in a JVM, through AppTest."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from android_demo.tools.aar import SETTINGS, classes_of
from android_demo.tools.apk import APP, CLASSES, WORK, build_apk
from android_demo.tools.install import libraries
from android_demo.tools.jvm import NATIVE_ACCESS, classpath, compile_java, library_path
from android_demo.tools.shell import BRIEF_JVM, BUILD, MissingToolsError, cached, files_in, run
from android_demo.tools.tflite import port_to_linux

CHECK = APP.parent / "check"
JARS = BUILD / "robolectric"
OPTIONS = (
    "-Drobolectric.offline=true",
    f"-Drobolectric.dependency.dir={JARS}",  # It loads the instrumented Android from there.
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-exports=java.base/jdk.internal.access=ALL-UNNAMED",
)


def _fetch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    goal = ("dependency:copy-dependencies", f"-DoutputDirectory={folder}")
    run("mvn", "-B", "-q", "-C", "-f", CHECK / "pom.xml", *goal, error=MissingToolsError)


def _describe_app(folder: Path, tflite: Path) -> None:
    """Writes what Gradle would give Robolectric, with a TFLite bundle among the assets."""
    with zipfile.ZipFile(shutil.copy(build_apk(), folder / "app.apk"), "a") as archive:
        for path in files_in(tflite):
            archive.write(path, f"assets/tflite/{path.name}")
    shutil.copy(WORK / "AndroidManifest.xml", folder)
    settings = folder / "classes" / "com" / "android" / "tools" / "test_config.properties"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        "android_resource_apk=app.apk\n"
        "android_merged_manifest=AndroidManifest.xml\n"
        f"android_custom_package={SETTINGS['appId']}\n"
    )


def use_app(folder: Path, tflite: Path) -> subprocess.CompletedProcess[str]:
    """Runs the test in an empty folder, where it leaves what the app wrote.

    The app is also given a TFLite bundle, and TFLite for the CPU.
    """
    build_apk()
    fetched = files_in(cached(JARS, [CHECK / "pom.xml"], _fetch))
    fetched = [path for path in fetched if "instrumented" not in path.name]
    jars = [classes_of(path) if path.suffix == ".aar" else path for path in fetched]
    # The desktop's runtime comes first, in place of the APK's.
    path = [libraries() / "onnxruntime.jar", CLASSES, *jars]
    framework = libraries() / "android-all.jar"
    compile_java(folder / "classes", [CHECK / "org"], [framework, *path], for_android=False)
    _describe_app(folder, tflite)
    port_to_linux(folder)
    return subprocess.run(
        [
            *("java", *BRIEF_JVM, *OPTIONS, NATIVE_ACCESS, f"-Djava.io.tmpdir={folder}"),
            f"{library_path()}{os.pathsep}{folder}",
            *("-cp", classpath([folder / "classes", *path])),
            *("org.junit.runner.JUnitCore", "org.pocketburst.demo.AppTest"),
        ],
        cwd=folder,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        text=True,
        timeout=300,
    )
