"""Plain pictures in, and the same kind of picture out."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from pocketburst import Photo, PocketburstError, read_stack
from pocketburst.files import stack as stack_files
from pocketburst.files.find import find_pictures
from pocketburst.files.srgb import srgb_profile

DEEP = np.random.default_rng(0).integers(0, 65536, (3, 70, 21, 3), dtype=np.uint16)
SHALLOW = (DEEP >> 8).astype(np.uint8)
KINDS = {"rgb16": DEEP, "rgb8": SHALLOW, "grey16": DEEP[..., 0], "grey8": SHALLOW[..., 0]}


def pixels_of(paths):
    return np.stack([frame.pixels for frame in read_stack(paths).frames])


def write_pages(path, pages, **options):
    tifffile.imwrite(path, pages, photometric="rgb" if pages.ndim == 4 else "minisblack", **options)


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">"}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_tiff_pages(tmp_path, kind, options):
    write_pages(tmp_path / "a.tif", KINDS[kind], **options)
    np.testing.assert_array_equal(pixels_of(tmp_path / "a.tif"), KINDS[kind], strict=True)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("kind", KINDS)
def test_written_pictures_read_back(tmp_path, kind, suffix):
    pixels, path = KINDS[kind][0], tmp_path / f"out.{suffix}"
    write_pages(tmp_path / "in.tif", KINDS[kind])
    stack = read_stack(tmp_path / "in.tif")
    Photo(pixels, stack.color, stack.greys.frames[0]).save(path)
    foreign = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(foreign[..., ::-1] if pixels.ndim == 3 else foreign, pixels)
    np.testing.assert_array_equal(pixels_of(path)[0], pixels, strict=True)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_the_profile_and_exif_pass_through(tmp_path, suffix):
    profile, exif = srgb_profile() + bytes(70_000), Image.Exif()
    exif[271] = "Acme"
    Image.fromarray(SHALLOW[0]).save(tmp_path / f"in.{suffix}", icc_profile=profile, exif=exif)
    stack = read_stack(tmp_path)
    photo = Photo(SHALLOW[0], "plain", stack.greys.frames[0], profile=stack.frames[0].profile)
    photo.save(tmp_path / f"out.{suffix}")
    with Image.open(tmp_path / f"out.{suffix}") as image:
        assert (image.info["icc_profile"], image.getexif()[271]) == (profile, "Acme")
    assert (
        find_pictures(tmp_path) == find_pictures(tmp_path.iterdir()) == [tmp_path / f"in.{suffix}"]
    )


def test_grey_jpeg(tmp_path):
    Image.fromarray(SHALLOW[0, ..., 0]).save(tmp_path / "in.png")
    stack = read_stack(tmp_path)
    Photo(stack.frames[0].pixels, "plain", stack.greys.frames[0]).save(tmp_path / "out.jpg", 100)
    np.testing.assert_allclose(pixels_of(tmp_path / "out.jpg"), SHALLOW[:1, ..., 0], atol=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, orientation):
    image = Image.fromarray(SHALLOW[0])
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    image.save(tmp_path / "a.png", exif=image.getexif())
    np.testing.assert_array_equal(pixels_of(tmp_path / "a.png")[0], upright)
    for pages, expected in ((DEEP[:1], upright), (DEEP[:1, ..., 0], upright[..., 0])):
        write_pages(tmp_path / "a.tif", pages, extratags=[(274, 3, 1, orientation)])
        np.testing.assert_array_equal(pixels_of(tmp_path / "a.tif")[0] >> 8, expected)


def test_transparency_is_laid_over_white(tmp_path):
    Image.new("LA", (16, 16), (0, 51)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(pixels_of(tmp_path / "a.png"), np.full((1, 16, 16), 204))
    cv2.imwrite(str(tmp_path / "a.png"), cv2.cvtColor(DEEP[0], cv2.COLOR_RGB2BGRA))
    np.testing.assert_array_equal(pixels_of(tmp_path / "a.png"), DEEP[:1])


def test_thumbnails_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(SHALLOW[0])
        file.write(SHALLOW[0, ::2, ::2], subfiletype=1)
    first, preview = Image.fromarray(SHALLOW[0]), Image.new("RGB", (8, 8))
    first.save(tmp_path / "b.jpg", "MPO", save_all=True, append_images=[preview])
    (tmp_path / ".c.png").touch()
    (tmp_path / "notes.txt").touch()
    assert len(read_stack(tmp_path).frames) == 2


def test_raw_frames_come_before_their_twins(tmp_path, foreign_raw):
    Image.fromarray(SHALLOW[0]).save(tmp_path / "frame.jpg")
    foreign_raw(DEEP[0, ..., 0])
    assert find_pictures(tmp_path) == find_pictures(tmp_path.iterdir()) == []
    assert find_pictures(foreign_raw(DEEP[0, ..., 0], "raw.tif")) == []


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        (DEEP, r"different depth from .*a.png \(16 bits against 8 bits"),
        (SHALLOW[..., 0], "different colour"),
        (SHALLOW[:, 1:], r"different size .*\(21x69 against 21x70"),
        (SHALLOW[:, :9], "at least 16x16"),
        (DEEP[..., 0].astype(np.float32), "floating-point"),
        (DEEP[..., 0].astype(np.int16), "signed"),
        (SHALLOW.repeat(11, 0), "limit of 32 frames"),
    ],
)
def test_misfits_are_named(tmp_path, pages, cause):
    Image.fromarray(SHALLOW[0]).save(tmp_path / "a.png")
    write_pages(tmp_path / "b.tif", pages)
    with pytest.raises(PocketburstError, match=f"b.tif.*{cause}"):
        read_stack(tmp_path)


def test_16_bit_planes_are_read_right_or_refused(tmp_path):
    write_pages(tmp_path / "a.tif", np.moveaxis(DEEP, 3, 1), planarconfig="separate")
    try:
        np.testing.assert_array_equal(pixels_of(tmp_path), DEEP)
    except PocketburstError as error:
        assert "a.tif" in str(error)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_truncated_files_are_named(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(SHALLOW[0]).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(PocketburstError, match=f"a.{suffix}: .*truncated"):
        read_stack(tmp_path)


def test_a_thumbnails_end_does_not_hide_a_truncation(tmp_path):
    path, image = tmp_path / "a.jpg", Image.fromarray(SHALLOW[0])
    image.save(path, "MPO", save_all=True, append_images=[image], comment=b"\xff\xd9")
    np.testing.assert_array_equal(pixels_of(path)[0], np.asarray(Image.open(path)))
    path.write_bytes(path.read_bytes()[:1100])
    with pytest.raises(PocketburstError, match="truncated"):
        read_stack(path)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(stack_files, "MAX_STACK_PIXELS", 4000)
    write_pages(tmp_path / "a.tif", SHALLOW)
    with pytest.raises(PocketburstError, match="4,000 pixels"):
        read_stack(tmp_path)


@pytest.mark.parametrize("odd", [1, 3, 5, 8])
@pytest.mark.parametrize("is_turned", [False, True], ids=["only the tag", "the pixels too"])
def test_one_frames_orientation_does_not_break_the_stack(tmp_path, odd, is_turned):
    def turned(pixels, orientation):
        image = Image.fromarray(pixels)
        image.getexif()[274] = orientation
        return image, np.asarray(ImageOps.exif_transpose(image))

    upright = turned(SHALLOW[0], 6)[1]
    first = turned(upright, {8: 6}.get(odd, odd))[1] if is_turned else SHALLOW[0]
    for name, pixels, orientation in [("a", first, odd), *((n, SHALLOW[0], 6) for n in "bc")]:
        image = turned(pixels, orientation)[0]
        image.save(tmp_path / f"{name}.png", exif=image.getexif())
    np.testing.assert_array_equal(pixels_of(tmp_path), [upright] * 3)
