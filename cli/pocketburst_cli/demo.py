"""`pocketburst demo`."""

from argparse import Namespace
from pathlib import Path

from pocketburst.files.output import check_output
from pocketburst.files.read import find_frames, read_burst
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.pipeline.enhance import enhance
from pocketburst.report.compare import libraw_photo, side_by_side

SCALE = 4


def run(args: Namespace) -> None:
    outputs = [Path(args.output) / name for name in ("photo.jpg", "before_after.png")]
    for path in outputs:
        check_output(path)
    files = find_frames(DEMO_BURST)
    photo = enhance(read_burst(files), scale=SCALE)
    before = libraw_photo(Path(photo.reference.name), photo)
    captions = ("One frame, developed by LibRaw", f"{len(files)} frames, merged by pocketburst")
    for path, picture in zip(outputs, (photo, side_by_side(before, photo, captions)), strict=True):
        picture.save(path)
        print(path)
