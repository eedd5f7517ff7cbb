"""The SyntheticBurst protocol, its metrics, and the shipped bundle's scores."""

import json
import shutil
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from cli import refusal, run, run_without
from pocketburst import Burst, Frame, enhance
from pocketburst.evaluate.entrants import Entrant, interpolate
from pocketburst.evaluate.metrics import score
from pocketburst.evaluate.packing import unpack
from pocketburst.evaluate.run import evaluate
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.evaluate.summary import Bootstrap
from pocketburst.graphs.shipped import SHIPPED
from pocketburst.simulate import camera, protocol


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("eval")
    for name in ("astronaut", "immunohistochemistry"):
        Image.fromarray(getattr(data, name)()).save(root / f"{name}.png")
    run("simulate", *sorted(root.glob("*.png")), "--camera", "synthetic", "-o", root / "set")
    return root / "set"


def results(folder, *args):
    run("eval", *args, "--metrics", "none", "--json", folder / "scores.json")
    return json.loads((folder / "scores.json").read_text())["results"]


def test_metrics_agree_with_scikit_image():
    truth = data.astronaut()[:200, :160].astype(np.uint16) * 64
    blurred = cv2.blur(truth, (3, 3))
    a, b = (image[40:-40, 40:-40] / 16384 for image in (truth, blurred))
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    assert score(blurred, truth) == pytest.approx(
        {
            "psnr": peak_signal_noise_ratio(a, b, data_range=1),
            "ssim": structural_similarity(a, b, data_range=1, channel_axis=2, **window),
        }
    )


def test_frame_zero_is_centred_on_every_fourth_truth_pixel_and_has_the_black_level():
    rng = np.random.default_rng(0)
    motion = camera.draw_motion(rng, 1, 1)[0]
    mosaics, truth = protocol.clean_sample(data.astronaut(), camera.draw_cameras(rng, 1), motion)
    kernel = np.array([0.25, 0.5, 0.25])
    wanted = protocol.to_mosaic(cv2.sepFilter2D(truth, -1, kernel, kernel)[::4, ::4], "RGGB")
    error = (mosaics[0] - wanted)[1:, 1:]
    assert np.abs(error).max() < 1.5 / 255
    assert error[wanted[1:, 1:] > 0.01].mean() == pytest.approx(camera.BLACK_LEVEL, abs=0.05 / 255)


def test_saved_predictions_have_the_reported_scores(dataset, tmp_path):
    (row,) = results(tmp_path, dataset, "--save", tmp_path / "saved")
    (again,) = results(tmp_path, dataset, "--predictions", tmp_path / "saved")
    assert (again["psnr"], again["display_ssim"]) == (row["psnr"], row["display_ssim"])
    scores = [
        score(
            cv2.imread(tmp_path / "saved" / f"{name}.png", cv2.IMREAD_UNCHANGED),
            cv2.imread(dataset / "gt" / name / "im_rgb.png", cv2.IMREAD_UNCHANGED),
        )["psnr"]
        for name in ("0000", "0001")
    ]
    assert row["psnr"] == pytest.approx(np.mean(scores))
    assert (row["frames"], row["lpips"], row["precision"]) == (14, None, "int8")
    assert row["psnr"] > 33.2


def test_each_model_gets_a_row_in_order(dataset, tmp_path):
    copy = shutil.copytree(SHIPPED / "onnx-int8", tmp_path / "copy")
    rows = results(
        tmp_path, dataset, "--frames", 3, "--model", copy, "--model", SHIPPED / "onnx-int8"
    )
    assert [row["model"] for row in rows] == [str(copy), str(SHIPPED / "onnx-int8")]
    assert rows[0]["psnr"] == rows[1]["psnr"]


