"""Builds the APK, the AAR or the core's command line, and installs what that needs."""

import argparse
import sys
from pathlib import Path

from android_demo.tools.aar import build_aar
from android_demo.tools.apk import build_apk
from android_demo.tools.check import check_apk
from android_demo.tools.jvm import build_launcher
from android_demo.tools.shell import BuildError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m android_demo.tools", description=__doc__)
    parser.add_argument("target", nargs="?", choices=("apk", "aar", "jvm"), default="apk")
    parser.add_argument("--tflite", type=Path, metavar="BUNDLE", help="add TFLite to the APK")
    args = parser.parse_args()
    if args.tflite and not (args.tflite / "manifest.json").is_file():
        parser.error(f"{args.tflite}: is not a bundle")
    try:
        if args.target == "apk":
            check_apk(built := build_apk(args.tflite))
        else:
            built = build_aar() if args.target == "aar" else build_launcher()
    except (BuildError, OSError) as error:
        sys.exit(f"cannot build: {error}")
    print(built)


if __name__ == "__main__":
    main()
