"""Reads the data sets' meta_info.pkl files without importing or calling anything they name.

Every name that a file may use stands for a plain record or a function of this module, so a file
reaches neither numpy's nor torch's own unpickling code.
"""

import io
import math
import pickle
import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pocketburst.errors import PocketburstError

MAX_BYTES = 64 * 2**20
MAX_INSTRUCTIONS = 10**6  # A Canon's file, with all its maker notes, has 49,000.
MAX_VALUES = 4096  # In a tuple, with those in the tuples within it, and in an array that is read.


class Record:
    """Holds the arguments and the state that a pickle gives an object."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Tag(Record):
    """exifread's IfdTag."""


class _Ratio(Record):
    """exifread's Ratio: "n/d", or two numbers, or in early versions two attributes."""


class _Array(Record):
    """An array that is filled from its state."""


class _Buffer(Record):
    """An array that is made from its arguments."""


class _Scalar(Record):
    """A numpy number."""


class _Tensor(Record):
    """A view of a torch storage."""


class _Bytes(Record):
    """Bytes, which protocol 2 writes as Latin-1 text."""


_STAND_INS: dict[str, Any] = {
    "exifread.classes.IfdTag": _Tag,
    "exifread.core.ifd_tag.IfdTag": _Tag,
    "exifread.utils.Ratio": _Ratio,
    "numpy.dtype": Record,
    "numpy.ndarray": Record,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _Scalar,
    "numpy.core.numeric._frombuffer": _Buffer,
    "torch._utils._rebuild_tensor_v2": _Tensor,
    "torch.storage._load_from_bytes": Record,
    "collections.OrderedDict": dict,
    "_codecs.encode": _Bytes,
}
_STORAGES = {"torch FloatStorage": "<f4", "torch DoubleStorage": "<f8", "torch LongStorage": "<i8"}
_FILLING = ("BUILD", "APPENDS", "SETITEMS", "ADDITEMS")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise PocketburstError(f"names {module}.{name}, which is not allowed in a data set")
        # A subclass of its own, since a pickle can also set attributes of the classes it names.
        return stand_in if stand_in is dict else type(name, (stand_in,), {})


def _vet(data: bytes) -> None:
    """Refuses what would bring the unpickler itself down.

    It sets aside memory for any length or index that a file states. And it hashes keys, which for
    a deep tuple overflows the stack, and for one that holds itself twice at each level never ends.
    """
    stack: list[int] = []  # How many values each object's hash reads, or 0 for a mark.
    memo: dict[int, int] = {}
    for count, (code, argument, _) in enumerate(pickletools.genops(data)):
        if count > MAX_INSTRUCTIONS:
            raise PocketburstError("holds too many values for metadata")
        if code.name.endswith(("PUT", "MEMOIZE")):
            index = len(memo) if argument is None else argument
            if index > MAX_INSTRUCTIONS:
                raise ValueError("an index is out of range")
            memo[index] = stack[-1]
        elif code.name.endswith(("GET", "DUP")):
            stack.append(stack[-1] if argument is None else memo[argument])
        else:
            size, below = 1, len(code.stack_before)
            if pickletools.markobject in code.stack_before:
                below = code.stack_before.index(pickletools.markobject)
                size += sum(iter(stack.pop, 0))
            taken = [stack.pop() for _ in range(below)]
            if code.name.startswith("TUPLE"):
                size += sum(taken)
            else:  # These leave the object that they were given, which may be a tuple.
                size = taken[-1] if code.name in _FILLING else 1
            if size > MAX_VALUES:
                raise PocketburstError("holds a tuple that is too large or too deep")
            stack += [size * (code.name != "MARK")] * len(code.stack_after)


def read_pickle(path: Path) -> dict[str, Any]:
    """A dict whose numbers `numbers` can read."""
    if not path.is_file():
        raise PocketburstError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise PocketburstError(f"{path}: is over {MAX_BYTES >> 20} MB, too large for metadata")
    data = path.read_bytes()
    try:
        _vet(data)
        content = _Unpickler(io.BytesIO(data)).load()
    except PocketburstError as error:
        raise PocketburstError(f"{path}: {error}") from None
    except Exception:  # A damaged pickle can raise anything.
        raise PocketburstError(f"{path}: is damaged, or not a pickle") from None
    if not isinstance(content, dict):
        raise PocketburstError(f"{path}: should hold a dict")
    return content


def _raw(data: Any) -> bytes:
    return data.arguments[0].encode("latin-1") if isinstance(data, _Bytes) else data


def _values(data: Any, kind: Record) -> NDArray[Any]:
    if not re.fullmatch("[buif][1248]", kind.arguments[0]):
        raise ValueError(f"an array of {kind.arguments[0][:20]} where numbers belong")
    return np.frombuffer(_raw(data), np.dtype(kind.arguments[0]).newbyteorder(kind.state[1]))


def _tensor(storage: Record, offset: int, shape: Any, strides: Any, *_: Any) -> NDArray[Any]:
    """torch's legacy format is five pickles, which are only scanned, then a count and the data."""
    stream = io.BytesIO(_raw(storage.arguments[0]))
    names = [
        name for _ in range(5) for op, name, _ in pickletools.genops(stream) if op.name == "GLOBAL"
    ]
    values = np.frombuffer(stream.read()[8:], _STORAGES[str(names[0])])
    if not all(type(number) is int and number >= 0 for number in (offset, *shape, *strides)):
        raise ValueError("a tensor's layout is not in whole numbers")
    if not 0 < math.prod(shape) <= min(len(values), MAX_VALUES):
        raise ValueError("a tensor is empty, too large, or larger than its storage")
    return values[offset + np.tensordot(np.array(strides, int), np.indices(shape), 1)]


def numbers(value: Any, depth: int = 0) -> NDArray[np.float64]:
    """A list, array, tensor or EXIF tag from `read_pickle`. Use within `interpreting`."""
    if isinstance(value, _Tag):
        value = value.state["values"]
    if isinstance(value, _Ratio):
        parts = value.arguments or (value.state["num"], value.state["den"])
        terms = [*parts[0].split("/"), "1"] if isinstance(parts[0], str) else parts
        value = int(terms[0]) / int(terms[1])
    elif isinstance(value, _Array):
        _, shape, kind, by_columns, data = value.state
        value = _values(data, kind).reshape(shape, order="F" if by_columns else "C")
    elif isinstance(value, _Buffer):
        data, kind, shape, order = value.arguments
        value = _values(data, kind).reshape(shape, order=order)
    elif isinstance(value, _Scalar):
        value = _values(value.arguments[1], value.arguments[0])[0]
    elif isinstance(value, _Tensor):
        value = _tensor(*value.arguments)
    elif isinstance(value, list | tuple):
        if depth > 1 or len(value) > 64:
            raise ValueError("a list is too long or too deep")
        value = [numbers(item, depth + 1) for item in value]
    if np.size(value) > MAX_VALUES:
        raise ValueError(f"an array has over {MAX_VALUES} values")
    array = np.array(value, np.float64)
    if not np.isfinite(array).all():
        raise ValueError("a value is not a finite number")
    return array


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Puts a metadata file's name to whatever goes wrong in making sense of its content."""
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            yield
    except PocketburstError:
        raise
    except KeyError as error:
        raise PocketburstError(f"{path}: has no {error}") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise PocketburstError(f"{path}: is malformed: {error}") from None
