"""Each stage of a job against the least time that this machine could take for it.

A floor is the longer of two times: the stage's MACs at the int8 peak, and the bytes of its inputs
and outputs at the memory's bandwidth. Both rates are measured here, on all of the job's threads.
"""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from costs import stage_costs
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from timing import seconds

from pocketburst import load_bundle, read_burst
from pocketburst.pipeline.spans import recording, wall_shares
from pocketburst.profile.replay import Job, Timed

TRIES = 10  # A peak is the best of this many.
LAYERS = 8  # Convolutions in a row, so that changing the layout at each end counts for little.
COPY_BYTES = 2**28  # Far more than any cache holds.
SAMPLING = ("reference", "noise", "other")  # They read only part of their inputs, so have no floor.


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


def _costs(job: Job, photo: Path) -> dict[str, Counter[str]]:
    """The merge's costs, and the bytes of reading the frames and of writing the photo."""
    burst = read_burst(job.files)
    files = sum(Path(file).stat().st_size for file in job.files)
    read = files + sum(frame.mosaic.nbytes for frame in burst.frames)
    with Image.open(photo) as image:
        encode = 3 * image.width * image.height + photo.stat().st_size
    costs = stage_costs(burst, load_bundle(), scale=2, in_place=True)
    costs |= {"read": Counter(bytes=read), "encode": Counter(bytes=encode)}
    return {name: each for name, each in costs.items() if name not in SAMPLING}


def measure_stages(job: Job, photo: Path, rounds: int) -> dict:
    replace(job, options={"crop": (0, 0, 2, 2)}).replay(load_bundle(), photo)  # Loads the graph.
    timed, shares = Timed(load_bundle()), []
    for _ in range(rounds):
        with recording() as spans:
            job.replay(timed, photo)
        shares.append(wall_shares(spans))
    costs = _costs(job, photo)
    (peak, operator), speed = int8_peak(job.threads), bandwidth(job.threads)

    stages = {}
    for name in shares[-1]:
        macs, size = (costs.get(name, Counter())[key] for key in ("macs", "bytes"))
        ms = statistics.median(run.get(name, 0) for run in shares)
        floor = 1000 * max(macs / peak, size / speed)
        stages[name] = {"ms": ms, "gmac": macs / 1e9, "mb": size / 1e6, "floor_ms": floor}
    rates = {"int8_gmac_per_s": peak / 1e9, "operator": operator, "memory_gb_per_s": speed / 1e9}
    return rates | {"stages": stages}
