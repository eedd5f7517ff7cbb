"""Writes a RealBSR burst (Sony A7R III) as DNGs, and draws LibRaw's frame beside our photo."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from pocketburst import Frame, enhance, read_burst
from pocketburst.evaluate.packing import unpack
from pocketburst.files.dng import write_raw_dng
from pocketburst.report.compare import libraw_photo, side_by_side
from pocketburst.simulate.camera import camera_matrix

BLACK, WHITE = 512, 16383
NEUTRAL = 1024.0 / np.array([2516.0, 1024.0, 1740.0])  # As shot, for burst 022_MFSR_Sony_0047.
XYZ_TO_CAMERA = np.array([[6640, -1847, -503], [-5238, 13010, 2474], [-993, 1673, 6527]]) / 1e4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the frames, *_x1_NN.png")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/real_burst"))
    args = parser.parse_args()
    to_srgb = np.linalg.inv(camera_matrix(XYZ_TO_CAMERA))
    for path in args.folder.glob("*_x1_*.png"):
        mosaic = unpack(cv2.imread(path, cv2.IMREAD_UNCHANGED))
        frame = Frame(mosaic, "RGGB", BLACK, WHITE, NEUTRAL, to_srgb, baseline_exposure=1.5)
        write_raw_dng(args.output / f"{path.stem}.dng", frame)
    photo = enhance(read_burst(args.output), scale=4)
    before = libraw_photo(Path(photo.reference.name), photo)
    side_by_side(before, photo, ("LibRaw", "pocketburst")).save(args.output / "before_after.png")
    print(args.output / "before_after.png")


if __name__ == "__main__":
    main()
