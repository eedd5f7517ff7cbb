"""In CI, only the skips that conftest.py lists are let through."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = {
    "test_expected.py": "def test(): pytest.skip('the qnn extra is not installed')",
    "test_call.py": "def test(): pytest.skip('no Maven')",
    "test_mark.py": "@pytest.mark.skipif(True, reason='no gcc')\ndef test(): pass",
    "test_module.py": "pytest.importorskip('no_such_package')",
}


@pytest.mark.parametrize(
    ("ci", "status", "summary"),
    [("", 0, "4 skipped"), ("true", 1, "1 failed, 1 skipped, 2 errors")],
)
def test_an_unexpected_skip_fails_in_ci_alone(tmp_path, ci, status, summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, source in SUITE.items():
        (tmp_path / name).write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-q", "-Wignore", "--continue-on-collection-errors"]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True, text=True
    )
    assert result.returncode == status
    assert result.stdout.splitlines()[-1].startswith(summary)
