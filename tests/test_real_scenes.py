"""Situations of ordinary shooting, each with a known right answer."""

from dataclasses import replace
from itertools import permutations, product

import cv2
import numpy as np
import pytest

import cli
from pocketburst import Burst, enhance, super_resolve
from pocketburst.files.dng import write_raw_dng
from pocketburst.pipeline.prepare import prepare
from pocketburst.simulate import phone
from scenes import BLACK, WHITE, burst_of, merged, moved, psnr, scene, shake, shoot

SCENE = scene()
SMALL = scene(160, 120, x=300, y=160)


def scene_light(burst, **options):
    photo = enhance(burst, color="scene", **options)
    return photo.pixels / 65535 * 2**photo.headroom


def bracket(view, stops, **fields):
    shots = zip(stops, shake(len(stops))[np.argsort(np.argsort(np.abs(stops)))], strict=True)
    return [
        shoot(moved(view, *move), i, gain=2.0**ev, **{"shot": 2e-4, "exposure": 2.0**ev} | fields)
        for i, (ev, move) in enumerate(shots)
    ]


@pytest.mark.parametrize("stops", [*permutations((0, -2, 2)), (4, 0, -4), (-2, -1, 0, 1, 2)])
@pytest.mark.parametrize("tags", [{}, {"exposure": None}])
def test_a_bracket_has_the_metered_brightness_and_all_the_highlights(stops, tags):
    view = SMALL * 3.5
    light = scene_light(Burst(bracket(view, stops, **tags)), model="fast")
    for share in (0.2, 0.5, 0.99):
        wanted = np.quantile(view[..., 1], share)
        assert np.quantile(light[..., 1], share) == pytest.approx(wanted, rel=0.08)


def test_the_frame_without_a_bias_is_the_metered_one():
    stops = (-4, 0, -2)
    frames = [
        replace(frame, exif={"ExposureBiasValue": float(ev)})
        for frame, ev in zip(bracket(SMALL * 3, stops), stops, strict=True)
    ]
    assert enhance(Burst(frames), model="fast").reference is frames[1]


def test_a_long_frame_cleans_the_shadows():
    view, noisy = SMALL * 0.03, {"shot": 1e-3, "read": 1e-5}
    plain, with_long = (
        psnr(merged(Burst(bracket(view, stops, **noisy))), view) for stops in ((0,), (0, 3))
    )
    assert with_long > plain + 1.5


@pytest.mark.parametrize(("level", "most"), [(1.5, 15), (3, 17), (8, 37), (30, 36)])
def test_a_bright_edge_in_a_bracket_has_no_magenta_fringe(level, most):
    """From 4 up, even the short frame clips, and the edge is a step within one pixel."""
    light = np.full((240, 320), 0.05, np.float32)
    cv2.circle(light, (160, 120), 70, level, -1)
    view = (cv2.GaussianBlur(light, None, 2)[..., None] * phone.NEUTRAL).astype(np.float32)
    pixels = enhance(Burst(bracket(view, (0, -2, 2)))).pixels.astype(np.float32)
    red, green, blue = cv2.GaussianBlur(pixels, None, 2).transpose(2, 0, 1)
    assert ((red + blue) / 2 - green).max() < most


def test_a_darker_frame_of_another_scene_is_kept_out_of_the_highlights():
    frames = [*burst_of(SMALL * 3, 3, exposure=1).frames]
    stray = shoot(scene(160, 120, x=700, y=500), 5, gain=0.25, exposure=0.25)
    assert enhance(Burst([*frames, stray]), color="scene", reference=0).headroom == 0


def test_corners_that_shading_brightens_are_not_clipped():
    shading = np.full((3, 3, 3), 2.4)
    shading[1, 1] = 1
    view = np.ones((240, 320, 3), np.float32) * 0.7 * phone.NEUTRAL.astype(np.float32)
    light = scene_light(burst_of(view, 4, shading=shading))[..., 1]
    assert light[2:8, 2:8].mean() == pytest.approx(0.7 * 2.4, rel=0.02)


