"""What a runtime has to offer in order to run bundles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import Ports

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
        where = filter(None, (self.accelerator, "emulated" if self.emulated else ""))
        return f"{self.name} {self.version} ({', '.join(where)})"


class Build(NamedTuple):
    """How a bundle's graphs were exported; see `Manifest` and `Bundle`."""

    precision: str = "int8"
    delegate: str | None = None
    in_blocks: bool = False


class Backend(ABC):
    """A runtime with its accelerator. Making one refuses an accelerator that is not there.

    Attributes:
        flexible: Whether graphs with a free height and width keep them. An accelerator compiles
            for one shape, which is the whole tile's.
        can_run: False where the graphs name a delegate that this runtime was built without.
    """

    runtime: Runtime
    flexible = False
    can_run = True

    @abstractmethod
    def load(self, path: Path, ports: Ports) -> Graph:
        """`ports` are the graph's inputs for a whole tile."""

    def use_threads(self, count: int) -> None:  # noqa: B027
        """Only for a runtime whose calls cannot run side by side on the host's threads."""

    def operator_ms(
        self, path: Path, ports: Ports, inputs: Sequence[Array]
    ) -> dict[str, float] | None:
        """Time in each kind of operator for one warm call; None if the runtime cannot tell."""
        return None


class Placement(NamedTuple):
    """Where an accelerator's compiler put a graph's operators.

    Attributes:
        partitions: The pieces of the graph that run on the accelerator.
        fallen_back: The count of each kind of operator that it left to the CPU.
    """

    partitions: int
    fallen_back: dict[str, int]

    def __str__(self) -> str:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(self.fallen_back.items()))
        plural = "" if self.partitions == 1 else "s"
        return f"{self.partitions} partition{plural}, with {kinds or 'nothing'} on the CPU"


class TargetBackend(Backend):
    """A phone's accelerator, which reports where operators went and must take them all."""

    @abstractmethod
    def compile(self, path: Path, ports: Ports) -> tuple[Graph, Placement]:
        """Like `load`, but operators may fall back to the CPU."""

    def save_compiled(self, path: Path, ports: Ports, compiled: Path) -> None:
        """Writes a graph that this backend loads without compiling."""
        raise PocketburstError(f"{self.runtime} cannot save a compiled graph")

    def load(self, path: Path, ports: Ports) -> Graph:
        graph, placement = self.compile(path, ports)
        if placement.fallen_back:
            raise RuntimeError(f"{self.runtime} makes {placement}")
        return graph


def split_options(accelerator: str) -> tuple[str, dict[str, str]]:
    """NAME[,KEY=VALUE]... -> the name and its options."""
    name, *pairs = (part.strip() for part in accelerator.split(","))
    if not name or not all("=" in pair for pair in pairs):
        raise PocketburstError(f"an accelerator is NAME[,KEY=VALUE]..., got {accelerator!r}")
    return name, dict(pair.split("=", 1) for pair in pairs)


def accelerator_name(accelerator: str) -> str:
    """In lower case, without its options or ONNX Runtime's suffix."""
    return split_options(accelerator)[0].lower().removesuffix("executionprovider")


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
