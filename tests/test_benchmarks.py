"""`make bench`'s scripts, on tiny inputs. Their times are not judged."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from pocketburst import load_bundle
from pocketburst.graphs.bundle import DEMO_BURST

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def printed(script, *args):
    command = [sys.executable, BENCHMARKS / script, "--rounds=1", *args]
    return subprocess.check_output(command, text=True)


def table(text):
    """The rows by their first cell."""
    lines = text.splitlines()
    rows = [list(map(str.strip, line.split("|")[1:-1])) for line in lines if line.startswith("|")]
    return {row[0]: row[1:] for row in rows}


def test_stages_have_floors_from_their_macs_and_bytes():
    rows = table(printed("speed.py", DEMO_BURST, "--only=stages"))
    for stage in (
        "read",
        "bad pixels",
        "pyramids",
        "align",
        "gather",
        "splat",
        "develop",
        "encode",
    ):
        assert rows[stage][-1].endswith("x")
    tiles = (150 + 2 * 10) * (100 + 10) / 138**2  # Two over 150x100 cells, each with its halo.
    macs = tiles * load_bundle().manifest.graphs["refine_x2"].macs
    assert rows["refine_x2"][1] == f"{macs / 1e9:.1f}"


def test_the_tile_is_timed_beside_both_baselines(tmp_path):
    (config := tmp_path / "small.toml").write_text('encoder = "burstormer"\nfeatures = 8\n')
    text = printed("tile.py", "--config", config)
    rows = {
        name: [float(cell.strip("x").replace(",", "")) for cell in cells if cell]
        for name, cells in table(text).items()
        if name.startswith(("Default", "Burstormer", "BSRD"))
    }
    (base_ms,), (bsrd_ms,) = rows["Burstormer-style base"], rows["BSRD, tau = 5"]
    base, encoder, step = map(float, re.findall(r"([\d.]+) s\b", text))
    assert bsrd_ms / 1000 == pytest.approx(base + encoder + 5 * step, abs=0.04)
    ms, *ratios = rows["Default"]
    assert ratios == pytest.approx([base_ms / ms, bsrd_ms / ms], rel=0.1, abs=1)
