"""Threads for decoding and encoding, which the libraries do outside the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pocketburst.errors import PocketburstError

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Like `map`, on `threads` threads or one per core. An error cancels the waiting items."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        threads = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if threads < 1:
        raise PocketburstError(f"threads must be at least 1, got {threads}")
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items)
