"""Runs the real command in a process of its own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "pocketburst"]


def run(*args):
    result = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*args):
    """The message of a command that has to fail."""
    result = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True)
    assert result.returncode in (1, 2)
    assert "Traceback" not in result.stderr
    return result.stderr


def run_without(packages, *args):
    """The command's result in a process where some packages cannot be imported."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({packages!r}));"
        "from pocketburst_cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)
