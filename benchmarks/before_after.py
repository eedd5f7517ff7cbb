"""Draws the README's picture: one frame through LibRaw, beside the merged burst."""

import argparse
from dataclasses import replace
from pathlib import Path

from pocketburst import enhance, read_burst
from pocketburst.report.compare import libraw_photo, side_by_side

PART = slice(500, 1500), slice(200, 1200)  # Of the photo at scale 2.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst", type=Path, help="the HDR+ data set's crop of wine bottles")
    parser.add_argument("-o", "--output", default="docs/before_after.jpg")
    args = parser.parse_args()
    burst = read_burst(args.burst)
    merged = enhance(burst)
    pair = libraw_photo(Path(merged.reference.name), merged), merged
    before, after = (replace(photo, pixels=photo.pixels[PART]) for photo in pair)
    captions = (
        "One frame, by LibRaw, brightened alike",
        f"{len(burst.frames)} frames, by pocketburst",
    )
    side_by_side(before, after, captions).save(args.output, quality=80)


if __name__ == "__main__":
    main()
