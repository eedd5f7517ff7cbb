"""`pocketburst profile` on this computer. Times are only held to each other, never to a limit."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

from cli import refusal, run
from pocketburst import PocketburstError, enhance, load_bundle, read_burst
from pocketburst.files.read import find_frames
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.pipeline.spans import Span, recording, stage, wall_shares
from pocketburst.profile.record import read_profile
from pocketburst.profile.replay import Job
from pocketburst.profile.trace import trace_events
from pocketburst.simulate.scenes import write_phone_burst

FROZEN = Path(__file__).with_name("frozen") / "profile-1.json"
HOST_STAGES = {
    "read",
    "bad pixels",
    "pyramids",
    "align",
    "gather",
    "reject",
    "splat",
    "develop",
    "encode",
}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    copy = shutil.copytree(load_bundle().folder, folder / "copy")
    result = run(
        *("profile", "--size", "300x200", "--frames", 3, "--runs", 2, "--threads", 2),
        *("--model", copy, "--model", load_bundle().folder, "--save", folder),
        *("--json", folder / "p.json", "--trace", folder / "t.json"),
    )
    return folder, result.stdout


def test_a_profile_has_every_figure_and_they_agree(profiled):
    folder, text = profiled
    profile = read_profile(folder / "p.json")
    assert profile == json.loads((folder / "p.json").read_text())
    assert profile["input"] == {"frames": 3, "width": 300, "height": 200, "scale": 2}
    assert profile["machine"]["name"] in text
    first, second = profile["results"]
    assert (first["model"], second["model"]) == (str(folder / "copy"), str(load_bundle().folder))
    assert first["runtime"].startswith("onnxruntime 1.") and first["runtime"] in text
    assert (first["measured"], first["threads"], len(first["runs_ms"])) == ("host", 2, 2)
    assert first["ms_per_mp_frame"] == pytest.approx(first["median_ms"] / 0.18)
    assert first["median_ms"] <= first["p95_ms"] and 0 < first["load_ms"] < first["cold_ms"]
    assert first["stages_ms"].keys() > HOST_STAGES | first["graphs"].keys()
    assert sum(first["stages_ms"].values()) == pytest.approx(first["median_ms"])
    assert 50 < first["peak_memory_mb"] < 2000
    assert first["size_bytes"] == sum(p.stat().st_size for p in (folder / "copy").glob("*.onnx"))
    assert first["graphs"]["refine_x2"]["calls"] == 2
    whole = first["graphs"]["refine_x2"]["macs"]  # Of 128x128 cells, where the frames have 150x100.
    assert 0.9 * whole < first["macs"] < 1.2 * whole
    assert any("QLinearConv" in graph["operators_ms"] for graph in first["graphs"].values())


def test_the_replay_is_the_real_work_and_counting_calls_needs_no_runtime(profiled, tmp_path):
    folder, _ = profiled
    files = write_phone_burst(tmp_path, 300, 200, 3)
    enhance(read_burst(files)).save(tmp_path / "photo.jpg")
    assert (folder / "0.jpg").read_bytes() == (tmp_path / "photo.jpg").read_bytes()
    graphs = read_profile(folder / "p.json")["results"][0]["graphs"]
    counts = {name: {key: g[key] for key in ("calls", "tiles")} for name, g in graphs.items()}
    assert Job(files, 1).calls(load_bundle()) == counts


def assert_nested(events):
    """Perfetto drops a slice that overlaps another of its thread without lying inside it."""
    open_ends = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        ends, end = open_ends[event["tid"]], event["ts"] + event["dur"]
        while ends and ends[-1] <= event["ts"] and ends[-1] < end:
            ends.pop()
        assert event["dur"] >= 0 and (not ends or end <= ends[-1])
        ends.append(end)


def test_the_trace_has_a_process_for_each_bundle_and_slices_that_nest(profiled):
    folder, _ = profiled
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert_nested(events)
    counts = Counter(event["name"] for event in events)
    assert (counts["process_name"], counts["read"], counts["refine_x2"]) == (2, 6, 12)
    threads = {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    assert threads == {(event["pid"], event["tid"]) for event in events if event["ph"] == "X"}
    assert len(threads) <= 6  # Later runs reuse the lanes.


def test_workers_share_the_wall_clock_and_the_waiting_thread_gets_the_rest():
    spans = [("graph", 2, 2, 6), ("copy", 3, 4, 8), ("tile", 2, 2, 8), ("read", 1, 0, 1)]
    spans = [Span(n, t, a * 10**6, b * 10**6) for n, t, a, b in [*spans, ("run", 1, 0, 10)]]
    assert wall_shares(spans) == {"run": 3, "read": 1, "tile": 1, "graph": 3, "copy": 2}


@pytest.mark.parametrize("seed", range(20))
def test_any_nested_spans_add_up_and_trace(seed):
    rng = np.random.default_rng(seed)

    def nest(thread, start, end, depth):
        cuts = np.sort(rng.integers(start, end + 1, 4 if depth else 0)).tolist()
        for first, last in zip(cuts[::2], cuts[1::2], strict=True):
            yield from nest(thread, first, last, depth - 1)
        yield Span(f"depth {depth}", thread, start, end)

    spans = [*nest(2, 10, 4000, 3), *nest(3, 2000, 7000, 3), *nest(4, 4500, 8000, 3)]
    spans += nest(1, 0, 9000, 3)
    assert sum(wall_shares(spans).values()) == pytest.approx(0.009)
    assert_nested(trace_events([("run", spans)])["traceEvents"])


def test_nothing_is_kept_outside_a_recording():
    with recording() as spans, stage("inside"):
        pass
    with stage("after"):
        pass
    assert [span.name for span in spans] == ["inside"]


def test_a_sustained_run_lasts_and_takes_the_users_burst(tmp_path):
    frames = find_frames(DEMO_BURST)[:2]
    options = ("--crop", "0,0,32,32", "--scale", 1, "--runs", 1, "--sustain", 1)
    run("profile", *frames, *options, "--json", tmp_path / "p.json")
    profile = read_profile(tmp_path / "p.json")
    assert profile["input"] == {"frames": 2, "width": 32, "height": 32, "scale": 1}
    runs = profile["results"][0]["runs_ms"]
    assert sum(runs[:-1]) < 1000 < 2 * sum(runs)


def test_a_version_1_file_opens_and_is_completed():
    (row,) = read_profile(FROZEN)["results"]
    figures = [row[key] for key in ("median_ms", "p95_ms", "ms_per_mp_frame", "drift_percent")]
    assert figures == [200, 240, 50, 50]
    assert (row["measured"], row["peak_memory_mb"], row["graphs"]) == ("app", None, {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer than 1"),
        ("pocketburst-profile", "other", "is not a pocketburst profile"),
        ('"runs_ms"', '"times"', "it lacks 'runs_ms'"),
        ("[160,", "[NaN,", "must be a number"),
        ('"width": 1000', '"width": 0', "width must be at least 1"),
        ('"shipped"', "[]", "model must be text"),
        ("]\n}", "", "is damaged"),
    ],
)
def test_a_damaged_profile_is_named_with_the_cause(tmp_path, old, new, message):
    (tmp_path / "p.json").write_text(FROZEN.read_text().replace(old, new))
    with pytest.raises(PocketburstError, match=f"p.json: .*{message}"):
        read_profile(tmp_path / "p.json")


def test_mistakes_are_refused_with_their_cause(tmp_path):
    bundle = shutil.copytree(load_bundle().folder, tmp_path / "bundle")
    (bundle / "refine_x2.onnx").write_bytes(b"damaged")
    same = tmp_path / "same.json"
    for args, message in (
        ((DEMO_BURST, "--frames", 2), "--frames is for the simulated burst"),
        (("--size", "90000x90000"), "up to 64 megapixels"),
        (("--device", "--trace", same), "--trace is for this computer"),
        (("--json", same, "--trace", same), "is named twice"),
        (("--model", bundle, "--json", bundle / "manifest.json"), "one of the inputs"),
        (("--model", bundle, "--size", "64x64", "--frames", 2, "--json", same), "checksum"),
    ):
        assert message in refusal("profile", *args)
    assert not same.exists()
