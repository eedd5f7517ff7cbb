"""Lens distortion, colour fringes and oblong pixels, from a DNG's tags to every output."""

import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest

from foreign import XTRANS, cfa
from pocketburst import Burst, PocketburstError, Stream, Warp, enhance, read_burst, super_resolve
from pocketburst.burst.frame import Rect
from pocketburst.burst.warp import through
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.header import read_header
from pocketburst.files.vendor_frame import read_vendor_frame
from pocketburst.photo.view import View
from pocketburst.photo.warp import Corrector
from scenes import burst_of, psnr, scene, shoot

MOSAIC = np.full((60, 80), 500, np.uint16)
CENTRE = (0.25, 0.6)  # Pixel (20, 36), whose farthest corner is (60, 36) away.
RECTILINEAR = 1, struct.pack(">I8d", 1, 0.98, -0.05, 0.02, 0.01, 0.003, -0.004, *CENTRE)
FISHEYE = 2, struct.pack(">I6d", 1, 1.02, 0.1, -0.03, 0.01, *CENTRE)
SECOND = 14, struct.pack(">I21dI", 1, 1, 0.03, *[0] * 12, 0.02, 0, 0, 0.2, 0.9, *CENTRE, 1)
LENS = Warp([[0.97 * size, 0, -0.06] for size in (1.004, 1, 0.996)], (0.002, -0.003), (0.48, 0.53))


def read(foreign_raw, *opcodes, optional=False, mosaic=MOSAIC, **tags):
    data = struct.pack(">I", len(opcodes))
    for number, payload in opcodes:
        data += struct.pack(">4I", number, 0x01030000, optional, len(payload)) + payload
    return read_burst(foreign_raw(mosaic, OpcodeList3=(7, data), **tags)).frames[0]


def with_warps(burst, *warps, **fields):
    return Burst([replace(frame, warps=warps, **fields) for frame in burst.frames])


def pixel_centres(picture):
    """x and y in sensor pixels, at scale 2."""
    return (np.indices(picture.shape[:2])[::-1] + 0.5) / 2


@pytest.mark.parametrize("opcode", [RECTILINEAR, FISHEYE, SECOND], ids=["1", "fisheye", "2"])
def test_each_opcode_follows_the_specification(foreign_raw, tmp_path, opcode):
    (y, x), unit = np.indices(MOSAIC.shape) + 0.5, np.hypot(60, 36)
    dx, dy = (x - 20) / unit, (y - 36) / unit
    r, tx, ty = np.hypot(dx, dy), 0, 0
    if opcode is RECTILINEAR:
        ratio = 0.98 - 0.05 * r**2 + 0.02 * r**4 + 0.01 * r**6
        tx = 0.003 * 2 * dx * dy - 0.004 * (r**2 + 2 * dx**2)
        ty = -0.004 * 2 * dx * dy + 0.003 * (r**2 + 2 * dy**2)
    elif opcode is FISHEYE:
        t = np.arctan(r)
        ratio = (1.02 * t + 0.1 * t**3 - 0.03 * t**5 + 0.01 * t**7) / r
    else:
        ratio = 1 / (1 + 0.03 * r.clip(0.2, 0.9) + 0.02 * r.clip(0.2, 0.9) ** 14)
    expected = 20 + unit * (ratio * dx + tx), 36 + unit * (ratio * dy + ty)
    frame = read(foreign_raw, opcode)
    write_raw_dng(tmp_path / "again.dng", frame)
    for warps in (frame.warps, read_burst(tmp_path / "again.dng").frames[0].warps):
        np.testing.assert_allclose(through(warps, 2, x, y, MOSAIC.shape), expected, atol=1e-9)


def test_a_fallback_and_a_warp_that_moves_nothing_are_left_out(foreign_raw):
    assert len(read(foreign_raw, SECOND, RECTILINEAR).warps) == 2
    (warp,) = read(foreign_raw, SECOND, RECTILINEAR, optional=True).warps
    assert warp.model == "reciprocal"
    assert not read(foreign_raw, (1, struct.pack(">I8d", 1, 1, *[0] * 5, 0.5, 0.5))).warps


def test_shading_after_a_warp_lies_on_the_corrected_picture(foreign_raw):
    vignette = 3, struct.pack(">7d", 1.5, 0, 0, 0, 0, 0.5, 0.5)
    zoom = 1, struct.pack(">I8d", 1, 0.8, *[0] * 5, 0.5, 0.5)
    before, after = (
        read(foreign_raw, *both).shading for both in ((vignette, zoom), (zoom, vignette))
    )
    np.testing.assert_allclose(
        (after - 1)[20:-20, 20:-20], (before - 1)[20:-20, 20:-20] / 0.64, atol=2e-3
    )


