"""Every format and precision, from the checkpoint to the photo."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from bundles import TILE, exported, exporter
from cli import refusal, run_without
from pocketburst import PocketburstError, enhance, load_bundle
from pocketburst.graphs.formats import FORMATS
from pocketburst_cli import export as command
from pocketburst_cli.parser import build_parser
from pocketburst_convert import verify
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.export import export_bundle
from scenes import burst_of, merged, psnr, scene

SCENE = scene(100, 84)
BURST = burst_of(SCENE)


@cache
def in_pytorch(**options):
    return merged(BURST, model=EagerBundle(exporter().model, TILE), **options)


def export_here(monkeypatch, *args):
    """The command, on the graphs that this process has converted already."""
    monkeypatch.setattr(command, "Exporter", lambda *_: exporter())
    command.run(build_parser().parse_args(["export", *map(str, args)]))


@pytest.mark.parametrize("form", FORMATS)
def test_int8_is_within_a_tenth_of_a_db_of_pytorch(form):
    bundle = load_bundle(exported(form))
    for steps in (0, 1, 2) if bundle.has_refiner else (0,):
        int8, exact = merged(BURST, model=bundle, steps=steps), in_pytorch(steps=steps)
        assert abs(psnr(int8, SCENE) - psnr(exact, SCENE)) < 0.1
        assert psnr(int8, exact) > 48


@pytest.mark.parametrize("form", FORMATS)
def test_sixteen_bit_output_keeps_its_bits_on_any_number_of_threads(form):
    bundle = load_bundle(exported(form))
    one, three = (
        enhance(BURST, scale=1, color="srgb16", exposure=2, model=bundle, threads=count).pixels
        for count in (1, 3)
    )
    assert np.array_equal(one, three)
    assert one.max() == 65535
    assert len(np.unique(one[one > 32768] % 32)) == 32


@pytest.mark.parametrize("form", FORMATS)
def test_the_manifest_says_what_each_graph_costs(form):
    bundle = load_bundle(exported(form))
    for name, entry in bundle.manifest.graphs.items():
        assert 0 < entry.weight_bytes < bundle.size_bytes(name)
        assert entry.parity_db >= verify.FLOORS[entry.precision]
        if name.startswith(("network", "refine")):
            assert entry.precision == "int8"
            assert not entry.operators.off_delegate
            computed = entry.operators.left_float.keys() - {"view_copy"}
            assert bool(computed) == name.startswith("refine")
    larger, smaller = (bundle.manifest.graphs[f"network_x{scale}"] for scale in (2, 1))
    assert larger.macs - smaller.macs == TILE**2 * exporter().model.network.head.in_channels * 36


@pytest.mark.parametrize("form", FORMATS)
def test_no_file_tells_of_this_machine(form):
    for path in filter(lambda path: path.is_file(), exported(form).rglob("*")):
        assert b"site-packages" not in path.read_bytes()
        assert b"pocketburst_train/" not in path.read_bytes()


@pytest.mark.parametrize("form", FORMATS)
def test_float_and_fp16_networks(form, tmp_path):
    name = "refine_x1" if exporter().eager.has_refiner else "network_x1"
    exact, half = (
        exporter().graph(form, name, kind, tmp_path / kind) for kind in ("float", "fp16")
    )
    assert exact.parity_db > 100 > half.parity_db > 50
    if form != "executorch":  # Its files keep float32 weights, which XNNPACK halves as it loads.
        assert half.weight_bytes < 0.55 * exact.weight_bytes


def test_tflite_has_the_manifests_names_in_float32():
    bundle = load_bundle(exported("tflite"))
    for name, entry in bundle.manifest.graphs.items():
        runner = Interpreter(str(bundle.path(name))).get_signature_runner()
        for found, shapes in (
            (runner.get_input_details(), entry.inputs),
            (runner.get_output_details(), entry.outputs),
        ):
            assert {key: port["shape"].tolist() for key, port in found.items()} == shapes
            assert {port["dtype"] for port in found.values()} == {np.float32}


def test_export_all_prints_one_table_in_which_a_failure_keeps_its_row(
    monkeypatch, tmp_path, capsys
):
    (tmp_path / "tflite-int8").mkdir()
    (tmp_path / "tflite-int8/notes.txt").touch()
    with pytest.raises(PocketburstError, match="1 of 4 bundles failed"):
        export_here(monkeypatch, "all", "-o", tmp_path)
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "ran" in rows["onnx-int8"] and "100.0%" in rows["onnx-int8"]
    assert "off the delegate: " in rows["executorch-int8"]
    assert "failed" in rows["tflite-int8"] and "holds other files" in rows["tflite-int8"]
    assert ("emulated" in rows["coreml-int8"]) == load_bundle(exported("coreml")).runtime.emulated
    assert load_bundle(tmp_path / "executorch-int8").manifest.format == "executorch"


def test_a_new_bundle_replaces_an_old_ones_graphs_and_nothing_else(monkeypatch, tmp_path):
    folder = shutil.copytree(exported("coreml"), tmp_path / "bundle")
    (folder / "notes.txt").touch()
    export_here(monkeypatch, "onnx", "-o", folder)
    assert {path.suffix for path in folder.iterdir()} == {".onnx", ".json", ".txt"}


def test_a_refiner_is_all_there_or_not_at_all(tmp_path):
    manifest = json.loads((exported("onnx") / "manifest.json").read_text())
    manifest["graphs"]["refine_x1"] = manifest["graphs"]["network_x1"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(PocketburstError, match="inputs of refine_x1 do not fit"):
        load_bundle(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tile": 20}, "multiple of 8"), ({"tile": 0}, "from 16"), ({"precision": "int4"}, "int4")],
)
def test_the_python_api_refuses_bad_arguments(tmp_path, options, message):
    with pytest.raises(PocketburstError, match=message):
        export_bundle("onnx", tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("form", "package"), [("coreml", "torch"), ("tflite", "litert_torch")])
def test_a_missing_converter_names_its_extra(tmp_path, form, package):
    result = run_without([package], "export", form, "-o", tmp_path / "out")
    assert result.returncode == 1
    assert f'needs {package}; in a clone, run: pip install ".[{form}]"' in result.stderr


def test_an_unknown_precision_is_refused(tmp_path):
    assert "int16" in refusal("export", "tflite", "-o", tmp_path, "--precision", "int16")
