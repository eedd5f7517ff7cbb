"""Spans in the Trace Event Format, which Perfetto and chrome://tracing open."""

from collections.abc import Iterator, Sequence
from typing import Any

from pocketburst.pipeline.spans import Span


def _process(pid: int, name: str, spans: Sequence[Span]) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
    origin = min(span.start_ns for span in spans)
    # Each run starts new threads. A lane is reused once it is free, so that the runs line up.
    lifetimes: dict[int, tuple[int, int]] = {}
    for span in spans:
        first, last = lifetimes.get(span.thread, (span.start_ns, span.end_ns))
        lifetimes[span.thread] = min(first, span.start_ns), max(last, span.end_ns)
    lanes: dict[int, int] = {}
    free_from: list[int] = []
    for thread, (first, last) in sorted(lifetimes.items(), key=lambda item: item[1]):
        lane = next((i for i, end in enumerate(free_from) if end < first), len(free_from))
        free_from[lane : lane + 1] = [last]
        lanes[thread] = lane
    for lane in range(len(free_from)):
        args = {"name": f"worker {lane}" if lane else "main"}
        yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": pid + lane, "args": args}
    # The format wants a thread's slices to nest perfectly. Rounding both ends keeps that.
    for span in sorted(spans, key=lambda span: (span.start_ns, -span.end_ns)):
        start, end = ((ns - origin) // 1000 for ns in (span.start_ns, span.end_ns))
        tid = pid + lanes[span.thread]
        yield {
            "ph": "X",
            "name": span.name,
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": end - start,
        }


def trace_events(processes: Sequence[tuple[str, Sequence[Span]]]) -> dict[str, Any]:
    """One named process for each list of spans, all starting at 0 for comparison."""
    events = [
        event
        for i, (name, spans) in enumerate(processes, 1)
        if spans
        for event in _process(10_000 * i, name, spans)
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
