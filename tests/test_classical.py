"""The classical methods, on frames with a known truth."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import scenes
from cli import refusal, run, run_without
from pocketburst import Burst, PocketburstError, Stack, enhance, load_bundle, super_resolve
from pocketburst.burst.frame import PATTERNS, Rect
from pocketburst.classical import tiles
from pocketburst.classical.calibrate import measure_levels
from pocketburst.classical.dictionary import load_dictionary
from pocketburst.classical.methods import METHODS
from pocketburst.classical.source import PlainSource
from pocketburst.files.dng import write_raw_dng
from pocketburst.simulate import phone, processing

X, Y = 700, 90  # The astronaut's face in the collage.


def shots(size=(48, 48), scale=3, frames=5, shift=2, degrees=0, noise=1.4, blur=1 / 3, rgb=False):
    """8-bit frames, their truth, and (F, 3) motion in input pixels and degrees."""
    scene = scenes.collage() if rgb else cv2.cvtColor(scenes.collage(), cv2.COLOR_RGB2GRAY)
    soft = cv2.GaussianBlur(scene.astype(np.float32), (0, 0), blur * scale)
    motion, rng = scenes.shake(frames, shift, degrees), np.random.default_rng(1)
    rows, columns = np.indices(size[::-1])
    views = []
    for x, y, turn in motion:
        at = (columns + 1j * rows) * np.exp(1j * np.radians(turn)) - complex(x, y)
        at = (at * scale + complex(X, Y) + (scale - 1) * (0.5 + 0.5j)).astype(np.complex64)
        view = cv2.remap(soft, at.real.copy(), at.imag.copy(), cv2.INTER_LANCZOS4)
        views.append(rng.normal(view, noise).round().clip(0, 255).astype(np.uint8))
    return views, scene[Y : Y + size[1] * scale, X : X + size[0] * scale], motion


def gain(pixels, frames, truth):
    """Decibels over a bicubic enlargement of the first frame."""
    bicubic = cv2.resize(frames[0], truth.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    ours, theirs = (scenes.psnr(p / 255, truth / 255, np.s_[3:-3, 3:-3]) for p in (pixels, bicubic))
    return ours - theirs


def merged(frames, **options):
    return super_resolve(Stack(frames), **({"scale": 3, "reference": 0} | options)).pixels


def saved(folder, frames, suffix="png"):
    folder.mkdir()
    for i, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{i}.{suffix}")
    return folder


def test_the_methods_rank_as_documented():
    frames, truth, _ = shots()
    gains = {method: gain(merged(frames, method=method), frames, truth) for method in METHODS}
    assert gains["sf-sc"] > 0.3
    assert gains["least-squares"] > 3
    for method in ("btv", "labtv", "mf-sc", "double-sparsity"):
        assert gains[method] > gains["least-squares"] + 0.3, gains


def test_shifts_and_noise_are_recovered():
    frames, _, truth = shots((64, 64), shift=6, noise=3)
    source, area = PlainSource(Stack(frames), 0, None, map), Rect(0, 0, 8, 8)
    levels = measure_levels(source, 1 / 3)
    assert levels.noise[0] * source.peak == pytest.approx(3, rel=0.1)
    for method in ("mf-sc", "double-sparsity"):
        motion = tiles.Restorer(source, levels, method, 3, 1 / 3, load_dictionary()).restore(area)[
            1
        ]
        assert np.sqrt(np.mean((motion - truth[:, :2]) ** 2)) < 0.025


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"scale": 2}, 4),
        ({"scale": 4}, 3),
        ({"size": (37, 53)}, 3),
        ({"size": (16, 17)}, 1),
        ({"size": (112, 112), "scale": 2, "shift": 25}, 4),
        ({"degrees": 2}, 3),
        ({"noise": 0}, 4),
        ({"noise": 15}, 3),
        ({"frames": 1}, 0.3),
        ({"frames": 32, "size": (24, 24)}, 4),
        ({"rgb": True}, 3),
    ],
    ids=str,
)
def test_the_default_beats_bicubic(options, least):
    frames, truth, _ = shots(**options)
    assert gain(merged(frames, scale=options.get("scale", 3)), frames, truth) > least


def test_jpeg_frames_gain_too():
    frames, truth, _ = shots(rgb=True)
    options = [cv2.IMWRITE_JPEG_QUALITY, 80]
    frames = [cv2.imdecode(cv2.imencode(".jpg", frame, options)[1], -1) for frame in frames]
    assert gain(merged(frames), frames, truth) > 1


def test_a_cameras_processing_draws_no_beads():
    """Hard coloured edges, demosaiced and sharpened, seen from nearly one place."""
    truth = np.full((384, 384, 3), 20, np.uint8)
    for centre, colour in (((110, 120), (240, 90, 30)), ((260, 250), (200, 200, 10))):
        cv2.fillPoly(truth, [np.int32(cv2.boxPoints((centre, (130, 150), 8)))], colour)
    truth, rng = cv2.resize(truth, (96, 96), interpolation=cv2.INTER_AREA), np.random.default_rng(0)
    scene, settings = phone.phone_scene(truth), processing.Processing(2, 0.7, 0.6, 1, 98)
    frames = [
        processing.processed(
            processing.developed(phone.phone_frame(scene, move, 50, rng)), settings
        )
        for move in phone.hand_shake(rng, 8) / 6
    ]
    for method in ("btv", "double-sparsity"):
        assert gain(merged(frames, scale=2, method=method), frames, truth) > 0.1


def test_rotation_and_shot_noise_are_no_fault_of_the_camera():
    rng = np.random.default_rng(0)
    counted = [rng.poisson(5 + 800 * (frame / 255) ** 4).astype("u2") for frame in shots()[0]]
    for frames in (shots(degrees=2)[0], counted):
        assert measure_levels(PlainSource(Stack(frames), 0, None, map), 1 / 3).edge_error < 0.03


def test_stating_a_wide_blur_undoes_it():
    frames, truth, _ = shots(blur=0.8)
    assert gain(merged(frames, blur=2.4), frames, truth) > gain(merged(frames), frames, truth) + 2


def test_strays_passers_by_and_flicker_do_no_harm():
    frames, truth, _ = shots(frames=6)
    clean = gain(merged(frames[:5]), frames, truth)
    frames[5] = frames[5][::-1, ::-1]
    frames[1][10:22, 20:30] = 255 - frames[1][10:22, 20:30]
    frames[2] = (frames[2] * 0.9 + 6).round().astype(np.uint8)
    assert gain(merged(frames), frames, truth) > clean - 0.4


def test_a_hot_pixel_or_a_lone_stray_does_not_soften_the_picture():
    frames, truth, _ = shots()
    deep = [frame.astype(np.uint16) * 4 for frame in frames]
    deep[1][5, 5] = 65535
    assert gain(merged(deep) / 4, frames, truth) > 5
    assert gain(merged([frames[0], np.rot90(frames[1])]), frames, truth) > 0


@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_blank_stays_blank(level):
    for method in METHODS:
        assert (merged([np.full((16, 16, 3), level, np.uint8)] * 3, method=method) == level).all()


def test_scale_1_denoises_in_place():
    frames, truth, _ = shots(scale=2, noise=8)
    truth = cv2.resize(truth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert gain(merged(frames, scale=1), frames, truth) > 4


def test_tiles_crops_and_threads_change_nothing(monkeypatch):
    frames, truth, _ = shots((64, 56))
    whole = merged(frames, method="mf-sc")
    monkeypatch.setattr(tiles, "TILE_BLOCKS", 4)
    tiled = merged(frames, method="mf-sc", threads=1)
    assert gain(tiled, frames, truth) == pytest.approx(gain(whole, frames, truth), abs=0.15)
    assert np.abs(tiled.astype(int) - whole).mean() < 0.5
    np.testing.assert_array_equal(merged(frames, method="mf-sc", threads=3), tiled)
    crop = merged(frames, method="mf-sc", crop=(35, 5, 21, 40))
    np.testing.assert_array_equal(crop, tiled[15:135, 105:168])


@pytest.mark.parametrize("pattern", PATTERNS)
def test_raw_bursts_beat_demosaicing(pattern):
    scene = scenes.scene(49, 43, X, Y)
    burst = scenes.burst_of(scene, pattern=pattern)
    photo = super_resolve(burst, method="mf-sc", reference=0, color="linear")
    single = scenes.demosaiced(scenes.shoot(scene))
    assert scenes.psnr(photo.pixels / 65535, scene) > scenes.psnr(single, scene) + 3


def test_a_smooth_raw_scene_keeps_its_colours():
    ramp = np.linspace(0, 1, 128, dtype=np.float32)[:, None]
    scene = np.tile([0.05, 0.2, 0.3] + ramp * [0.1, 0, -0.1], (64, 1, 1)).astype(np.float32)
    pixels = super_resolve(scenes.burst_of(scene, 1), color="linear").pixels / 65535
    errors = (pixels - scene)[:, 16:-16].reshape(64, 3, 32, 3).mean((0, 2))
    assert np.abs(errors).max() < 0.002


def test_raw_colours_and_turns_match_the_network():
    shading = np.array([[[1.0] * 3, [1.5, 1.4, 1.3]]])
    burst = scenes.burst_of(scenes.scene(64, 48, X, Y), 4, orientation=6, shading=shading)
    options = {"reference": 0, "exposure": -0.5, "scale": 4, "crop": (3, 6, 40, 50)}
    ours, theirs = super_resolve(burst, method="btv", **options), enhance(burst, **options)
    difference = ours.pixels.astype(np.float32) - theirs.pixels
    assert np.abs(cv2.blur(difference, (16, 16))).mean() < 1.5


def test_the_command_keeps_depth_and_skips_its_own_result(tmp_path):
    frames, truth, _ = shots(rgb=True)
    folder = saved(tmp_path / "in", frames)
    arguments = ("enhance", folder, "-o", folder / "00.png", "--scale", 3, "--reference", 0)
    assert run_without(["torch", "scipy"], *arguments).returncode == 0
    first = (folder / "00.png").read_bytes()
    assert "5 frames to 144x144" in run(*arguments).stderr
    assert (folder / "00.png").read_bytes() == first
    # The command holds BLAS to one thread, which sums in another order than this process does.
    difference = np.abs(np.asarray(Image.open(folder / "00.png"), int) - merged(frames))
    assert difference.max() <= 1 and difference.mean() < 1e-3

    frames, truth, _ = shots()
    tifffile.imwrite(tmp_path / "pages.tif", np.stack(frames).astype(np.uint16) * 16)
    run("enhance", tmp_path / "pages.tif", "-o", tmp_path / "out.tif", *arguments[4:])
    pixels = tifffile.imread(tmp_path / "out.tif")
    assert pixels.dtype == np.uint16
    assert gain(pixels / 16, frames, truth) > 3.5
    assert "cannot hold 16 bits" in refusal(
        "enhance", tmp_path / "pages.tif", "-o", folder / "a.jpg"
    )


def test_the_command_takes_raw_with_a_method(tmp_path):
    for i, frame in enumerate(scenes.burst_of(scenes.scene(40, 32), 3).frames):
        write_raw_dng(tmp_path / f"{i}.dng", frame)
    arguments = ("enhance", tmp_path, "-o", tmp_path / "out.jpg", "--scale", 3)
    assert "add --method" in refusal(*arguments)
    assert "add --method" in refusal(*arguments[:4], "--blur", 1)
    assert "does not apply" in refusal(*arguments, "--method", "btv", "--noise", 2)
    run(*arguments, "--method", "labtv")
    assert Image.open(tmp_path / "out.jpg").size == (120, 96)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--linear"], "is for RAW frames"),
        (["--exposure", 0], "is for RAW frames"),
        (["--method", "btv", "--model", "bundle"], "is for the network"),
        (["--scale", 3, "--steps", 0], "is for the network"),
        (["--method", "btv", "--dictionary", "a.npz"], "uses no dictionary"),
        (["--blur", "nan"], "blur must be from 0.4 to 2"),
        (["--noise", 0], "noise must be"),
        (["--crop", "0,0,99,9"], "not inside"),
        (["-o", "in/1.png"], "one of the inputs"),
        (["-o", "out.dng"], "not RAW"),
    ],
)
def test_refusals_write_nothing(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "in", shots((16, 16), frames=2)[0])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert cause in refusal("enhance", "in", "-o", "out.png", *options)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_arrays_are_checked():
    with pytest.raises(PocketburstError, match=r"frame 0: .*got float64"):
        Stack([np.zeros((16, 16))])
    with pytest.raises(PocketburstError, match="method must be one of"):
        super_resolve(Burst([scenes.shoot(scenes.scene(16, 16))]), method="magic")


def test_eval_lists_methods_and_models_in_order(tmp_path):
    Image.fromarray(scenes.collage()[:432, 600:1032]).save(tmp_path / "photo.png")
    run("simulate", tmp_path / "photo.png", "--camera", "synthetic", "-o", tmp_path / "set")
    entrants = ("--method", "sf-sc", "--model", load_bundle().folder, "--method", "mf-sc")
    run("eval", tmp_path / "set", *entrants, "--frames", 6, "--json", tmp_path / "scores.json")
    single, network, multi = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert (single["model"], single["frames"], multi["model"]) == ("sf-sc", 1, "mf-sc")
    assert multi["psnr"] > max(single["psnr"] + 1, network["psnr"] - 3)


def test_a_trained_dictionary_can_be_used(tmp_path):
    pytest.importorskip("torch")
    photos = saved(tmp_path / "photos", np.split(scenes.collage()[400:], 4))
    path = tmp_path / "atoms.npz"
    report = run("train", "dictionary", photos, "-o", path, "--atoms", 96, "--batches", 20).stderr
    before, _, after = report.split()[-3:]
    assert float(after) < float(before)
    assert load_dictionary(path).shape == (96, 18, 18)
    frames, truth, _ = shots()
    pixels = merged(frames, dictionary=path)
    assert gain(pixels, frames, truth) > 3.5
    assert (pixels != merged(frames)).any()
