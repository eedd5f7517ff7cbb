"""One Android device, through the user's adb."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError

WORKSPACE = "/data/local/tmp/pocketburst"
QUICK_SECONDS = 30  # For a command that only asks something.
TAIL_LINES = 6

_ADVICE = {
    "unauthorized": "is unauthorised: unlock it and allow USB debugging from this computer",
    "offline": "is offline: plug it in again, or run `adb reconnect`",
    "no permissions": "may not be used by this user: add a udev rule for it",
}


def tail(output: str) -> str:
    """The end of a program's output, for a message."""
    return "\n".join(output.strip().splitlines()[-TAIL_LINES:]) or "no output"


class Device:
    """The device with a serial, or else the one in ANDROID_SERIAL, or else the only one.

    Attributes:
        timeout: Seconds that any one step may take.
    """

    def __init__(self, serial: str, timeout: float) -> None:
        adb = shutil.which("adb")
        if not adb:
            raise PocketburstError(
                "--device needs adb on the PATH; it is in Android's platform-tools"
            )
        self.command, self.timeout = [adb], timeout
        lines = self.adb("devices", quick=True).splitlines()
        states = dict(line.split("\t", 1) for line in lines if "\t" in line)
        listed = ", ".join(states)
        if not states:
            raise PocketburstError("no Android device is connected; turn on its USB debugging")
        serial = serial or os.environ.get("ANDROID_SERIAL", "")
        if not serial and len(states) > 1:
            raise PocketburstError(f"several devices are connected; give --device one of {listed}")
        self.serial = serial or listed
        if self.serial not in states:
            raise PocketburstError(f"device {serial} is not connected; adb sees {listed}")
        state = states[self.serial]
        if state != "device":
            advice = (words for key, words in _ADVICE.items() if state.startswith(key))
            cause = next(advice, f"is not ready: its state is {state}")
            raise PocketburstError(f"device {self.serial} {cause}")
        self.command += ["-s", self.serial]

    def adb(self, *words: str, quick: bool = False) -> str:
        """Both output streams of a command that has to succeed."""
        seconds = min(self.timeout, QUICK_SECONDS) if quick else self.timeout
        try:
            done = subprocess.run(
                [*self.command, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            advice = "check the cable" if quick else "check the cable, or raise --timeout"
            raise PocketburstError(
                f"`adb {' '.join(words)}` did not finish in {seconds:g} s; {advice}"
            ) from None
        if done.returncode:
            raise PocketburstError(f"`adb {' '.join(words)}` failed: {tail(done.stdout)}")
        return done.stdout

    def shell(self, *words: object, quick: bool = True) -> str:
        """Runs one program. adb hands its words to a shell as they are, so they are quoted."""
        return self.adb("shell", shlex.join(map(str, words)), quick=quick)

    def shell_with_log(self, tag: str, *words: object) -> str:
        """Runs one long program. Gives its output, then what it wrote to logcat under a tag.

        The log is the user's, so it is not cleared. A mark in it says where this run's part starts.
        """
        mark = f"pocketburst-{os.urandom(8).hex()}"
        self.shell("log", "-t", tag, mark)

        def logged() -> str:
            return self.shell("logcat", "-d", "-v", "raw", "-s", tag).partition(mark)[2]

        try:
            output = self.shell(*words, quick=False)
        except PocketburstError as error:
            with suppress(PocketburstError):  # The cause of an abort is only in the log.
                error.args = (f"{error}\nlogcat: {tail(logged())}",)
            raise
        return output + logged()

    def look(self, *words: object) -> list[str]:
        """The words that a program prints, or none where it finds nothing."""
        command = f"{shlex.join(map(str, words))} 2>/dev/null || true"
        return self.adb("shell", command, quick=True).split()

    @contextmanager
    def workspace(self) -> Iterator[None]:
        """An empty WORKSPACE, which is removed afterwards if the device still answers."""
        self.shell("rm", "-rf", WORKSPACE)
        self.shell("mkdir", "-p", WORKSPACE)
        try:
            yield
        finally:
            with suppress(PocketburstError):
                self.shell("rm", "-rf", WORKSPACE)

    def push(self, local: Path, remote: str) -> None:
        self.adb("push", os.fspath(local.resolve()), remote)

    def pull(self, remote: str, local: Path) -> None:
        self.adb("pull", remote, os.fspath(local.resolve()))

    def describe(self) -> dict[str, Any]:
        maker, model, release, abi = (
            self.shell("getprop", f"ro.{name}").strip()
            for name in (
                "product.manufacturer",
                "product.model",
                "build.version.release",
                "product.cpu.abi",
            )
        )
        cores = self.look("ls", "/sys/devices/system/cpu")
        return {
            "name": f"{maker} {model}",
            "system": f"Android {release}",
            "architecture": abi,
            "cores": max(1, sum(name.removeprefix("cpu").isdigit() for name in cores)),
        }
