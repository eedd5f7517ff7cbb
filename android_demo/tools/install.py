"""Installs the build's programs from Debian, and its libraries through Maven."""

import os
import shutil
from pathlib import Path

from android_demo.tools.shell import BUILD, TOOLS, MissingToolsError, cached, run

POM = TOOLS / "pom.xml"
FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")

# What has to be there -> the Debian package that holds it.
JAVA = {"javac": "openjdk-25-jdk-headless", "mvn": "maven"}
ANDROID = {
    "aapt2": "aapt",
    "aapt": "aapt",
    "zipalign": "zipalign",
    "apksigner": "apksigner",
    "dexdump": "dexdump",
    str(FRAMEWORK): "android-framework-res",
}


def require(needs: dict[str, str]) -> None:
    """Installs what is missing if this is root on Debian, and otherwise says how to."""
    missing = [name for name in needs if not (shutil.which(name) or Path("/", name).is_file())]
    if not missing:
        return
    packages = sorted({needs[name] for name in missing})
    if not (shutil.which("apt-get") and os.geteuid() == 0):
        raise MissingToolsError(
            f"missing: {', '.join(missing)}. On Debian or Ubuntu, run\n"
            f"    sudo apt-get install {' '.join(packages)}\n"
            "Elsewhere, open android_demo/ in Android Studio."
        )
    print(f"installing {' '.join(packages)}", flush=True)
    run("apt-get", "update", error=MissingToolsError)
    run("apt-get", "install", "-y", "--no-install-recommends", *packages, error=MissingToolsError)


def libraries() -> Path:
    """The folder of what pom.xml names, without versions in the files' names."""

    def fetch(folder: Path) -> None:
        print("fetching libraries with Maven", flush=True)
        goal = ("dependency:copy", f"-DoutputDirectory={folder}")
        run("mvn", "-B", "-q", "-C", "-f", POM, *goal, error=MissingToolsError)

    require(JAVA)
    return cached(BUILD / "libraries", [POM], fetch)
