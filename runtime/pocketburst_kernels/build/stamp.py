"""Records which sources the shipped libraries were built from. This needs no Halide."""

import hashlib
import json
from pathlib import Path

from pocketburst_kernels.build.paths import RUNTIME
from pocketburst_kernels.build.platforms import PLATFORMS

STAMP = "stamp.json"
SOURCES = ["pocketburst_kernels/**/*.py", "pocketburst_kernels/**/*.[ch]", "native/*.[ch]"]
LAYOUT = "pocketburst/kernels/layout.py"


def write_stamp(libraries: Path, runtime: Path = RUNTIME) -> None:
    (libraries / STAMP).write_text(json.dumps(_hashes(libraries, runtime), indent=2) + "\n")


def stale_files(libraries: Path, runtime: Path = RUNTIME) -> list[str]:
    """The sources and libraries that were changed, added or removed since the stamp was written."""
    if not (libraries / STAMP).exists():
        return [STAMP]
    stamped, found = json.loads((libraries / STAMP).read_text()), _hashes(libraries, runtime)
    return sorted(name for name in stamped | found if stamped.get(name) != found.get(name))


def _hashes(libraries: Path, runtime: Path) -> dict[str, str]:
    sources = sorted(path for pattern in [*SOURCES, LAYOUT] for path in runtime.glob(pattern))
    # A checkout on Windows may have changed the line endings.
    contents = {path.relative_to(runtime): path.read_text("utf-8").encode() for path in sources}
    for platform in PLATFORMS.values():
        if platform.desktop and (path := libraries / platform.library).exists():
            contents[platform.library] = path.read_bytes()
    return {path.as_posix(): hashlib.sha256(data).hexdigest() for path, data in contents.items()}
