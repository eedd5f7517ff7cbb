"""The C host through ctypes. The structures repeat those of runtime/native/pocketburst.h."""

import ctypes as C
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pocketburst.burst.frame import PATTERNS
from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.graphs.contract import graph_name
from pocketburst.kernels.library import library_path

OK, INVALID, NO_MEMORY, CANCELLED, CALLBACK_FAILED = range(5)
LOOKS = {"natural": 0, "neutral": 1}
COLORS = {"srgb": 0, "srgb16": 1, "linear": 2}
RAW16, RAW10, YUV420 = range(3)
TYPES = ("float32", "uint8", "int8")
Address, Int, Float, Size = C.c_void_p, C.c_int32, C.c_float, C.c_size_t


def structure(**fields):
    return type("Structure", (C.Structure,), {"_fields_": list(fields.items())})


def each(kind, names):
    return dict.fromkeys(names.split(), kind)


Work = C.CFUNCTYPE(None, Address, Int)
Spread = C.CFUNCTYPE(None, Address, Int, Work, Address)
Threads = structure(user=Address, count=Int, spread=Spread, stage=Address)
Fill = C.CFUNCTYPE(Int, Address, Address)
Chroma = structure(
    blue=Address, red=Address, stride_bytes=Size, **each(Int, "step_bytes is_bt709 is_limited")
)
Frame = structure(
    format=Int,
    data=Address,
    stride_bytes=Size,
    left=Int,
    chroma=Chroma,
    fill=Fill,
    user=Address,
    **each(Int, "width height pattern is_quad"),
    black=Float * 4,
    **each(Float, "white exposure"),
    **each(Float * 3, "shot read"),
    shading=Address,
    **each(Int, "shading_columns shading_rows"),
    neutral=Float * 3,
    camera_to_srgb=Float * 9,
    **each(Float, "baseline_exposure exposure_bias"),
    is_manual=Int,
)
Port = structure(type=Int, scale=Float, zero_point=Int)
Tensor = structure(
    name=C.c_char_p, data=Address, bytes=Size, type=Int, rank=Int, shape=C.c_int64 * 4
)
Run = C.CFUNCTYPE(Int, Address, Int, C.POINTER(Tensor), Int, C.POINTER(Tensor), Int)
Network = structure(
    **each(Int, "version scale tile halo flexible grid coarse_blurs"),
    rejection=Address,
    rejection_length=Size,
    **each(Port, "features detail noisy change state"),
    steps=Int,
    seed=C.c_uint32,
    strength=Float,
    correct=Int,
    user=Address,
    run=Run,
)
Tile = structure(place=Int * 4, pixels=Address, stride_bytes=Size, done=Int, total=Int)
Take = C.CFUNCTYPE(Int, Address, Int, C.POINTER(Tile))
Photo = structure(
    reference=Int,
    region=Int * 4,
    **each(Int, "color look"),
    exposure=Float,
    **each(Address, "shares user"),
    take=Take,
)


class HostError(Exception):
    """Its arguments are the status and the message."""


def packed(mosaic, left=0, padding=3):
    """(H, bytes) RAW10 rows, in which the mosaic starts at pixel `left`."""
    right = -(left + mosaic.shape[1]) % 4
    fours = np.pad(mosaic, ((0, 0), (left, right)), constant_values=1023).reshape(
        len(mosaic), -1, 4
    )
    low = ((fours & 3) << [0, 2, 4, 6]).sum(2, keepdims=True)
    rows = np.dstack([fours >> 2, low]).astype(np.uint8).reshape(len(mosaic), -1)
    return np.pad(rows, ((0, 0), (0, padding)))


def _memory(address, count):
    return np.frombuffer((C.c_uint8 * count).from_address(address), np.uint8)


def _values(tensor):
    values = _memory(tensor.data, tensor.bytes).view(TYPES[tensor.type])
    return values.reshape(tensor.shape[: tensor.rank])


@Spread
def _spread(_, count, work, job):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, [job] * count, range(count)))


