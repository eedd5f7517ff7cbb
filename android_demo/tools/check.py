"""What can be known of an APK without a phone."""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

from android_demo.tools.aar import ABI, SETTINGS
from android_demo.tools.apk import CLASSES, assets
from android_demo.tools.install import libraries
from android_demo.tools.jvm import classpath
from android_demo.tools.shell import BRIEF_JVM, TOOLS, BuildError, run

NATIVE = {f"lib/{ABI}/lib{name}.so" for name in ("pocketburst", "onnxruntime", "onnxruntime4j_jni")}
PERMISSIONS = {
    "CAMERA",
    "FOREGROUND_SERVICE",
    "FOREGROUND_SERVICE_DATA_SYNC",
    "WAKE_LOCK",
    "WRITE_EXTERNAL_STORAGE",
}
AARCH64, LOADED, PAGE_BYTES = 183, 1, 16384
# ONNX Runtime names java.nio.file, of API 26, only to load itself on a desktop and to train.
UNREACHED = re.compile(
    r"ai/onnxruntime/(OnnxRuntime|OrtTrainingSession\S*)\.class.*java\.nio\.file"
)


def signature_faults(apk: Path) -> Iterator[str]:
    try:
        if "(APK Signature Scheme v2): true" not in run("apksigner", "verify", "-v", apk):
            yield "it has no v2 signature"
        run("zipalign", "-c", "4", apk)
    except BuildError as error:
        yield str(error)


def manifest_faults(apk: Path) -> Iterator[str]:
    badging = run("aapt", "dump", "badging", apk)
    for line in (
        f"package: name='{SETTINGS['appId']}'",
        f"sdkVersion:'{SETTINGS['appMinSdk']}'",
        f"native-code: '{ABI}'",
        "launchable-activity:",
    ):
        if line not in badging:
            yield f"its manifest lacks {line}"
    tree = run("aapt", "dump", "xmltree", apk, "AndroidManifest.xml")
    asked = set(re.findall(r'name\(\w+\)="android\.permission\.(\w+)"', tree))
    if asked != PERMISSIONS:
        yield f"it asks for the permissions {sorted(asked)}"
    if "application-debuggable" in badging:
        yield "it is debuggable, so Android would not compile it ahead of time"


def content_faults(apk: Path) -> Iterator[str]:
    with zipfile.ZipFile(apk) as archive:
        names = set(archive.namelist())
        for name in sorted((NATIVE | assets().keys()) - names):
            yield f"it lacks {name}"
        for name, source in assets().items():
            if name in names and archive.read(name) != source.read_bytes():
                yield f"{name} differs from {source}"
        for name in NATIVE & names:
            if not _loads_on_any_page_size(archive.read(name)):
                yield f"{name} is not arm64 code for 16 KB pages"
        if archive.getinfo("resources.arsc").compress_type != zipfile.ZIP_STORED:
            yield "resources.arsc is compressed, which Android 11 refuses"


def _loads_on_any_page_size(elf: bytes) -> bool:
    machine, start, size, count = struct.unpack_from("<18xH12xQ14xHH", elf)
    segments = (struct.unpack_from("<I44xQ", elf, start + i * size) for i in range(count))
    return machine == AARCH64 and all(
        alignment >= PAGE_BYTES for kind, alignment in segments if kind == LOADED
    )


def dex_faults(apk: Path) -> Iterator[str]:
    """dexdump also verifies the file's structure."""
    dump = run("dexdump", "-d", apk)
    for opcode in ("invoke-custom", "invoke-polymorphic"):
        if f": {opcode}" in dump:
            yield f"its code has {opcode}, which needs API 26"
    if "Ljava/lang/System;.gc:" in dump:
        yield "its code calls System.gc(), which Android puts off; call Runtime's"


def api_faults(classes: Path) -> Iterator[str]:
    """References to anything but the classes themselves and the public API of level 24."""
    jars = libraries()
    printed = run(
        *("java", *BRIEF_JVM, "-cp", classpath([jars / "animal-sniffer.jar", jars / "asm.jar"])),
        *(TOOLS / "MissingApi.java", jars / f"android-api-level-{SETTINGS['appMinSdk']}.signature"),
        classes,
    )
    for line in printed.splitlines():
        if line.startswith("[ERROR]") and not UNREACHED.search(line):
            yield line.removeprefix("[ERROR] ")


def check_apk(apk: Path) -> None:
    checks = (signature_faults, manifest_faults, content_faults, dex_faults)
    faults = [*(fault for check in checks for fault in check(apk)), *api_faults(CLASSES)]
    if faults:
        raise BuildError("\n".join([f"{apk} is faulty:", *faults]))
