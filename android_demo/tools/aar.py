"""Builds the library that apps depend on: the core, its Android layer, the C host and a model."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from android_demo.tools.install import POM, libraries
from android_demo.tools.jvm import CORE, compile_java
from android_demo.tools.shell import (
    BUILD,
    LEGACY_RULE,
    PACKAGE,
    PROJECT,
    SHIPPED,
    BuildError,
    cached,
    files_in,
)

PROPERTIES = PROJECT / "gradle.properties"
SETTINGS = dict(line.split("=") for line in PROPERTIES.read_text().splitlines() if "=" in line)
SOURCES = PROJECT / "library" / "src" / "main"
KERNELS = PROJECT.parent / "build" / "kernels" / "android"
ABI = "arm64-v8a"
TFLITE = (
    "tensorflow-lite",
    "tensorflow-lite-api",
    "tensorflow-lite-gpu",
    "tensorflow-lite-gpu-api",
)
RUNTIMES = ("onnxruntime-android", *TFLITE)
ANDROID_XML = "http://schemas.android.com/apk/res/android"
WORK = BUILD / "aar"


def classes_of(aar: Path) -> Path:
    with zipfile.ZipFile(aar) as archive:
        return Path(archive.extract("classes.jar", WORK / aar.stem))


def runtime_classes() -> list[Path]:
    return [classes_of(libraries() / f"{name}.aar") for name in RUNTIMES]


def _copies() -> dict[str, Path]:
    """The name in the AAR, and the source, of each file that is copied into it."""
    return {
        "proguard.txt": PROJECT / "library" / "consumer-rules.pro",
        **{f"assets/pocketburst/{path.name}": path for path in files_in(SHIPPED / "onnx-int8")},
        **{f"assets/pocketburst/{path.name}": path for path in PACKAGE.glob("kernels/lib/NOTICE*")},
        **{f"jni/{path.parent.name}/{path.name}": path for path in files_in(KERNELS)},
    }


def _manifest() -> bytes:
    ElementTree.register_namespace("android", ANDROID_XML)
    root = ElementTree.parse(SOURCES / "AndroidManifest.xml").getroot()
    root.set("package", SETTINGS["libraryId"])
    oldest = {f"{{{ANDROID_XML}}}minSdkVersion": SETTINGS["appMinSdk"]}
    root.insert(0, ElementTree.Element("uses-sdk", oldest))
    return ElementTree.tostring(root, encoding="utf-8")


def _assemble(aar: Path) -> None:
    """Compiles against the oldest supported Android, so that nothing newer can be called."""
    classes, against = WORK / "classes", [libraries() / "android-all.jar", *runtime_classes()]
    compile_java(classes, [CORE, SOURCES / "java"], against)
    with zipfile.ZipFile(WORK / "classes.jar", "w", zipfile.ZIP_DEFLATED) as jar:
        jar.write(LEGACY_RULE, LEGACY_RULE.name)
        for path in files_in(classes):
            jar.write(path, path.relative_to(classes))
    with zipfile.ZipFile(aar, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("AndroidManifest.xml", _manifest())
        archive.writestr("R.txt", "")
        for name, path in {"classes.jar": WORK / "classes.jar", **_copies()}.items():
            archive.writestr(name, path.read_bytes())


def build_aar() -> Path:
    libraries()
    if not (host := KERNELS / ABI / "libpocketburst.so").exists():
        raise BuildError(f"{host} is missing; `make kernels-android` builds it")
    sources = [POM, PROPERTIES, Path(__file__), LEGACY_RULE, *files_in(CORE, SOURCES)]
    return cached(BUILD / "pocketburst.aar", [*sources, *_copies().values()], _assemble)
