"""The option that says where a bundle runs. Pass its value to `load_bundle`."""

from argparse import ArgumentParser


def add_accelerator(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--accelerator",
        metavar="NAME[,KEY=VALUE]",
        help="qnn for Qualcomm's NPU, gpu for LiteRT's, another ONNX Runtime provider, a LiteRT "
        "delegate's library or Core ML's compute units (default: cpu; all for Core ML)",
    )
