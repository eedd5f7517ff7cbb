"""Silence for converters and runtimes, which report on their internals from Python and C++."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from threading import RLock

_TURN = RLock()  # Two threads at once would each restore the other's streams.


@contextmanager
def quiet() -> Iterator[Callable[[], str]]:
    """Holds back the whole process's output and warnings. Yields a reader of the output so far."""
    with _TURN, TemporaryFile() as sink, ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
            stream.flush()
            stack.callback(os.close, kept := os.dup(descriptor))
            stack.callback(os.dup2, kept, descriptor)
            stack.callback(stream.flush)
            os.dup2(sink.fileno(), descriptor)

        def output() -> str:
            sink.seek(0)
            return sink.read().decode(errors="replace")

        yield output
