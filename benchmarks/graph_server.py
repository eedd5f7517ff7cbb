"""Runs a bundle's graphs for other_runtimes.py, with nothing installed but numpy and a runtime.

Usage: graph_server.py MODULE FOLDER. It prints what it runs on. Then it reads a graph's name on a
line and the bytes of its inputs for a whole tile, and writes those of its outputs, until the input
ends. The bundle is of version 3.
"""

import json
import platform
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

module, folder = sys.argv[1], Path(sys.argv[2])
runtime = import_module(module)
graphs = json.loads((folder / "manifest.json").read_bytes())["graphs"]


@cache
def load(name):
    path = str(folder / graphs[name]["file"])
    if module == "onnxruntime":
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        session = runtime.InferenceSession(path, options)
        return lambda inputs: session.run(list(graphs[name]["outputs"]), inputs)
    run = runtime.Interpreter(path, num_threads=1).get_signature_runner()
    return lambda inputs: list(map(run(**inputs).get, graphs[name]["outputs"]))


package = import_module(module.partition(".")[0])
print(package.__name__, package.__version__, "on", platform.machine(), flush=True)
while name := sys.stdin.buffer.readline().decode().strip():
    inputs = {key: np.empty(p["shape"], p["dtype"]) for key, p in graphs[name]["inputs"].items()}
    for array in inputs.values():
        sys.stdin.buffer.readinto(array)
    for output in load(name)(inputs):
        sys.stdout.buffer.write(output.tobytes())
    sys.stdout.buffer.flush()
