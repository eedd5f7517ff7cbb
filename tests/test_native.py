"""The C host: the same photo as Python's to the last bit, and its refusals."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from bundles import thawed
from native import (
    CALLBACK_FAILED,
    CANCELLED,
    INVALID,
    RAW10,
    Fill,
    Host,
    HostError,
    Port,
    Run,
    packed,
)
from pocketburst import Burst, Picture, Stream, enhance, read_burst, unpack_yuv
from pocketburst.burst.limits import MAX_FRAMES, MIN_SIDE
from pocketburst.graphs import contract
from pocketburst.graphs.bundle import DEMO_BURST, Wrapped, load_bundle
from pocketburst.kernels import layout
from pocketburst.kernels.library import run
from pocketburst.pipeline import align
from pocketburst.pipeline.prepare import prepare
from pocketburst.pipeline.reference import merging_order
from scenes import WHITE, burst_of, moved, psnr, scene, shake, shoot

CORNER = (0, 0, 32, 32)


class Recast(Wrapped):
    """The default bundle with small, fixed tiles, and with tensors of another type."""

    def __init__(self, dtype):
        super().__init__(load_bundle())
        self.dtype, self.tile, self.flexible = dtype, 32, False

    def ports(self, name):
        def recast(port):
            sides = (side - self.bundle.tile + self.tile for side in port.shape[1:3])
            shape = (1, *sides, port.shape[3])
            if self.dtype == "float32":
                return contract.Port(shape)
            return contract.Port(shape, "int8", port.scale, port.zero_point - 128)

        sides = self.bundle.ports(name)
        return tuple({key: recast(port) for key, port in ports.items()} for ports in sides)

    def graph(self, name):
        def convert(arrays, sources, targets):
            for array, old, new in zip(arrays, sources.values(), targets.values(), strict=True):
                codes = (array.astype(np.float32) - old.zero_point) * old.scale / new.scale
                if new.dtype != "float32":
                    limits = np.iinfo(new.dtype)
                    codes = np.rint(codes + new.zero_point).clip(limits.min, limits.max)
                yield codes.astype(new.dtype)

        ours, theirs, graph = self.ports(name), self.bundle.ports(name), self.bundle.graph(name)
        return lambda *given: list(
            convert(graph(*convert(given, ours[0], theirs[0])), theirs[1], ours[1])
        )


class Widened(Wrapped):
    """The default bundle, as if its network read 16 more cells around a tile."""

    def halo(self, name):
        return self.bundle.halo(name) + 16

    def graph(self, name):
        graph = self.bundle.graph(name)
        return lambda features, *rest: graph(features[:, 16:-16, 16:-16].copy(), *rest)


@pytest.fixture(scope="module")
def demo():
    return read_burst(DEMO_BURST)


@pytest.fixture(scope="module")
def frame():
    return shoot(scene(64, 48))


def faulty_frames(pattern, count, noise, width=301, height=203):
    """Odd sizes, coloured shading, uneven blacks, hot pixels, flicker, clipping, a soft frame."""
    rng = np.random.default_rng(count)
    view, frames = scene(width, height, x=0, y=0) * 1.6, []
    fields = {"noise": noise, "shading": rng.uniform(1, 2, (5, 7, 3))}
    fields["crop"] = 3, 5, width - 6, height - 7
    corners = [0, 0], [height - 1, width - 1], [1, width - 2]
    hot = np.c_[rng.integers(0, (height, width), (30, 2)).T, *corners]
    for i, motion in enumerate(shake(count, pixels=9, seed=count)):
        seen = moved(view, *motion)
        if i == 0:
            seen = (seen + moved(view, 1.5, 0) + moved(view, 0, 1.5)) / 3
        bands = 1 + 0.08 * np.sin(np.arange(height)[:, None] / 20 + i)
        frame = shoot(seen, i, pattern, bands * (1 + 0.1 * (i % 3)), **fields)
        frame.mosaic[*hot] = WHITE
        frame.mosaic[4 + i, 10] = WHITE
        frames.append(replace(frame, black=[254, 256.5, 257, 255], baseline_exposure=-0.5))
    return frames


def assert_same_photo(frames, bundle=None, crop=None, threads=2, **options):
    bundle, host = bundle or load_bundle(), Host(frames, threads)
    x, y, *size = frames[0].visible
    region = (x + crop[0], y + crop[1], *crop[2:]) if crop else (x, y, *size)
    ours = host.render(bundle, region, **({"reference": host.sharpest()} | options))
    theirs = enhance(Burst(frames), crop=crop, model=bundle, upright=False, **options)
    np.testing.assert_array_equal(ours, theirs.pixels)
    shares = [np.float32(one.share) for one in theirs.contributions]
    assert list(host.shares[: len(frames)]) == shares
    return theirs


def refusal(call, *arguments, status=INVALID, **options):
    with pytest.raises(HostError) as caught:
        call(*arguments, **options)
    assert caught.value.args[0] == status
    return caught.value.args[1]


@pytest.mark.parametrize(
    ("model", "scale"), [(None, 1), (None, 2), (None, 4), ("fast", 2), ("best", 1)]
)
def test_the_demo_is_pythons(demo, model, scale):
    assert_same_photo(demo.frames, load_bundle(model), scale=scale)


@pytest.mark.parametrize("steps", [0, 2, 4])
def test_the_refiners_options_give_pythons_photo(demo, steps):
    options = {"seed": 2**32 - 5, "strength": 1.5, "crop": (37, 21, 251, 50), "reference": 3}
    assert_same_photo(demo.frames, steps=steps, **options)


@pytest.mark.parametrize(
    ("pattern", "count", "noise", "size"),
    [
        ("RGGB", 1, None, (301, 203)),
        ("GRBG", 3, (6e-4, 0), (17, 19)),
        ("GBRG", 9, (6e-4, 2e-6), (301, 203)),
        ("BGGR", 5, None, (555, 275)),
    ],
)
def test_a_phones_faults_give_pythons_photo(pattern, count, noise, size):
    assert_same_photo(faulty_frames(pattern, count, noise, *size), steps=0, threads=count)


@pytest.mark.parametrize("crop", [(0, 0, 1, 1), (1013, 507, 70, 33), (1098, 788, 1, 1)])
def test_a_crop_of_a_larger_frame_is_pythons(crop):
    frames = [
        replace(frame, mosaic=np.tile(frame.mosaic, (2, 2))[:789, :1099], noise=None)
        for frame in burst_of(scene(550, 396, x=0, y=0), 2, pattern="GRBG").frames
    ]
    assert_same_photo(frames, crop=crop)


def test_copies_and_stated_exposures_are_treated_as_python_does():
    frames = burst_of(scene(64, 48), 3, exposure=2.0).frames
    brighter = shoot(scene(64, 48), 9, gain=1.5, exposure=3.0)
    assert_same_photo([*frames, frames[1], brighter, frames[0]])


@pytest.mark.parametrize(
    "finish",
    [
        {},
        {"look": "neutral", "exposure": -1.5},
        {"color": "srgb16", "exposure": 0.5},
        {"color": "linear", "crop": (7, 3, 131, 90)},
    ],
)
def test_a_bracket_gives_pythons_photo(finish):
    view = scene(150, 100) * np.linspace(0.3, 6, 300, dtype=np.float32)[:, None]
    frames = [
        shoot(
            moved(view, i, 0),
            i,
            gain=2.0**stops,
            exposure=2.0**stops,
            exif={"ExposureBiasValue": stops},
        )
        for i, stops in enumerate((-2, 0, 0, -4, 2))
    ]
    assert assert_same_photo(frames, **finish).reference in frames[1:3]
    assert prepare(frames[1:]).highlights.array[0] >= 0


@pytest.mark.parametrize("exif", [{"ExposureBiasValue": -1.5}, {"ExposureProgram": 1}])
def test_the_photographers_intent_gives_pythons_photo(exif):
    assert_same_photo(burst_of(scene(64, 48), 2, gain=0.1, exif=exif).frames)


@pytest.mark.parametrize("exposures", [(1, 1, 1, 1, 1), (0.3, 0.1, 1.2)])
def test_bands_of_flicker_give_pythons_photo(exposures):
    rows, view = np.arange(200)[:, None], scene(260, 200)
    depths = [0.3 * min(exposures[0] / exposure, 1) for exposure in exposures]
    frames = [
        shoot(view, i, gain=exposure * (1 + depth * np.sin(rows / 9 + 2 * i)))
        for i, (exposure, depth) in enumerate(zip(exposures, depths, strict=True))
    ]
    assert np.abs(prepare(frames).light.bands.array).max() > 0.1
    assert_same_photo(frames, steps=0, scale=1)


@pytest.mark.parametrize("is_quad", [False, True])
def test_clusters_of_hot_pixels_give_pythons_photo(is_quad):
    frames = burst_of(scene(96, 80) / 20, 3, is_quad=is_quad).frames
    for frame in frames:
        frame.mosaic[20:22, 30:32] = frame.mosaic[41:43, 61:63] = WHITE
    assert prepare(frames).frames[0].mosaic.max() < WHITE / 4
    assert_same_photo(frames, steps=0, scale=1)


def test_flicker_that_is_not_confirmed_keeps_the_first_alignment(monkeypatch):
    (rows, columns), view, verdicts = np.indices((200, 260)), scene(260, 200), []
    slants = [np.sin(rows / 9 + i * (2 + columns / 70)) for i in range(5)]
    frames = [shoot(view, i, gain=1 + 0.8 * slant) for i, slant in enumerate(slants)]

    def spy(name, *arguments):
        result = run(name, *arguments)
        if name == "find_bands":
            verdicts.append(result.array.tolist())
        return result

    monkeypatch.setattr(align, "run", spy)
    assert not align.align_coarsely(frames).flickers
    assert verdicts == [[1, 0], [1, 0]]
    assert_same_photo(frames, steps=0, scale=1)


@pytest.mark.parametrize("kind", ["flexible", "fixed", "old"])
def test_a_very_noisy_burst_gives_pythons_photo(kind, tmp_path):
    frames = burst_of(scene(151, 101) / 50, 3, shot=4e-3, read=1e-4, pattern="GBRG").frames
    assert prepare(frames).margin
    bundle = load_bundle(thawed("bundle-v2", tmp_path) if kind == "old" else None)
    assert_same_photo(frames, Recast("int8") if kind == "fixed" else bundle, steps=2, scale=1)


def test_a_wide_halo_changes_nothing_in_either_host(demo):
    wide = assert_same_photo(demo.frames, Widened(load_bundle()), scale=1)
    np.testing.assert_array_equal(wide.pixels, enhance(demo, scale=1, upright=False).pixels)


def test_float_tensors_give_pythons_16_bit_photo(demo):
    assert_same_photo(demo.frames, Recast("float32"), (3, 5, 70, 41), color="linear")


def streamed(frames):
    stream = Stream(len(frames))
    for frame in frames:
        stream.add(frame)
    return stream


def as_quad(frame, seed):
    """With a hot pixel, and with an odd row and column."""
    mosaic = frame.mosaic.repeat(2, 0).repeat(2, 1)[:-1, :-1]
    mosaic = (mosaic + np.random.default_rng(seed).integers(-9, 9, mosaic.shape)).clip(0, WHITE)
    mosaic[21, 31] = WHITE
    return replace(frame, mosaic=mosaic, is_quad=True, crop=None)


@pytest.mark.parametrize(
    ("pattern", "count", "options"),
    [("RGGB", 1, {"scale": 1}), ("BGGR", 4, {"scale": 2, "steps": 2, "crop": (33, 1, 268, 61)})],
)
def test_quad_bayer_frames_give_pythons_photo(pattern, count, options):
    frames = list(map(as_quad, faulty_frames(pattern, count, None, 151, 43), range(count)))
    assert_same_photo(frames, **options)


def test_a_bracket_of_quad_bayer_frames_gives_pythons_photo_and_is_left_as_it_was():
    view, region = scene(80, 50) * 4, (0, 0, 159, 99)
    frames = [as_quad(shoot(view, i, gain=g, exposure=g), i) for i, g in enumerate((1, 1, 0.2))]
    assert prepare(frames).highlights.array[0] >= 0
    host, bundle = Host(frames), load_bundle("fast")
    host.render(bundle, region, 2, scale=1)
    theirs = enhance(Burst(frames), scale=1, reference=0, model=bundle).pixels
    np.testing.assert_array_equal(host.render(bundle, region, scale=1), theirs)
    host.step = 1
    assert "scale 2 or 4" in refusal(host.render, bundle, region, scale=1)
    assert "differs" in refusal(host.add, frames[0], is_quad=False)


@pytest.mark.parametrize(
    ("motions", "scale", "is_video"),
    [
        (shake(1), 4, False),
        (shake(3), 1, True),
        (shake(5), 2, False),
        (shake(5, degrees=0).round(), 2, False),
    ],
)
def test_yuv_frames_give_pythons_photo(motions, scale, is_video):
    host, pictures, crop = Host(threads=2), [], (3, 1, 272, 50)
    standard = {"is_bt709": is_video, "is_limited": is_video}
    for motion in motions:
        rgb = (moved(scene(275, 51), *motion)[::2, ::2].clip(0, 1) ** 0.45 * 255).astype(np.uint8)
        luma, red, blue = np.moveaxis(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), 2, 0)
        planes = luma, blue[::2, ::2], red[::2, ::2]
        host.add_yuv(*planes, not is_video, **standard)
        pictures.append(Picture(unpack_yuv(*planes, **standard)))
    stream, reference = streamed(pictures), host.sharpest()
    np.testing.assert_array_equal(host.preview(crop, reference), stream.preview(crop=crop).pixels)
    ours = host.render(load_bundle(), crop, reference, scale)
    np.testing.assert_array_equal(ours, stream.render(crop=crop, scale=scale).pixels)
    assert "RAW frames only" in refusal(host.preview, crop, exposure=1)
    assert "RAW frames only" in refusal(host.render, load_bundle(), crop, color="srgb16")


@pytest.mark.parametrize("is_quad", [False, True])
@pytest.mark.parametrize("finish", [{}, {"look": "neutral", "exposure": 1}])
def test_the_preview_is_pythons(is_quad, finish):
    (frame,), crop = faulty_frames("GRBG", 1, None), (7, 0, 294, 131)
    frame = as_quad(frame, 0) if is_quad else replace(frame, crop=None)
    theirs = streamed([frame]).preview(crop=crop, **finish).pixels
    np.testing.assert_array_equal(Host([frame]).preview(crop, **finish), theirs)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("steps", [0, 2])
def test_other_ports_and_fixed_tiles_give_pythons_photo(demo, dtype, steps):
    assert_same_photo(demo.frames, Recast(dtype), crop=(51, 31, 99, 77), steps=steps)


@pytest.mark.parametrize(("version", "steps", "scale"), [(1, 0, 4), (2, 0, 1), (2, 2, 2)])
def test_old_bundles_give_pythons_photo(demo, tmp_path, version, steps, scale):
    bundle = load_bundle(thawed(f"bundle-v{version}", tmp_path))
    options = {"steps": steps, "scale": scale, "strength": 0.7, "crop": (9, 5, 270, 60)}
    assert_same_photo(demo.frames, bundle, **options)


@pytest.mark.parametrize("left", [0, 1, 6])
def test_raw10_and_a_margin_give_the_same_pixels(frame, left):
    counts = np.random.default_rng(0).integers(0, 1024, (19, 71), np.uint16)
    frame, region = replace(frame, mosaic=counts, black=0, white=1023), (0, 0, 71, 19)
    for rows, form in (packed(counts, left), RAW10), (np.pad(counts, ((0, 0), (left, 0))), 0):
        host, layout = Host(), {"data": rows.ctypes.data, "stride_bytes": rows.strides[0]}
        host.add(frame, format=form, left=left, **layout)
        np.testing.assert_array_equal(host.preview(region), Host([frame]).preview(region))


@pytest.mark.parametrize("kept", [1, 3, MAX_FRAMES])
def test_a_ring_gives_the_photo_of_its_latest_frames(kept):
    frames, region = [shoot(scene(48, 32), seed) for seed in range(kept + 5)], (0, 0, 48, 32)
    host, bundle = Host(frames[:4]), load_bundle("fast")
    host.call("keep", kept)
    for frame in frames[4:]:
        host.add(frame)
        refusal(host.add, frame, data=None, fill=Fill(lambda *_: 1), status=CALLBACK_FAILED)
    assert host.library.pocketburst_count(host.burst) == kept
    theirs = enhance(Burst(frames[-kept:]), model=bundle).pixels
    np.testing.assert_array_equal(host.render(bundle, region, host.sharpest()), theirs)
    assert "1 to 32 frames" in refusal(host.call, "keep", MAX_FRAMES + 1)


def test_a_render_leaves_the_burst_as_it_was():
    """It fills bad pixels, and more of them in its reference than in the other frames."""
    frames, region = faulty_frames("RGGB", 3, None, 99, 65), (0, 0, 99, 65)
    host, bundle = Host(frames), load_bundle("fast")
    before = host.preview(region)
    host.render(bundle, region)
    np.testing.assert_array_equal(host.preview(region), before)
    np.testing.assert_array_equal(
        host.render(bundle, region, 1), Host(frames).render(bundle, region, 1)
    )
    assert host.sharpest() == merging_order(frames)[0] != 0


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_the_preview_of_a_soft_scene_looks_like_the_merged_photo(pattern):
    soft = cv2.GaussianBlur(scene(151, 141), None, 5)
    fields = {"pattern": pattern, "shot": 1e-6, "read": 0, "baseline_exposure": -0.5}
    fields["shading"] = np.random.default_rng(0).uniform(1, 2, (3, 4, 3))
    host, region = Host(burst_of(soft, 4, **fields).frames, 2), (3, 1, 148, 140)
    photo = host.render(load_bundle(), region, scale=1, steps=0)
    assert psnr(host.preview(region) / 255, photo / 255) > 37


def test_progress_counts_every_tile_and_cancelling_ends_one_render(demo):
    host, bundle, region = Host(demo.frames), Recast("int8"), (0, 0, 150, 100)
    assert refusal(host.render, bundle, region, take=host.cancel, status=CANCELLED) == "cancelled"
    ((_, total),) = host.progress
    host.render(bundle, region)
    assert host.progress[1:] == [(done + 1, total) for done in range(total)] and total >= 6
    host.cancel()
    refusal(host.sharpest, status=CANCELLED)
    assert host.sharpest() == merging_order(demo.frames)[0]


def test_a_callbacks_failure_ends_the_call(frame):
    host, bundle = Host([frame]), load_bundle("fast")
    failed = {"status": CALLBACK_FAILED}
    assert "network" in refusal(host.render, bundle, CORNER, run=Run(lambda *_: 7), **failed)
    assert "tile" in refusal(host.render, bundle, CORNER, take=lambda: 1, **failed)
    assert "frame 1" in refusal(host.add, frame, data=None, fill=Fill(lambda *_: 1), **failed)
    assert "from 0 to 0" in refusal(host.preview, CORNER, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": None}, "either data or fill"),
        ({"stride_bytes": 126}, "a row of 128 bytes"),
        ({"format": RAW10, "left": 1, "stride_bytes": 84}, "a row of 85 bytes"),
        ({"format": 3}, "format must be"),
        ({"format": 2}, "frame 1 differs"),
        ({"is_quad": 1, "height": 31}, "sides must be from 32"),
        ({"left": -1}, "left must be"),
        ({"format": RAW10, "data": None, "fill": Fill(lambda *_: 0)}, "only RAW16"),
        ({"width": MIN_SIDE - 1}, f"sides must be from {MIN_SIDE}"),
        ({"height": 2**31 - 1}, "sides must be from"),
        ({"height": 46}, "frame 1 differs"),
        ({"pattern": 1}, "frame 1 differs"),
        ({"pattern": -1}, "pattern must be"),
        ({"black": (0, 0, 0, np.nan)}, "black must be finite"),
        ({"black": (0, 0, WHITE, 0)}, "white must be"),
        ({"white": np.inf}, "white must be"),
        ({"exposure": -1}, "exposure must be"),
        ({"read": (0, 2, 0)}, "shot and read"),
        ({"neutral": (1, 0, 1)}, "neutral must be"),
        ({"camera_to_srgb": (0,) * 9}, "all zeros"),
        ({"baseline_exposure": 17}, "within 16 stops"),
        ({"exposure_bias": np.inf}, "exposure_bias must be"),
        ({"shading_rows": 0}, "shading must be"),
        ({"shading_columns": 2**30}, "shading must be"),
    ],
)
def test_a_bad_frame_is_refused(frame, changes, message):
    shaded = replace(frame, shading=np.ones((2, 2, 3)))
    assert message in refusal(Host([frame]).add, shaded, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4}, "version must be from 1 to 3"),
        ({"version": 2}, "is not flexible"),
        ({"scale": 3}, "scale must be"),
        ({"steps": 3}, "steps must be"),
        ({"strength": np.nan}, f"strength must be from 0 to {layout.MAX_STRENGTH}"),
        ({"tile": 0}, f"tile must be from 8 to {layout.MAX_TILE}"),
        ({"tile": 8, "steps": 2}, "tile must be from 16"),
        ({"tile": 30}, "multiple of 8"),
        ({"halo": -1}, "halo must be"),
        ({"grid": 0}, f"grid must be from 1 to {layout.MAX_GRID}"),
        ({"coarse_blurs": 1}, "coarse_blurs must be"),
        ({"rejection_length": 5}, "rejection rule"),
        ({"features": Port(3, 1, 0)}, "the port features"),
        ({"detail": Port(1, 0, 0)}, "the port detail"),
        ({"state": Port(2, 1, 128)}, "the port state"),
        ({"change": Port(0)}, "one size of type"),
        ({"run": Run()}, "NULL"),
        ({"color": 3}, "color must be"),
        ({"color": "linear", "exposure": 1}, "linear output keeps"),
        ({"look": 2}, "look must be"),
        ({"exposure": np.nan}, "within 10 stops"),
        ({"reference": 1}, "reference must be from 0 to 0"),
        ({"reference": -1}, "reference must be from 0 to 0"),
        ({"region": (0, 0, 0, 5)}, "not inside the 64x48 frames"),
        ({"region": (-1, 0, 5, 5)}, "not inside"),
        ({"region": (2**31 - 1, 0, 5, 5)}, "not inside"),
        ({"region": (0, 44, 5, 5)}, "not inside"),
    ],
)
def test_a_bad_render_is_refused(frame, changes, message):
    assert message in refusal(Host([frame]).render, load_bundle(), **{"region": CORNER} | changes)


def test_missing_and_surplus_things_are_refused(frame):
    for threads in (0, 65):
        refusal(Host, threads=threads)
    host = Host()
    assert "two planes of chroma" in refusal(host.add, frame, format=2)
    assert refusal(host.sharpest) == refusal(host.preview, CORNER) == "the burst has no frames"
    for name, count in ("add_frame", 1), ("sharpest", 1), ("preview", 1), ("render", 2):
        assert "NULL" in refusal(host.call, name, *[None] * count)
        assert host.library[f"pocketburst_{name}"](None, None, None) == INVALID
    assert "8-bit sRGB only" in refusal(Host([frame]).preview, CORNER, color="linear")
    assert f"at most {MAX_FRAMES} frames" in refusal(Host([frame] * MAX_FRAMES).add, frame)
