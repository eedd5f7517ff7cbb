"""Timing spans around the host's stages. They do nothing unless a profile is recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import get_native_id
from time import perf_counter_ns
from typing import NamedTuple


class Span(NamedTuple):
    name: str
    thread: int
    start_ns: int
    end_ns: int


_recordings: list[list[Span]] = []


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Marks a block, or as a decorator a function, on any thread."""
    start = perf_counter_ns()
    yield
    for spans in _recordings:
        spans.append(Span(name, get_native_id(), start, perf_counter_ns()))


@contextmanager
def recording() -> Iterator[list[Span]]:
    """Collects the whole process's spans in the order in which they end."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def wall_shares(spans: Sequence[Span]) -> dict[str, float]:
    """Milliseconds for each name, in order of first appearance. They add up to the last span.

    Each moment is split evenly among the innermost spans of the worker threads. The thread of the
    last span, which encloses all others, only waits while they work, and gets what is left.
    """
    main = spans[-1].thread
    # A parent ends after its children, so its index sorts it before them where they start together.
    edges = [(span.start_ns, 0, -i) for i, span in enumerate(spans)]
    edges += [(span.end_ns, 1, i) for i, span in enumerate(spans)]
    edges.sort()
    stacks: dict[int, list[int]] = defaultdict(list)
    shares: dict[str, float] = {}
    before = edges[0][0]
    for now, is_end, key in edges:
        busy = [stack[-1] for thread, stack in stacks.items() if stack and thread != main]
        busy = busy or stacks[main][-1:]
        for index in busy:
            shares[spans[index].name] += (now - before) / len(busy) / 1e6
        span, before = spans[abs(key)], now
        shares.setdefault(span.name, 0.0)
        if is_end:
            stacks[span.thread].remove(key)
        else:
            stacks[span.thread].append(-key)
    return shares
