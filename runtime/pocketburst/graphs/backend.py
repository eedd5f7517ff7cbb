"""What a runtime has to offer in order to run bundles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from numpy.typing import NDArray

from pocketburst.errors import PocketburstError

Array = NDArray[Any]
# A graph takes and returns arrays of its ports' types, and several threads may call it at once.
Graph = Callable[..., Sequence[Array]]

PROFILED_CALLS = 5  # Operators' times are the mean of this many, after a first.


@dataclass(frozen=True)
class Runtime:
    """What really runs a bundle.

    Attributes:
        accelerator: The provider, delegate or compute units, by the runtime's own name.
        emulated: Whether a stand-in evaluates the graphs, so that times mean nothing.
    """

    name: str
    version: str
    accelerator: str
    emulated: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({'emulated' if self.emulated else self.accelerator})"


class Backend(ABC):
    """A runtime with its accelerator. Making one refuses an accelerator that is not there."""

    runtime: Runtime

    @abstractmethod
    def load(self, path: Path) -> Graph: ...

    def use_threads(self, count: int) -> None:  # noqa: B027
        """Only for a runtime whose calls cannot run side by side on the host's threads."""

    def operator_ms(self, path: Path, inputs: Sequence[Array]) -> dict[str, float] | None:
        """Time in each kind of operator for one warm call; None if the runtime cannot tell."""
        return None


def split_options(accelerator: str) -> tuple[str, dict[str, str]]:
    """NAME[,KEY=VALUE]... -> the name and its options."""
    name, *pairs = (part.strip() for part in accelerator.split(","))
    if not name or not all("=" in pair for pair in pairs):
        raise PocketburstError(f"an accelerator is NAME[,KEY=VALUE]..., got {accelerator!r}")
    return name, dict(pair.split("=", 1) for pair in pairs)


def pooled(make: Callable[[], Graph]) -> Graph:
    """A graph for any number of threads, from copies that each serve one call at a time."""
    idle: SimpleQueue[Graph] = SimpleQueue()
    idle.put(make())

    def run(*inputs: Array) -> Sequence[Array]:
        try:
            copy = idle.get_nowait()
        except Empty:
            copy = make()
        outputs = copy(*inputs)
        idle.put(copy)
        return outputs

    return run
