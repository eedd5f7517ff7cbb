"""Photos in each format, read back by other libraries."""

import io
import shutil
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from pocketburst.burst.frame import Frame
from pocketburst.errors import PocketburstError
from pocketburst.files import tiff
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.photo import Photo
from pocketburst.files.read import read_burst
from pocketburst.files.write import check_size, color_for
from pocketburst.photo.rendering import Color
from scenes import psnr, scene, shoot

FRAME = Frame(np.zeros((32, 32), np.uint16), "RGGB", np.zeros(4), 1023, orientation=6)
FORMATS: list[tuple[str, Color]] = [
    ("jpg", "srgb"),
    ("PNG", "srgb"),
    ("png", "srgb16"),
    ("tif", "srgb"),
    ("TIFF", "srgb16"),
    ("tif", "linear"),
    ("dng", "linear"),
]


def photo(color: Color, height: int = 37, width: int = 51, frame: Frame = FRAME) -> Photo:
    dtype: Any = np.uint8 if color == "srgb" else np.uint16
    pixels = np.random.default_rng(0).integers(0, 65536, (height, width, 3)).astype(dtype)
    return Photo(pixels, color, frame)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 700), st.integers(1, 90), st.sampled_from([1, 80, 95, 100]))
def test_jpeg_strips_decode_as_one_encoding_does(
    tmp_path_factory: pytest.TempPathFactory, height: int, width: int, quality: int
) -> None:
    path, whole = tmp_path_factory.mktemp("jpeg") / "a.JPEG", io.BytesIO()
    made = photo("srgb", height, width)
    made.save(path, quality, threads=2)
    subsampling = "4:4:4" if quality > 95 else "4:2:0"
    Image.fromarray(made.pixels).save(whole, "JPEG", quality=quality, subsampling=subsampling)
    with Image.open(path) as ours, Image.open(whole) as theirs:
        np.testing.assert_array_equal(ours, theirs)


def test_the_widest_jpeg(tmp_path: Path) -> None:
    pixels = np.broadcast_to(np.arange(66, dtype=np.uint8)[:, None, None], (66, 65500, 3))
    Photo(pixels, "srgb", FRAME).save(tmp_path / "a.jpg", quality=100)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_allclose(np.asarray(image)[:, ::99], pixels[:, ::99], atol=1)


@pytest.mark.parametrize(("suffix", "color"), FORMATS[1:])
def test_lossless_formats_keep_every_value(tmp_path: Path, suffix: str, color: Color) -> None:
    path, made = tmp_path / f"a.{suffix}", photo(color, 701, 603)
    made = replace(made, pixels=np.rot90(made.pixels))
    made.save(path)
    if suffix.lower() == "png":
        pixels = np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))[..., ::-1]
    else:
        pixels = tifffile.imread(path, series=int(suffix == "dng"))
    np.testing.assert_array_equal(pixels, made.pixels, strict=True)


@pytest.mark.parametrize("shape", [(22, 22), (37, 51), (300, 200), (400, 500), (30, 2100)])
def test_libraw_reads_every_value_of_a_dng(tmp_path: Path, shape: tuple[int, int]) -> None:
    made = photo("linear", *shape)
    made.pixels[0, :3] = [[0], [32768], [0]]  # Lossless JPEG has a special code for this step.
    made.save(tmp_path / "a.dng")
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        np.testing.assert_array_equal(raw.raw_image[..., :3], made.pixels)


@pytest.fixture
def real_dng(tmp_path: Path) -> tuple[Path, np.ndarray]:
    """A photograph as a DNG, and the sRGB that LibRaw makes of it."""
    light, path = scene(), tmp_path / "a.dng"
    Photo((light.clip(0, 1) * 65535).astype(np.uint16), "linear", shoot(light)).save(path)
    with rawpy.imread(str(path)) as raw:
        plain = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (2.4, 12.92)}
        return path, raw.postprocess(use_camera_wb=True, **plain) / 255


def test_a_dng_is_compressed_and_has_a_preview(real_dng: tuple[Path, np.ndarray]) -> None:
    path, developed = real_dng
    assert path.stat().st_size < 0.85 * 2 * developed.size
    with rawpy.imread(str(path)) as raw, Image.open(io.BytesIO(raw.extract_thumb().data)) as small:
        assert psnr(np.asarray(small) / 255, developed) > 32


def test_a_large_dngs_preview_is_reduced(tmp_path: Path) -> None:
    pixels = np.zeros((100, 3100, 3), np.uint16)
    pixels[:, 1551:] = 65535
    Photo(pixels, "linear", FRAME).save(tmp_path / "a.dng")
    small = tifffile.imread(tmp_path / "a.dng")
    assert small.shape == (33, 1033, 3) and small[:, :517].max() < 20 < 235 < small[:, 517:].min()


@pytest.mark.parametrize(
    "line", ["darktable-cli a.dng b.jpg --core --configdir .", "rawtherapee-cli -o b.jpg -c a.dng"]
)
def test_editors_open_a_dng(real_dng: tuple[Path, np.ndarray], line: str) -> None:
    (path, developed), command = real_dng, line.split()
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
    with Image.open(path.with_name("b.jpg")) as image:
        theirs = np.asarray(image)
    assert theirs.shape == developed.shape
    for plane in range(3):  # Each editor has a tone curve of its own.
        assert np.corrcoef(theirs[..., plane].flat, developed[..., plane].flat)[0, 1] > 0.97