@pytest.mark.parametrize("numbers", [{"radial": [1] * 16}, {"radial": 0}, {"centre": (2, 0)}])
def test_a_senseless_warp_is_refused(numbers):
    with pytest.raises(PocketburstError, match="warp"):
        Warp(**{"radial": 1} | numbers)


@pytest.fixture(scope="module")
def distorted():
    """A scene, and a burst of it through LENS."""
    truth = scene(208, 144)
    wanted, planes = pixel_centres(truth), []
    for plane in range(3):
        places = wanted
        for _ in range(20):
            places = places + wanted - LENS.source(plane, *places, (144, 208))
        x, y = (2 * places - 0.5).astype(np.float32)
        planes.append(
            cv2.remap(truth[..., plane], x, y, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT)
        )
    return truth, burst_of(np.dstack(planes), 4, warps=[LENS])


@pytest.mark.parametrize("merge", [enhance, super_resolve])
def test_the_photo_shows_the_scene_as_a_perfect_lens_would(distorted, merge):
    truth, burst = distorted
    options = {"method": "least-squares"} if merge is super_resolve else {"steps": 0}
    options["crop"], truth = (0, 0, 100, 70), truth[:140, :200]
    corrected, bent, perfect = (
        psnr(merge(one, reference=0, color="linear", **options).pixels / 65535, truth)
        for one in (burst, with_warps(burst), burst_of(truth, 4))
    )
    # The lens also shrinks the scene by up to 9%, which costs some detail.
    assert corrected > max(perfect - 2, bent + 8)


@pytest.mark.parametrize(("scale", "orientation"), [(1, 1), (2, 6), (4, 3)])
def test_a_crop_equals_that_part_of_the_whole_in_every_layer(distorted, scale, orientation):
    burst = with_warps(distorted[1], LENS, orientation=orientation, crop=(4, 2, 200, 140))
    options = {"scale": scale, "also": ["scene"], "frames_used": True, "model": "fast"}
    whole, part = enhance(burst, **options), enhance(burst, crop=(0, 71, 90, 69), **options)
    area = np.s_[71 * scale : 140 * scale, : 90 * scale]
    np.testing.assert_array_equal(part.pixels, whole.pixels[area])
    np.testing.assert_array_equal(part.also["scene"].pixels, whole.also["scene"].pixels[area])
    np.testing.assert_array_equal(part.frames_used, whole.frames_used[area])
    assert whole.frames_used.min() >= 1


