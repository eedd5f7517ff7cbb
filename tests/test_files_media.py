"""HEIC and video."""

import io
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import scenes
from cli import refusal, run, run_without
from foreign import heic, video
from pocketburst import PocketburstError, read_stack
from pocketburst.files import heif
from pocketburst.files.cicp import cicp_profile
from pocketburst.files.find import find_frames, find_pictures
from pocketburst.files.srgb import srgb_profile

PICTURE = scenes.collage()[90:154, 700:796].copy()
STEPS = [np.full((32, 48, 3), 20 + 7 * i, np.uint8) for i in range(30)]


def first(path, **options):
    return read_stack(path, **options).frames[0]


def numbers(stack):
    """Which of `STEPS` the frames are."""
    return [round((frame.pixels.mean() - 20) / 7) for frame in stack.frames]


@pytest.mark.parametrize("orientation", [1, 5, 6])
def test_heic_keeps_pixels_profile_exif_and_rotation(tmp_path, orientation):
    image = Image.fromarray(PICTURE)
    image.getexif().update({271: "Acme", 274: orientation})
    path = heic(
        tmp_path / "a.HEIC", PICTURE, exif=image.getexif().tobytes(), icc_profile=srgb_profile()
    )
    picture = first(tmp_path)
    np.testing.assert_allclose(picture.pixels, np.asarray(ImageOps.exif_transpose(image)), atol=2)
    assert (picture.profile, picture.exif["Make"]) == (srgb_profile(), "Acme")
    np.testing.assert_array_equal(first(path.rename(tmp_path / "a.jpg")).pixels, picture.pixels)


def test_heic_of_10_bits(tmp_path):
    deep = np.linspace(0, 65535, 64 * 96).astype(np.uint16).reshape(64, 96, 1).repeat(3, 2)
    picture = first(heic(tmp_path / "a.hif", deep, color_primaries=9, transfer_characteristics=18))
    assert picture.pixels.max() == 65535 and picture.profile == cicp_profile(9, 18)
    np.testing.assert_allclose(picture.pixels, deep, atol=64)


