"""Lens shading, from the GainMap and FixVignetteRadial opcodes of a DNG, and back to GainMaps."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pocketburst.burst.frame import MONO, RGB, Floats, Frame
from pocketburst.burst.warp import Warp, through
from pocketburst.errors import PocketburstError
from pocketburst.files.opcode_list import Opcode, pack_opcodes, parse_opcodes
from pocketburst.files.warp_opcodes import with_warps

_GAIN_MAP = struct.Struct(">10I4dI")
_VIGNETTE = struct.Struct(">7d")  # Five coefficients, and the centre's x and y in image fractions.
_MAX_MAPS = 64
_MAX_GAIN = 256
_MAX_POINTS = 513
_RESAMPLED_POINTS = 129
_INVERSION_ROUNDS = 12


class _Axis(NamedTuple):
    """A map along rows or columns: the pixels it covers, and its points in image fractions."""

    start: int
    stop: int
    pitch: int
    points: int
    spacing: float
    origin: float

    def is_corner_aligned(self, length: int) -> bool:
        spans = self.origin == 0 and abs(self.spacing * (self.points - 1) - 1) < 1e-6
        return self.start <= 1 and self.stop >= length - 1 and (spans or self.points == 1)

    def sample(self, values: Floats, count: int, length: int) -> Floats:
        """(points, ...) gains to (count, ...) from edge to edge; 1 outside the covered pixels."""
        fraction = np.linspace(0, 1, count)
        index = np.zeros(count)
        if self.points > 1:
            index = np.clip((fraction - self.origin) / self.spacing, 0, self.points - 1)
        low = index.astype(int)
        share = (index - low)[:, None]
        result = (1 - share) * values[low] + share * values[np.minimum(low + 1, self.points - 1)]
        # The margin of a pixel is for maps of odd sites, which start at 1.
        pixel = fraction * length
        result[(pixel < self.start - 1) | (pixel > self.stop + 1)] = 1
        return result

    def covers(self, parity: int) -> bool:
        return self.pitch == 1 or self.start % 2 == parity


class _GainMap(NamedTuple):
    down: _Axis
    across: _Axis
    planes: range
    gains: Floats  # (points down, points across, map planes)
    after: tuple[Warp, ...] = ()  # It lies on the picture that these have corrected.


def read_shading(
    mosaic_opcodes: bytes,
    rgb_opcodes: bytes,
    pattern: str,
    shape: tuple[int, int],
    aspect: float = 1.0,
) -> Floats | None:
    """(h, w, 3) gains as in `Frame.shading`, or None if the lists change nothing.

    Args:
        mosaic_opcodes: OpcodeList2, whose maps pick Bayer sites. The two greens are averaged.
        rgb_opcodes: OpcodeList3, whose maps pick colour planes.
        pattern: As in `Frame`. Without a mosaic, the two lists work alike.
        shape: Its height and width.
        aspect: A pixel's width over its height. Radii are measured in square pixels.
    """
    on_mosaic, on_rgb = (
        list(_gain_maps(steps, shape, aspect))
        for steps in (parse_opcodes(mosaic_opcodes), with_warps(rgb_opcodes))
    )
    maps = on_mosaic + on_rgb
    if not maps:
        return None
    if pattern == RGB:
        on_mosaic, on_rgb = [], maps
    elif pattern == MONO:
        on_mosaic, on_rgb, pattern = maps, [], "RGGB"
    rows = _grid_points([gain_map.down for gain_map in maps], shape[0])
    columns = _grid_points([gain_map.across for gain_map in maps], shape[1])
    square = shape[0], shape[1] * aspect

    def on_grid(gain_map: _GainMap, plane: int) -> Floats:
        gains = gain_map.gains[..., min(plane, gain_map.gains.shape[2] - 1)]
        gains = gain_map.down.sample(gains, rows, shape[0])
        gains = gain_map.across.sample(gains.T, columns, shape[1]).T
        return _on_sensor(gains, gain_map.after, square) if gain_map.after else gains

    shading = np.zeros((rows, columns, 3))
    for site, color in enumerate(pattern):
        plane = "RGB".index(color)
        gains = np.ones((rows, columns))
        for gain_map in on_mosaic:
            covers = gain_map.down.covers(site // 2) and gain_map.across.covers(site % 2)
            if covers and 0 in gain_map.planes:
                gains *= on_grid(gain_map, 0)
        for gain_map in on_rgb:
            if plane in gain_map.planes:
                gains *= on_grid(gain_map, plane)
        shading[..., plane] += gains / pattern.count(color)
    return None if (shading == 1).all() else shading


def _on_sensor(gains: Floats, warps: tuple[Warp, ...], shape: tuple[float, float]) -> Floats:
    """(h, w) gains over the corrected picture, moved to where the warps take its points from."""
    size, last = (np.array(sides)[::-1, None, None] for sides in (shape, np.array(gains.shape) - 1))
    wanted = np.indices(gains.shape)[::-1] / last * size
    places = wanted
    for _ in range(_INVERSION_ROUNDS):  # Damped, so that strong warps converge too.
        miss = wanted - through(warps, 1, places[0], places[1], shape)
        places = (places + 0.7 * miss).clip(0, size)
    index = places / size * last
    low = np.minimum(index.astype(int), last - 1)
    (x, y), (across, down) = low, index - low
    top, bottom = ((1 - across) * gains[row, x] + across * gains[row, x + 1] for row in (y, y + 1))
    return (1 - down) * top + down * bottom


def _grid_points(axes: list[_Axis], length: int) -> int:
    """The maps' own grid if they share ours, as Android's do, and otherwise a fine one."""
    counts = {axis.points for axis in axes} - {1} or {2}
    exact = len(counts) == 1 and all(axis.is_corner_aligned(length) for axis in axes)
    return min(max(counts) if exact else max(*counts, _RESAMPLED_POINTS), _MAX_POINTS)


def _gain_maps(
    steps: Iterable[Opcode | Warp], shape: tuple[int, int], aspect: float
) -> Iterator[_GainMap]:
    opcodes, warps = [], []
    for step in steps:
        if isinstance(step, Warp):
            warps.append(step)
        elif step.name in ("GainMap", "FixVignetteRadial"):
            opcodes.append((step, tuple(warps)))
    if len(opcodes) > _MAX_MAPS:
        raise PocketburstError(f"has {len(opcodes)} shading opcodes; the limit is {_MAX_MAPS}")
    for opcode, after in opcodes:
        with np.errstate(all="ignore"):
            is_map = opcode.name == "GainMap"
            found = _parse(opcode.payload) if is_map else _vignette(opcode.payload, *shape, aspect)
        if found and 1 / _MAX_GAIN <= found.gains.min() <= found.gains.max() <= _MAX_GAIN:
            yield found._replace(after=after)
        else:
            opcode.reject()


def _vignette(payload: bytes, height: int, width: int, aspect: float) -> _GainMap | None:
    """The gain 1 + k0 r^2 + ... + k4 r^10, where r is 1 in the corner farthest from the centre."""
    if len(payload) != _VIGNETTE.size:
        return None
    *coefficients, x, y = _VIGNETTE.unpack(payload)
    fractions = np.linspace(0, 1, _RESAMPLED_POINTS)
    radius2 = ((fractions[:, None] - y) * height) ** 2 + ((fractions - x) * width * aspect) ** 2
    gains = np.polyval([*coefficients[::-1], 1], radius2 / radius2.max())
    down, across = (_Axis(0, side, 1, len(fractions), fractions[1], 0) for side in (height, width))
    return _GainMap(down, across, range(3), gains[..., None])


def _parse(payload: bytes) -> _GainMap | None:
    if len(payload) < _GAIN_MAP.size:
        return None
    fields = _GAIN_MAP.unpack_from(payload)
    top, left, bottom, right, plane, planes = fields[:6]
    # Pitch, points, spacing and origin follow in pairs: down, then across.
    down, across = _Axis(top, bottom, *fields[6:14:2]), _Axis(left, right, *fields[7:14:2])
    size = down.points * across.points * fields[14]
    if size == 0 or len(payload) != _GAIN_MAP.size + 4 * size:
        return None
    for axis in (down, across):
        spaced = axis.points == 1 or (1e-9 < axis.spacing < 1e9 and abs(axis.origin) < 1e9)
        if not (spaced and axis.pitch in (1, 2) and axis.start < axis.stop):
            return None
    values = np.frombuffer(payload, ">f4", offset=_GAIN_MAP.size).astype(float)
    gains = values.reshape(down.points, across.points, -1)
    return _GainMap(down, across, range(plane, plane + planes), gains)


def shading_opcodes(frame: Frame) -> bytes:
    """OpcodeList2 as Android writes it: a map each for R, G on even rows, G on odd rows and B."""
    if frame.shading is None:
        return pack_opcodes([])
    rows, columns, _ = frame.shading.shape
    grid = (rows, columns, 1 / (rows - 1), 1 / (columns - 1), 0, 0)
    opcodes = []
    for plane, site in sorted(("RGB".index(color), i) for i, color in enumerate(frame.pattern)):
        payload = _GAIN_MAP.pack(*divmod(site, 2), *frame.mosaic.shape, 0, 1, 2, 2, *grid, 1)
        payload += frame.shading[..., plane].astype(">f4").tobytes()
        opcodes.append(Opcode("GainMap", payload))
    return pack_opcodes(opcodes)
