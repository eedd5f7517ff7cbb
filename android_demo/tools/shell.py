"""Where things lie, running a tool, and skipping a step whose inputs have not changed."""

import hashlib
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

TOOLS = Path(__file__).parent
PROJECT = TOOLS.parent
BUILD = PROJECT / "build"
PACKAGE = PROJECT.parent / "runtime" / "pocketburst"
SHIPPED = PACKAGE / "shipped"
LEGACY_RULE = SHIPPED / "legacy-rejection.bin"  # The core reads it from the class path.
# The tools, and even a 12 MP merge, end before the optimizing compiler would pay off.
BRIEF_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


class BuildError(Exception):
    """A step failed; the message says which, and what the tool printed."""


class MissingToolsError(BuildError):
    """This machine lacks tools, and they cannot be installed."""


def run(*command: str | Path, error: type[BuildError] = BuildError) -> str:
    """What a command prints."""
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL
    )
    if result.returncode:
        printed = (result.stdout + result.stderr).strip()[-6000:]
        raise error(f"{' '.join(map(str, command))[:200]} failed:\n{printed}")
    return result.stdout


def files_in(*folders: Path) -> list[Path]:
    """The visible files under some folders, in a fixed order."""
    paths = (path for folder in folders for path in sorted(folder.rglob("[!.]*")))
    return [path for path in paths if path.is_file()]


def cached(output: Path, inputs: Iterable[Path], make: Callable[[Path], object]) -> Path:
    """Calls `make(output)`, unless it last succeeded with the same files."""
    digest = hashlib.sha256()
    for path in sorted(inputs):
        digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
    stamp = BUILD / "stamps" / output.name
    if not (output.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        make(output)
        stamp.write_text(digest.hexdigest())
    return output