def test_lists_of_steps_and_strengths_give_a_row_each(dataset, tmp_path):
    rows = results(tmp_path, dataset, "--limit", 1, "--steps", "0,1", "--strength", "0,1")
    assert [row["label"] for row in rows] == [
        "shipped, steps 0",
        "shipped, steps 1, strength 0",
        "shipped, steps 1, strength 1",
    ]
    base, none, full = (row["psnr"] for row in rows)
    assert abs(none - base) < abs(full - base)
    assert "--tau is for a teacher" in refusal("eval", dataset, "--tau", 3)


def test_plain_scoring_needs_no_torch_and_says_what_it_leaves_out(dataset, monkeypatch):
    monkeypatch.delenv("POCKETBURST_BACKBONES", raising=False)
    plain = run_without(["torch", "matplotlib"], "eval", dataset, "--baseline", "bicubic")
    assert plain.returncode == 0 and "--metrics lpips" in plain.stderr
    asked = run_without(["torch"], "eval", dataset, "--baseline", "bicubic", "--metrics", "all")
    assert asked.returncode == 0 and "kid is not scored: it needs torch" in asked.stderr
    assert asked.stdout == plain.stdout


def test_one_frame_scores_below_the_burst(dataset, tmp_path):
    names = ["bilinear", "single-frame"]
    rows = results(tmp_path, dataset, *(f"--baseline={name}" for name in names), "--model=shipped")
    assert [(row["model"], row["frames"]) for row in rows] == [
        ("bilinear", 1),
        ("single-frame", 1),
        ("shipped", 14),
    ]
    assert rows[0]["psnr"] < rows[1]["psnr"] < rows[2]["psnr"]
    gain = rows[2]["versus_first"]["psnr"]["difference"]
    assert gain == pytest.approx(rows[2]["psnr"] - rows[0]["psnr"])


@pytest.mark.parametrize("shift", [0, 0.375])
def test_the_bilinear_baseline_is_exact_on_a_ramp(shift):
    rows, columns = np.indices((16, 20))
    burst = Burst([Frame(500 + 40 * rows + 24 * columns, "RGGB", 100, 4100)])
    y, x = (np.indices((64, 80)) + 0.5) / 4 - 0.5 + shift
    error = (
        interpolate(burst, "", shift, cv2.INTER_LINEAR) - (400 + 40 * y + 24 * x)[..., None] / 4000
    )
    assert np.abs(error[8:-8, 8:-8]).max() < 1e-5


def test_the_written_camera_renders_the_truth_as_the_photo(tmp_path):
    colour = np.array([180, 90, 60])
    Image.new("RGB", (300, 300), tuple(colour)).save(photo := tmp_path / "small.png")
    options = photo, "--camera", "synthetic", "--frames", 1, "--bursts", 2, "-o", tmp_path / "set"
    assert "under 432 pixels" in refusal("simulate", *options)
    run("simulate", *options, "--enlarge", 1.5)
    made = open_dataset(tmp_path / "set")
    assert [made.files.scene(name) for name in made.names] == ["small.png"] * 2
    for _, truth, display in map(made.read, made.names):
        gains = display.render(truth)[0, 0] ** 2.2 / camera.UNDO_TONE[colour]
        assert gains == pytest.approx([gains[1]] * 3, rel=1e-3)


def test_bsrds_setting_scores_the_middle_176_pixels_from_eight_frames_of_32(dataset):
    truth = cv2.imread(dataset / "gt/0000/im_rgb.png", cv2.IMREAD_UNCHANGED) / 16384
    whole = open_dataset(dataset).read("0000").burst

    def predict(burst, name, shift):
        assert len(burst.frames) == 8
        assert np.array_equal(burst.frames[7].mosaic, whole.frames[7].mosaic[16:80, 16:80])
        return np.pad(truth[104:280, 104:280], [(40, 40), (40, 40), (0, 0)])

    setting = open_dataset(dataset, setting="bsrd", limit=1)
    (row,) = evaluate(setting, [Entrant(predict, {"model": "perfect"})])
    assert row["psnr"] == pytest.approx(60)  # Its scripts add 1e-6 to the error.
    assert "BSRD" in row["protocol"]


