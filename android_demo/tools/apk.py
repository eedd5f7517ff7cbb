"""Builds the APK with Debian's tools, since Gradle's Android plugin needs Google's own."""

import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from android_demo.tools.aar import (
    ABI,
    ANDROID_XML,
    PROPERTIES,
    SETTINGS,
    SOURCES,
    TFLITE,
    build_aar,
    classes_of,
    runtime_classes,
)
from android_demo.tools.install import ANDROID, FRAMEWORK, POM, libraries, require
from android_demo.tools.jvm import classpath, compile_java
from android_demo.tools.shell import (
    BRIEF_JVM,
    BUILD,
    LEGACY_RULE,
    PROJECT,
    SHIPPED,
    TOOLS,
    cached,
    files_in,
    run,
)

APP = PROJECT / "app" / "src" / "main"
WORK = BUILD / "apk"
CLASSES = WORK / "desugared.jar"  # What the APK's classes.dex is made from.
# Android Studio's, so that either build can replace the other on a phone.
KEYSTORE = Path.home() / ".android" / "debug.keystore"


def assets(tflite: Path | None = None) -> dict[str, Path]:
    """The name in the APK, and the source, of each file that is copied into it."""
    folders = {"burst": SHIPPED / "demo"} | ({"tflite": tflite} if tflite else {})
    return {
        f"assets/{name}/{path.name}": path
        for name, folder in folders.items()
        for path in files_in(folder)
    } | {LEGACY_RULE.name: LEGACY_RULE}


def _manifest() -> Path:
    """Does what Gradle's manifest merger would."""
    tools = "http://schemas.android.com/tools"
    ElementTree.register_namespace("android", ANDROID_XML)
    tree = ElementTree.parse(APP / "AndroidManifest.xml")
    tree.getroot().set("package", SETTINGS["appId"])
    for wanted in ElementTree.parse(SOURCES / "AndroidManifest.xml").findall("application/*"):
        next(tree.iter("application")).append(wanted)
    for parent in list(tree.iter()):
        parent[:] = [child for child in parent if child.get(f"{{{tools}}}node") != "remove"]
    tree.write(WORK / "AndroidManifest.xml", encoding="utf-8")
    return WORK / "AndroidManifest.xml"


def _resources() -> Path:
    """An APK of the manifest and the resources. It also writes R.java."""
    run("aapt2", "compile", "--dir", APP / "res", "-o", WORK / "res.zip")
    run(
        *(
            "aapt2",
            "link",
            WORK / "res.zip",
            "--warn-manifest-validation",
        ),  # It lacks new tags.
        *("-I", FRAMEWORK, "--manifest", _manifest()),
        *("--min-sdk-version", SETTINGS["appMinSdk"]),
        *("--target-sdk-version", SETTINGS["appTargetSdk"]),
        *("--version-code", SETTINGS["appVersionCode"]),
        *("--version-name", SETTINGS["appVersionCode"]),
        *("--java", WORK / "generated", "-o", WORK / "unsigned.apk"),
    )
    return WORK / "unsigned.apk"


def _dex(aar: Path) -> Path:
    """Compiles the app against Android 7 and the library alone, as any other app would be."""
    jars, library = libraries(), classes_of(aar)
    sources = [APP / "java", WORK / "generated"]
    compile_java(WORK / "classes", sources, [jars / "android-all.jar", library])
    asm = classpath([jars / "asm.jar", jars / "asm-commons.jar"])
    inputs = WORK / "classes", library, *runtime_classes()
    run("java", *BRIEF_JVM, "-cp", asm, TOOLS / "Desugar.java", CLASSES, *inputs)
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


def _assemble(apk: Path, aar: Path, tflite: Path | None) -> None:
    apk.unlink(missing_ok=True)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    unsigned = _resources()
    runtimes = ["onnxruntime-android", *(TFLITE if tflite else ())]
    with zipfile.ZipFile(unsigned, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.write(_dex(aar), "classes.dex")
        for path in aar, *(libraries() / f"{name}.aar" for name in runtimes):
            with zipfile.ZipFile(path) as source:
                for name in source.namelist():
                    if name.startswith((f"jni/{ABI}/", "assets/")) and not name.endswith("/"):
                        archive.writestr(name.replace("jni/", "lib/", 1), source.read(name))
        for name, path in assets(tflite).items():
            archive.writestr(name, path.read_bytes())
    run("zipalign", "4", unsigned, WORK / "aligned.apk")
    run(
        *("apksigner", "sign", "--ks", _keystore(), "--ks-pass", "pass:android"),
        *("--v4-signing-enabled", "false", "--out", WORK / "signed.apk", WORK / "aligned.apk"),
    )
    (WORK / "signed.apk").replace(apk)


def build_apk(tflite: Path | None = None) -> Path:
    """With a TFLite bundle's folder, it also holds that bundle and TFLite's native libraries."""
    require(ANDROID)
    aar = build_aar()
    sources = [aar, POM, PROPERTIES, *TOOLS.glob("*.py"), *TOOLS.glob("*.java"), *files_in(APP)]
    sources += assets(tflite).values()
    return cached(BUILD / "pocketburst.apk", sources, lambda apk: _assemble(apk, aar, tflite))
