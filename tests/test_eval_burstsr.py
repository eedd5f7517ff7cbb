"""BurstSR: its pickles, its layout and its aligned metrics."""

import json
import pickle
import shutil
from fractions import Fraction

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper, save

from burstsr_set import GAIN, TO_PHONE, write_crop
from cli import refusal, run, run_without
from pocketburst import Burst, Frame, PocketburstError, load_bundle
from pocketburst.evaluate.aligned import align
from pocketburst.evaluate.entrants import Entrant, bundle_entrant, interpolate
from pocketburst.evaluate.flow import Flow, onnx_flow
from pocketburst.evaluate.packing import unpack
from pocketburst.evaluate.protocols import choose_protocol
from pocketburst.evaluate.run import evaluate
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.evaluate.sets.pickles import interpreting, numbers, read_pickle
from pocketburst.evaluate.sets.sample import read_codes
from pocketburst.evaluate.sets.synthetic import write_sample


@pytest.fixture(scope="module")
def root(test_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("burstsr")
    write_crop(root / "val/0001_0000", test_data / "burstsr_fragments")
    return root


@pytest.fixture(scope="module")
def base():
    return bundle_entrant(load_bundle(), "base", steps=0)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_tensors_are_read_in_every_pickle_protocol(tmp_path, protocol):
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    values = {
        "array": matrix,
        "by columns": np.asfortranarray(matrix).astype(">f8"),
        "scalar": np.float32(2.5),
        "tensor": torch.tensor(matrix).T[1:],
        "list": [(1,), (2.5,)],
    }
    (tmp_path / "meta.pkl").write_bytes(pickle.dumps(values, protocol))
    for name, value in read_pickle(tmp_path / "meta.pkl").items():
        assert np.array_equal(numbers(value), np.asarray(values[name])), name


@pytest.mark.parametrize(
    "ratio", [b"(V3/4\ntR", b"(I3\nI4\ntR", b")\x81(Vnum\nI3\nVden\nI4\ndb", b"(V3/4\nt\x81"]
)
def test_every_form_of_exifreads_ratio_is_read(tmp_path, ratio):
    (tmp_path / "meta.pkl").write_bytes(b"(Vtime\ncexifread.utils\nRatio\n" + ratio + b"d.")
    assert numbers(read_pickle(tmp_path / "meta.pkl")["time"]) == 0.75


def test_any_other_class_is_refused_by_name_and_nothing_runs(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    class Wrapped:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (pickle.dumps(Maker(), 2),)

    path = tmp_path / "meta.pkl"
    for value, name in ((Maker(), r"io\.open"), (Fraction(1, 2), r"fractions\.Fraction")):
        path.write_bytes(pickle.dumps({"value": value}))
        with pytest.raises(PocketburstError, match=rf"meta\.pkl: names _?{name}"):
            read_pickle(path)
    path.write_bytes(pickle.dumps({"value": Wrapped()}))
    with pytest.raises(PocketburstError, match="malformed"), interpreting(path):
        numbers(read_pickle(path)["value"])
    assert not (tmp_path / "made").exists()


def test_damaged_metadata_is_read_or_refused(root, tmp_path):
    crop = shutil.copytree(root / "val", tmp_path / "val") / "0001_0000"
    path, rng, refused = crop / "samsung_00/meta_info.pkl", np.random.default_rng(0), 0
    whole = np.fromfile(path, np.uint8)
    (crop / "canon/im_raw.png").write_bytes(b"")  # Reading then stops after the frame.
    for _ in range(200):
        damaged = whole.copy()
        damaged[rng.integers(600, size=2)] = rng.integers(256, size=2)
        damaged.tofile(path)
        with pytest.raises(PocketburstError, match="0001_0000") as error:
            open_dataset(tmp_path, 1).read("0001_0000")
        refused += "samsung_00" in str(error.value)
    assert refused > 100


def test_the_real_metadata_gives_levels_noise_and_exposure(root):
    burst, truth, display = open_dataset(root / "val").read("0001_0000")
    frame = burst.frames[13]
    assert (frame.white, frame.black.max(), frame.mosaic.shape) == (1023, 0, (160, 160))
    assert frame.noise.shot == pytest.approx([1.807e-4] * 3, rel=1e-3)
    codes = read_codes(root / "val/0001_0000/canon/im_raw.png", 3)
    assert np.allclose(truth, (codes - np.array([512, 511, 511])) / 16383 * GAIN, atol=1e-6)
    assert display.neutral == pytest.approx([1024 / 2097, 1, 1024 / 1462])


def test_official_synthetic_pickles_give_the_display_colours(tmp_path):
    write_sample(
        tmp_path, "0000", np.ones((1, 48, 48), np.uint16), np.ones((192, 192, 3), np.uint16)
    )
    matrix = torch.tensor([[0.6, 0.3, 0.1], [0.1, 0.7, 0.2], [0.0, 0.2, 0.8]]).inverse()
    meta = {"cam2rgb": matrix, "rgb_gain": 1.2, "red_gain": 2.0, "blue_gain": 1.6, "gamma": True}
    (tmp_path / "gt/0000/meta_info.pkl").write_bytes(pickle.dumps(meta))
    display = open_dataset(tmp_path).read("0000").display
    assert np.allclose(display.to_srgb, matrix) and np.allclose(display.neutral, [0.5, 1, 0.625])


def test_the_command_scores_a_root_without_torch_and_names_its_protocol(root, tmp_path):
    options = "--metrics", "none", "--json", tmp_path / "scores.json"
    result = run_without(["torch"], "eval", root, "--model=shipped", "--baseline=bicubic", *options)
    assert "OpenCV DIS" in result.stdout, result.stderr
    ours, bicubic = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert (ours["protocol"], ours["flow"], ours["frames"]) == ("BurstSR", "OpenCV DIS", 14)
    assert ours["psnr"] > bicubic["psnr"] + 2 and ours["display_psnr"] > bicubic["display_psnr"]
    run("eval", root / "val", "--protocol", "bsrd", *options)
    (row,) = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert row["frames"] == 8 and row["bursts"][0]["valid"] == pytest.approx((42 / 128) ** 2, 0.02)


def test_a_planted_shift_and_colour_change_hardly_move_the_score(test_data, tmp_path, base):
    fragments = test_data / "burstsr_fragments"
    write_crop(tmp_path / "0001_0000", fragments, to_phone=np.eye(3))
    write_crop(tmp_path / "0002_0000", fragments, shift=(4, -3), to_phone=TO_PHONE)
    plain, planted = evaluate(open_dataset(tmp_path), [base])[0]["bursts"]
    assert abs(plain["psnr"] - planted["psnr"]) < 0.7


def test_a_prediction_in_the_wrong_colours_is_not_forgiven(root):
    entrants = [
        Entrant(lambda *args, gain=gain: interpolate(*args) * gain, {"model": str(gain)})
        for gain in (1, 0.7)
    ]
    right, dark = evaluate(open_dataset(root, 1), entrants)
    assert dark["psnr"] < right["psnr"] - 5


def test_a_real_burst_scores_above_one_frame_wherever_the_truth_lies(test_data, base):
    folder, protocol = test_data / "real_burst", choose_protocol(True, "official", None)
    paths = sorted(folder.glob("*x1*"))
    burst = Burst([Frame(unpack(read_codes(path, 4)), "RGGB", 512, 16383) for path in paths])
    truth = read_codes(next(folder.glob("*x4_rgb.png")), 3) / np.float32(16383)
    planted = cv2.transform(np.roll(truth, (3, 4), (0, 1)), TO_PHONE)

    def psnr(prediction, truth):
        return protocol.fidelity(*protocol.pairs(prediction, truth, burst.frames[0]))["psnr"]

    merged = base.predict(burst, "", 0)
    assert psnr(merged, truth) > psnr(interpolate(burst, "", 0), truth)
    assert abs(psnr(merged, truth) - psnr(merged, planted)) < 0.7


def test_alignment_agrees_with_the_protocol_written_in_torch():
    rng = np.random.default_rng(0)
    truth = cv2.resize(rng.random((20, 24, 3), np.float32), (256, 192))
    prediction, small = truth[..., ::-1] * 0.8, cv2.resize(truth[..., ::-1] * 0.8, (32, 24))
    truth[60:130, 90:150] += 0.5
    flow = cv2.resize(rng.normal(0, 2, (3, 3, 2)).astype(np.float32), (256, 192))
    matched, valid = align(prediction, truth, small, Flow("given", lambda *_: flow))

    def warp(image, flow):
        height, width = flow.shape[2:]
        grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"))
        grid = (grid + 0.5 + flow).permute(0, 2, 3, 1) * 2 / torch.tensor([width, height]) - 1
        return F.grid_sample(image, grid, align_corners=False)

    def resize(image, factor):
        return F.interpolate(image, scale_factor=factor, mode="bilinear")

    def blurred(image):
        line = torch.exp(-(torch.arange(-3.0, 4) ** 2) / 4.5)
        kernel = (line.outer(line) / line.sum() ** 2).expand(3, 1, 7, 7)
        return F.conv2d(image, kernel, groups=3)[0, :, 2:-2, 2:-2].flatten(1).T

    p, t, s, f = (torch.tensor(x).permute(2, 0, 1)[None] for x in (prediction, truth, small, flow))
    ours, theirs = blurred(warp(s, resize(f, 1 / 8) / 8)), blurred(resize(t, 1 / 8))
    matrix = torch.linalg.lstsq(ours, theirs).solution
    good = ((ours @ matrix - theirs).norm(dim=1) * 255 < 20).view(1, 1, 14, 22).float()
    assert 0.1 < good.mean() < 0.9
    assert np.mean(valid != (resize(F.pad(good, [5] * 4), 8)[0, 0] > 0.9).numpy()) < 0.005
    assert np.abs(matched - (warp(p, f)[0].permute(1, 2, 0) @ matrix).numpy()).mean() < 1e-3


def write_flow(path, flow, shape=(1, 3, "H", "W")):
    """A model that always gives the same flow."""
    images = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "ab"]
    node = helper.make_node("Constant", [], ["flow"], value=numpy_helper.from_array(flow))
    result = helper.make_tensor_value_info("flow", TensorProto.FLOAT, flow.shape)
    graph = helper.make_graph([node], "flow", images, [result])
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def test_a_users_flow_model_is_used_scaled_and_named(test_data, tmp_path):
    write_crop(tmp_path / "set/0001_0000", test_data / "burstsr_fragments", 1, shift=(8, -6))
    psnr = {}
    for x, y in ((4, -3), (-4, 3)):  # In the pixels of a model that takes half the size.
        flow = np.full((1, 5, 5, 2), (x, y), np.float32).transpose(0, 3, 1, 2)
        given = onnx_flow(write_flow(tmp_path / "pwc.onnx", flow, (1, 3, 320, 320)))
        dataset = open_dataset(tmp_path / "set", flow=given)
        (row,) = evaluate(dataset, [Entrant(interpolate, {"model": "bicubic"})])
        psnr[x] = row["psnr"]
    (dis,) = evaluate(open_dataset(tmp_path / "set"), [Entrant(interpolate, {"model": "bicubic"})])
    assert row["flow"].startswith("pwc.onnx (SHA-256")
    assert psnr[4] == pytest.approx(dis["psnr"], abs=0.5) and psnr[-4] < psnr[4] - 3
    wrong = write_flow(tmp_path / "wrong.onnx", np.zeros((1, 5, 5, 2), np.float32))
    message = refusal("eval", tmp_path / "set", "--baseline=bicubic", "--flow", wrong)
    assert "wrong.onnx: should give finite (1, 2, H, W)" in message
