"""Threads for the work that the libraries do outside the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pocketburst.errors import PocketburstError

Mapper = Callable[..., Iterator]  # Works like `map`, perhaps on several threads.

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


@contextmanager
def threaded_map(threads: int | None) -> Iterator[Mapper]:
    """Yields a `map` that starts all its items at once on `threads` threads, or one per core.

    One thread is the caller's own, and gets the plain, lazy `map`. Leaving the block cancels the
    waiting items and waits for the running ones.
    """
    if (count := thread_count(threads)) == 1:
        yield map
        return
    pool = ThreadPoolExecutor(count)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_order[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None
) -> Iterator[Result]:
    """Like `map`, on `threads` threads or one per core. An error cancels the waiting items."""
    with threaded_map(threads) as mapper:
        yield from mapper(work, items)


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The items, of which none may be None. Each next one is made on another thread meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
