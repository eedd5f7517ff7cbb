"""One bundle's row of a profile, measured on this computer, by the app or by a runtime's tool."""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.pipeline.refine import Sampler
from pocketburst.pipeline.spans import Span
from pocketburst.profile.android.adb import Device, tail
from pocketburst.profile.android.tools import TOOLS, time_graph
from pocketburst.profile.record import Fields
from pocketburst.profile.replay import Job


def bare_row(label: str, bundle: StoredBundle, job: Job) -> Fields:
    """What is known before anything runs. Refuses options that the bundle cannot take."""
    sampler = Sampler(bundle, job.options.get("steps"), seed=0, strength=1)
    bundle.entry(sampler.graph_name(job.options["scale"]))
    return {
        "model": label,
        "format": bundle.manifest.format,
        "precision": bundle.manifest.precision,
        "tools": bundle.manifest.tools,
        "tile": bundle.tile,
        "threads": job.threads,
        "steps": len(sampler.levels),
        "runs_ms": [],
        "size_bytes": sum(map(bundle.size_bytes, bundle.manifest.graphs)),
    }


def with_costs(row: Fields, bundle: StoredBundle) -> Fields:
    """Adds what the manifest knows of the graphs that ran."""
    graphs = {}
    is_placed = bundle.manifest.format != "coreml"  # Apple's compiler decides on the device.
    for name, graph in row["graphs"].items():
        entry = bundle.manifest.graphs[name]
        graphs[name] = {
            "macs": entry.macs,
            "size_bytes": bundle.size_bytes(name),
            "operators": entry.operators and entry.operators.total,
            "delegated": entry.operators.delegated if entry.operators and is_placed else None,
            **graph,
        }
    is_known = all(graph["macs"] is not None for graph in graphs.values())
    macs = (round(graph["macs"] * graph["tiles"]) for graph in graphs.values())
    return row | {"graphs": graphs, "macs": sum(macs) if is_known else None}


def on_host(
    bundle: StoredBundle, accelerator: str | None, job: Job, runs: int, seconds: float, photo: Path
) -> tuple[Fields, list[Span]]:
    """At least so many runs and seconds after a cold run. `photo` is in a scratch folder."""
    row = {"runtime": str(bundle.runtime), "measured": "host"}
    if bundle.runtime.emulated:
        return row | {"measured": "emulated", "graphs": job.calls(bundle)}, []
    answer_file = photo.with_suffix(".json")
    order = {
        "folder": str(bundle.folder),
        "accelerator": accelerator,
        "job": asdict(job),
        "runs": runs,
        "seconds": seconds,
        "photo": str(photo),
        "answer": str(answer_file),
        "started": time.perf_counter(),
    }
    done = subprocess.run(
        [sys.executable, "-P", "-m", "pocketburst.profile.worker"],
        input=json.dumps(order),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise PocketburstError(
            f"{bundle.folder}: its run ended with status {done.returncode}: {tail(done.stderr)}"
        )
    answer = json.loads(answer_file.read_bytes())
    if "error" in answer:
        raise PocketburstError(answer["error"])
    return row | answer["row"], [Span(*span) for span in answer["spans"]]


def by_tool(device: Device, bundle: StoredBundle, job: Job, runs: int) -> Fields:
    """Each graph that the burst calls, timed alone on a whole tile. That leaves the kernels out."""
    form, graphs = bundle.manifest.format, job.calls(bundle)
    delegate = bundle.manifest.delegate
    for name, graph in graphs.items():
        graph |= time_graph(device, bundle, name, runs, job.threads)
    stages = {name: graph["tiles"] * graph["mean_ms"] for name, graph in graphs.items()}
    return {
        "runtime": TOOLS[form].name + (f" ({delegate})" if delegate else ""),
        "measured": "tool",
        "threads": job.threads,
        "graphs": graphs,
        "stages_ms": stages,
    }
