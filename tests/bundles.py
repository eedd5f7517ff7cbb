"""Small-tiled exports of the shipped checkpoint, made once for all tests. Do not change them."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

TILE = 32
FROZEN = Path(__file__).with_name("frozen")
_SCRATCH = TemporaryDirectory(prefix="pocketburst-")


@cache
def exporter():
    from pocketburst_convert.export import Exporter  # Here, so that `thawed` needs no torch.

    return Exporter(tile=TILE)


@cache
def exported(form, precision="int8"):
    """A bundle's folder. A format takes up to a minute."""
    folder = Path(_SCRATCH.name, f"{form}-{precision}")
    exporter().export(form, folder, precision)
    return folder


def example(bundle, name):
    """Real inputs for one of the graphs of an exported bundle."""
    from pocketburst_convert.torch_graph import encoded

    tensors, ports = exporter().source(name, "float").example, bundle.ports(name)[0]
    return [codes.numpy() for codes in map(encoded, tensors, ports.values())]


def thawed(name, parent):
    """The folder of a bundle that an earlier release wrote."""
    shutil.unpack_archive(FROZEN / f"{name}.tar.xz", parent / name, filter="data")
    return parent / name
