"""Each stage of a job against the least time that this machine could take for it.

A floor is the longer of two times: the stage's MACs at the int8 peak, and the bytes of its inputs
and outputs at the memory's bandwidth. Both rates are measured here, on all of the job's threads.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from timing import seconds

from pocketburst import load_bundle, read_burst
from pocketburst.kernels.layout import MAP_FIELDS
from pocketburst.pipeline.spans import recording, wall_shares
from pocketburst.profile.replay import Job, Timed

TRIES = 10  # A peak is the best of this many.
LAYERS = 8  # Convolutions in a row, so that changing the layout at each end counts for little.
COPY_BYTES = 2**28  # Far more than any cache holds.
PYRAMID_SHARE = 1 / 3  # Of a mosaic's bytes: a quarter, a sixteenth and so on.


def _peak_rate(jobs: Sequence[Callable[[], object]], amount: float) -> float:
    """Per second, of jobs that each do `amount`, side by side."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        times = [seconds(lambda: list(pool.map(lambda job: job(), jobs))) for _ in range(TRIES)]
    return len(jobs) * amount / min(times)


def _session_call(nodes: list, constants: dict, shape: tuple[int, ...]) -> Callable[[], object]:
    graph = helper.make_graph(
        nodes,
        "peak",
        [helper.make_tensor_value_info("x0", TensorProto.UINT8, shape)],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, {"x0": np.ones(shape, np.uint8)})


def int8_peak(threads: int) -> tuple[float, str]:
    """MACs a second of ONNX Runtime's best large integer operator, and its name."""
    weights = partial(np.random.default_rng(0).integers, -64, 64, dtype=np.int8)
    rates = {}
    for width in (512, 1024):
        node = helper.make_node("MatMulInteger", ["x0", "w"], ["x1"])
        call = _session_call([node], {"w": weights((width, width))}, (4096, width))
        rates[f"MatMulInteger, {width} wide"] = _peak_rate([call] * threads, 4096 * width**2)
    for width in (128, 256):
        kernel = weights((width, width, 3, 3))
        constants = {"w": kernel, "s": np.float32(0.01), "u0": np.uint8(0), "i0": np.int8(0)}
        rest = ["s", "u0", "w", "s", "i0", "s", "u0"]
        nodes = [
            helper.make_node("QLinearConv", [f"x{i}", *rest], [f"x{i + 1}"], pads=[1] * 4)
            for i in range(LAYERS)
        ]
        call = _session_call(nodes, constants, (1, width, 48, 48))
        macs = LAYERS * 48**2 * kernel.size
        rates[f"QLinearConv, {width} channels"] = _peak_rate([call] * threads, macs)
    return max((rate, name) for name, rate in rates.items())


def bandwidth(threads: int) -> float:
    """Bytes read and written in a second by a plain copy."""
    pairs = np.ones((threads, 2, COPY_BYTES // threads), np.uint8)
    return _peak_rate([partial(np.copyto, *pair) for pair in pairs], pairs[0].nbytes)


def _traffic(job: Job, timed: Timed, tiles: dict[str, float], photo: Path) -> dict[str, float]:
    """Bytes of each stage's inputs and outputs. One that only samples the frames has none."""
    frames = read_burst(job.files).frames
    mosaics, sensor = sum(frame.mosaic.nbytes for frame in frames), frames[0].mosaic.size
    maps = 4 * MAP_FIELDS * sensor
    with Image.open(photo) as image:
        pixels = 3 * image.width * image.height
    ((name, count),) = tiles.items()
    inputs, outputs = (
        {
            key: count * math.prod(port.shape) * np.dtype(port.dtype).itemsize
            for key, port in side.items()
        }
        for side in timed.ports(name)
    )
    return {
        "read": sum(Path(file).stat().st_size for file in job.files) + mosaics,
        "bad pixels": 2 * frames[0].mosaic.nbytes,
        "exposure": mosaics,
        "pyramids": (1 + PYRAMID_SHARE) * mosaics,
        "align": PYRAMID_SHARE * mosaics,
        "gather": 2 * mosaics,
        "reject": mosaics,
        "average": mosaics + maps,
        "splat": mosaics + maps + inputs["features"],
        "refiner's noise": inputs["noisy"],
        name: sum(inputs.values()) + sum(outputs.values()),
        "develop": outputs["detail"] + outputs["change"] + maps / 2 + pixels,
        "paste": 2 * pixels,
        "encode": pixels + photo.stat().st_size,
    }


def measure_stages(job: Job, photo: Path, rounds: int) -> dict:
    replace(job, options={"crop": (0, 0, 2, 2)}).replay(load_bundle(), photo)  # Loads the graph.
    timed, shares = Timed(load_bundle()), []
    for _ in range(rounds):
        with recording() as spans:
            job.replay(timed, photo)
        shares.append(wall_shares(spans))
    tiles = {name: counts["tiles"] for name, counts in timed.counts(rounds).items()}
    graphs, traffic = load_bundle().manifest.graphs, _traffic(job, timed, tiles, photo)
    (peak, operator), speed = int8_peak(job.threads), bandwidth(job.threads)

    stages = {}
    for name in shares[-1]:
        macs = tiles[name] * graphs[name].macs if name in graphs else 0
        size, ms = traffic.get(name, 0), statistics.median(run.get(name, 0) for run in shares)
        floor = 1000 * max(macs / peak, size / speed)
        stages[name] = {"ms": ms, "gmac": macs / 1e9, "mb": size / 1e6, "floor_ms": floor}
    rates = {"int8_gmac_per_s": peak / 1e9, "operator": operator, "memory_gb_per_s": speed / 1e9}
    return rates | {"stages": stages}
