"""Start-up time: the usual job loads no library that it does not use."""

import subprocess
import sys

from pocketburst.files.dng import write_raw_dng
from pocketburst.files.read import read_burst
from pocketburst.graphs.bundle import DEMO_BURST

SCRIPT = """
import sys
from pocketburst_cli.main import main
assert not main()
print(*sys.modules)
"""


def test_dngs_become_a_jpeg_and_a_dng_without_the_slow_imports(tmp_path):
    write_raw_dng(tmp_path / "a.dng", read_burst(DEMO_BURST).frames[0])
    command = [sys.executable, "-c", SCRIPT, "enhance", "a.dng", "-o", "b.jpg", "-o", "b.dng"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "imagecodecs" in run.stdout.split()
    assert not {"PIL", "av", "cv2", "pillow_heif", "rawpy", "tifffile"} & set(run.stdout.split())