@pytest.mark.parametrize(("suffix", "color"), [FORMATS[0], *FORMATS[-3:]])
def test_saving_does_not_copy_the_image(tmp_path: Path, suffix: str, color: Color) -> None:
    photo(color).save(tmp_path / f"warm.{suffix}")
    made = photo(color, 3000, 1000)
    made.pixels[:] = 0
    tracemalloc.start()
    made.save(tmp_path / f"a.{suffix}", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < made.pixels.nbytes / 4


@pytest.mark.parametrize(("suffix", "color"), FORMATS)
def test_exif_passes_from_raw_to_photo(tmp_path: Path, suffix: str, color: Color) -> None:
    shot: dict[str, Any] = {
        "ExposureTime": 1 / 455,
        "FNumber": 1.7,
        "ISOSpeedRatings": 50,
        "FocalLength": 4.2,
        "ExposureBiasValue": -0.5,
        "LensModel": "Wide",
        "DateTimeOriginal": "2024:05:06 07:08:09",
    }
    place: dict[str, Any] = {
        "GPSLatitudeRef": "N",
        "GPSLatitude": (33, 7, 36.8076),
        "MakerNote": b"stale",
    }
    write_raw_dng(tmp_path / "in.dng", replace(FRAME, camera="Acme One", exif=shot | place))
    path = tmp_path / f"out.{suffix}"
    photo(color, frame=read_burst(tmp_path / "in.dng").frames[0]).save(path)
    exif = Image.Exif()
    if suffix == "dng":
        exif.load(path.read_bytes())
    else:
        with Image.open(path) as image:
            exif.load(image.info.get("exif") or path.read_bytes())
    tags = {ExifTags.TAGS[code]: value for code, value in exif.items()}
    tags |= {ExifTags.TAGS[code]: value for code, value in exif.get_ifd(ExifTags.IFD.Exif).items()}
    assert (tags["Make"], tags["Model"], tags["Orientation"]) == ("Acme", "One", 1)
    for name, value in shot.items():
        assert (float(tags[name]) if isinstance(value, float) else tags[name]) == value
    gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    assert gps[1] == "N" and list(map(float, gps[2])) == [33, 7, 36.8076]
    assert "MakerNote" not in tags and not exif.get_ifd(ExifTags.IFD.IFD1)
    if suffix != "dng":
        assert (tags["ExifImageWidth"], tags["ExifImageHeight"]) == (51, 37)
        assert "DNGVersion" not in tags and (tags["ColorSpace"] == 1) == (color != "linear")


@pytest.mark.parametrize(("suffix", "color"), FORMATS[:-1])
def test_only_srgb_is_tagged_srgb(tmp_path: Path, suffix: str, color: Color) -> None:
    photo(color).save(tmp_path / f"a.{suffix}")
    with Image.open(tmp_path / f"a.{suffix}") as image:
        profile = image.info.get("icc_profile")
        name = ImageCms.getProfileName(io.BytesIO(profile)) if profile else ""
        assert ("sRGB" in name or "srgb" in image.info) == (color != "linear")


def test_a_large_tiff_becomes_bigtiff(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(tiff, "MAX_CLASSIC_BYTES", 1000)
    made = photo("srgb16", 500, 400)
    made.save(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.is_bigtiff and file.pages.first.tags["ExifTag"].value["ColorSpace"] == 1
        np.testing.assert_array_equal(file.asarray(), made.pixels)


def test_frames_used_are_stored_as_counts(tmp_path: Path) -> None:
    counts = (np.arange(37 * 51).reshape(37, 51) % 9).astype(np.uint8)
    replace(photo("srgb"), frames_used=counts).save_frames_used(tmp_path / "map.png")
    with Image.open(tmp_path / "map.png") as image:
        np.testing.assert_array_equal(image, counts)
        assert np.diff(np.asarray(image.convert("L"), int)[0, :9]).min() > 10
    assert (tmp_path / "map.png").read_bytes()[24] == 8
    with pytest.raises(PocketburstError, match="without a map"):
        photo("srgb").save_frames_used(tmp_path / "none.png")


def test_refusals_leave_nothing(tmp_path: Path) -> None:
    cases: list[tuple[str, Color, dict[str, int], str]] = [
        ("a.jpg", "linear", {}, 'ask for color="srgb"'),
        ("a.dng", "srgb", {}, 'ask for color="scene" or color="linear"'),
        ("a.webp", "srgb", {}, "unknown output format"),
        ("a.jpg", "srgb", {"quality": 0}, "quality"),
        ("a.jpg", "srgb", {"threads": 0}, "threads"),
    ]
    for name, color, options, cause in cases:
        with pytest.raises(PocketburstError, match=cause):
            photo(color).save(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(PocketburstError, match="uint16"):
        replace(photo("srgb"), color="linear")


def test_color_for() -> None:
    colors = [color_for(name, False) for name in ("a.JPG", "a.png", "a.tiff", "a.dng")]
    assert colors == ["srgb", "srgb", "srgb16", "scene"]
    assert color_for("a.tif", True) == color_for("a.dng", True) == "linear"
    for name in ("a.jpg", "a.png", "a.bmp", "a"):
        with pytest.raises(PocketburstError, match=name):
            color_for(name, True)


def test_check_size() -> None:
    check_size("a.jpg", 65500, 65500)
    check_size("a.tif", 100_000, 100_000)
    for name, width, height in [("a.jpg", 65501, 1), ("a.dng", 32000, 24000)]:
        with pytest.raises(PocketburstError, match="too large"):
            check_size(name, width, height)
