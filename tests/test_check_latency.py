"""The latency check on a simulated machine, whose clocks no real load can disturb.

benchmarks/slowdown.py plants the same faults on a real one.
"""

import time
from functools import partial

import numpy as np
import pytest

from pocketburst import PocketburstError, load_bundle
from pocketburst.check import run
from pocketburst.check.baseline import Baseline
from pocketburst.check.latency import Reference, measure_ratios, median_interval


class Machine:
    """Its speed wanders, other programs take turns on its core, and now and then it stalls."""

    def __init__(self, seed, speed=1.0, rivals=0.0, work=1.0, wait=0.0):
        self.rng = np.random.default_rng(seed)
        self.speed, self.rivals, self.work, self.wait = speed, rivals, work, wait
        self.wall = self.cpu = 0.0

    def compute(self, seconds):
        self.speed *= np.exp(self.rng.normal(0, 0.03))
        seconds *= np.exp(self.rng.normal(0, 0.03)) / self.speed
        self.cpu += seconds
        self.wall += seconds * (1 + self.rivals * self.rng.uniform(0.5, 1.5))
        self.wall += self.rng.random() < 0.03

    def replay(self, bundle, photo):
        self.compute(0.5 * self.work)
        self.wall += 0.5 * self.wait / self.speed


@pytest.fixture
def on(tmp_path, monkeypatch):
    """Runs `Checker.update` or `Checker.check` on a machine, against one baseline."""
    baseline, bundle = Baseline(tmp_path / "base.json"), load_bundle()
    checker = run.Checker(baseline, tmp_path, None, 1)

    def call(machine, update=False):
        clocks = {"latency": lambda: machine.wall, "cpu_time": lambda: machine.cpu}
        reference = partial(machine.compute, 0.15)
        measure = partial(measure_ratios, reference=reference, clocks=clocks)
        monkeypatch.setattr(run, "measure_ratios", measure)
        checker.job, arguments = machine, (baseline.own_entry(bundle), bundle, ["latency"])
        verdicts = checker.update(*arguments, False) if update else checker.check(*arguments)
        return {verdict.key: verdict.status for verdict in verdicts}

    return call


@pytest.mark.parametrize("seed", range(10))
def test_a_30_percent_slowdown_fails_and_a_slow_or_busy_machine_does_not(on, seed):
    on(Machine(100 + seed), update=True)
    for speed, rivals in ((1, 0), (0.5, 0), (2, 0), (1, 2)):
        unchanged = on(Machine(seed, speed, rivals))
        assert unchanged["cpu_time"] == "passed" and unchanged["latency"] != "failed"
        assert on(Machine(seed, speed, rivals, work=1.3))["cpu_time"] == "failed"


@pytest.mark.parametrize("seed", range(10))
def test_waiting_shows_on_the_wall_clock_and_a_busy_machine_does_not_pass_it(on, seed):
    on(Machine(100 + seed), update=True)
    assert on(Machine(seed)) == {"latency": "passed", "cpu_time": "passed"}
    assert on(Machine(seed, wait=0.3)) == {"latency": "failed", "cpu_time": "passed"}
    assert on(Machine(seed, rivals=2, wait=0.3))["latency"] in ("failed", "skipped")


def test_a_baseline_is_not_taken_in_heavy_noise(on):
    machine = Machine(0)
    machine.replay = lambda *_: machine.compute(machine.rng.uniform(0.1, 2))
    with pytest.raises(PocketburstError, match="too busy for a baseline"):
        on(machine, update=True)


@pytest.mark.parametrize(("count", "lowest"), [(9, 0), (12, 1), (20, 3), (45, 13)])
def test_the_interval_is_the_sign_tests_at_99_percent(count, lowest):
    values = np.random.default_rng(0).permutation(count).tolist()
    assert median_interval(values) == ((count - 1) / 2, lowest, count - 1 - lowest)


def test_twice_the_reference_takes_twice_its_cpu_time():
    reference = Reference()
    ratios = measure_ratios(lambda: (reference(), reference()), lambda *_: True, reference)
    assert ratios["cpu_time"].median == pytest.approx(2, rel=0.25)
    assert np.all(reference.matrices[1] == 12)


def test_only_the_real_wall_clock_sees_a_wait():
    wait, work = partial(time.sleep, 0.05), partial(sum, range(10**6))
    ratios = measure_ratios(wait, lambda *_: True, work)
    assert ratios["cpu_time"].median < 0.1 * ratios["latency"].median
