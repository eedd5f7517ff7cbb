"""Times one bundle in a new process, so that its cold start and its peak memory are its own.

The order arrives as JSON on stdin, and the answer goes to the file that the order names.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.graphs.bundle import load_bundle
from pocketburst.pipeline.spans import Span, recording, stage, wall_shares
from pocketburst.profile.machine import peak_memory_mb
from pocketburst.profile.record import Fields, middle_and_tail
from pocketburst.profile.replay import LOAD, Job, Timed

TRACED_RUNS = 20


def _ms(span: Span) -> float:
    return (span.end_ns - span.start_ns) / 1e6


def measure(order: dict[str, Any]) -> tuple[Fields, list[Span]]:
    job, photo = Job(**order["job"]), Path(order["photo"])
    with recording() as trace:
        with stage(LOAD):
            bundle = load_bundle(order["folder"], order["accelerator"])
        timed = Timed(bundle)
        job.replay(timed, photo)
    cold_ms = (time.perf_counter() - order["started"]) * 1000  # All processes share this clock.
    load_ms = wall_shares(trace)[LOAD]

    runs, cpu = list[float](), list[float]()
    stages, calls = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    until = time.perf_counter() + order["seconds"]
    while len(runs) < order["runs"] or time.perf_counter() < until:
        cpu_start = time.process_time()
        with recording() as spans:
            job.replay(timed, photo)
        cpu.append((time.process_time() - cpu_start) * 1000)
        runs.append(_ms(spans[-1]))
        for name, share in wall_shares(spans).items():
            stages[name].append(share)
        for span in spans:
            if span.name in timed.examples:
                calls[span.name].append(_ms(span))
        if len(runs) <= TRACED_RUNS:
            trace += spans

    peak = peak_memory_mb()  # Before the operators' profilers add to it.
    counts = timed.counts(replays=1 + len(runs))
    graphs = {
        name: {
            **counts[name],
            "mean_ms": fmean(times),
            **middle_and_tail(times),
            "operators_ms": bundle.operator_ms(name, timed.examples[name]),
        }
        for name, times in calls.items()
    }
    row = {
        "cold_ms": cold_ms,
        "load_ms": load_ms,
        "runs_ms": runs,
        "cpu_ms": median(cpu),
        "stages_ms": {name: median(shares) for name, shares in stages.items()},
        "peak_memory_mb": peak,
        "graphs": graphs,
    }
    return row, trace


def main() -> None:
    order = json.load(sys.stdin)
    try:
        answer = dict(zip(("row", "spans"), measure(order), strict=True))
    except (PocketburstError, OSError, MemoryError) as error:
        answer = {"error": str(error) or "not enough memory"}
    Path(order["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
