"""Fixtures that several test files share."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

# Some test modules import ONNX Runtime before pocketburst can say this.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

TESTS = Path(__file__).parent
# `make test-kernels` names these, and runs them in the environment that has Halide.
collect_ignore = [
    path for path in TESTS.glob("test_*.py") if b"\nimport halide" in path.read_bytes()
]

# What CI's computer may lack. Where the variable CI is set, any other skip is a failure.
EXPECTED_SKIPS = (
    "POCKETBURST_TEST_DATA does not name",
    "this processor cannot run avx512",
    "this user may write anywhere",
    "the qnn extra is not installed",
    "LiteRT finds no GPU",
    "darktable-cli is not installed",
    "rawtherapee-cli is not installed",
)


def judged(report):
    if report.skipped and os.environ.get("CI"):
        reason = str(report.longrepr)
        if not any(expected in reason for expected in EXPECTED_SKIPS):
            report.outcome, report.longrepr = "failed", f"CI does not expect this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return judged((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return judged((yield))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share exports, the app's build, or a file's fixtures in one process."""
    for item in items:
        uses_maven = item.path.name.startswith(("test_android", "test_native_programs"))
        group = "android" if uses_maven else item.path.stem
        if {"exported", "exporter"} & vars(item.module).keys():
            group = "exports"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder of third-party test files, which the repository may not hold."""
    folder = os.environ.get("POCKETBURST_TEST_DATA")
    if not folder:
        pytest.skip("POCKETBURST_TEST_DATA does not name a folder of third-party test files")
    return Path(folder)


@pytest.fixture(scope="session")
def kernel_python() -> Path:
    """The interpreter that has Halide, zig and `pocketburst_kernels`."""
    subprocess.run(["make", "-s", ".venv-kernels/ready"], cwd=TESTS.parent, check=True)
    return TESTS.parent / ".venv-kernels/bin/python"


@pytest.fixture
def foreign_raw(tmp_path: Path) -> Callable[..., Path]:
    """Write a RAW file with tifffile, so that reading is checked against another's writing.

    The function takes a mosaic, a file name, tifffile's options, whether to put the mosaic in a
    sub-directory, and tags as Name=(TIFF type, values). None removes one of the usual tags.
    """
    import tifffile

    def extra_tags(tags: dict[str, Any]) -> list[tuple[Any, ...]]:
        entries = []
        for name, (kind, values) in tags.items():
            if kind not in (2, 7):
                values = np.ravel(values).tolist()
            count = len(values)
            if kind in (5, 10):
                values = [part for value in values for part in (round(value * 10**5), 10**5)]
            entries.append((tifffile.TIFF.TAGS[name], kind, count, values))
        return entries

    def write(
        mosaic: np.ndarray,
        name: str = "frame.dng",
        options: dict[str, Any] | None = None,
        sub_directory: bool = False,
        **tags: Any,
    ) -> Path:
        usual = {
            "DNGVersion": (1, [1, 4, 0, 0]),
            "Make": (2, "Acme"),
            "Model": (2, "One"),
            "CFARepeatPatternDim": (3, [2, 2]),
            "CFAPattern": (1, [0, 1, 1, 2]),
        }
        tags = {key: value for key, value in (usual | tags).items() if value is not None}
        options = {"photometric": "cfa", "metadata": None, **(options or {})}
        path = tmp_path / name
        with tifffile.TiffWriter(path, byteorder=options.pop("byteorder", "<")) as file:
            if sub_directory:
                of_sensor = ("CFA", "Black", "White", "Active", "Default", "Opcode")
                main = {key: tags.pop(key) for key in list(tags) if not key.startswith(of_sensor)}
                preview = np.zeros((8, 8, 3), np.uint8)
                file.write(preview, subfiletype=1, subifds=1, extratags=extra_tags(main))
            file.write(mosaic, subfiletype=0, extratags=extra_tags(tags), **options)
        return path

    return write
