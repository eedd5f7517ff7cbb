"""Counts what each stage of a merge costs, from the calls that it makes. This needs no Halide."""

import math
import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from time import perf_counter_ns
from typing import Any
from unittest.mock import patch

import numpy as np

from pocketburst import Burst, enhance
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run as run_shipped
from pocketburst.pipeline.spans import recording
from pocketburst.profile.replay import Hollow, Timed

# Takes a kernel's name and arguments, runs it, and gives its "macs" and "operations".
RunKernel = Callable[..., Counter[str]]


def uncounted(name: str, *arguments: Any) -> Counter[str]:
    run_shipped(name, *arguments)
    return Counter()


class Traffic:
    """Charges a kernel for the arrays that it is handed, and for each array's bytes only once."""

    def __init__(self) -> None:
        self.charged: dict[int, Counter[str]] = {}

    def charge(self, kernel: str, view: np.ndarray) -> int:
        whole = view.base if isinstance(view.base, np.ndarray) else view
        if id(whole) not in self.charged:
            self.charged[id(whole)] = Counter()
            weakref.finalize(whole, self.charged.pop, id(whole))
        size = min(view.nbytes, whole.nbytes - self.charged[id(whole)][kernel])
        self.charged[id(whole)][kernel] += size
        return size


@contextmanager
def counting(run_kernel: RunKernel) -> Iterator[list[tuple[int, Counter[str]]]]:
    """Sends every kernel call to `run_kernel`. Yields each call's time and costs."""
    calls, traffic, turn = [], Traffic(), Lock()

    def run(name: str, *arguments: Any) -> Buffer:
        with turn:
            costs = run_kernel(name, *arguments)
            arrays = (a.array for a in arguments if type(a) is Buffer)
            costs["bytes"] = sum(traffic.charge(name, array) for array in arrays)
            calls.append((perf_counter_ns(), costs))
        return arguments[-1]

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("pocketburst.") and vars(module).get("run") is run_shipped:
                stack.enter_context(patch.object(module, "run", run))
        yield calls


def stage_costs(
    burst: Burst, bundle: StoredBundle, run_kernel: RunKernel = uncounted, **options: Any
) -> dict[str, Counter[str]]:
    """Each stage's "macs", "operations" and "bytes", for `enhance` with some options."""
    timed, stages = Timed(Hollow(bundle)), defaultdict[str, Counter[str]](Counter)
    with counting(run_kernel) as calls, recording() as spans:
        photo = enhance(burst, model=timed, threads=1, **options)
    for time, costs in calls:  # Spans are in the order of their ends, so the innermost is first.
        within = (span.name for span in spans if span.start_ns <= time <= span.end_ns)
        stages[next(within, "other")] += costs
    stages["paste"]["bytes"] += 2 * photo.pixels.nbytes
    for name, count in timed.counts(replays=1).items():
        entry = bundle.entry(name)
        ports = (entry.inputs | entry.outputs).values()
        size = sum(math.prod(port.shape) * np.dtype(port.dtype).itemsize for port in ports)
        macs = round(count["tiles"] * entry.macs)
        traffic = round(count["tiles"] * size + count["calls"] * entry.weight_bytes)
        stages[name] = Counter(macs=macs, operations=2 * macs, bytes=traffic)
    starts = {span.name: span.start_ns for span in reversed(spans)}
    return dict(sorted(stages.items(), key=lambda stage: starts.get(stage[0], math.inf)))
