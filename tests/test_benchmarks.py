"""`make bench`'s scripts, on tiny inputs. Their times are not judged."""

import subprocess
import sys
from pathlib import Path

import pytest

from pocketburst import load_bundle
from pocketburst.graphs.bundle import DEMO_BURST

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def table(script, *args):
    """The printed rows by their first cell."""
    command = [sys.executable, BENCHMARKS / script, "--rounds=1", *args]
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
        "develop",
        "encode",
    ):
        assert rows[stage][-1].endswith("x")
    tiles = (150 + 2 * 10) * (100 + 10) / 138**2  # Two over 150x100 cells, each with its halo.
    macs = tiles * load_bundle().manifest.graphs["refine_x2"].macs
    assert rows["refine_x2"][1] == f"{macs / 1e9:.1f}"


def test_the_tile_is_timed_beside_both_baselines(tmp_path):
    (config := tmp_path / "small.toml").write_text('encoder = "burstormer"\nfeatures = 8\n')
    rows = table("tile.py", "--config", config)
    assert {"Burstormer-style base", "BSRD, tau = 5"} < rows.keys()
    ours, theirs = (rows[name] for name in ("Default", "Burstormer-style base"))
    ms, ratio, base_ms = (
        float(cell.strip("x").replace(",", "")) for cell in (*ours[:2], theirs[0])
    )
    assert ratio == pytest.approx(base_ms / ms, rel=0.1, abs=1)
