"""Builds the APK with Debian's tools, since Gradle's Android plugin needs Google's own."""

import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from android_demo.tools.install import ANDROID, FRAMEWORK, POM, libraries, require
from android_demo.tools.jvm import CORE, classpath, compile_java
from android_demo.tools.shell import (
    BRIEF_JVM,
    BUILD,
    LEGACY_RULE,
    PROJECT,
    SHIPPED,
    TOOLS,
    BuildError,
    cached,
    files_in,
    run,
)

APP = PROJECT / "app" / "src" / "main"
PROPERTIES = PROJECT / "gradle.properties"
SETTINGS = dict(line.split("=") for line in PROPERTIES.read_text().splitlines() if "=" in line)
ABI = "arm64-v8a"
LIBRARY = PROJECT.parent / "build" / "kernels" / "android" / ABI / "libpocketburst.so"
WORK = BUILD / "apk"
CLASSES = WORK / "desugared.jar"  # What the APK's classes.dex is made from.
# Android Studio's, so that either build can replace the other on a phone.
KEYSTORE = Path.home() / ".android" / "debug.keystore"


def assets() -> dict[str, Path]:
    """The name in the APK, and the source, of each file that is copied into it."""
    folders = {"bundle": SHIPPED / "onnx-int8", "burst": SHIPPED / "demo"}
    return {
        f"assets/{name}/{path.name}": path
        for name, folder in folders.items()
        for path in files_in(folder)
    } | {f"lib/{ABI}/{LIBRARY.name}": LIBRARY, LEGACY_RULE.name: LEGACY_RULE}


def _manifest() -> Path:
    """Does what Gradle's manifest merger would."""
    android, tools = (
        "http://schemas.android.com/apk/res/android",
        "http://schemas.android.com/tools",
    )
    ElementTree.register_namespace("android", android)
    tree = ElementTree.parse(APP / "AndroidManifest.xml")
    tree.getroot().set("package", SETTINGS["appId"])
    for parent in list(tree.iter()):
        parent[:] = [child for child in parent if child.get(f"{{{tools}}}node") != "remove"]
    tree.write(WORK / "AndroidManifest.xml", encoding="utf-8")
    return WORK / "AndroidManifest.xml"


def _resources() -> Path:
    """An APK of the manifest and the resources. It also writes R.java."""
    run("aapt2", "compile", "--dir", APP / "res", "-o", WORK / "res.zip")
    run(
        *("aapt2", "link", WORK / "res.zip", "-I", FRAMEWORK, "--manifest", _manifest()),
        *("--min-sdk-version", SETTINGS["appMinSdk"]),
        *("--target-sdk-version", SETTINGS["appTargetSdk"]),
        *("--version-code", SETTINGS["appVersionCode"]),
        *("--version-name", SETTINGS["appVersionCode"]),
        *("--java", WORK / "generated", "-o", WORK / "unsigned.apk"),
    )
    return WORK / "unsigned.apk"


def _dex(runtime: Path) -> Path:
    """Compiles against the oldest supported Android, so that nothing newer can be called."""
    jars = libraries()
    sources = [CORE, APP / "java", WORK / "generated"]
    compile_java(WORK / "classes", sources, [jars / "android-all.jar", runtime])
    asm = classpath([jars / "asm.jar", jars / "asm-commons.jar"])
    run("java", *BRIEF_JVM, "-cp", asm, TOOLS / "Desugar.java", CLASSES, WORK / "classes", runtime)
    run(
        *("java", *BRIEF_JVM, "-cp", jars / "dalvik-dx.jar", "com.android.dx.command.Main"),
        *("--dex", f"--min-sdk-version={SETTINGS['appMinSdk']}"),
        *(f"--output={WORK / 'classes.dex'}", CLASSES),
    )
    return WORK / "classes.dex"


def _keystore() -> Path:
    if not KEYSTORE.exists():
        KEYSTORE.parent.mkdir(exist_ok=True)
        run(
            *("keytool", "-genkeypair", "-keystore", KEYSTORE, "-alias", "androiddebugkey"),
            *("-storepass", "android", "-keypass", "android", "-keyalg", "RSA"),
            *("-validity", "10000", "-dname", "CN=Android Debug,O=Android,C=US"),
        )
    return KEYSTORE


def _assemble(apk: Path) -> None:
    apk.unlink(missing_ok=True)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    unsigned = _resources()
    with (
        zipfile.ZipFile(libraries() / "onnxruntime-android.aar") as aar,
        zipfile.ZipFile(unsigned, "a", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.write(_dex(Path(aar.extract("classes.jar", WORK))), "classes.dex")
        for name in aar.namelist():
            if name.startswith(f"jni/{ABI}/") and name.endswith(".so"):
                archive.writestr(name.replace("jni/", "lib/", 1), aar.read(name))
        for name, path in assets().items():
            archive.writestr(name, path.read_bytes())
    run("zipalign", "4", unsigned, WORK / "aligned.apk")
    run(
        *("apksigner", "sign", "--ks", _keystore(), "--ks-pass", "pass:android"),
        *("--v4-signing-enabled", "false", "--out", WORK / "signed.apk", WORK / "aligned.apk"),
    )
    (WORK / "signed.apk").replace(apk)


def build_apk() -> Path:
    require(ANDROID)
    if not LIBRARY.exists():
        raise BuildError(f"{LIBRARY} is missing; `make kernels-android` builds it")
    libraries()
    sources = [POM, PROPERTIES, *TOOLS.glob("*.py"), *TOOLS.glob("*.java"), *files_in(CORE, APP)]
    return cached(BUILD / "pocketburst.apk", [*sources, *assets().values()], _assemble)
