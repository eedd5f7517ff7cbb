"""NumPy arrays as the kernels take them."""

import ctypes
import struct
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

MAX_DIMENSIONS = 5
# halide_buffer_t: device, its interface, host, flags, type, dimensions, their address, padding.
# Each dimension follows as minimum, extent, stride and flags.
_HEADER = "=QQQQIiQQ"
_LAYOUTS = [struct.Struct(_HEADER + "iii4x" * count) for count in range(MAX_DIMENSIONS + 1)]
_Memory = ctypes.c_uint64 * (_LAYOUTS[-1].size // 8)
_HEADER_BYTES = _LAYOUTS[0].size
# halide_type_t: the kind, then the bits, then one lane.
_TYPES = {
    np.dtype(name): kind | 8 * np.dtype(name).itemsize << 8 | 1 << 16
    for name, kind in (("int32", 0), ("uint8", 1), ("int8", 1), ("uint16", 1), ("float32", 2))
}


class Buffer:
    """An array, and the coordinates of its first element. Describing one takes a few microseconds,
    so a loop should keep those that it uses again.

    Attributes:
        origin: The first index along each of the array's last axes; 0 along any others.
    """

    __slots__ = ("_memory", "address", "array", "origin")

    def __init__(self, array: NDArray[Any], *origin: int) -> None:
        self.array, self.origin, self._memory = array, origin, _Memory()
        self.address = ctypes.addressof(self._memory)
        size, count = array.itemsize, array.ndim
        starts = (0,) * (count - len(origin)) + origin
        fields = [0, 0, array.ctypes.data, 0, _TYPES[array.dtype], count]
        fields += self.address + _HEADER_BYTES, 0
        shape, strides = array.shape, array.strides
        for axis in range(count - 1, -1, -1):
            # NumPy gives an axis of one element any stride, where a kernel may want 1.
            fields += starts[axis], shape[axis], strides[axis] // size if shape[axis] > 1 else 1
        _LAYOUTS[count].pack_into(self._memory, 0, *fields)

    @classmethod
    def empty(cls, shape: tuple[int, ...], *origin: int, dtype: DTypeLike = np.float32) -> Self:
        return cls(np.empty(shape, dtype), *origin)

    @classmethod
    def of(cls, values: Any) -> Self:
        """Numbers as float32."""
        return cls(np.ascontiguousarray(values, np.float32))

    def part(self, start: int, stop: int | None = None) -> "Buffer":
        """Some indices along the first axis, with the coordinates that they have here."""
        rest = (0,) * (self.array.ndim - 1 - len(self.origin)) + self.origin
        return Buffer(self.array[start:stop], start, *rest)

    def __getitem__(self, index: int) -> "Buffer":
        """One index along the first axis, without that axis."""
        return Buffer(self.array[index], *self.origin)