def test_the_challenges_layout_has_no_truth_but_gives_predictions(dataset, tmp_path):
    assert "has no truth" in refusal("eval", dataset / "bursts")
    run("eval", dataset / "bursts", "--baseline", "bicubic", "--save", tmp_path / "out")
    rows = results(tmp_path, dataset, "--baseline", "bicubic", "--predictions", tmp_path / "out")
    assert rows[0]["psnr"] == rows[1]["psnr"]


def test_bad_predictions_are_refused_by_name(dataset, tmp_path):
    cv2.imwrite(tmp_path / "0000.png", np.full((384, 384, 3), 65535, np.uint16))
    assert "first 0001.png" in refusal("eval", dataset, "--predictions", tmp_path)
    assert "white at 16384" in refusal("eval", dataset, "--predictions", tmp_path, "--limit", 1)


def test_intervals_cover_the_true_mean_although_crops_of_a_scene_are_alike():
    rng, bootstrap = np.random.default_rng(0), Bootstrap([f"{i // 5}" for i in range(150)])
    sets = rng.normal(size=(200, 30)).repeat(5, 1) + rng.normal(0, 0.1, (200, 150))
    low, high = np.transpose([bootstrap.mean(list(values)).interval() for values in sets])
    assert 0.89 < np.mean((low < 0) & (high > 0)) < 0.99
    assert Bootstrap(["a", "b"]).mean([1.0, None]).interval() is None


def test_memory_does_not_grow_with_the_set(dataset, tmp_path):
    def peak(count):
        root = Path(tmp_path, str(count))
        for part in ("bursts", "gt"):
            (root / part).mkdir(parents=True)
            for i in range(count):
                (root / part / f"{i:04}").symlink_to(dataset / part / "0000")
        tracemalloc.start()
        evaluate(open_dataset(root, 1), [Entrant(interpolate, {"model": "a"})], threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(16) - peak(2) < 500_000  # One picture has 1.8 MB.


def test_a_broken_set_is_refused_by_name(dataset, tmp_path):
    assert "not a SyntheticBurst root" in refusal("eval", tmp_path)
    assert "fewer than 15" in refusal("eval", dataset, "--frames", 15)
    copy = shutil.copytree(dataset, tmp_path / "set")
    (copy / "bursts/0001/im_raw_03.png").write_bytes(b"junk")
    assert "im_raw_03.png: is damaged" in refusal("eval", copy, "--save", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "one of the inputs" in refusal("eval", copy, "--json", copy / "truth.json")
    (copy / "truth.json").write_text('[{"burst": "0000"}]')
    assert "truth.json: has no 'neutral'" in refusal("eval", copy)


@pytest.mark.parametrize(("frames", "floor"), [(8, 37.3), (14, 37.8)])
def test_the_shipped_bundle_meets_its_targets(test_data, tmp_path, frames, floor):
    (row,) = results(tmp_path, test_data / "synthetic_val", "--frames", frames, "--steps", 0)
    assert row["psnr"] >= floor


def test_a_real_burst_is_nearer_the_zoom_lens_than_one_frame(test_data):
    def read(path):
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)

    folder = test_data / "real_burst"
    frames = [Frame(unpack(read(path)), "RGGB", 512, 16383) for path in sorted(folder.glob("*x1*"))]
    truth = read(next(folder.glob("*x4_rgb.png"))).astype(np.float32)[..., 1]

    def likeness(green):
        """Correlation with the truth under the best homography, since another lens took it."""
        view = np.eye(3, dtype=np.float32)
        return cv2.findTransformECC(
            truth, green.astype(np.float32), view, 3, (3, 80, 1e-7), None, 1
        )[0]

    single = cv2.cvtColor(frames[0].mosaic, cv2.COLOR_BayerRGGB2RGB_EA)[..., 1]
    single = cv2.resize(single, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    photo = enhance(Burst(frames), scale=4, reference=0, color="linear")
    assert 1 - likeness(photo.pixels[..., 1]) < 0.7 * (1 - likeness(single))
