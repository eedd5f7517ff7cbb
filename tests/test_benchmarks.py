"""The benchmarks, on tiny inputs, and their tables. Their times are not judged."""

import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pocketburst import load_bundle
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.graphs.shipped import CHECKPOINTS

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.fixture
def module(monkeypatch):
    """Imports a script, with the others that it needs."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


def table(script, *args, rounds=("--rounds=1",)):
    """The printed rows by their first cell."""
    command = [sys.executable, BENCHMARKS / script, *rounds, *args]
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = [list(map(str.strip, line.split("|")[1:-1])) for line in lines if line.startswith("|")]
    return {row[0]: row[1:] for row in rows}


def test_stages_have_floors_from_their_macs_and_bytes():
    rows = table("speed.py", DEMO_BURST, "--only=stages")
    for stage in (
        "read",
        "bad pixels",
        "pyramids",
        "align",
        "gather",
        "splat",
        "correct",
        "develop",
        "encode",
    ):
        assert rows[stage][-1].endswith("x")
    tiles = (150 + 2 * 10) * (100 + 10) / 136**2  # Two over 150x100 cells, with margin and halo.
    macs = tiles * load_bundle().manifest.graphs["refine_x2"].macs
    assert rows["refine_x2"][1] == f"{macs / 1e9:.1f}"


def test_the_tile_is_timed_for_every_model_beside_the_baseline():
    rows = table("tile.py")
    assert {"`fast`", "Default", "Default, base alone", "`best`"} < rows.keys()
    (ms, ratio), (theirs, _) = rows["Default"], rows["Burstormer-style base"]
    assert float(ratio.strip("x")) == pytest.approx(float(theirs) / float(ms), rel=0.1, abs=1)


def test_artefacts_are_measured_and_drawn(tmp_path):
    sheet = tmp_path / "sheet.png"
    rows = table("artefacts.py", "fast", CHECKPOINTS["fast"], "-o", sheet, rounds=())
    int8, floats = (rows[f"{model}, steps 0"] for model in ("fast", CHECKPOINTS["fast"]))
    for ours, theirs in zip(int8, floats, strict=True):
        assert float(ours.split()[0]) == pytest.approx(float(theirs.split()[0]), rel=0.2, abs=0.1)
    with Image.open(sheet) as image:
        assert image.height > image.width


def test_artefacts_find_planted_faults_and_ignore_blur(module):
    artefacts = module("artefacts")
    plate, *_, edge = artefacts.charts()

    def figures(chart, photo):
        found, _ = chart.judge(artefacts.Shot(photo, np.ones(photo.shape[:2])), chart.truth)
        return [float(text.split()[0]) for text in found.values()]

    assert figures(plate, cv2.GaussianBlur(plate.truth, (0, 0), 1))[0] < 0.1
    assert figures(plate, plate.truth * [1, 0.95, 1])[0] > 3
    soft = cv2.GaussianBlur(edge.truth, (0, 0), 1)
    noise = np.random.default_rng(0).normal(0, 0.01, (*soft.shape[:2], 1))
    beside = (artefacts.distances() < artefacts.RADIUS + 20)[..., None]
    assert figures(edge, soft)[0] < 0.1
    assert figures(edge, soft + noise * beside) == pytest.approx([1.2, 0], abs=0.15)


def test_the_docs_tables_are_those_of_the_stored_results(module):
    results, marked = module("results"), set()
    for path in results.PAGES:
        page = path.read_text("utf-8")
        assert page == results.filled(page, results.stored()), "run benchmarks/results.py write"
        marked |= {found[2] for found in results.MARKED.finditer(page)}
    assert marked == results.TABLES.keys()


def test_the_stored_results_are_of_the_shipped_weights(module):
    results, shipped = module("results"), module("provenance").weights()
    measured = {part: found["provenance"]["weights"] for part, found in results.stored().items()}
    assert measured == dict.fromkeys(results.PARTS, shipped), "run benchmarks/results.py measure"


def test_a_trial_prints_its_tables_and_stores_nothing(module, tmp_path):
    for i, frame in enumerate(sorted(DEMO_BURST.iterdir())[:3]):
        (folder := tmp_path / "phone_bursts/demo").mkdir(parents=True, exist_ok=True)
        shutil.copy(frame, folder / f"{i}.dng")
    before = module("results").stored()
    rows = table("results.py", "measure", "--only=real", "--limit=1", "--data", tmp_path, rounds=())
    assert float(rows["Default, base alone"][0]) > float(rows["Default, base alone, one frame"][0])
    assert module("results").stored() == before
