"""Plants a 30% slowdown in the pipeline, and counts what `pocketburst check` makes of it.

It takes a baseline, then checks against it: alone, and beside processes that take the same core in
random spells. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pocketburst.check.baseline import Baseline
from pocketburst.check.run import Checker
from pocketburst.graphs.bundle import load_bundle
from pocketburst.profile.replay import Job

SLOWDOWN = 0.3
RIVAL = """
import os, random, time
parent, memory = os.getppid(), bytearray(2**24)
while os.getppid() == parent:
    until = time.monotonic() + random.expovariate(1)
    while time.monotonic() < until:
        bytes(memory)
    time.sleep(random.expovariate(1))
"""


@dataclass
class Slowed:
    job: Job
    fault: str

    def replay(self, *args) -> None:
        start = time.process_time()
        self.job.replay(*args)
        seconds = time.process_time() - start
        if self.fault == "30% waiting":
            time.sleep(SLOWDOWN * seconds)
        while self.fault == "30% work" and time.process_time() < start + (1 + SLOWDOWN) * seconds:
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--rivals", type=int, nargs="+", default=[0, 2])
    args = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        baseline, bundle = Baseline(Path(scratch, "baseline.json")), load_bundle()
        checker, entry = Checker(baseline, Path(scratch), None, 1), baseline.own_entry(bundle)
        checker.update(entry, bundle, ["latency"], lpips=False)
        job = checker.job
        for count in args.rivals:
            rivals = [subprocess.Popen([sys.executable, "-c", RIVAL]) for _ in range(count)]
            try:
                for fault in ("nothing", "30% work", "30% waiting"):
                    checker.job = Slowed(job, fault)
                    checks = [
                        list(checker.check(entry, bundle, ["latency"])) for _ in range(args.trials)
                    ]
                    for verdicts in zip(*checks, strict=True):
                        changes = " ".join(f"{v.now / v.baseline - 1:+4.0%}" for v in verdicts)
                        results = dict(Counter(v.status for v in verdicts))
                        print(
                            f"{count} rivals  {fault:<12} {verdicts[0].key:<9} {changes}  {results}"
                        )
            finally:
                for rival in rivals:
                    rival.kill()
                    rival.wait()


if __name__ == "__main__":
    main()
