"""The `pocketburst` command. Each subcommand's module is imported only when it runs."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from pocketburst.cli.parser import build_parser
from pocketburst.errors import PocketburstError

# The extra that brings each optional package.
_EXTRAS = {
    "torch": "train",
    "torchao": "train",
    "safetensors": "train",
    "tensorboard": "train",
    "onnx": "onnx",
    "onnxscript": "onnx",
}


def _fail(message: object, status: int = 1) -> int:
    print(f"pocketburst: {message}", file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    # The work is spread by tiles, so the libraries' own threads would only contend with ours.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    # torchao makes torch warn about torchao's own code on import.
    logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        import_module(f"pocketburst.cli.{args.command}").run(args)
    except (PocketburstError, OSError) as error:
        return _fail(error)
    except MemoryError:
        return _fail("not enough memory; try a smaller scale, a crop or fewer frames")
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = "onnx" if args.command == "export" else _EXTRAS[error.name]
        return _fail(
            f'{args.command} needs {error.name}; in a clone, run: pip install ".[{extra}]"'
        )
    return 0
