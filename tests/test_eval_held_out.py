"""Scores on frames that the merge has not seen."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import scenes
from cli import refusal, run
from pocketburst.burst.frame import PATTERNS, Burst
from pocketburst.evaluate.entrants import Entrant, bundle_entrant
from pocketburst.evaluate.held_out.bursts import Trial, plan_trial
from pocketburst.evaluate.held_out.run import HeldOutEvaluation
from pocketburst.evaluate.held_out.samples import held_out_frames
from pocketburst.evaluate.held_out.scoring import SCALE, misfit
from pocketburst.files.dng import write_raw_dng
from pocketburst.graphs.bundle import load_bundle
from pocketburst.graphs.shipped import CHECKPOINTS
from scenes import burst_of, moved, scene, shake, shoot

WARP_VARIANCE = 1 / 24  # In squared sensor pixels, from the test scenes' bilinear warp.


def blurred(picture, sigma):
    return cv2.GaussianBlur(picture, (0, 0), SCALE * sigma) if sigma else picture


def noise_ratio(picture, frame, blur=WARP_VARIANCE**0.5):
    count, _, ratio, *_ = misfit(picture, frame, blur).sums.sum(1)
    return ratio / count


@pytest.mark.parametrize(("pattern", "gain"), list(zip(PATTERNS, (1, 1, 0.5, 1.3), strict=True)))
def test_the_truth_misses_by_the_noise_alone(pattern, gain):
    truth = 0.6 * blurred(scene(), 0.4)
    other = shoot(moved(truth, 3.3, -2.6, 0.4), 1, pattern, gain)
    (frame,) = held_out_frames([shoot(truth, 0, pattern), other], 1)
    assert frame.valid.mean() > 0.75
    assert noise_ratio(truth, frame) == pytest.approx(1, abs=0.12)
    assert noise_ratio(np.roll(truth, 1, 1), frame) > 1.5


def test_the_fit_finds_the_lens():
    truth = 0.6 * scene()
    (frame,) = held_out_frames(burst_of(blurred(truth, 0.5), 2).frames, 1)
    assert misfit(truth, frame).lens_variance == pytest.approx(0.25 + WARP_VARIANCE, abs=0.05)


def test_what_moved_clipped_or_left_the_frame_does_not_count():
    first = 0.6 * scene()
    first[300:360, 100:160] = 2
    second = first.copy()
    second[100:180, 400:480] = first[380:460, 20:100]
    (frame,) = held_out_frames([shoot(first), shoot(moved(second, 20, 0), 1)], 1)
    assert not frame.valid[75:90, 25:40].any()
    assert not frame.valid[25:45, 100:120].any()
    assert not frame.valid[:, -10:].any()
    assert frame.valid[10:65, 10:85].mean() > 0.95


@pytest.mark.parametrize("lens", [0, 0.45])
def test_it_orders_pictures_as_the_truth_does(lens):
    truth = 0.8 * scene()
    burst = burst_of(blurred(truth, lens), motion=shake(8))
    base = bundle_entrant(load_bundle(), "base", steps=0, scale=SCALE)
    entrants = [
        base,
        *(bundle_entrant(load_bundle(name), name, 0, scale=SCALE) for name in ("fast", "best")),
        Entrant(lambda b, *more: base.predict(Burst(b.frames[:2]), *more), {"model": "two"}),
        Entrant(lambda *given: blurred(base.predict(*given), 0.6), {"model": "blurred"}),
        Entrant(
            lambda *given: 4 * (one := base.predict(*given)) - 3 * blurred(one, 0.5),
            {"model": "oversharpened"},
        ),
    ]
    evaluation, true = HeldOutEvaluation(entrants, (lens**2 + WARP_VARIANCE) ** 0.5), []
    evaluation.add(
        Trial("burst", list(burst.frames), 1, 7),
        lambda _, __, picture, ___: true.append(scenes.psnr(picture, truth, np.s_[32:-32, 32:-32])),
    )
    rows = evaluation.results()
    pairs = [(a, b) for a, b in np.ndindex(6, 6) if true[a] > true[b] + 0.3]
    assert len(pairs) >= 10
    assert [(a, b) for a, b in pairs if rows[a]["psnr"] <= rows[b]["psnr"]] == []
    change = {key: abs(rows[5][key] - rows[0][key]) for key in ("psnr", "fitted_psnr")}
    assert change["fitted_psnr"] < change["psnr"] / 10


def test_a_held_out_frame_reaches_no_merge_even_as_a_copy():
    frames = burst_of(scene(96, 96), 4).frames
    trial = plan_trial("burst", Burst([*frames, *frames]), 3)
    for index in (1, 2, 3):
        merged = trial.without(index).frames
        assert len(merged) == 3
        assert not any(np.array_equal(trial.frames[index].mosaic, f.mosaic) for f in merged)


@pytest.fixture(scope="module")
def bursts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bursts")
    for name, x, orientation in (("cup", 200, 1), ("face", 640, 6)):
        for i, frame in enumerate(burst_of(0.8 * scene(192, 160, x), 5, pattern="GRBG").frames):
            write_raw_dng(folder / name / f"{i}.dng", replace(frame, orientation=orientation))
    return folder


def test_the_command_scores_names_checkpoints_and_baselines(bursts, tmp_path):
    models = "--model", "fast", "--model", CHECKPOINTS["fast"], "--baseline", "bicubic"
    outputs = "--json", tmp_path / "scores.json", "--report", tmp_path / "report.html"
    table = run("eval", bursts, *models, "--frames", 3, *outputs).stdout
    int8, floats, bicubic = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert (int8["precision"], floats["precision"], floats["frames"]) == ("int8", "float", 3)
    assert floats["psnr"] == pytest.approx(int8["psnr"], abs=0.1)
    assert bicubic["versus_first"]["psnr"]["interval"][1] < -1
    assert [len(burst["held_out"]) for burst in int8["bursts"]] == [2, 2]
    page = (tmp_path / "report.html").read_text()
    assert f"{int8['psnr']:.3f}" in table
    assert f"{int8['psnr']:.3f}" in page
    assert page.count(" data-result>") == 3 * page.count('class="card"') > 0


def test_files_of_one_burst_can_be_named_and_cropped(bursts):
    table = run("eval", *(bursts / "face").iterdir(), "--crop", "0,50,150,140", "--hold-out", 1)
    assert f"{bursts / 'face'}: predicted" in table.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--frames", 5], "has 4 frames to merge"),
        (["--metrics", "lpips"], "--metrics is for a data set"),
        (["--crop", "0,0,40,40"], "too small to score"),
        (["--crop", "0,0,400,400"], "is not inside"),
    ],
)
def test_refusals(bursts, arguments, message):
    assert message in refusal("eval", bursts / "cup", *arguments)


def test_one_frame_is_refused_and_no_frame_is_overwritten(bursts):
    frame = bursts / "cup" / "0.dng"
    assert "needs two different frames" in refusal("eval", frame)
    assert str(frame) in refusal("eval", bursts, "--json", frame)
