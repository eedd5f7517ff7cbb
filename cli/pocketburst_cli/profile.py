"""`pocketburst profile`."""

import math
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pocketburst import __version__
from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst.files.read import find_frames, read_burst
from pocketburst.files.threads import thread_count
from pocketburst.files.versioned import check_outputs, write_json
from pocketburst.graphs.bundle import StoredBundle, load_bundle
from pocketburst.pipeline.enhance import plan_view
from pocketburst.pipeline.spans import Span
from pocketburst.profile import rows
from pocketburst.profile.android import app, tools
from pocketburst.profile.android.adb import Device
from pocketburst.profile.machine import describe_host
from pocketburst.profile.record import Fields, completed
from pocketburst.profile.replay import Job
from pocketburst.profile.table import as_text
from pocketburst.profile.trace import trace_events
from pocketburst.simulate.scenes import write_phone_burst
from pocketburst_cli.options.common import refuse, sampling
from pocketburst_cli.options.profile import RUNS, S8_FRAMES, S8_SIZE, TIMEOUT_SECONDS, TOOL_RUNS
from pocketburst_cli.simulate import MAX_PIXELS, MIN_SIDE

APP_PHOTOS = Path("out/profile")

# Bundles, each with the scratch file for its photo; and what is measured of one.
Entrants = list[tuple[StoredBundle, Path]]
Measured = Generator[tuple[Fields, list[Span]]]


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _check_options(args: Namespace, bundles: list[StoredBundle]) -> None:
    if args.burst:
        refuse(args, ("size", "frames"), "is for the simulated burst; leave out BURST")
    if args.size and (min(args.size) < MIN_SIDE or math.prod(args.size) > MAX_PIXELS):
        raise PocketburstError(
            f"--size takes {MIN_SIDE} pixels a side up to {MAX_PIXELS // 10**6} megapixels"
        )
    if args.device is None:
        refuse(args, ("apk", "tool", "timeout"), "is for a phone; add --device")
        return
    refuse(args, ("trace", "sustain", "accelerator"), "is for this computer, not for --device")
    if args.tool:
        refuse(args, ("apk", "save"), "is for the app, not for --tool")
    for file in filter(None, [args.apk, *(args.tool or ())]):
        if not file.is_file():
            raise PocketburstError(f"{file}: no such file")
    for bundle in bundles:
        if (delegate := bundle.manifest.delegate) not in (None, "vulkan"):
            raise PocketburstError(f"{bundle.folder}: --device cannot run a bundle for {delegate}")
        if args.tool or bundle.manifest.format != "onnx":
            tools.choose_program(bundle.manifest.format, args.tool or [])


def _on_host(args: Namespace, job: Job, entrants: Entrants) -> Measured:
    runs, seconds = args.runs or RUNS, args.sustain or 0
    for bundle, photo in entrants:
        yield rows.on_host(bundle, args.accelerator, job, runs, seconds, photo)


def _by_tools(args: Namespace, job: Job, entrants: Entrants, device: Device) -> Measured:
    job = replace(job, threads=args.threads or 1)  # A host gives each call one thread.
    with device.workspace():
        for bundle, _ in entrants:
            form = bundle.manifest.format
            tools.push_program(device, form, tools.choose_program(form, args.tool))
            yield rows.by_tool(device, bundle, job, args.runs or TOOL_RUNS), []


def _in_app(args: Namespace, job: Job, entrants: Entrants, device: Device) -> Measured:
    apk = args.apk or (app.BUILT_APK if app.BUILT_APK.is_file() else None)
    _say(f"installing {apk}" if apk else "using the installed app")
    app.install(device, apk)
    extras = {"runs": args.runs or RUNS, "threads": args.threads, **job.options}
    with device.workspace():
        app.push_burst(device, read_burst(job.files))
        for bundle, photo in entrants:
            row = app.run_app(device, bundle, extras, photo)
            yield row | {"graphs": job.calls(bundle)}, []


def _describe_input(job: Job) -> Fields:
    burst, scale = read_burst(job.files), job.options["scale"]
    _, _, width, height = plan_view(burst, scale, job.options["crop"], 0, True)[1].region
    return {"frames": len(burst.frames), "width": width, "height": height, "scale": scale}


def run(args: Namespace) -> None:
    folders = args.model or [None]
    bundles = [load_bundle(folder, args.accelerator) for folder in folders]
    _check_options(args, bundles)
    files = find_frames(args.burst) if args.burst else []
    save = args.save or (APP_PHOTOS if args.device is not None and not args.tool else None)
    kept = [save / f"{i}.jpg" for i in range(len(bundles))] if save else []
    inputs = [*files, *(file for bundle in bundles for file in bundle.folder.iterdir())]
    check_outputs([args.json, args.trace, *kept], [*inputs, args.apk, *(args.tool or ())])
    options = {"scale": args.scale, "crop": args.crop, **sampling(args)}
    job = Job([], thread_count(args.threads), options)
    known = [
        rows.bare_row(str(folder or "shipped"), bundle, job)
        for folder, bundle in zip(folders, bundles, strict=True)
    ]
    device = None if args.device is None else Device(args.device, args.timeout or TIMEOUT_SECONDS)
    machine = device.describe() if device else describe_host()

    with TemporaryDirectory(prefix="pocketburst-") as scratch:
        if not files:
            (width, height), frames = args.size or S8_SIZE, args.frames or S8_FRAMES
            _say(f"simulating {frames} frames of {width}x{height}")
            files = write_phone_burst(Path(scratch), width, height, frames)
        job = replace(job, files=list(map(os.fspath, files)))
        burst = _describe_input(job)
        entrants = [(bundle, Path(scratch, f"{i}.jpg")) for i, bundle in enumerate(bundles)]
        if device:
            measured = (_by_tools if args.tool else _in_app)(args, job, entrants, device)
        else:
            measured = _on_host(args, job, entrants)
        _say(f"profiling on {machine['name']}")
        results, traces = [], []
        with closing(measured):
            for (row, spans), bare, bundle in zip(measured, known, bundles, strict=True):
                results.append(rows.with_costs(bare | row | {"model": bare["model"]}, bundle))
                traces.append((bare["model"], spans))
                _say(f"finished {bare['model']}")
        fields = {"pocketburst": __version__, "machine": machine, "input": burst}
        profile = completed(fields | {"results": results})
        print(as_text(profile))
        for path, (_, photo) in zip(kept, entrants, strict=False):
            if photo.exists():  # An emulated bundle makes none.
                with atomic_path(path) as temporary:
                    shutil.copyfile(photo, temporary)
                _say(f"kept {path}")
    if args.json:
        write_json(args.json, profile)
    if args.trace:
        write_json(args.trace, trace_events(traces), indent=None)