@pytest.mark.parametrize("tint", [(2.2, 0.8, 0.5), (0.5, 0.85, 2.4), (0.6, 1.4, 0.6)])
def test_a_subject_that_differs_only_in_colour_does_not_dissolve(tint):
    views = [SCENE * 0.4 + 0.02 for _ in range(8)]
    for i, view in enumerate(views):
        view[180:290, 200 + 36 * i :][:, :36] *= tint
    frames = [shoot(moved(v, *m), i, shot=2e-3) for i, (v, m) in enumerate(zip(views, shake(8)))]  # noqa: B905
    for part in (np.s_[184:286, 204:232], np.s_[184:286, 240:480]):  # The subject, and its trail.
        together, alone = (
            psnr(merged(Burst(some)), views[0], part) for some in (frames, frames[:1])
        )
        assert together > alone - 2


@pytest.mark.parametrize("cycles", [(0.45, 0), (0.1, 0.42), (0.35, 0.35), (0.42, 0.42)])
def test_fine_stripes_keep_their_frames(cycles):
    """They alias differently in each frame, which is not motion. Cycles are per sensor pixel."""
    y, x = np.indices(SMALL.shape[:2]) / 2
    stripes = 1 + 0.5 * np.cos(2 * np.pi * (cycles[0] * x + cycles[1] * y))
    view = cv2.GaussianBlur(SMALL, None, 2) * 0.5 + 0.05
    view[80:160, 112:208] = (0.3 * stripes[..., None] * phone.NEUTRAL)[80:160, 112:208]
    used = enhance(burst_of(view), reference=0, frames_used=True).frames_used
    assert used[96:144, 128:192].mean() > 6.5


@pytest.mark.parametrize("colour", [(1, 1, 1), (1, 0.7, 0.35), (0.5, 0.7, 1)])
@pytest.mark.parametrize("frames", [1, 6])
def test_sharp_stars_are_not_taken_for_hot_pixels(colour, frames):
    rng, sky = np.random.default_rng(frames), np.zeros((480, 640), np.float32)
    rows, columns = np.mgrid[30:460:30, 30:620:30].reshape(2, -1) + rng.integers(-6, 7, (2, 300))
    sky[rows, columns] = rng.uniform(1, 7, 300)
    view = np.float32(cv2.GaussianBlur(sky, None, 1.05)[..., None] * colour * phone.NEUTRAL + 0.01)
    found = merged(burst_of(view, motion=np.zeros((frames, 3))), steps=0)
    ours, true = (
        cv2.boxFilter(p[..., 1] - 0.01, -1, (11, 11))[rows, columns] for p in (found, view)
    )
    assert (ours < true / 2).mean() < 0.05


@pytest.mark.parametrize("primary", range(3))
@pytest.mark.parametrize(("frames", "pixels"), [(1, 0), (6, 0), (6, 4)])
def test_coloured_points_are_kept_and_hot_pixels_beside_them_are_filled(primary, frames, pixels):
    """Each point is centred on a pixel of its own colour, where it spills least."""
    sky, (y, x) = np.zeros((480, 640), np.float32), [(0, 0), (0, 1), (1, 1)][primary]
    points, hot = np.s_[20 + y : 220 : 20, 20 + x : 300 : 20], np.s_[30:220:20, 31:300:21]
    sky.reshape(240, 2, 320, 2).swapaxes(1, 2)[points] = 3
    colour = phone.SRGB_TO_CAMERA[:, primary] * phone.NEUTRAL
    view = np.float32(cv2.GaussianBlur(sky, None, 0.9)[..., None] * colour / 2 + 0.005)
    burst = burst_of(view, motion=shake(frames, pixels, 0), shot=2e-4)
    for frame in burst.frames:
        frame.mosaic[hot] = frame.mosaic[points].mean()
    filled, before = prepare(burst.frames).frames[0].mosaic, burst.frames[0].mosaic
    assert (filled[points] == before[points]).mean() > 0.97
    assert filled[hot].max() < BLACK + 50


