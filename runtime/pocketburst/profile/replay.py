"""One run of a burst through a bundle, from the frames' files to the photo's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pocketburst.files.read import read_burst
from pocketburst.graphs.backend import Array, Graph
from pocketburst.graphs.bundle import Bundle, Wrapped
from pocketburst.pipeline.enhance import enhance
from pocketburst.pipeline.spans import stage

LOAD = "load"


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        options: For `enhance`. The scale is 2 by default, or else the bundle's first.
    """

    files: Sequence[str]
    threads: int
    options: dict[str, Any] = field(default_factory=dict)

    def replay(self, bundle: Bundle, output: Path) -> None:
        """Does what `pocketburst enhance` does, in a span that encloses all others."""
        scale = 2 if 2 in bundle.scales else bundle.scales[0]
        options: dict[str, Any] = {"scale": scale, **self.options}
        with stage("other"):
            with stage("read"):
                burst = read_burst(self.files, self.threads)
            photo = enhance(burst, in_place=True, model=bundle, threads=self.threads, **options)
            del burst
            with stage("encode"):
                photo.save(output, threads=self.threads)

    def calls(self, bundle: Bundle) -> dict[str, dict[str, float]]:
        """`Timed.counts` for one replay, found without running any graph."""
        timed = Timed(Hollow(bundle))
        enhance(read_burst(self.files), in_place=True, model=timed, **self.options)
        return timed.counts(replays=1)


class Timed(Wrapped):
    """Marks each call, and each graph's loading, as a stage.

    Attributes:
        examples: The inputs of each graph's first call.
    """

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.examples: dict[str, Sequence[Array]] = {}
        self._graphs: dict[str, Graph] = {}
        self._sizes: dict[str, list[int]] = defaultdict(list)

    def graph(self, name: str) -> Graph:
        if name not in self._graphs:
            with stage(LOAD):
                self._graphs[name] = stage(name)(self.bundle.graph(name))

        def call(*inputs: Array) -> Sequence[Array]:
            self.examples.setdefault(name, inputs)
            self._sizes[name].append(inputs[0].size)
            return self._graphs[name](*inputs)

        return call

    def counts(self, replays: int) -> dict[str, dict[str, float]]:
        """Each graph's calls in one replay, and how many whole tiles their features amount to."""
        return {
            name: {
                "calls": len(sizes) // replays,
                "tiles": sum(sizes) // replays / math.prod(self.ports(name)[0]["features"].shape),
            }
            for name, sizes in self._sizes.items()
        }


class Hollow(Wrapped):
    """Its graphs give zeros without running."""

    def graph(self, name: str) -> Graph:
        return lambda features, *_: [np.zeros(*kind) for kind in self.results(name, features.shape)]
