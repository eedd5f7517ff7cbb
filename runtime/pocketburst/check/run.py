"""Measures bundles, and either compares the figures with a baseline or stores them in it."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path

from pocketburst.check.accuracy import photo_scores, set_scores, write_seeded_set
from pocketburst.check.baseline import Baseline, Entry, Figures
from pocketburst.check.compare import Verdict, compare, is_settled, judge_ratio, slack
from pocketburst.check.latency import Ratio, measure_ratios
from pocketburst.check.metrics import METRICS, metric_name
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.judges import Judges
from pocketburst.evaluate.sets.dataset import Dataset, open_dataset
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.profile.machine import processor
from pocketburst.profile.replay import Job
from pocketburst.simulate.camera import OVERSAMPLING
from pocketburst.simulate.scenes import write_phone_burst

TIMED_SIZE = (1008, 756)  # A quarter of an S8's sides: short enough to share the reference's noise.
BASELINE_PRECISION = 0.04  # Half the width, relative to it, of a new ratio's interval.


def graph_figures(bundle: StoredBundle) -> Figures:
    """The files' size, and what export counted. A version 1 bundle has no counts."""
    graphs = bundle.manifest.graphs
    figures: Figures = {"size_bytes": sum(map(bundle.size_bytes, graphs))}
    for name, entry in graphs.items():
        if entry.macs is not None:
            figures[f"macs/{name}"] = entry.macs
        for metric in ("off_delegate", "left_float") if entry.operators else ():
            counts = getattr(entry.operators, metric)
            figures[metric] = figures.get(metric, 0) + sum(counts.values())
            figures |= {f"{metric}/{name}/{kind}": count for kind, count in counts.items()}
    return figures


def _of_parts(figures: Figures, parts: Collection[str]) -> Figures:
    return {key: value for key, value in figures.items() if METRICS[metric_name(key)].part in parts}


def _where(bundle: StoredBundle) -> str:
    return f"{processor()}, {bundle.runtime.accelerator}"


class Checker:
    """Compares bundles with a baseline, or stores their figures in it.

    Args:
        scratch: An empty folder, for the simulated bursts.
        dataset: In place of the built-in bursts.
    """

    def __init__(
        self, baseline: Baseline, scratch: Path, dataset: Path | None, threads: int | None
    ) -> None:
        self.baseline, self.settings = baseline, baseline.settings
        self.scratch, self.root, self.threads = scratch, dataset, threads

    @cached_property
    def dataset(self) -> Dataset:
        if not self.root:
            write_seeded_set(self.scratch / "set", self.settings.frames)
        return open_dataset(self.root or self.scratch / "set", self.settings.frames)

    @cached_property
    def lpips(self) -> Judges:
        judges = Judges(["lpips"])
        if judges.missing:
            raise PocketburstError(f"LPIPS cannot be scored: {judges.missing['lpips']}")
        return judges

    @cached_property
    def job(self) -> Job:
        files = write_phone_burst(self.scratch, *TIMED_SIZE, self.settings.frames)
        return Job(list(map(str, files)), 1, self.settings.sampling)

    def figures(self, bundle: StoredBundle, parts: Collection[str], lpips: bool) -> Figures:
        figures: Figures = {}
        if "accuracy" in parts and OVERSAMPLING in bundle.scales:
            judges = self.lpips if lpips else Judges()
            figures |= set_scores(bundle, self.dataset, self.settings, judges, self.threads)
            if "psnr" not in figures:
                raise PocketburstError(f"{self.root}: has no truth to score by")
        if "accuracy" in parts:
            figures |= photo_scores(bundle, self.settings, self.threads)
        return figures | graph_figures(bundle) if "graphs" in parts else figures

    def ratios(
        self, bundle: StoredBundle, settled: Callable[[str, Ratio], bool]
    ) -> dict[str, Ratio]:
        job, photo = self.job, self.scratch / "photo.jpg"
        return measure_ratios(lambda: job.replay(bundle, photo), settled)

    def check(
        self, entry: Entry, bundle: StoredBundle, parts: Collection[str]
    ) -> Iterator[Verdict]:
        now = self.figures(bundle, parts, "lpips" in entry.figures)
        yield from compare(_of_parts(entry.figures, parts), now, self.baseline.tolerances)
        if "latency" in parts:
            yield from self._check_latency(entry, bundle)

    def _check_latency(self, entry: Entry, bundle: StoredBundle) -> Iterator[Verdict]:
        tolerances, stored = self.baseline.tolerances, entry.ratios.get(_where(bundle))
        if bundle.runtime.emulated or not stored:
            unknown = f"no ratio for {_where(bundle)}; add one with --update --only latency"
            note = "the runtime is emulated here" if bundle.runtime.emulated else unknown
            yield Verdict("latency", "skipped", None, None, None, note)
            return

        def settled(key: str, ratio: Ratio) -> bool:
            return is_settled(key, stored[key], ratio, tolerances)

        for key, ratio in self.ratios(bundle, settled).items():
            yield judge_ratio(key, stored[key], ratio, tolerances)

    def update(
        self, entry: Entry, bundle: StoredBundle, parts: Collection[str], lpips: bool
    ) -> list[Verdict]:
        """Replaces the entry's figures of some parts, and says how they moved."""
        old = _of_parts(entry.figures, parts)
        new = self.figures(bundle, parts, lpips or "lpips" in entry.figures)
        kept = {key: value for key, value in entry.figures.items() if key not in old}
        entry.figures = kept | {key: round(value, 5) for key, value in new.items()}
        entry.format, entry.precision = bundle.manifest.format, bundle.manifest.precision
        if "latency" in parts and not bundle.runtime.emulated:
            ratios = self.ratios(
                bundle, lambda _, r: r.high - r.low <= 2 * BASELINE_PRECISION * r.median
            )
            _refuse_noisy(ratios, self.baseline)
            old |= entry.ratios.get(_where(bundle), {})
            entry.ratios[_where(bundle)] = {key: round(r.median, 3) for key, r in ratios.items()}
            new |= entry.ratios[_where(bundle)]
        return [Verdict(key, "stored", old.get(key), value, None) for key, value in new.items()]


def _refuse_noisy(ratios: dict[str, Ratio], baseline: Baseline) -> None:
    for key, (median, low, high, _) in ratios.items():
        if (high - low) / 2 > max(
            slack(key, median, baseline.tolerances), BASELINE_PRECISION * median
        ):
            raise PocketburstError(
                f"this machine is too busy for a baseline: {key} is anywhere from {low:.2f} to "
                f"{high:.2f}; nothing was written"
            )