def test_a_hot_pixel_with_warm_neighbours_is_not_taken_for_a_point_of_light():
    burst = burst_of(0 * SMALL + 0.01, motion=np.zeros((6, 3)), shot=2e-4)
    for frame, (y, x) in product(burst.frames, np.ndindex(2, 2)):
        frame.mosaic[10 + y :: 21, 10 + x :: 21] += 150 if x or y else 3000
    assert prepare(burst.frames).frames[0].mosaic.max() < BLACK + 300


@pytest.mark.parametrize("pixels", [0, 4])
def test_dead_pixels_and_pairs_of_hot_ones_are_filled(pixels):
    clean = burst_of(SCENE * 0.5 + 0.05, motion=shake(8, pixels, 0), shot=2e-4).frames
    damaged = [replace(frame, mosaic=frame.mosaic.copy()) for frame in clean]
    for frame in damaged:
        frame.mosaic[7::23, 5::29] = BLACK
        frame.mosaic[18::46, 20::58] = frame.mosaic[18::46, 22::58] = WHITE
        frame.mosaic[41::46, 20::58] = frame.mosaic[41::46, 21::58] = WHITE
    wrong = np.abs(merged(Burst(damaged)) ** 0.5 - merged(Burst(clean)) ** 0.5).max(2) > 0.12
    assert cv2.connectedComponents(cv2.dilate(np.uint8(wrong), np.ones((7, 7))))[0] - 1 <= 9


@pytest.mark.parametrize(
    ("frames", "pixels", "sensor"),
    [(8, 4, {}), (8, 0, {}), (1, 0, {}), (8, 4, {"is_quad": True}), (8, 4, {"pattern": "MONO"})],
)
def test_clusters_of_hot_pixels_are_filled(frames, pixels, sensor):
    clean = burst_of(SCENE * 0.1 + 0.02, motion=shake(frames, pixels, 0), shot=2e-4, **sensor)
    damaged = [replace(frame, mosaic=frame.mosaic.copy()) for frame in clean.frames]
    for frame, (y, x) in product(
        damaged, np.ndindex(2, 2)
    ):  # 90 of them, at every phase of the filter.
        frame.mosaic[y::27, x::33] += 3000 - 500 * x
    wrong = np.abs(merged(Burst(damaged), steps=0) - merged(clean, steps=0)).max(2) > 0.1
    assert cv2.connectedComponents(cv2.dilate(np.uint8(wrong), np.ones((7, 7))))[0] - 1 <= 4


@pytest.mark.parametrize(
    ("colour", "sensor"),
    [(1, {}), ((1, 0.7, 0.35), {}), ((0.5, 0.7, 1), {}), (1, {"is_quad": True})],
)
def test_stars_where_four_pixels_meet_are_not_taken_for_clusters(colour, sensor):
    sky = np.zeros((480, 640), np.float32)
    for y, x in np.ndindex(2, 2):
        sky[39 + y : 450 : 44, 39 + x :: 44] = np.geomspace(0.3, 8, 14)
    view = np.float32(cv2.GaussianBlur(sky, None, 0.9)[..., None] * colour * phone.NEUTRAL + 0.01)
    frames = burst_of(view, motion=np.zeros((6, 3)), **sensor).frames
    changed = np.float32(prepare(frames).frames[0].mosaic != frames[0].mosaic)
    assert cv2.boxFilter(changed, -1, (2, 2), normalize=False).max() <= 1


