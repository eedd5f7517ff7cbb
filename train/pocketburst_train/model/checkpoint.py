"""A checkpoint: one safetensors file with its config in the header."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import get_ident
from typing import Any, ClassVar, Self

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst.files.versioned import number
from pocketburst.graphs.shipped import CHECKPOINTS

VERSION = 5
MAX_RANGE = 1e9  # Of an activation.


class Stored(nn.Module):
    """A module that a checkpoint can hold.

    Attributes:
        history: How the weights were made, for the record.
    """

    kind: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self.history: list[dict[str, Any]] = []

    def header(self) -> dict[str, Any]:
        """What `from_header` needs, as JSON."""
        raise NotImplementedError

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        raise NotImplementedError

    def upgraded(self, name: str, tensor: Tensor, version: int, is_moment: bool) -> Tensor:
        """One of its parameters, or an optimizer's moment for it, from a file of some version."""
        return tensor

    def load_stored(self, tensors: dict[str, Tensor], version: int) -> None:
        self.load_state_dict({k: self.upgraded(k, v, version, False) for k, v in tensors.items()})


def full_header(model: Stored) -> dict[str, Any]:
    return {"version": VERSION, "kind": model.kind, **model.header(), "history": model.history}


def restore[Kind: Stored](
    header: dict[str, Any], tensors: dict[str, Tensor], kinds: Sequence[type[Kind]]
) -> Kind:
    """The model that a file's content describes. Use within `interpreting`."""
    if number(header["version"], "version") > VERSION:
        raise ValueError(f"its version is newer than {VERSION}; upgrade pocketburst")
    held, wanted = header.get("kind", "model"), {kind.kind: kind for kind in kinds}
    if held not in wanted:
        raise ValueError(f"it holds a {held}, where a {' or a '.join(wanted)} is wanted")
    with _at_most(2 * sum(tensor.numel() for tensor in tensors.values())):
        model = wanted[held].from_header(header)
    model.load_stored(tensors, header["version"])
    if not all(value.isfinite().all() for value in model.state_dict().values()):
        raise ValueError("some weights are not finite")
    for name, (low, high) in getattr(model, "ranges", {}).items():
        if not -MAX_RANGE < low <= high < MAX_RANGE:
            raise ValueError(f"the range of {name} is from {low} to {high}")
    model.history = [{**record, "config": {**record["config"]}} for record in header["history"]]
    return model.eval()


@contextmanager
def _at_most(weights: int) -> Iterator[None]:
    """Stops this thread from building a model with more, before the memory is touched."""
    thread = get_ident()

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal weights
        if get_ident() == thread and (weights := weights - parameter.numel()) < 0:
            raise ValueError("its header describes far more weights than it holds")

    with register_module_parameter_registration_hook(count):
        yield


@contextmanager
def interpreting(path: Path, what: str) -> Iterator[None]:
    """Puts a file's name to whatever goes wrong in making a model of its content."""
    try:
        yield
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be read: {error.strerror or error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # torch and safetensors fail in many ways of their own.
        cause = f"it lacks {error}" if type(error) is KeyError else " ".join(str(error).split())
        raise PocketburstError(f"{path}: is not a usable {what}: {cause[:200]}") from None


def save_checkpoint(model: Stored, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(tensors, {"pocketburst": json.dumps(full_header(model))}))


def checkpoint_path(path: Path) -> Path:
    """A file, or else the shipped checkpoint of that name."""
    return path if path.is_file() else CHECKPOINTS.get(str(path), path)


def read_checkpoint[Kind: Stored](path: Path, kind: type[Kind], *others: type[Kind]) -> Kind:
    """The model in a file, which must be of one of these kinds."""
    if not path.is_file():
        raise PocketburstError(f"{path}: no such checkpoint file")
    with interpreting(path, "pocketburst checkpoint"), safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["pocketburst"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return restore(header, tensors, (kind, *others))
