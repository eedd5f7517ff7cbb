"""All of one burst's scores. What depends on the truth alone is computed once for all entrants."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.evaluate.judges import SPACES, Judges
from pocketburst.evaluate.protocols import Pair, Protocol
from pocketburst.evaluate.sets.sample import Sample

Features = dict[str, Floats]  # (samples, 2048) for each space.


class Scorer:
    """
    Attributes:
        features: The truth's, once a prediction has been scored.
    """

    def __init__(self, sample: Sample, protocol: Protocol, judges: Judges) -> None:
        self.sample, self.protocol, self.judges = sample, protocol, judges
        self.features: Features = {}
        self._rendered: dict[int, Floats] = {}
        self._distances: dict[tuple[int, str], Callable[[Floats], float]] = {}

    def _in_space(self, space: str, index: int, pair: Pair) -> Pair:
        if not space or not self.sample.display:
            return pair
        if index not in self._rendered:
            self._rendered[index] = self.sample.display.render(pair.truth)
        return Pair(self.sample.display.render(pair.prediction), self._rendered[index], pair.valid)

    def _lpips(self, space: str, index: int, pair: Pair) -> dict[str, float]:
        scores = {}
        for name in self.judges.networks:
            if (key := (index, space + name)) not in self._distances:
                signed = bool(space) or self.protocol.signed_lpips
                self._distances[key] = self.judges.lpips_to(name, pair.truth, signed)
            scores[name] = self._distances[key](pair.prediction)
        return scores

    def _features(self, images: list[Floats]) -> Floats:
        return np.concatenate([self.judges.features(image.clip(0, 1)) for image in images])

    def __call__(self, prediction: Floats) -> tuple[dict[str, float], Features]:
        """From (4H, 4W, 3) linear camera RGB."""
        burst, truth, display = self.sample
        if truth is None:
            return {}, {}
        linear = self.protocol.pairs(prediction, truth, burst.frames[0])
        scores, features = defaultdict(list), {}
        for space in SPACES if display else SPACES[:1]:
            pairs = [self._in_space(space, index, pair) for index, pair in enumerate(linear)]
            is_judged = space in self.judges.spaces
            for index, pair in enumerate(pairs):
                found = self.protocol.fidelity(pair)
                found |= self._lpips(space, index, pair) if is_judged else {}
                for name, value in found.items():
                    scores[space + name].append(value)
            if is_judged and self.judges.set_metrics:
                features[space] = self._features([pair.prediction for pair in pairs])
                if space not in self.features:
                    self.features[space] = self._features([pair.truth for pair in pairs])
        scores["valid"] = [float(pair.valid.mean()) for pair in linear if pair.valid is not None]
        return {name: fmean(values) for name, values in scores.items() if values}, features
