"""Every format and precision, from the checkpoint to the photo."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from bundles import TILE, example, exported, exporter, thawed
from cli import refusal, run, run_without
from pocketburst import PocketburstError, enhance, load_bundle
from pocketburst.graphs.bundle import DEMO_BURST
from pocketburst.graphs.formats import FORMATS
from pocketburst_convert import verify
from pocketburst_convert.eager import EagerBundle
from pocketburst_convert.export import convert_graph, converter, export_bundle
from scenes import burst_of, merged, psnr, scene

SCENE = scene(100, 84)
BURST = burst_of(SCENE)


@cache
def in_pytorch(**options):
    return merged(BURST, model=EagerBundle(exporter().model, TILE), **options)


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
        assert entry.precision == "int8"
        assert not entry.operators.off_delegate and not entry.operators.left_float
        types = {port.dtype for port in (entry.inputs | entry.outputs).values()}
        assert types == {{"onnx": "uint8", "coreml": "float32"}.get(form, "int8")}
    larger, smaller = (bundle.manifest.graphs[f"network_x{scale}"] for scale in (2, 1))
    assert larger.macs - smaller.macs == TILE**2 * exporter().model.network.head.in_channels * 36


@pytest.mark.parametrize("form", FORMATS)
def test_no_file_tells_of_this_machine(form):
    for path in filter(lambda path: path.is_file(), exported(form).rglob("*")):
        assert b"site-packages" not in path.read_bytes()
        assert b"pocketburst_train/" not in path.read_bytes()


@pytest.mark.parametrize("form", FORMATS)
def test_float_and_fp16_networks(form, tmp_path):
    exact, half = (
        convert_graph(
            form, exporter().source("refine_x1", kind), tmp_path / (kind + converter(form).SUFFIX)
        )
        for kind in ("float", "fp16")
    )
    assert exact.parity_db > 100 > half.parity_db > 50
    if form != "executorch":  # Its files keep float32 weights, which XNNPACK halves as it loads.
        assert half.weight_bytes < 0.55 * exact.weight_bytes


def test_tflite_has_the_manifests_ports():
    bundle = load_bundle(exported("tflite"))
    for name in bundle.names:
        runner = Interpreter(str(bundle.path(name))).get_signature_runner()
        sides = runner.get_input_details(), runner.get_output_details()
        for found, ports in zip(sides, bundle.ports(name), strict=True):
            assert ports == {
                key: (tuple(port["shape"]), np.dtype(port["dtype"]).name, *port["quantization"])
                for key, port in found.items()
            }


@pytest.mark.parametrize(("height", "width"), [(1, 1), (5, TILE), (TILE - 1, 7)])
def test_an_onnx_graph_gives_any_part_of_its_tile_exactly(height, width):
    bundle = load_bundle(exported("onnx"))
    graph, inputs = bundle.graph("refine_x2"), example(bundle, "refine_x2")
    parts = [x[:, : x.shape[1] - TILE + height, : x.shape[2] - TILE + width] for x in inputs]
    assert bundle.flexible
    for whole, part in zip(graph(*inputs), graph(*parts), strict=True):
        assert np.array_equal(part, whole[:, :height, :width])


def test_export_all_prints_one_table_in_which_a_failure_keeps_its_row(tmp_path):
    (tmp_path / "tflite-int8").mkdir()
    (tmp_path / "tflite-int8/notes.txt").touch()
    result = run_without([], "export", "all", "-o", tmp_path, "--model", "fast", "--scales", 1)
    assert result.returncode == 1 and "1 of 4 bundles failed" in result.stderr
    rows = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert "ran" in rows["onnx-int8"] and "100.0%" in rows["onnx-int8"]
    assert "failed" in rows["tflite-int8"] and "holds other files" in rows["tflite-int8"]
    assert ("emulated" in rows["coreml-int8"]) == load_bundle(exported("coreml")).runtime.emulated
    assert load_bundle(tmp_path / "executorch-int8").names == ("network_x1",)


@pytest.mark.parametrize("older", ["coreml", "bundle-v2"])
def test_a_new_bundle_replaces_an_old_ones_files_and_nothing_else(tmp_path, older):
    if older == "coreml":
        folder = shutil.copytree(exported(older), tmp_path / "bundle")
    else:
        folder = thawed(older, tmp_path)
    (folder / "notes.txt").touch()
    exporter().export("onnx", folder, scales=[2])
    kept = {"manifest.json", "network_x2.onnx", "notes.txt", "refine_x2.onnx", "rejection.bin"}
    assert {path.name for path in folder.iterdir()} == kept


def test_a_bundle_serves_the_scales_that_it_was_exported_for(tmp_path):
    run("export", "onnx", "-o", tmp_path / "zoom", "--scales", 4, 1, "--tile", TILE)
    assert load_bundle(tmp_path / "zoom").scales == (1, 4)
    some, every = (merged(BURST, scale=4, model=m) for m in (tmp_path / "zoom", exported("onnx")))
    assert np.array_equal(some, every)
    message = refusal("enhance", DEMO_BURST, "-o", tmp_path / "a.jpg", "--model", tmp_path / "zoom")
    assert "zoom: has no network for scale 2, only for 1 and 4" in message
    assert not (tmp_path / "a.jpg").exists()


def test_a_refiner_is_all_there_or_not_at_all(tmp_path):
    manifest = json.loads((exported("onnx") / "manifest.json").read_text())
    del manifest["graphs"]["refine_x1"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(PocketburstError, match="lacks 'refine_x1'"):
        load_bundle(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 20}, "multiple of 8"),
        ({"tile": 0}, "from 16"),
        ({"precision": "int4"}, "int4"),
        ({"scales": []}, "scales must be"),
        ({"scales": [2, 3]}, "scales must be"),
    ],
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
