"""The subcommands. Their options import nothing heavy, so that `--help` answers at once."""

from argparse import ArgumentParser
from importlib import import_module

from pocketburst import __version__

COMMANDS = {
    "demo": "merge the bundled burst and draw a before/after picture",
    "enhance": "merge a RAW burst, or a stack of pictures, into one photo",
    "simulate": "make a burst from an ordinary photo",
    "eval": "score bundles and classical methods on a data set, or on real bursts",
    "profile": "time bundles on this computer or on an Android phone",
    "check": "fail if bundles are worse or slower than a stored baseline",
    "train": "train or calibrate the model",
    "export": "turn a checkpoint into a bundle",
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="pocketburst", description="Merge a burst of RAW frames into one sharp photo."
    )
    parser.add_argument("--version", action="version", version=f"pocketburst {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text in COMMANDS.items():
        command = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        import_module(f"pocketburst_cli.options.{name}").define(command)
    return parser
