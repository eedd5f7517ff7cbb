"""What the benchmarks share: clocks for calls and for processes, and Markdown tables."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

POCKETBURST = (sys.executable, "-m", "pocketburst")

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
child = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(child.returncode)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def process_cost(*command: object) -> Cost:
    """From start to exit. Only a failure's messages are shown."""
    words = list(map(str, command))
    measure = [sys.executable, "-c", _MEASURE]
    done = subprocess.run([*measure, *words], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)}\n{done.stderr}")
    wall, cpu, peak = map(float, done.stdout.split())
    return Cost(wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def usual(costs: Sequence[Cost]) -> Cost:
    """The median times and the highest peak."""
    walls, cpus, peaks = zip(*costs, strict=True)
    return Cost(statistics.median(walls), statistics.median(cpus), max(peaks))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def median_seconds(jobs: Mapping[Hashable, Callable[[], object]], rounds: int) -> dict:
    """Interleaved, so that a busy spell slows all alike."""
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(statistics.median, zip(*times, strict=True)), strict=True))


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(markdown(header, rows), flush=True)