def test_heic_that_is_cut_short_or_too_large(tmp_path, monkeypatch):
    path = heic(tmp_path / "a.heic", PICTURE)
    with (
        monkeypatch.context() as patch,
        pytest.raises(PocketburstError, match=r"a\.heic: too large"),
    ):
        patch.setattr(heif, "MAX_PICTURE_PIXELS", 999)
        read_stack(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(PocketburstError, match=r"a\.heic: .*truncated"):
        read_stack(path)


def test_profiles_for_numbered_colour_spaces():
    def shown(profile, colour):
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(Image.new("RGB", (1, 1), colour), source, srgb)
        return pytest.approx(image.getpixel((0, 0)), abs=2)

    assert cicp_profile(1, 1) is cicp_profile(2, 2) is None
    assert shown(cicp_profile(12, 13), (234, 51, 35)) == (255, 0, 0)  # sRGB's red in Display P3
    # BT.2408 puts diffuse white at 75% in HLG and 58% in PQ, and a grey card at 38% in both.
    for transfer, white in ((18, 191), (16, 148)):
        profile = cicp_profile(9, transfer)
        assert shown(profile, (white,) * 3) == (225,) * 3
        assert shown(profile, (97,) * 3) == (101,) * 3
        assert profile.endswith(b"cicp\0\0\0\0" + bytes((9, transfer, 0, 1)))


@pytest.mark.parametrize("suffix", ["mp4", "MOV", "mkv", "mts"])
def test_the_frames_around_a_moment(tmp_path, suffix):
    path = video(tmp_path / f"clip.{suffix}", STEPS, "yuv420p", x264={"qp": "4", "bf": "2"})
    assert numbers(read_stack(path, at=2.02, frames=5)) == [20, 18, 19, 21, 22]
    assert numbers(read_stack(path, at=0, frames=3)) == [0, 1, 2]
    assert numbers(read_stack(path, at=2.9, frames=3)) == [29, 27, 28]
    assert len(numbers(read_stack(path, frames=32))) == 30
    middle = numbers(read_stack(path))
    assert len(middle) == 8 and middle[0] in (14, 15)
    with pytest.raises(PocketburstError, match=r"clip\.\w+: is only 3.00 s long"):
        read_stack(path, at=3.5)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_video_depth_range_and_matrix(tmp_path, bits, is_full, matrix, red, blue):
    rgb = PICTURE / 255
    rgb[:4], rgb[-4:] = 0, 1
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = (rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)
    unit = 2 ** (bits - 8)
    foot, high, wide = (
        (0, 2**bits - 1, 2**bits - 1) if is_full else (16 * unit, 219 * unit, 224 * unit)
    )
    planes = np.rint([foot + high * luma, *(128 * unit + wide * part for part in chroma)])
    dtype, layout = ("u1", "yuv444p") if bits == 8 else ("u2", "yuv444p10le")
    colours = {"color_primaries": 9, "color_trc": 18} if matrix == 9 else {}
    path = video(tmp_path / "a.mp4", [planes.astype(dtype)], layout, 10, matrix, is_full, **colours)
    picture = first(path)
    assert picture.pixels.dtype == dtype
    np.testing.assert_allclose(picture.pixels / np.iinfo(dtype).max, rgb, atol=2.5 / 2**bits)
    assert picture.profile == (cicp_profile(9, 18) if colours else None)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_video_rotation(tmp_path, degrees, is_mirrored):
    path = video(tmp_path / "a.mov", [PICTURE], rotation=[degrees], mirror={"hflip": is_mirrored})
    upright = np.rot90(PICTURE, degrees // 90)[:, :: -1 if is_mirrored else 1]
    np.testing.assert_allclose(first(path).pixels, upright, atol=3)


def test_a_videos_camera_time_and_place(tmp_path):
    keys = {"make": "Apple", "model": "iPhone 15", "creationdate": "2024-05-06T07:08:09+0200"}
    keys["location.ISO6709"] = "+48.8575-002.2950+033.000/"
    metadata = {f"com.apple.quicktime.{key}": value for key, value in keys.items()}
    exif = first(video(tmp_path / "a.mov", STEPS, metadata=metadata), at=1.5).exif
    assert (exif["Model"], exif["DateTimeOriginal"]) == ("iPhone 15", "2024:05:06 07:08:10")
    assert (exif["OffsetTimeOriginal"], exif["GPSLongitudeRef"]) == ("+02:00", "W")
    assert exif["GPSLatitude"] == pytest.approx((48, 51, 27))


def test_what_is_wrong_with_a_video_is_named(tmp_path):
    path, other = video(tmp_path / "a.mp4", STEPS), video(tmp_path / "b.mkv", STEPS)
    Image.fromarray(PICTURE).save(tmp_path / "c.png")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    (tmp_path / "cut.mkv").write_bytes(other.read_bytes()[: other.stat().st_size // 2])
    (tmp_path / "cut.mp4").write_bytes(path.read_bytes()[:900])
    for paths, options, cause in [
        ([path, other], {}, "b.mkv: is a second video"),
        (path, {"at": float("nan")}, "at must be"),
        (path, {"frames": 33}, "1 to 32 frames"),
        (tmp_path / "c.png", {"at": 1}, "c.png: is no video"),
        (tmp_path / "gone.mp4", {}, "gone.mp4: cannot be read"),
        (tmp_path / "list.mp4", {}, "list.mp4: damaged, truncated or not a video"),
        (tmp_path / "cut.mp4", {}, "cut.mp4: damaged"),
        (tmp_path / "cut.mkv", {"at": 2.8}, "cut.mkv: .*truncated"),
    ]:
        with pytest.raises(PocketburstError, match=cause):
            read_stack(paths, **options)


def test_twins_and_a_live_photos_video_are_passed_over(tmp_path, foreign_raw):
    stills = [heic(tmp_path / f"IMG_{i}.HEIC", PICTURE) for i in (1, 2)]
    (tmp_path / "IMG_1.MOV").touch()
    assert find_pictures(tmp_path) == find_pictures(tmp_path.iterdir()) == stills
    Image.fromarray(PICTURE).save(tmp_path / "IMG_2.JPG")
    assert find_pictures(tmp_path) == [stills[0], tmp_path / "IMG_2.JPG"]
    raw = foreign_raw(np.ones((32, 32), np.uint16), "IMG_1.DNG")
    assert find_pictures(tmp_path) == find_pictures(tmp_path.iterdir()) == []
    assert find_frames(tmp_path) == find_frames(tmp_path.iterdir()) == [raw]


def test_a_card_of_heic_bursts_with_a_raw_twin_and_live_photos(tmp_path, foreign_raw):
    for index, x in enumerate([600, 603, 100, 102, 101, 100]):
        exif = Image.Exif()
        exif[271] = "Acme"
        exif.get_ifd(0x8769)[36867] = f"2024:01:01 10:{index // 4 * 30}:00"
        pixels = scenes.collage()[20:180, x : x + 200].copy()
        heic(tmp_path / f"{index}.heic", pixels, exif=exif.tobytes(), thumbnails=[160])
        (tmp_path / f"{index}.mov").touch()
    heic(tmp_path / "6.heic", pixels, exif=exif.tobytes())
    foreign_raw(np.ones((32, 32), np.uint16), "6.dng")
    lines = run("enhance", tmp_path, "--list").stdout.splitlines()
    bursts = [f"{i}.heic to {i + 1}.heic: 2 frames" for i in (0, 2, 4)]
    assert [line.rpartition("/")[2] for line in lines] == ["6.dng: 1 frame", *bursts]


def test_a_10_bit_video_becomes_a_jpeg_of_its_moment(tmp_path):
    views = [scenes.collage()[90:154, 700 + 3 * i : 796 + 3 * i].copy() for i in range(12)]
    path = video(tmp_path / "clip.mov", views, "yuv420p10le")
    run(
        "enhance",
        path,
        "--at",
        0.7,
        "--frames",
        3,
        "-o",
        tmp_path / "a.jpg",
        "-o",
        tmp_path / "a.png",
    )
    assert first(tmp_path / "a.png").pixels.dtype == np.uint16
    photo = cv2.resize(first(tmp_path / "a.jpg").pixels, (96, 64), interpolation=cv2.INTER_AREA)
    assert np.abs(photo - views[7].astype(int)).mean() < 4
    other = video(tmp_path / "other.mp4", views)
    run("enhance", path, other, "--frames", 1, "--method", "btv", "-o", f"{tmp_path}/card/")
    assert sorted(file.name for file in (tmp_path / "card").iterdir()) == ["clip.jpg", "other.jpg"]


def test_the_extras_are_named(tmp_path, foreign_raw):
    paths = {"heic": heic(tmp_path / "a.heic", PICTURE), "video": video(tmp_path / "a.mp4", STEPS)}
    for extra, path in paths.items():
        result = run_without(["av", "pillow_heif"], "enhance", path, "-o", tmp_path / "b.png")
        assert result.returncode == 1 and f'pip install ".[{extra}]"' in result.stderr
        assert str(path) in result.stderr and "Traceback" not in result.stderr
    raw = foreign_raw(np.ones((32, 32), np.uint16))
    assert "--at is for a video" in refusal("enhance", raw, "--at", 1, "-o", tmp_path / "b.jpg")


@pytest.mark.parametrize(("aspect", "shape"), [((4, 3), (32, 64, 3)), ((1, 2), (64, 48, 3))])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_anamorphic_video_gets_square_pixels(tmp_path, suffix, aspect, shape):
    frames = [np.full((32, 48, 3), 100, np.uint8)] * 3
    path = video(tmp_path / f"a.{suffix}", frames, sample_aspect_ratio=Fraction(*aspect))
    pixels = read_stack(path).frames[0].pixels
    assert pixels.shape == shape and abs(pixels.mean() - 100) < 1.5
