"""`pocketburst export`."""

from argparse import Namespace
from pathlib import Path

from pocketburst_convert.export import Parity, export_bundle


def run(args: Namespace) -> None:
    def report(row: Parity) -> None:
        print(f"{row.graph:<14}{row.size_bytes / 1000:>6.0f} kB{row.snr_db:>7.1f} dB from PyTorch")

    export_bundle(args.format, Path(args.output), args.model, args.precision, args.tile, report)
    print(args.output)