class Host:
    """One burst. Keywords that its methods do not name replace fields of the C structure.

    Attributes:
        progress: The `done` and `total` of each tile so far.
        shares: Of each frame, in the last render.
    """

    def __init__(self, frames=(), threads=1):
        self.step = 2 if frames and frames[0].is_quad else 1
        self.library, self.burst, self.progress = C.CDLL(library_path()), Address(), []
        self.library.pocketburst_message.restype = C.c_char_p
        lent = Threads(count=threads, spread=_spread)
        if status := self.library.pocketburst_create(C.byref(lent), C.byref(self.burst)):
            raise HostError(status, "")
        for frame in frames:
            self.add(frame)

    def __del__(self):
        self.library.pocketburst_destroy(self.burst)

    def call(self, name, *structures):
        pointers = [v if v is None or isinstance(v, int) else C.byref(v) for v in structures]
        if status := self.library[f"pocketburst_{name}"](self.burst, *pointers):
            raise HostError(status, self.library.pocketburst_message(self.burst).decode())

    def cancel(self):
        self.library.pocketburst_cancel(self.burst)

    def add(self, frame, **changes):
        """The rows are padded, as a camera's are."""
        padded = np.pad(frame.mosaic, ((0, 0), (0, 5)), constant_values=65535)
        shot, read = frame.noise or ((0, 0, 0),) * 2
        fields = {
            "data": padded.ctypes.data,
            "stride_bytes": padded.strides[0],
            "width": frame.mosaic.shape[1],
            "height": frame.mosaic.shape[0],
            "pattern": PATTERNS.index(frame.pattern),
            "is_quad": frame.is_quad,
            "black": tuple(frame.black.flat),
            "white": frame.white,
            "exposure": frame.exposure or 0,
            "shot": tuple(shot),
            "read": tuple(read),
            "neutral": tuple(frame.neutral),
            "camera_to_srgb": tuple(frame.camera_to_srgb.flat),
            "baseline_exposure": frame.baseline_exposure,
            "exposure_bias": frame.exif.get("ExposureBiasValue", 0),
            "is_manual": frame.is_manual,
        }
        if frame.shading is not None:
            gains = frame.shading.astype(np.float32)
            fields["shading"] = gains.ctypes.data
            fields["shading_rows"], fields["shading_columns"], _ = gains.shape
        self.call("add_frame", Frame(**fields | changes))

    def add_yuv(self, luma, blue, red, is_interleaved=True, **standard):
        luma, both = np.pad(luma, ((0, 0), (0, 3))), np.stack([blue, red], 2 * is_interleaved)
        blue, red = np.moveaxis(both, 2 * is_interleaved, 0)
        chroma = Chroma(blue.ctypes.data, red.ctypes.data, *blue.strides, **standard)
        size = {"width": luma.shape[1] - 3, "height": len(luma)}
        self.call("add_frame", Frame(YUV420, luma.ctypes.data, luma.strides[0], 0, chroma, **size))

    def sharpest(self):
        self.call("sharpest", index := Int())
        return index.value

    def _picture(
        self,
        name,
        region,
        reference,
        scale,
        *network,
        take=None,
        color="srgb",
        look="natural",
        exposure=0,
    ):
        depth = 1 if color == "srgb" else 2
        sums = np.zeros((max(region[3], 0) * scale, max(region[2], 0) * scale, 3), np.uint16)

        def paste(_, thread, pointer):
            """It adds, so that a pixel that comes twice shows."""
            tile = pointer.contents
            (x, y, width, height), stride = tile.place, tile.stride_bytes
            memory = _memory(tile.pixels, stride * (height - 1) + 3 * depth * width)
            strides = stride, 3 * depth, depth
            rows = np.ndarray((height, width, 3), f"u{depth}", memory, strides=strides)
            sums[y : y + height, x : x + width] += rows
            self.progress.append((tile.done, tile.total))
            return (take and take()) or 0

        self.shares = np.zeros(MAX_FRAMES, np.float32)
        finish = COLORS.get(color, color), LOOKS.get(look, look), exposure, self.shares.ctypes.data
        self.call(name, *network, Photo(reference, tuple(region), *finish, None, Take(paste)))
        return sums

    def preview(self, region, reference=0, **finish):
        return self._picture("preview", region, reference, 1, **finish)

    def render(self, bundle, region, reference=0, scale=2, steps=None, take=None, **changes):
        """(height, width, 3) codes. `take` is called after each tile, and may return a failure."""
        steps = int(bundle.has_refiner) if steps is None else steps
        name = graph_name(scale * self.step if scale in bundle.scales else 2, steps > 0)
        graph, (inputs, outputs) = bundle.graph(name), bundle.ports(name)

        def run(_, thread, given, given_count, wanted, wanted_count):
            tensors = given[:given_count] + wanted[:wanted_count]
            if [tensor.name.decode() for tensor in tensors] != [*inputs, *outputs]:
                return 1
            results = graph(*map(_values, given[:given_count]))
            for tensor, result in zip(wanted[:wanted_count], results, strict=True):
                np.copyto(_values(tensor), result, casting="no")
            return 0

        fields = {
            "version": 2 if bundle.in_blocks else 3,
            "scale": scale * self.step,
            "tile": bundle.tile,
            "halo": bundle.halo(name),
            "flexible": bundle.flexible,
            "grid": bundle.grid,
            "coarse_blurs": bundle.coarse_blurs,
            "rejection": bundle.rejection.ctypes.data,
            "rejection_length": bundle.rejection.size,
            "steps": steps,
            "strength": 1,
            "correct": bundle.has_refiner,
            "run": Run(run),
        }
        for key, port in ({} if bundle.in_blocks else inputs | outputs).items():
            fields[key] = Port(TYPES.index(port.dtype), port.scale, port.zero_point)
        finish = {key: changes.pop(key) for key in ("color", "look", "exposure") if key in changes}
        network = Network(**fields | changes)
        return self._picture("render", region, reference, scale, network, take=take, **finish)
