"""Quad Bayer, RGB and monochrome frames, and pictures, through the merge and the network."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from pocketburst import Burst, Frame, PocketburstError, Stack, enhance, read_burst, super_resolve
from pocketburst.burst.stack import Picture
from pocketburst.kernels.buffer import Buffer
from pocketburst.kernels.library import run
from pocketburst.simulate import phone, processing
from pocketburst_cli.main import main
from scenes import BLACK, WHITE, burst_of, collage, merged, moved, psnr, scene, shake, shoot

KINDS = {
    "quad": {"pattern": "GRBG", "is_quad": True},
    "rgb": {"pattern": "RGB"},
    "mono": {"pattern": "MONO"},
}
TRUTH = scene(96, 80)
INNER = np.s_[12:-12, 12:-12]
each_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def burst(kind):
    return burst_of(TRUTH, 6, **KINDS[kind])


def truth_of(kind, picture=TRUTH):
    return picture[..., [1, 1, 1]] if kind == "mono" else picture


def resized(picture, factor):
    how = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=how)


@cache
def jpegs(count=6):
    rng, view = np.random.default_rng(0), cv2.GaussianBlur(TRUTH, (0, 0), 0.8)
    frames = (phone.phone_frame(view, move, 400, rng) for move in shake(count))
    return [processing.processed(processing.developed(f), processing.Processing()) for f in frames]


def pocketburst(*arguments):
    assert not main(list(map(str, arguments)))


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_quad_bayer_at_full_resolution_beats_binning(pattern):
    frames = burst_of(TRUTH, 6, pattern=pattern, is_quad=True).frames
    means = (np.rint(resized(np.float32(frame.mosaic), 0.5)).astype(int) for frame in frames)
    binned = [replace(frames[0], mosaic=mosaic, is_quad=False, noise=None) for mosaic in means]
    full, coarse = merged(Burst(frames), steps=0), merged(Burst(binned), scale=4, steps=0)
    assert psnr(full, TRUTH, INNER) > psnr(coarse, TRUTH, INNER) + 0.3


def test_rgb_frames_beat_mosaics():
    mosaics = merged(burst_of(TRUTH, 6))
    assert psnr(merged(burst("rgb")), TRUTH, INNER) > psnr(mosaics, TRUTH, INNER)


def test_monochrome_frames_give_a_grey_photo_that_beats_one_frame():
    photo, truth = merged(burst("mono")), TRUTH[..., 1]
    assert (photo == photo[..., :1]).all()
    one = resized((np.float32(burst("mono").frames[0].mosaic) - BLACK) / (WHITE - BLACK), 2)
    assert psnr(photo[..., 0], truth, INNER) > psnr(one, truth, INNER) + 1


@each_kind
@pytest.mark.parametrize("scale", [1, 4])
def test_every_scale_shows_the_same_view(kind, scale):
    ours, usual = merged(burst(kind), scale=scale, steps=0), merged(burst(kind), steps=0)
    large, small = (ours, usual) if scale == 4 else (usual, ours)
    assert psnr(resized(large, 0.5), small) > 42


@pytest.mark.parametrize(("kind", "scale"), [("quad", 1), ("quad", 4), ("rgb", 2), ("mono", 2)])
def test_a_crop_of_an_odd_turned_frame_is_part_of_the_whole(kind, scale):
    frames = burst_of(scene(544 if kind == "quad" else 288, 40, x=0), 2, **KINDS[kind]).frames
    odd = Burst([replace(f, mosaic=f.mosaic[:-1, :-3], orientation=6) for f in frames])
    whole = merged(odd, scale=scale)
    assert whole.shape[:2] == tuple(scale * side for side in odd.frames[0].mosaic.shape[1::-1])
    top = len(whole) // scale - 100
    part = merged(odd, scale=scale, crop=(3, top, 31, 99))
    assert np.abs(part - whole[top * scale : -scale, 3 * scale : 34 * scale]).max() < 1.5 / 65535


@each_kind
def test_a_bracket_fills_the_highlights(kind):
    views = (moved(TRUTH, *move) for move in shake(3))
    frames = [
        shoot(view, n, gain=gain, exposure=gain, **KINDS[kind])
        for n, (view, gain) in enumerate(zip(views, (4, 4, 1), strict=True))
    ]
    photo = enhance(Burst(frames), reference=0, color="scene")
    light, truth = photo.pixels / 65535 * 2**photo.headroom / 4, truth_of(kind)
    is_clipped = (truth > 0.3) & (truth.max(-1, keepdims=True) < 0.8)
    assert is_clipped.sum() > 500
    errors = (light / truth - 1)[is_clipped]
    assert abs(np.median(errors)) < 0.08 and np.median(np.abs(errors)) < 0.12


@each_kind
def test_real_frames_are_counted_and_an_intruder_leaves_no_ghost(kind):
    view, place = TRUTH.copy(), np.s_[64:104, 80:120]
    view[place] = 0.45
    frames = Burst([*burst(kind).frames[:3], shoot(view, 9, **KINDS[kind])])
    photo = enhance(frames, reference=0, frames_used=True, also=["linear"])
    assert photo.frames_used.shape == photo.pixels.shape[:2]
    assert photo.frames_used.max() == 4 and np.median(photo.frames_used[place]) == 3
    assert [each.left_out for each in photo.contributions] == [None] * 4
    without = psnr(merged(Burst(frames.frames[:3])), truth_of(kind), place)
    assert psnr(photo.also["linear"].pixels / 65535, truth_of(kind), place) > without - 2


@pytest.mark.parametrize("kind", ["quad", "mono"])
def test_hot_pixels_are_filled_in_a_copy(kind):
    clean = burst_of(np.full_like(TRUTH, 0.05), 4, **KINDS[kind]).frames
    hot = [replace(frame, mosaic=frame.mosaic.copy()) for frame in clean]
    for frame in hot:
        frame.mosaic[[21, 40, 58], [30, 47, 66]] = 3000
    assert np.abs(merged(Burst(hot), steps=0) - 0.05).max() < 0.02
    assert hot[0].mosaic[21, 30] == 3000


@each_kind
def test_the_classical_methods_refuse_by_name(kind):
    with pytest.raises(PocketburstError, match=f"not {burst(kind).frames[0].kind} RAW frames"):
        super_resolve(burst(kind))


@pytest.mark.parametrize(
    ("shape", "fields", "cause"),
    [
        ((32, 32), {"pattern": "RGB"}, r"\(H, W, 3\)"),
        ((32, 32, 3), {"pattern": "MONO"}, r"\(H, W\)"),
        ((30, 32), {"pattern": "RGGB", "is_quad": True}, "at least 32x32"),
        ((32, 32), {"pattern": "MONO", "is_quad": True}, "a Bayer pattern"),
        ((32, 32), {"pattern": "RGGB", "is_encoded": True}, "RGB or MONO"),
    ],
)
def test_a_frame_must_fit_its_kind(shape, fields, cause):
    with pytest.raises(PocketburstError, match=cause):
        Frame(np.zeros(shape, np.uint16), black=0, white=255, **fields)


def test_kinds_do_not_mix():
    quad = burst("quad").frames[0]
    with pytest.raises(PocketburstError, match="Bayer against Quad Bayer"):
        Burst([quad, replace(quad, is_quad=False)])


@pytest.mark.parametrize(("count", "gain"), [(1, 0.0), (3, 0.2), (6, 0.2)])
def test_a_cameras_jpegs_beat_bicubic(count, gain):
    truth = collage()[120:280, 200:392] / 255
    ours = enhance(Stack(jpegs()[:count]), reference=0).pixels / 255
    assert psnr(ours, truth, INNER) > psnr(resized(jpegs()[0], 2) / 255, truth, INNER) + gain


def still_pictures(truth, noise, moves):
    """Sharp frames of 8-bit RGB, each moved by whole pixels."""
    views = (resized(np.float32(np.roll(truth, 2 * move, 1)), 0.5) for move in moves)
    rng = np.random.default_rng(0)
    return [np.uint8(np.rint(rng.normal(view, noise)).clip(0, 255)) for view in views]


@pytest.mark.parametrize("moves", [[0, 0], [0] * 8, [0, 1, -2, 3, 0]])
@pytest.mark.parametrize(("x", "y"), [(200, 120), (760, 60), (760, 440)])
def test_clean_pictures_at_one_position_are_no_worse_than_bicubic(x, y, moves):
    truth = collage()[y : y + 160, x : x + 192]
    pictures = still_pictures(truth, 0.5, moves)
    ours, cubic = enhance(Stack(pictures), reference=0).pixels, resized(pictures[0], 2)
    assert psnr(ours / 255, truth / 255, INNER) > psnr(cubic / 255, truth / 255, INNER)


def test_pictures_from_a_tripod_lose_their_noise_and_a_passer_by():
    pictures = still_pictures(np.full((160, 192, 3), 120), 4, [0] * 8)
    pictures[3][30:50, 40:60] = 220
    photo = enhance(Stack(pictures), reference=0).pixels
    assert photo.std() < 1.4 and abs(photo[60:100, 80:120].mean() - 120) < 1


def test_a_crop_of_still_pictures_is_part_of_the_whole():
    stack = Stack(still_pictures(collage()[:80, :1000], 1, [0, 0, 1, 0]))
    whole, part = (enhance(stack, crop=crop).pixels for crop in (None, (231, 3, 269, 31)))
    np.testing.assert_array_equal(part, whole[6:68, 462:])


@pytest.mark.parametrize("colours", [(), (3,)])
@pytest.mark.parametrize(("dtype", "top"), [(np.uint8, 255), (np.uint16, 4095), (np.uint16, 65535)])
def test_a_stack_keeps_its_depth_tones_and_profile(colours, dtype, top):
    steps = np.rint(np.array([0, 0.01, 0.05, 0.2, 0.5, 0.9, 1]) * top).astype(dtype)
    pixels = np.tile(steps.repeat(32)[:, None], (32, 1, *colours)).reshape(32, -1, *colours)
    photo = enhance(Stack([Picture(pixels, profile=b"icc")]), scale=1, steps=0)
    assert (photo.pixels.shape, photo.pixels.dtype, photo.profile) == (pixels.shape, dtype, b"icc")
    assert photo.pixels.max() <= top
    assert (
        np.abs(photo.pixels[16, 16::32] - np.float32(pixels[16, 16::32])).max() <= top / 1000 + 0.5
    )


def test_a_stack_takes_no_look():
    with pytest.raises(PocketburstError, match="RAW frames only"):
        enhance(Stack(jpegs()), look="neutral")


def test_deep_grey_stacks_go_to_a_classical_method_unless_the_network_is_asked_for(tmp_path):
    stack = Stack([picture[:32, :32, 1] * np.uint16(16) for picture in jpegs()[:2]])
    for number, picture in enumerate(stack.frames):
        cv2.imwrite(tmp_path / f"{number}.png", picture.pixels)
    files, out = sorted(tmp_path.iterdir()), tmp_path / "out.png"
    for options, photo in (([], super_resolve(stack)), (["--steps", 0], enhance(stack, steps=0))):
        pocketburst("enhance", *files, "-o", out, *options)
        assert np.array_equal(cv2.imread(out, cv2.IMREAD_UNCHANGED), photo.pixels)


def test_the_real_burst_beats_bicubic(test_data):
    script = Path(__file__).parents[1] / "benchmarks" / "pictures.py"
    command = [sys.executable, script, "--real", test_data / "real_burst_rgb"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    bicubic, network = (float(line.split()[-2]) for line in done.stdout.splitlines())
    assert network > bicubic + 0.75


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_yuv_is_read_as_opencv_writes_it(is_interleaved):
    rgb = cv2.GaussianBlur(collage()[100:164, 200:290], (0, 0), 2)
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    luma = planes[:64]
    full = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., :0:-1]
    chroma = np.uint8(np.rint(resized((np.float32(full) - 128) * 224 / 255 + 128, 0.5)))
    blue, red = (chroma[..., n] if is_interleaved else chroma[..., n].copy() for n in range(2))
    found = run("yuv_to_rgb", *map(Buffer, (luma, blue, red)), 0, 1, Buffer(np.empty_like(rgb)))
    assert np.abs(found.array - np.float32(rgb)).mean() < 0.8


def test_simulated_bursts_go_through_the_commands(tmp_path):
    Image.fromarray(truth := collage()[120:280, 200:392]).save(photo := tmp_path / "photo.png")
    for camera, options in (("quad", ["--look", "neutral"]), ("jpeg", ["--steps", 0])):
        folder, out = tmp_path / camera, tmp_path / f"{camera}.png"
        pocketburst("simulate", photo, "--camera", camera, "--frames", 4, "-o", folder)
        pocketburst("enhance", folder, "--reference", 0, "-o", out, *options)
        assert psnr(np.asarray(Image.open(out)) / 255, truth / 255, INNER) > 25
    assert read_burst(tmp_path / "quad").frames[0].is_quad
    pocketburst("enhance", tmp_path / "quad", "-o", tmp_path / "a.dng")
    assert read_burst([tmp_path / "a.dng"]).frames[0].mosaic.shape == truth.shape
    pocketburst("enhance", tmp_path / "jpeg", "--crop", "0,0,16,16", "--scale", 3, "-o", out)
    assert Image.open(out).size == (48, 48)