def corrected(picture, layer, warp, scale=2, **fields):
    """A picture of the whole sensor through the resampler alone."""
    mosaic = np.zeros([side // scale for side in picture.shape[:2]], np.uint16)
    frame = replace(shoot(scene(16, 16)), mosaic=mosaic, warps=[warp], **fields)
    corrector, canvas = Corrector(View(frame, None, scale, True)), np.empty_like(picture)
    x, y, width, height = (scale * n for n in corrector.source.region)
    for tile in corrector.tiles:
        corrector.paste(canvas, picture[y : y + height, x : x + width], layer, tile)
    return canvas


def test_a_crop_merges_only_about_its_area():
    frame = replace(shoot(scene(16, 16)), mosaic=np.zeros((3000, 4000), np.uint16), warps=[LENS])
    region = Corrector(View(frame, Rect(3500, 0, 500, 400), 2, True)).source.region
    assert region.width * region.height < 1.2 * 500 * 400


@pytest.mark.parametrize(("scale", "period"), [(1, 3), (2, 6), (3, 9)])
def test_fine_stripes_keep_their_place_and_contrast(scale, period):
    warp, (y, x) = Warp((0.95, 0, 0.02)), np.indices((420, 840)) + 0.5
    picture = 30000 + 10000 * np.sin(2 * np.pi * x / period)
    result = corrected(np.dstack([picture] * 3).astype(np.uint16), "srgb16", warp, scale)
    wave = np.sin(2 * np.pi * warp.source(1, x, y, x.shape)[0] / period)
    assert 0.97 < np.polyfit(wave.flat, result[..., 1].flat, 1)[0] / 10000 < 1.04
    assert np.std(result[..., 1] - 10000 * wave) < 500


def test_colour_fringes_go_although_srgb_mixes_the_colours():
    sizes, x = (1.004, 1, 0.996), np.arange(600) + 0.5 - 300
    camera = np.dstack([np.tile(0.5 + 0.2 * np.sin(x / size / 4), (40, 1)) for size in sizes])
    srgb = camera @ shoot(scene(16, 16)).camera_to_srgb.T
    picture = np.rint(255 * srgb ** (1 / 2.2)).astype(np.uint8)
    result = corrected(picture, "srgb", Warp([[size] for size in sizes]))
    assert np.ptp(picture, axis=2).max() > 20 and np.ptp(result[:, 8:-8], axis=2).max() <= 3


def test_corners_beyond_the_sensor_are_not_black():
    picture = np.full((200, 300, 3), 4000, np.uint16)
    np.testing.assert_array_equal(corrected(picture, "linear", Warp((1, 0, 0.3))), picture)


def test_the_map_of_frames_used_moves_with_the_picture():
    counts = (np.indices((200, 300))[1] // 10).astype(np.uint8)
    expected = LENS.source(1, *pixel_centres(counts), (100, 150))[0] // 5
    assert np.mean(corrected(counts, "frames used", LENS) == expected) > 0.99


def oblong(foreign_raw, across, down, **tags):
    """A DNG of a disc, 80 square pixels wide, on pixels of some width and height."""
    y, x = np.indices((round(144 / down), round(192 / across))) + 0.5
    disc = (40.5 - np.hypot(x * across - 80, y * down - 60)).clip(0, 1)
    mosaic = np.uint16(2000 + 20000 * disc)
    return foreign_raw(mosaic, **{"DefaultScale": (5, (across, down))} | tags)


def bright_box(pixels):
    green = pixels[..., 1]
    return cv2.boundingRect(np.uint8(green > (float(green.min()) + float(green.max())) / 2))


@pytest.mark.parametrize("scale", [(2, 1), (1, 2), (1.5, 1), (1, 1)])
@pytest.mark.parametrize("merge", [enhance, super_resolve])
def test_a_disc_on_oblong_pixels_comes_out_round(foreign_raw, scale, merge):
    options = {"method": "least-squares"} if merge is super_resolve else {"model": "fast"}
    pixels = merge(read_burst(oblong(foreign_raw, *scale)), color="linear", **options).pixels
    assert pixels.shape == (288, 384, 3)
    np.testing.assert_allclose(bright_box(pixels), (80, 40, 160, 160), atol=2)


def test_oblong_pixels_in_a_crop_a_preview_and_written_files(foreign_raw, tmp_path):
    crop = {"DefaultCropOrigin": (4, (4, 2)), "DefaultCropSize": (4, (120, 140))}
    burst = read_burst(oblong(foreign_raw, 1.5, 1, Orientation=(3, 6), **crop))
    options = {"scale": 1, "color": "linear", "model": "fast"}
    whole, part = enhance(burst, **options), enhance(burst, crop=(31, 77, 109, 103), **options)
    assert whole.pixels.shape == (180, 140, 3)
    np.testing.assert_array_equal(part.pixels, whole.pixels[77:, 31:])
    (stream := Stream()).add(burst.frames[0])
    for pixels in (whole.pixels, stream.preview(look="neutral").pixels):
        np.testing.assert_allclose(bright_box(pixels), (42, 34, 80, 80), atol=2)
    write_raw_dng(tmp_path / "again.dng", burst.frames[0])
    whole.save(tmp_path / "merged.dng")
    aspects = [read_burst(tmp_path / name).frames[0].aspect for name in ("again.dng", "merged.dng")]
    assert aspects == [1.5, 1]


def test_libraw_agrees_on_the_shape_of_the_pixels(foreign_raw):
    path = oblong(foreign_raw, 1, 2)
    assert read_vendor_frame(path, read_header(path)).aspect == 0.5
    frame = read_burst(oblong(foreign_raw, 2, 1, **cfa(XTRANS))).frames[0]
    assert (frame.mosaic.shape, frame.aspect) == ((144, 192, 3), 1)


def test_a_lens_is_round_in_square_pixels(foreign_raw):
    vignette = 3, struct.pack(">7d", 1.5, 0, 0, 0, 0, 0.5, 0.5)
    square = read(foreign_raw, FISHEYE, vignette)
    wide = read(foreign_raw, FISHEYE, vignette, mosaic=MOSAIC[:, ::2], DefaultScale=(5, (2, 1)))
    np.testing.assert_allclose(wide.shading, square.shading)
    xs, ys = np.arange(80.0), np.arange(60.0)
    ours, true = (Corrector(View(one, None, 1, True))._places(xs, ys) for one in (wide, square))
    np.testing.assert_allclose(ours * (2, 1), true)


@pytest.mark.parametrize("scale", [(2, 2), (1.002, 1), (0, 1), (3,)])
def test_an_even_or_senseless_scale_changes_nothing(foreign_raw, scale):
    assert read(foreign_raw, DefaultScale=(5, scale)).aspect == 1


def test_pixels_of_an_absurd_shape_are_refused(foreign_raw):
    with pytest.raises(PocketburstError, match=r"frame\.dng: its pixels' aspect ratio must be 1/4"):
        read(foreign_raw, DefaultScale=(5, (50, 1)))
