"""Start-up time: the usual job loads no library that it does not use."""

import subprocess
import sys

from pocketburst.files.dng import write_raw_dng
from pocketburst.files.read import read_burst
from pocketburst.graphs.bundle import DEMO_BURST

# OpenCV is not asked of the modules that `Photo` is built on, only of those that handle files.
SCRIPT = """
import sys
from pocketburst.files.read import read_burst
frame = read_burst(sys.argv[1]).frames[0]
assert "cv2" not in sys.modules
from pocketburst.files.photo import Photo
Photo(frame.mosaic[..., None].repeat(3, 2).astype("uint8"), "srgb", frame).save(sys.argv[2])
print(*sys.modules)
"""


def test_dngs_become_a_jpeg_without_the_slow_imports(tmp_path):
    write_raw_dng(tmp_path / "a.dng", read_burst(DEMO_BURST).frames[0])
    command = [sys.executable, "-c", SCRIPT, tmp_path / "a.dng", tmp_path / "a.jpg"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "imagecodecs" in modules
    assert not {"PIL", "av", "pillow_heif", "rawpy", "tifffile"} & set(modules)