@pytest.mark.parametrize(("frames", "claim"), [(8, 10), (8, 0.1), (2, 8), (2, 0.1), (1, 20)])
def test_a_wrong_noise_profile_costs_little(frames, claim):
    right = burst_of(SMALL, frames, shot=3e-3, read=1e-5)
    wrong = Burst([replace(f, noise=(3e-3 * claim, 1e-5 * claim)) for f in right.frames])
    assert psnr(merged(wrong), SMALL) > psnr(merged(right), SMALL) - 0.3


def flickering(period, depth, frames=8, seed=0, lit=1):
    rows = np.arange(480)[:, None, None] * (np.pi / period)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, frames)
    lamps = [1 + lit * depth * np.sin(rows + phase) * [0.3, 0.6, 1] for phase in phases]
    views = (np.float32(moved(SCENE * 0.6, *m) * lamp) for m, lamp in zip(shake(frames), lamps))  # noqa: B905
    return Burst([shoot(view, i, shot=2e-4) for i, view in enumerate(views)])


def banding(light, truth=SCENE * 0.6, columns=np.s_[:]):
    """For each colour, the deviation of the rows' brightness from the truth's."""
    ours, true = (cv2.blur(np.float32(p[:, columns].mean(1)), (1, 12)) for p in (light, truth))
    return (ours / true)[16:-16].std(0)


@pytest.mark.parametrize(("period", "depth", "frames"), [(40, 0.3, 8), (90, 0.1, 6), (230, 0.3, 8)])
def test_bands_of_flicker_go_in_each_colour_and_cost_no_frames(period, depth, frames):
    photo = enhance(flickering(period, depth, frames), reference=0, color="linear")
    before = depth * np.array([0.3, 0.6, 1]) / 2**0.5
    assert (banding(photo.pixels / 65535) < 0.25 * before + 0.002).all()
    assert sum(frame.share for frame in photo.contributions) > 0.75 * frames


def flickering_bracket(stops, periods, view=SCENE * 0.3, lit=1):
    """The reference is exposed for so many of the lamp's `periods`."""
    rows, frames = np.arange(480)[:, None, None] / 20, []
    for i, (ev, move) in enumerate(zip(stops, shake(len(stops)), strict=True)):
        depth = 0.4 * np.sinc(periods * 2.0**ev) * np.array([0.5, 0.8, 1])
        lit_view = np.float32(moved(view, *move) * (1 + lit * depth * np.sin(rows + 2.4 * i)))
        frames.append(shoot(lit_view, i, gain=2.0**ev, shot=2e-4, exposure=2.0**ev))
    return Burst(frames)


@pytest.mark.parametrize(
    ("stops", "periods"),
    [
        ((0, -2, 2), 0.3),
        ((0, -1, 1), 0.5),
        ((0, 0, 0, 0, -2, -1, 2), 0.4),
        ((0, 2), 0.3),
        ((0, 1), 0.5),
    ],
)
def test_bands_of_flicker_go_from_a_bracket(stops, periods):
    before = 0.4 * np.sinc(periods) * np.array([0.5, 0.8, 1]) / 2**0.5
    assert (banding(merged(flickering_bracket(stops, periods)), SCENE * 0.3) < 0.25 * before).all()


@pytest.mark.parametrize("stops", [(0, -2), (0, -1, -2)])
def test_bands_of_flicker_weaken_if_the_reference_is_the_longest_frame(stops):
    before = 0.4 * np.sinc(0.3) * np.array([0.5, 0.8, 1]) / 2**0.5
    assert (banding(merged(flickering_bracket(stops, 0.3)), SCENE * 0.3) < 0.55 * before).all()


def test_a_window_beside_a_flickering_lamp_is_recovered_without_bands():
    view, lit = SCENE * 0.3, np.arange(640)[:, None] > 200
    view[:, :180] = 1.5 + SCENE[:, :180]
    light = scene_light(flickering_bracket((0, -2, 2), 0.3, view, lit), reference=0)
    assert light[:, :160].mean() == pytest.approx(view[:, :160].mean(), rel=0.03)
    assert banding(light, view, np.s_[130:160]).max() < 0.02
    assert banding(light, view, np.s_[300:]).max() < 0.06


