"""Scores entrants on bursts that have no truth, one burst at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.entrants import Entrant
from pocketburst.evaluate.held_out.bursts import Trial
from pocketburst.evaluate.held_out.samples import HeldOut, held_out_frames
from pocketburst.evaluate.held_out.scoring import Misfit, misfit
from pocketburst.evaluate.run import Row, label
from pocketburst.evaluate.summary import Bootstrap, Estimate
from pocketburst.files.threads import map_in_order

METRICS = "psnr", "noise_ratio", "fitted_psnr", "fitted_noise_ratio"  # As in `Misfit.sums`.
MIN_VALID = 0.02  # The share of a frame that has to count for it to be scored.

# A callback that gets each entrant's picture and misfit, for the first frame that a trial holds
# out.
Watcher = Callable[[Trial, HeldOut, Floats, Misfit], object]


def _estimates(sums: Floats) -> dict[str, Estimate]:
    """From a burst's `Misfit.sums`. The squares of the picture are what is resampled."""
    sums = sums[:, sums[0] > 0]
    draws = Bootstrap(list(map(str, range(sums.shape[1])))).draws
    totals = np.vstack([sums.sum(1), draws @ sums.T])
    means = dict(zip(METRICS, (totals[:, 1:] / totals[:, :1]).T, strict=True))
    means |= {key: -10 * np.log10(means[key].clip(1e-20)) for key in means if "psnr" in key}
    return {key: Estimate(float(values[0]), values[1:]) for key, values in means.items()}


def _mean(estimates: Sequence[Estimate]) -> Estimate:
    count = min(len(one.resampled) for one in estimates)
    resampled = np.mean([one.resampled[:count] for one in estimates], 0)
    return Estimate(fmean(one.value for one in estimates), resampled)


class HeldOutEvaluation:
    """The entrants have to enlarge by `scoring.SCALE`. `blur` is as for `misfit`."""

    def __init__(
        self, entrants: Sequence[Entrant], blur: float = 0.0, threads: int | None = None
    ) -> None:
        self.entrants, self.blur, self.threads = entrants, blur, threads
        self.bursts: list[list[Row]] = [[] for _ in entrants]
        self.estimates: list[list[dict[str, Estimate]]] = [[] for _ in entrants]

    def _score(
        self, trial: Trial, index: int, frame: HeldOut, watch: Watcher | None
    ) -> list[Misfit]:
        burst, misfits = trial.without(index), []

        def predict(entrant: Entrant) -> tuple[Floats, Misfit]:
            picture = np.asarray(entrant.predict(burst, trial.name, 0.0), np.float32)
            if not np.isfinite(picture).all():
                raise PocketburstError(f"{entrant.labels['model']}: is not finite on {trial.name}")
            return picture, misfit(picture, frame, self.blur)

        for picture, found in map_in_order(predict, self.entrants, self.threads):
            misfits.append(found)
            if watch:
                watch(trial, frame, picture, found)
        return misfits

    def add(self, trial: Trial, watch: Watcher | None = None) -> None:
        """Scores every entrant on the same samples of each frame that the trial holds out."""
        misfits: list[list[Misfit]] = []
        valid: dict[str, float] = {}
        for index, frame in enumerate(held_out_frames(trial.frames, trial.held_out), 1):
            if (share := float(frame.valid.mean())) >= MIN_VALID:
                misfits.append(self._score(trial, index, frame, None if misfits else watch))
                valid[Path(frame.name).name] = share
        if not misfits:
            raise PocketburstError(
                f"{trial.name}: cannot be scored: the frames that were held out are clipped, "
                "or do not match the reference"
            )
        for number, own in enumerate(zip(*misfits, strict=True)):
            found = _estimates(np.sum([one.sums for one in own], 0))
            self.estimates[number].append(found)
            self.bursts[number].append(
                {
                    "burst": trial.name,
                    **{key: found[key].value for key in METRICS},
                    "lens_variance": fmean(one.lens_variance for one in own),
                    "frames": self.entrants[number].labels.get("frames", trial.merged),
                    "reference": Path(trial.frames[0].name).name,
                    "held_out": list(valid),
                    "valid": fmean(valid.values()),
                }
            )

    def results(self) -> list[Row]:
        """A row for each entrant, as docs/evaluation.md describes them."""
        means = [
            {key: _mean([burst[key] for burst in bursts]) for key in METRICS}
            for bursts in self.estimates
        ]
        return [
            {
                **{key: value for key, value in entrant.labels.items() if key != "timed"},
                "label": label(entrant, self.entrants),
                **{key: found[key].value for key in METRICS},
                "lens_variance": fmean(burst["lens_variance"] for burst in bursts),
                "frames": max(burst["frames"] for burst in bursts),
                "protocol": "held-out frames",
                "blur": self.blur,
                "intervals": {key: found[key].interval() for key in METRICS},
                "versus_first": {
                    key: found[key].minus(means[0][key]) for key in METRICS if found is not means[0]
                },
                "bursts": bursts,
            }
            for entrant, bursts, found in zip(self.entrants, self.bursts, means, strict=True)
        ]
