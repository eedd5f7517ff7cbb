"""Scores entrants on a data set, one burst at a time, so that memory does not grow with the set."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.entrants import Entrant
from pocketburst.evaluate.judges import SPACES, Judges
from pocketburst.evaluate.metrics import to_codes
from pocketburst.evaluate.perceptual.distances import fid
from pocketburst.evaluate.scoring import Features, Scorer
from pocketburst.evaluate.sets.dataset import Dataset
from pocketburst.evaluate.sets.sample import write_codes
from pocketburst.evaluate.summary import Bootstrap, Estimate
from pocketburst.files.threads import map_in_order

Row = dict[str, Any]
BURST_METRICS = [s + name for s in SPACES for name in ("psnr", "ssim", "lpips", "lpips_vgg")]
METRICS = BURST_METRICS + [space + name for space in SPACES for name in ("fid", "kid")]


class Evaluation:
    """Entrants may be added in several rounds. Use it in a `with` block."""

    def __init__(
        self, dataset: Dataset, judges: Judges | None = None, threads: int | None = None
    ) -> None:
        self.dataset, self.judges, self.threads = dataset, judges or Judges(), threads
        self.entrants: list[Entrant] = []
        self.bursts: list[list[Row]] = []
        self._folder = TemporaryDirectory(prefix="pocketburst-")  # For Inception's features.

    def __enter__(self) -> "Evaluation":
        return self

    def __exit__(self, *error: object) -> None:
        self._folder.cleanup()

    def _store(self, owner: int | str, burst: int) -> Path:
        return Path(self._folder.name, f"{owner}-{burst}.npz")

    def _stored(self, owner: int | str, burst: int) -> Features:
        if not self._store(owner, burst).exists():
            return {}
        with np.load(self._store(owner, burst)) as file:
            return dict(file)

    def _score(self, index: int, entrants: Sequence[Entrant], save: Path | None) -> list[Row]:
        name, protocol = self.dataset.names[index], self.dataset.protocol
        sample = self.dataset.read(name)
        scorer, rows = Scorer(sample, protocol, self.judges), []
        scorer.features = self._stored("truth", index)
        for number, entrant in enumerate(entrants, len(self.entrants)):
            start = perf_counter()
            prediction = entrant.predict(sample.burst, name, protocol.shift)
            ms = 1000 * (perf_counter() - start) if entrant.labels.get("timed", True) else None
            if not np.isfinite(prediction).all():
                raise PocketburstError(f"{entrant.labels['model']}: is not finite on burst {name}")
            if save:
                write_codes(save / f"{name}.png", to_codes(prediction))
            scores, features = scorer(prediction)
            for owner, kept in ((number, features), ("truth", scorer.features)) if features else ():
                np.savez(self._store(owner, index), allow_pickle=False, **kept)
            frames = entrant.labels.get("frames", len(sample.burst.frames))
            empty = {"psnr": None, "ssim": None}
            rows.append({"burst": name, **empty, **scores, "frames": frames, "ms": ms})
        return rows

    def add(
        self,
        entrants: Sequence[Entrant],
        save: Path | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        """Scores them. `save` is a folder for the predictions of a single one."""
        count, rows = len(self.dataset.names), []
        for row in map_in_order(
            lambda i: self._score(i, entrants, save), range(count), self.threads
        ):
            rows.append(row)
            if progress:
                progress(len(rows), count)
        self.entrants += entrants
        self.bursts += map(list, zip(*rows, strict=True))

    def _features(self, owner: int | str, space: str) -> list[Floats]:
        none = np.empty((0, 2048), np.float32)
        return [self._stored(owner, i).get(space, none) for i in range(len(self.dataset.names))]

    def _estimates(self, number: int, bootstrap: Bootstrap) -> dict[str, Estimate]:
        rows = self.bursts[number]
        found = {name: bootstrap.mean([row.get(name) for row in rows]) for name in BURST_METRICS}
        for space in self.judges.spaces if self.judges.set_metrics else ():
            parts = self._features(number, space)
            ours, theirs = np.concatenate(parts), np.concatenate(self._features("truth", space))
            if len(ours) > 1 and "kid" in self.judges.set_metrics:
                found[space + "kid"] = bootstrap.kid(ours, theirs, [len(part) for part in parts])
            if len(ours) > 1 and "fid" in self.judges.set_metrics:
                found[space + "fid"] = Estimate(fid(ours, theirs), np.empty(0))
        return {name: estimate for name, estimate in found.items() if estimate}

    def results(self) -> list[Row]:
        """A row for each entrant, as docs/evaluation.md describes them."""
        dataset, judges, rows = self.dataset, self.judges, list[Row]()
        bootstrap = Bootstrap([dataset.files.scene(name) for name in dataset.names])
        estimates = [self._estimates(number, bootstrap) for number in range(len(self.entrants))]
        for entrant, bursts, found in zip(self.entrants, self.bursts, estimates, strict=True):
            labels = {key: value for key, value in entrant.labels.items() if key != "timed"}
            times = [burst["ms"] for burst in bursts if burst["ms"] is not None]
            rows.append(
                {
                    "model": labels["model"],
                    "label": label(entrant, self.entrants),
                    **{
                        name: float(found[name].value) if name in found else None
                        for name in METRICS
                    },
                    **labels,
                    "frames": max(burst["frames"] or 0 for burst in bursts) or None,
                    "protocol": dataset.protocol.name,
                    "flow": dataset.protocol.flow.name if dataset.protocol.flow else None,
                    "fid_method": judges.inception.method if judges.inception else None,
                    "backbones": judges.backbones,
                    "median_ms": median(times) if times else None,
                    "intervals": {name: found[name].interval() for name in found},
                    "versus_first": {
                        name: found[name].minus(first)
                        for name, first in estimates[0].items()
                        if name in found and rows
                    },
                    "bursts": bursts,
                }
            )
        return rows


def label(entrant: Entrant, entrants: Sequence[Entrant]) -> str:
    """The model's name, with the settings in which its rows differ."""
    labels = entrant.labels
    kin = [other.labels for other in entrants if other.labels["model"] == labels["model"]]
    settings = [
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in labels.items()
        if any(other.get(key, value) != value for other in kin)
    ]
    return labels.get("label") or ", ".join([labels["model"], *settings])


def evaluate(
    dataset: Dataset,
    entrants: Sequence[Entrant],
    judges: Judges | None = None,
    threads: int | None = None,
) -> list[Row]:
    """The rows of `eval`'s JSON, one for each entrant."""
    with Evaluation(dataset, judges, threads) as evaluation:
        evaluation.add(entrants)
        return evaluation.results()
