"""Every format against this project's baselines, and in `profile`.

With POCKETBURST_REBASE=1 these tests first rewrite the formats' baseline from their exports.
"""

import json
import os
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import torch

from bundles import exported, exporter
from pocketburst import PocketburstError, load_bundle
from pocketburst.graphs.formats import FORMATS
from pocketburst_cli.parser import build_parser
from pocketburst_convert.export import convert_graph
from test_check import SHIPPED, cases

GRAPHS = SHIPPED.with_name("formats.json")


def run(command, *args):
    """In this process, which has the runtimes imported already."""
    options = build_parser().parse_args([command, *map(str, args)])
    import_module(f"pocketburst_cli.{command}").run(options)


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_keeps_its_delegation_macs_and_size(form, tmp_path):
    check = ("check", "--baseline", GRAPHS, "--only", "graphs", "--model")
    if os.environ.get("POCKETBURST_REBASE"):
        kept = Path(__file__).parent.parent / "build/bundles" / f"{form}-int8"
        shutil.rmtree(kept, ignore_errors=True)
        run(*check, shutil.copytree(exported(form), kept), "--update")
    run(*check, exported(form), "--strict", "--junit", tmp_path / "j.xml")
    checked = {"off_delegate", "left_float", "macs/network_x2", "size_bytes"}
    assert checked < cases(tmp_path / "j.xml", "system-out")


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_as_accurate_as_the_shipped_baseline(form, capsys):
    run("check", "--baseline", SHIPPED, "--only", "accuracy", "--model", exported(form), "--strict")
    assert (
        f"{form} int8 on {load_bundle(exported(form)).runtime}, against shipped"
        in capsys.readouterr().out
    )


class WithRemainder(torch.nn.Module):
    """The same results through one more operator, which XNNPACK lacks."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, features):
        return self.module(torch.fmod(features, 1e6))


def test_an_operator_off_the_delegate_fails_by_name(tmp_path):
    folder = shutil.copytree(exported("executorch"), tmp_path / "bundle")
    manifest, source = load_bundle(folder).manifest, exporter().source("network_x1", "float")
    planted = replace(source, module=WithRemainder(source.module).eval())
    manifest.graphs["network_x1"] = convert_graph("executorch", planted, folder / "network_x1.pte")
    manifest.write(folder)
    with pytest.raises(PocketburstError, match="3 failed"):
        run("check", "--baseline", GRAPHS, "--model", folder, "--junit", tmp_path / "j.xml")
    named = {"off_delegate", "off_delegate/network_x1/fmod"}
    assert cases(tmp_path / "j.xml", "failure") == named | {"size_bytes"}  # Its weights are float.


def test_a_profile_times_real_runtimes_and_only_counts_for_an_emulated_one(tmp_path):
    models = [word for form in ("tflite", "coreml") for word in ("--model", exported(form))]
    run(
        "profile",
        *models,
        "--size",
        "96x64",
        "--frames",
        2,
        "--runs",
        1,
        "--json",
        tmp_path / "p.json",
    )
    timed, apple = json.loads((tmp_path / "p.json").read_text())["results"]
    assert timed["measured"] == "host" and timed["median_ms"] > 0
    graph = timed["graphs"]["refine_x2"]
    assert 0 < graph["delegated"] <= graph["operators"]
    assert apple["macs"] == timed["macs"] == graph["calls"] * graph["macs"] > 0
    if load_bundle(exported("coreml")).runtime.emulated:
        assert (apple["measured"], apple["runs_ms"], apple["stages_ms"]) == ("emulated", [], {})
        assert apple["median_ms"] is apple["cold_ms"] is apple["peak_memory_mb"] is None
