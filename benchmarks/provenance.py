"""What a stored result was measured with."""

import platform
from importlib.metadata import version
from pathlib import Path

from pocketburst import __version__
from pocketburst.files.threads import thread_count
from pocketburst.graphs.manifest import checksum
from pocketburst.graphs.shipped import CHECKPOINTS
from pocketburst.profile.machine import processor

PACKAGES = ("onnxruntime", "rawpy", "torch")


def weights() -> dict[str, str]:
    """The SHA-256 of each shipped model's checkpoint."""
    return {name: checksum(path) for name, path in CHECKPOINTS.items()}


def has_dot_products() -> bool:
    """Whether the processor has VNNI or Arm's like, with which int8 is about three times faster."""
    flags = Path("/proc/cpuinfo")
    words = flags.read_text() if flags.exists() else ""
    return "vnni" in words or "asimddp" in words or platform.machine() == "arm64"


def provenance() -> dict:
    versions = {"pocketburst": __version__, "Python": platform.python_version()}
    return {
        "processor": processor(),
        "vnni": has_dot_products(),
        "cores": thread_count(None),
        "system": platform.system(),
        "versions": versions | {name: version(name) for name in PACKAGES},
        "weights": weights(),
    }
