"""Threads for decoding and encoding, which the libraries do outside the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pocketburst.errors import PocketburstError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """The given number, or one per core."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not 1 <= threads <= MAX_THREADS:
        raise PocketburstError(
            f"threads must be at least 1 and at most {MAX_THREADS}, got {threads}"
        )
    return threads


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Like `map`, on `threads` threads or one per core. An error cancels the waiting items."""
    with ThreadPoolExecutor(thread_count(threads)) as pool:
        yield from pool.map(work, items)
