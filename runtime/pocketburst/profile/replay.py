"""One run of a burst through a bundle, from the frames' files to the photo's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.files.read import read_burst
from pocketburst.graphs.backend import Graph
from pocketburst.graphs.bundle import Bundle, StoredBundle
from pocketburst.pipeline.enhance import enhance
from pocketburst.pipeline.spans import stage

LOAD = "load"


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        options: For `enhance`.
    """

    files: Sequence[str]
    threads: int
    options: dict[str, Any] = field(default_factory=dict)

    def replay(self, bundle: Bundle, output: Path) -> None:
        """Does what `pocketburst enhance` does, in a span that encloses all others."""
        with stage("other"):
            with stage("read"):
                burst = read_burst(self.files, self.threads)
            photo = enhance(
                burst, in_place=True, model=bundle, threads=self.threads, **self.options
            )
            del burst
            with stage("encode"):
                photo.save(output, threads=self.threads)

    def calls(self, bundle: StoredBundle) -> dict[str, int]:
        """How often a replay calls each graph, found without running any."""
        hollow = _Hollow(bundle)
        enhance(read_burst(self.files), in_place=True, model=hollow, **self.options)
        return dict(Counter(hollow.called))


class _Wrapper(Bundle):
    def __init__(self, bundle: StoredBundle) -> None:
        self.bundle = bundle
        self.tile, self.halo, self.has_refiner = bundle.tile, bundle.halo, bundle.has_refiner


class Timed(_Wrapper):
    """Marks each call, and each graph's loading, as a stage.

    Attributes:
        examples: The inputs of each graph's first call.
    """

    def __init__(self, bundle: StoredBundle) -> None:
        super().__init__(bundle)
        self.examples: dict[str, Sequence[Floats]] = {}
        self._graphs: dict[str, Graph] = {}

    def use_threads(self, count: int) -> None:
        self.bundle.use_threads(count)

    def graph(self, name: str) -> Graph:
        if name not in self._graphs:
            with stage(LOAD):
                self._graphs[name] = stage(name)(self.bundle.graph(name))

        def call(*inputs: Floats) -> Sequence[Floats]:
            self.examples.setdefault(name, inputs)
            return self._graphs[name](*inputs)

        return call


class _Hollow(_Wrapper):
    def __init__(self, bundle: StoredBundle) -> None:
        super().__init__(bundle)
        self.called: list[str] = []

    def graph(self, name: str) -> Graph:
        shapes = self.bundle.manifest.graphs[name].outputs.values()
        zeros = [np.zeros(shape, np.float32) for shape in shapes]

        def call(*_: Floats) -> Sequence[Floats]:
            self.called.append(name)
            return zeros

        return call
