"""Builds the core for a desktop JVM, with a script that starts it."""

import os
import platform
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from android_demo.tools.install import POM, libraries
from android_demo.tools.shell import (
    BRIEF_JVM,
    BUILD,
    LEGACY_RULE,
    PACKAGE,
    PROJECT,
    SHIPPED,
    cached,
    files_in,
    run,
)

CORE = PROJECT / "core" / "src" / "main" / "java"
# Android counts direct buffers as heap, so these two share a Galaxy S8's 256 MB.
PHONE_LIMITS = ("-Xmx160m", "-XX:MaxDirectMemorySize=96m")
# Like Android's, the collector then gives back what it frees.
SMALL_HEAP = ("-Xms16m", "-Xmn8m", "-XX:-ShrinkHeapInSteps")
NATIVE_ACCESS = "--enable-native-access=ALL-UNNAMED"  # Or loading a library prints a warning.


def classpath(paths: Sequence[Path]) -> str:
    return os.pathsep.join(map(str, paths))


def library_path() -> str:
    """The JVM's option that finds this machine's libpocketburst where the Python package does."""
    if chosen := os.environ.get("POCKETBURST_KERNELS"):
        return f"-Djava.library.path={Path(chosen).resolve().parent}"
    system = platform.system().lower().replace("darwin", "macos")
    machine = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x86_64"
    return f"-Djava.library.path={PACKAGE / 'kernels' / 'lib' / f'{system}-{machine}'}"


def compile_java(
    output: Path, sources: Sequence[Path], against: Sequence[Path], for_android: bool = True
) -> None:
    """Compiles folders of sources into an empty folder.

    Android's classes are Java 8's, since dx reads nothing newer.
    """
    shutil.rmtree(output, ignore_errors=True)
    options = ("--release", "8" if for_android else "25", "-proc:none", "-Xlint:-options")
    flags = (f"-J{flag}" for flag in BRIEF_JVM)
    run("javac", *flags, *options, "-cp", classpath(against), "-d", output, *files_in(*sources))


def core_classpath() -> list[Path]:
    """The compiled core and what it needs."""
    jars = [libraries() / "onnxruntime.jar", libraries() / "json.jar"]

    def build(folder: Path) -> None:
        compile_java(folder, [CORE], jars)
        shutil.copy(LEGACY_RULE, folder)

    return [
        cached(BUILD / "jvm", [POM, Path(__file__), LEGACY_RULE, *files_in(CORE)], build),
        *jars,
    ]


def build_launcher() -> Path:
    """The core's command line. It has the shipped bundle, and only a phone's heap."""
    options = *BRIEF_JVM, *PHONE_LIMITS, *SMALL_HEAP, NATIVE_ACCESS, library_path()
    java = shlex.join(["java", *options])
    main = ["-cp", classpath(core_classpath()), "org.pocketburst.core.run.Main"]
    main += ["--model", str(SHIPPED / "onnx-int8")]
    launcher = BUILD / "pocketburst-jvm"
    launcher.write_text(
        "#!/bin/sh\n"
        "export ORT_DISABLE_TELEMETRY=1  # Or ONNX Runtime reports to Microsoft.\n"
        f'exec {java} $JAVA_OPTS {shlex.join(main)} "$@"\n'
    )
    launcher.chmod(0o755)
    return launcher
