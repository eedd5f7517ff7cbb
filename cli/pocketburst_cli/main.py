"""The `pocketburst` command. Each subcommand's module is imported only when it runs."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from pocketburst.errors import PocketburstError, missing_extra
from pocketburst.graphs.formats import FORMATS
from pocketburst_cli.parser import build_parser

# The extra that brings each optional package.
_EXTRAS = {
    "torch": "train",
    "torchao": "train",
    "safetensors": "train",
    "tensorboard": "train",
    "torchvision": "metrics",
    "lpips": "metrics",
    "huggingface_hub": "metrics",
    "matplotlib": "report",
    "jinja2": "report",
}


def _fail(message: object, status: int = 1) -> int:
    print(f"pocketburst: {message}", file=sys.stderr)
    return status


def _command(name: str, owns_process: bool) -> ModuleType:
    """What imports make lives to the end, so the collector need not visit it, then or at exit.

    A program that calls `main` keeps its own objects in the collector's sight.
    """
    gc.disable()
    try:
        return import_module(f"pocketburst_cli.{name}")
    finally:
        if owns_process:
            gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    # The work is spread by tiles, so the libraries' own threads would only contend with ours.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    # torchao makes torch warn about torchao's own code on import.
    logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _command(args.command, owns_process=argv is None).run(args)
    except (PocketburstError, OSError) as error:
        return _fail(error)
    except MemoryError:
        return _fail("not enough memory; try a smaller scale, a crop or fewer frames")
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        if args.command == "export":  # Each format's extra brings the training packages.
            extra = ",".join(FORMATS) if args.format == "all" else args.format
        elif args.command == "train":
            extra = "train"
        return _fail(missing_extra(args.command, extra, error))
    return 0
