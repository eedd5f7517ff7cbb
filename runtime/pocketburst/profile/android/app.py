"""The whole pipeline on a phone, through the benchmark mode in android_demo/README.md."""

import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pocketburst.burst.frame import Burst
from pocketburst.errors import PocketburstError
from pocketburst.files.dng import write_raw_dng
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.profile.android.adb import WORKSPACE, Device, tail
from pocketburst.profile.record import Fields, read_profile

PACKAGE = "org.pocketburst.demo"
BUILT_APK = Path("android_demo/build/pocketburst.apk")
RESULTS = f"/sdcard/Android/data/{PACKAGE}/files/benchmark"
BURST, BUNDLE = f"{WORKSPACE}/burst", f"{WORKSPACE}/bundle"
POLL_SECONDS = 0.5
GONE_POLLS = 6  # The process takes a moment to appear.


def install(device: Device, apk: Path | None) -> None:
    """Without an APK, the app has to be there already."""
    if apk:
        try:
            device.adb("install", "-r", str(apk.resolve()))
        except PocketburstError as error:
            if "INSTALL_FAILED_UPDATE_INCOMPATIBLE" not in str(error):
                raise
            raise PocketburstError(
                f"{apk}: the installed app has another signature; run `adb uninstall {PACKAGE}`"
            ) from None
    elif not device.look("pm", "path", PACKAGE):
        raise PocketburstError(
            f"the app is not on {device.serial}; build it with `make apk`, or give --apk or --tool"
        )
    # Else Android interprets the first runs.
    device.shell("cmd", "package", "compile", "-m", "speed", "-f", PACKAGE, quick=False)


def push_burst(device: Device, burst: Burst) -> None:
    """As uncompressed DNGs, which are all that the app reads."""
    device.shell("mkdir", BURST)
    with TemporaryDirectory(prefix="pocketburst-") as scratch:
        for i, frame in enumerate(burst.frames):
            write_raw_dng(Path(scratch, "frame.dng"), frame)
            device.push(Path(scratch, "frame.dng"), f"{BURST}/frame_{i:02}.dng")


def _wait(device: Device) -> str:
    """The name of the file with which the app ends."""
    deadline, gone = time.monotonic() + device.timeout, 0
    while time.monotonic() < deadline:
        gone = 0 if device.look("pidof", PACKAGE) else gone + 1
        for name in {"profile.json", "error.txt"}.intersection(device.look("ls", RESULTS)):
            return name
        if gone >= GONE_POLLS:
            raise PocketburstError(
                "the app died, perhaps for lack of memory; `adb logcat -d` says why"
            )
        time.sleep(POLL_SECONDS)
    raise PocketburstError(
        f"the app did not finish in {device.timeout:g} s; raise --timeout, or lower --runs"
    )


def run_app(device: Device, bundle: StoredBundle, extras: Fields, photo: Path) -> Fields:
    """The app's row for the pushed burst. Its picture goes to `photo`, in a scratch folder."""
    device.shell("rm", "-rf", BUNDLE, RESULTS)
    device.shell("mkdir", BUNDLE)
    for file in bundle.files():
        device.push(file, f"{BUNDLE}/{file.name}")
    device.shell("chmod", "-R", "a+rX", WORKSPACE)

    extras = {"burst": BURST, "model": BUNDLE, **extras}
    if extras["crop"]:
        extras["crop"] = ",".join(map(str, extras["crop"]))
    words = [
        w for name, value in extras.items() if value is not None for w in ("--es", name, value)
    ]
    try:
        said = device.shell("am", "start", "-S", "-n", f"{PACKAGE}/.BenchmarkActivity", *words)
        if any(line.startswith("Error") for line in said.splitlines()):  # It may still exit with 0.
            raise PocketburstError(f"the app did not start: {tail(said)}")
        last = photo.with_name(_wait(device))
        device.pull(f"{RESULTS}/{last.name}", last)
        if last.suffix == ".txt":
            raise PocketburstError(f"the app failed: {tail(last.read_text('utf-8', 'replace'))}")
        device.pull(f"{RESULTS}/photo.jpg", photo)
    finally:
        with suppress(PocketburstError):
            device.shell("am", "force-stop", PACKAGE)
    try:
        return read_profile(last)["results"][0]
    except PocketburstError as error:
        raise PocketburstError(f"the app's {str(error).replace(str(last), last.name)}") from None
