"""`pocketburst check`: its file, its outputs, and planted regressions."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from cli import refusal, run
from pocketburst import PocketburstError, load_bundle
from pocketburst.check.accuracy import write_seeded_set
from pocketburst.check.baseline import read_baseline
from pocketburst.check.compare import Verdict, compare
from pocketburst.check.outputs import Outcome, as_junit, as_markdown
from pocketburst.graphs.manifest import checksum

FROZEN = Path(__file__).with_name("frozen") / "baseline-1.json"
SHIPPED = Path(__file__).parent.parent / "benchmarks/baselines/shipped.json"
UNTIMED = ("--only", "accuracy", "--only", "graphs")


def cases(junit, tag):
    return {case.get("name") for case in ElementTree.parse(junit).iterfind(f".//testcase[{tag}]")}


def edit(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(load_bundle().folder, tmp_path / "bundle")


def test_the_shipped_bundle_holds_its_baseline(tmp_path):
    run("check", "--baseline", SHIPPED, *UNTIMED, "--strict", "--junit", tmp_path / "j.xml")
    assert {"psnr", "photo_psnr/network_x2", "size_bytes"} < cases(tmp_path / "j.xml", "system-out")


def test_a_bad_quantization_fails_even_in_a_graph_that_the_data_set_never_calls(bundle, tmp_path):
    onnx = pytest.importorskip("onnx")
    for_the_set = "refine_x4" if load_bundle().has_refiner else "network_x4"
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name in (for_the_set, "network_x1"):
        path = bundle / manifest["graphs"][name]["file"]
        model = onnx.load(path)
        for tensor in model.graph.initializer:
            weights = onnx.numpy_helper.to_array(tensor)
            if weights.dtype == np.int8 and weights.ndim == 4:  # Keep 4 of the 7 bits.
                tensor.raw_data = (np.rint(weights / 8) * 8).clip(-63, 63).astype(np.int8).tobytes()
        onnx.save(model, path)
        manifest["graphs"][name]["sha256"] = checksum(path)
    (bundle / "manifest.json").write_text(json.dumps(manifest))

    outputs = ("--junit", tmp_path / "j.xml", "--markdown", tmp_path / "m.md")
    assert "failed" in refusal(
        "check", "--baseline", SHIPPED, "--model", bundle, *UNTIMED, *outputs
    )
    failed = cases(tmp_path / "j.xml", "failure")
    assert {"psnr", "photo_psnr/network_x1"} < failed
    assert not {"photo_psnr/network_x2", "size_bytes"} & failed
    assert "| psnr | **FAILED** |" in (tmp_path / "m.md").read_text()


def test_a_baseline_moves_with_its_bundle_and_data_and_an_update_keeps_edits(bundle, tmp_path):
    write_seeded_set(tmp_path / "set", 2)
    for name in ("camera", "chelsea", "gravel"):
        shutil.rmtree(tmp_path / "set/bursts" / name)
    options = ("--model", bundle, "--dataset", tmp_path / "set", "--frames", 2, "--steps", 0)
    run("check", "--baseline", tmp_path / "ci/base.json", "--update", *options, *UNTIMED)
    for name in ("ci", "set", "bundle"):
        shutil.move(tmp_path / name, tmp_path / "moved é" / name)
    file = tmp_path / "moved é/ci/base.json"
    stored = read_baseline(file)
    assert (stored.dataset, stored.bundles[0].path) == ("../set", "../bundle")

    def raise_the_bar(fields):
        fields["bundles"][0]["figures"]["psnr"] += 0.3
        fields["bundles"][0]["figures"]["size_bytes"] /= 1.1
        fields["tolerances"]["psnr"] = 0.4

    edit(file, raise_the_bar)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"\r\n")
    assert "1 failed" in refusal("check", "--baseline", file, "--junit", tmp_path / "j.xml")
    assert cases(tmp_path / "j.xml", "failure") == {"size_bytes"}
    run("check", "--baseline", file, "--update", "--only", "graphs")
    updated, old = read_baseline(file), stored.bundles[0].figures
    assert updated.tolerances["psnr"] == 0.4
    assert updated.bundles[0].figures == old | {"psnr": old["psnr"] + 0.3}


def test_a_bundle_is_checked_at_the_scales_that_it_has(bundle, tmp_path):
    def keep_scale_1(manifest):
        manifest["graphs"] = {k: v for k, v in manifest["graphs"].items() if k.endswith("x1")}

    edit(bundle / "manifest.json", keep_scale_1)
    run("check", "--baseline", tmp_path / "base.json", "--update", "--model", bundle, *UNTIMED)
    figures = read_baseline(tmp_path / "base.json").bundles[0].figures
    assert {key for key in figures if "psnr" in key} == {
        "photo_psnr/network_x1",
        "photo_psnr/refine_x1",
    }
    assert "failed" in refusal("check", "--baseline", SHIPPED, "--model", bundle, *UNTIMED)


def test_latency_is_not_compared_across_processors(tmp_path):
    arguments = ("check", "--baseline", FROZEN, "--only", "latency", "--junit", tmp_path / "j.xml")
    assert "no ratio for" in run(*arguments).stdout
    assert cases(tmp_path / "j.xml", "skipped") == {"latency"}
    assert "1 skipped" in refusal(*arguments, "--strict")


def test_mistakes_are_refused_and_overwrite_nothing(tmp_path):
    file, other = shutil.copy(FROZEN, tmp_path), tmp_path / "notes.json"
    other.write_text("{}")
    for args, message in (
        ((tmp_path / "absent.json",), "--update writes a new baseline"),
        ((other, "--update"), "is not a pocketburst baseline"),
        ((file, "--frames", 4), "was made with frames 8"),
        ((file, "--junit", file), "one of the inputs"),
    ):
        assert message in refusal("check", "--baseline", *args)
    assert other.read_text() == "{}" and Path(file).read_bytes() == FROZEN.read_bytes()


def test_a_version_1_baseline_opens_whole(tmp_path):
    baseline = read_baseline(FROZEN)
    assert baseline.bundles[0].parts == {"accuracy", "graphs", "latency"}
    baseline.file = tmp_path / "again.json"
    baseline.write()
    assert json.loads(baseline.file.read_text()) == json.loads(FROZEN.read_text())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.update(version=2), "newer than 1"),
        (lambda b: b.pop("bundles"), "it lacks 'bundles'"),
        (lambda b: b["tolerances"].update(psrn=1), "'psrn' is not one of psnr"),
        (lambda b: b["tolerances"].update(psnr=-1), "a tolerance cannot be -1"),
        (lambda b: b["tolerances"].update(psnr="nan%"), "a tolerance cannot be nan%"),
        (lambda b: b["bundles"][0]["figures"].update(psnr=np.nan), "psnr must be a number"),
        (lambda b: b["bundles"][0].update(path=3), "a path must be text"),
        (lambda b: b["settings"].update(frames=1000), "frames must be from 1 to 32"),
    ],
)
def test_a_damaged_baseline_is_named_with_the_cause(tmp_path, change, message):
    file = Path(shutil.copy(FROZEN, tmp_path / "base.json"))
    edit(file, change)
    with pytest.raises(PocketburstError, match=f"base.json: .*{message}"):
        read_baseline(file)


@pytest.mark.parametrize(
    ("key", "before", "now", "status"),
    [
        ("psnr", 30, 29.96, "passed"),
        ("psnr", 30, 29.94, "failed"),
        ("psnr", 30, 30.06, "improved"),
        ("psnr", 30, np.nan, "failed"),
        ("psnr", 30, None, "failed"),
        ("lpips", 0.1, 0.104, "failed"),
        ("macs/network_x1", 1000, 1011, "failed"),
        ("macs/network_x4", 1000, 1400, "passed"),
        ("macs/refine_x2", 1000, None, "failed"),
        ("macs/merge_8", 1000, None, "improved"),
        ("macs/refine_x2", None, 1000, "skipped"),
        ("off_delegate/refine_x2/mul", None, 1, "failed"),
        ("off_delegate/refine_x2/mul", 1, None, "improved"),
    ],
)
def test_each_figure_is_judged_in_its_own_direction(key, before, now, status):
    tolerances = read_baseline(FROZEN).tolerances | {"macs/network_x4": "50%"}
    sides = ({"off_delegate": 1} | ({key: x} if x is not None else {}) for x in (before, now))
    assert {v.key: v.status for v in compare(*sides, tolerances)}[key] == status


def test_names_stay_text_in_markdown_and_junit():
    name = "a|b <img src=x> [c](d) `e`\n# f\x01\udcff"
    outcomes = [Outcome(name, "onnx", [Verdict(f"burst_psnr/{name}", "failed", 30, 20, 29.8)])]
    suite = ElementTree.fromstring(as_junit(outcomes).encode()).find("testsuite")
    assert (suite.get("name"), suite.get("failures")) == ("a|b <img src=x> [c](d) `e`?# f??", "1")
    markdown = as_markdown(outcomes)
    assert markdown.count(r"a\|b \<img src=x\> \[c\]\(d\) \`e\`?\# f??") == 2


def test_lpips_is_stored_on_request_and_then_always_checked(test_data, tmp_path, monkeypatch):
    monkeypatch.setenv("POCKETBURST_BACKBONES", str(test_data / "lpips"))
    file = tmp_path / "base.json"
    run("check", "--baseline", file, "--update", "--lpips", "--only", "accuracy", "--frames", 2)
    edit(file, lambda fields: fields["bundles"][0]["figures"].update(display_lpips=0.01))
    refusal("check", "--baseline", file, "--junit", tmp_path / "j.xml")
    assert cases(tmp_path / "j.xml", "failure") == {"display_lpips"}
    assert "lpips" in cases(tmp_path / "j.xml", "system-out")
