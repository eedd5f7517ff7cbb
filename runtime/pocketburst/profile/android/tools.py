"""Single graphs on a phone, through the benchmark program of their runtime."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pocketburst.errors import PocketburstError
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.graphs.contract import side_lengths
from pocketburst.profile.android.adb import WORKSPACE, Device, tail
from pocketburst.profile.record import Fields

_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"


class Tool(NamedTuple):
    """
    Attributes:
        arguments: With {model}, {runs} and {threads}.
        parse: Its output to a graph's figures; raises IndexError if they are not there.
        log_tag: Under which its stock Android build writes to logcat in place of its output.
    """

    name: str
    arguments: str
    parse: Callable[[str], Fields]
    log_tag: str | None = None


def _last(label: str, output: str) -> float:
    return float(re.findall(label + _NUMBER, output)[-1])


def _onnx(output: str) -> Fields:
    return {
        "mean_ms": _last(r"Average inference time cost(?: total)?: *", output),
        "median_ms": 1000 * _last("P50 Latency: *", output),
        "p95_ms": 1000 * _last("P95 Latency: *", output),
    }


def _litert(output: str) -> Fields:
    line = re.findall(r"count=\d+ .*", output)[1]  # The first is the warm-up's.
    values = dict(re.findall(r"(\w+)=" + _NUMBER, line))
    # Where all runs took the same time, it prints only that one. Older builds have no percentiles.
    mean = _last("avg=" if "avg" in values else "curr=", line)
    figures: Fields = {"mean_ms": mean / 1000}
    figures |= {
        f"{key}_ms": float(values[key]) / 1000 for key in ("median", "p95") if key in values
    }
    if replaced := re.findall(r"Replacing (\d+) out of (\d+) node", output):
        figures["delegated"], figures["operators"] = map(int, replaced[0])
    return figures


def _executorch(output: str) -> Fields:
    runs, total = re.findall(
        rf"executed successfully ([1-9]\d*) time\(s\) in {_NUMBER} ms", output
    )[-1]
    return {"mean_ms": float(total) / int(runs)}


TOOLS = {
    "onnx": Tool(
        "onnxruntime_perf_test", "-I -m times -r {runs} -x {threads} -e cpu -s {model}", _onnx
    ),
    "tflite": Tool(
        "benchmark_model",
        "--graph={model} --num_threads={threads} --warmup_runs=5 --num_runs={runs}",
        _litert,
    ),
    "executorch": Tool(
        "executor_runner",
        "--model_path={model} --num_executions={runs} --cpu_threads={threads}",
        _executorch,
        log_tag="ExecuTorch",
    ),
}


def choose_program(form: str, programs: list[Path]) -> Path:
    """The user's build of a format's tool, known by its name."""
    if form not in TOOLS:
        raise PocketburstError(f"a {form} bundle does not run on Android")
    for program in programs:
        if TOOLS[form].name in program.name:
            return program
    raise PocketburstError(f"a {form} bundle needs --tool with a file named *{TOOLS[form].name}*")


def push_program(device: Device, form: str, program: Path) -> None:
    """With any shared libraries that lie beside it."""
    device.push(program, f"{WORKSPACE}/{TOOLS[form].name}")
    device.shell("chmod", "755", f"{WORKSPACE}/{TOOLS[form].name}")
    for library in sorted(program.parent.glob("lib*.so")):
        device.push(library, f"{WORKSPACE}/{library.name}")


def time_graph(device: Device, bundle: StoredBundle, name: str, runs: int, threads: int) -> Fields:
    tool, file = TOOLS[bundle.manifest.format], bundle.path(name)
    model = f"{WORKSPACE}/{file.name}"
    device.push(file, model)
    words = [
        word.format(model=model, runs=runs, threads=threads) for word in tool.arguments.split()
    ]
    if bundle.flexible:  # ONNX Runtime's tool would take each free side to be 1.
        for side, cells in side_lengths(bundle.ports(name)[0]).items():
            words[:0] = "-f", f"{side}:{cells}"
    program = ("env", f"LD_LIBRARY_PATH={WORKSPACE}", f"{WORKSPACE}/{tool.name}")
    if tool.log_tag:
        output = device.shell_with_log(tool.log_tag, *program, *words)
    else:
        output = device.shell(*program, *words, quick=False)
    try:
        return tool.parse(output)
    except IndexError:
        raise PocketburstError(f"{tool.name} gave no time for {file}: {tail(output)}") from None