@pytest.mark.parametrize("stops", [(0, -2, 2), (0, -1.3, 1.3), (0, -0.7, 0.7), (0, -2), (0, 0.7)])
def test_a_reference_timed_to_the_lamp_gets_no_bands_from_its_bracket(stops):
    assert not prepare(flickering_bracket(stops, 1).frames).light.bands.array.any()


@pytest.mark.parametrize("offset", [0, 25])
def test_a_bracket_in_steady_light_keeps_the_scenes_stripes(offset):
    """A wrong black level makes the frames' ratios follow the stripes."""
    blinds = 0.1 + 0.07 * np.sin(np.arange(480)[:, None, None] / 20)
    frames = bracket(np.float32(blinds * (1 + SCENE)), (0, -1, -2, 2))
    frames = [replace(frame, black=BLACK - offset) for frame in frames]
    assert not prepare(frames).light.bands.array.any()


@pytest.mark.parametrize("stops", [(0, 2), (0, -2), (0, -2, 2)])
@pytest.mark.parametrize(("top", "step"), [(120, 120), (160, 100), (300, -110)])
def test_a_wide_shadow_that_moves_through_a_bracket_is_not_flicker(stops, top, step):
    rows = np.arange(480)[:, None, None]
    shadows = [1 - 0.5 * np.exp(-(((rows - top - step * i) / 60) ** 2)) for i in range(3)]
    frames = [
        shoot(np.float32(SCENE * 0.2 * shadows[i]), i, gain=2.0**ev, exposure=2.0**ev)
        for i, ev in enumerate(stops)
    ]
    assert not prepare(frames).light.bands.array.any()


def test_daylight_beside_a_flickering_lamp_gets_no_bands():
    light = merged(flickering(70, 0.3, lit=np.arange(640)[:, None] > 220))
    assert banding(light, columns=np.s_[16:150]).max() < 0.05
    assert banding(light, columns=np.s_[300:]).max() < 0.05


@pytest.mark.parametrize("kind", ["wall", "bus"])
def test_steady_light_gets_no_bands(kind):
    """Alignment wanders on a blank wall, and a wide subject changes whole rows."""
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, 640), np.linspace(-1, 1, 480)))[..., None]
    views = [np.float32(0.5 / (1 + radius**2) + 0 * SCENE) for _ in range(6)]
    if kind == "bus":
        views = [SCENE.copy() for _ in range(6)]
        for i, view in enumerate(views):
            view[150:300] = np.roll(SCENE[300:450], 70 * i, 1)
    light = merged(Burst([shoot(view, i) for i, view in enumerate(views)]))
    assert banding(light, views[0]).max() < 0.01


@pytest.mark.parametrize("black", [0, BLACK])
@pytest.mark.parametrize("read", [4e-6, 0.0])
def test_noise_that_is_cut_off_at_black_does_not_lift_the_shadows(black, read):
    view = SCENE * np.float32(0.0015 / SCENE[..., 1].mean())
    frames = burst_of(view, shot=1e-3, read=4e-6).frames
    cut = [
        replace(
            frame,
            mosaic=frame.mosaic.clip(BLACK) - (BLACK - black),
            black=black,
            white=WHITE - BLACK + black,
            noise=(1e-3, read),
        )
        for frame in frames
    ]
    wanted = merged(Burst(frames)).mean((0, 1))
    np.testing.assert_allclose(merged(Burst(cut)).mean((0, 1)), wanted, atol=2e-4)


NIGHT = {"shot": 0.015, "read": 1.5e-4}


def blotches(light):
    balanced = cv2.GaussianBlur(light / phone.NEUTRAL, None, 6)[24:-24, 24:-24]
    return (balanced[..., ::2] - balanced[..., 1:2]).std((0, 1)).mean()


