"""The arguments of `pocketburst demo`."""

from argparse import ArgumentParser

from pocketburst_cli.options.common import add_output


def define(parser: ArgumentParser) -> None:
    add_output(parser, "DIR", "where the pictures go", "out/demo")