@pytest.mark.parametrize("frames", [1, 8])
def test_colour_mottle_is_removed(frames):
    wall = np.float32(0 * SCENE + 0.025 * phone.NEUTRAL)
    burst = burst_of(wall, frames, **NIGHT)
    counts = burst.frames[0].mosaic.astype(np.float32) - BLACK
    planes = [counts[::2, ::2], (counts[::2, 1::2] + counts[1::2, ::2]) / 2, counts[1::2, 1::2]]
    plain = cv2.resize(np.dstack(planes), None, fx=4, fy=4) / (WHITE - BLACK)
    assert blotches(merged(burst)) < 0.25 / frames**0.5 * blotches(plain)


def test_a_small_coloured_thing_survives_the_removal_of_mottle():
    wall = np.float32(0 * SMALL + 0.025 * phone.NEUTRAL)
    wall[:60], wall[:, :60] = SMALL[:60], SMALL[:, :60]  # Something to align by.
    wall[100:124, 150:174] *= (2.5, 0.8, 0.6)
    light = merged(burst_of(wall, **NIGHT))
    for part in (np.s_[106:118, 156:168], np.s_[100:124, 186:200]):
        np.testing.assert_allclose(light[part].mean((0, 1)), wall[part].mean((0, 1)), atol=0.006)


def test_a_crop_of_a_night_scene_is_that_part_of_the_whole():
    burst = burst_of(SCENE * 0.05, 3, pattern="GBRG", **NIGHT)
    whole, part = enhance(burst).pixels, enhance(burst, crop=(201, 77, 90, 130)).pixels
    assert np.abs(whole[154:414, 402:582].astype(int) - part).max() <= 1


def mixed_frames():
    good = burst_of(SMALL, 3, exposure=1).frames
    stray = shoot(scene(160, 120, x=700, y=500), 5, exposure=1)
    dark = shoot(SMALL, 6, gain=1e-3, exposure=1e-3)
    return [*good, good[1], stray, dark]


@pytest.mark.parametrize("method", [None, "least-squares", "btv"])
def test_a_photo_says_which_frames_were_left_out_and_why(method):
    burst = Burst(mixed_frames())
    photo = (
        super_resolve(burst, method=method, reference=0) if method else enhance(burst, reference=0)
    )
    assert all(frame.share > 0.7 and not frame.left_out for frame in photo.contributions[:3])
    for frame, cause in zip(photo.contributions[3:], ("copy", "match", "exposure"), strict=True):
        assert cause in frame.left_out and frame.share < 0.1


def test_the_command_names_the_frames_that_it_left_out(tmp_path):
    for index, frame in enumerate(mixed_frames()[:4]):
        write_raw_dng(tmp_path / "burst" / f"{index}.dng", frame)
    printed = cli.run("enhance", tmp_path / "burst", "-o", tmp_path / "a.jpg", "--reference", 0)
    assert "3.dng was left out: it is a copy" in printed.stderr
    assert "3 of 4 frames contributed" in printed.stderr


@pytest.mark.parametrize("seed", range(12))
def test_a_frame_of_another_scene_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    view, other = (scene(96, 80, *rng.integers([900, 630])) for _ in range(2))
    good = burst_of(view, 1 + seed % 4).frames
    with_stray = merged(Burst([*good, shoot(other, 9)]), model="fast")
    assert psnr(with_stray, view) > psnr(merged(Burst(good), model="fast"), view) - 1


@pytest.mark.parametrize("x, y", [(80, 0), (-80, 0), (0, 60), (80, -60)])
def test_frames_a_quarter_of_the_picture_apart_are_aligned(x, y):
    burst = Burst([shoot(scene(x=200, y=160)), shoot(scene(x=200 + 2 * x, y=160 + 2 * y), 1)])
    overlap = (1 - abs(x) / 320) * (1 - abs(y) / 240)
    assert enhance(burst, reference=0, scale=1).contributions[1].share > 0.9 * overlap
