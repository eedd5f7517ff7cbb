"""Ordinary photographs as input."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from pocketburst.errors import PocketburstError
from pocketburst.files.image import read_image

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("mode", "color", "suffix", "expected"),
    [
        ("L", 90, "png", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("I;16", 90 * 257, "png", (90, 90, 90)),
        ("F", 0.2, "tif", (51, 51, 51)),
        ("P", (10, 20, 30), "gif", (10, 20, 30)),
        ("RGBA", (255, 0, 0, 51), "png", (255, 204, 204)),
        ("LA", (0, 0), "png", (255, 255, 255)),
        ("CMYK", (255, 0, 0, 0), "jpg", (0, 255, 255)),
    ],
)
def test_modes(
    tmp_path: Path, mode: str, color: int, suffix: str, expected: tuple[int, ...]
) -> None:
    path = tmp_path / f"é写真.{suffix}"
    Image.new(mode, (6, 4), color).save(path)
    pixels = read_image(path)
    np.testing.assert_array_equal(pixels, np.full((4, 6, 3), expected, np.uint8), strict=True)
    assert pixels.flags.writeable


def test_16_bit_colour(tmp_path: Path) -> None:
    cv2.imwrite(str(tmp_path / "a.png"), RGB[..., ::-1].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_exif_rotation(tmp_path: Path, suffix: str) -> None:
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), np.rot90(RGB, -1))


def test_an_icc_profile_is_applied_unless_broken(tmp_path: Path) -> None:
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    for profile, expected in [(swapped, RGB[..., ::-1]), (b"broken", RGB)]:
        Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile)
        np.testing.assert_allclose(read_image(tmp_path / "a.png"), expected, atol=1)


def test_unreadable_files_are_named(tmp_path: Path) -> None:
    Image.fromarray(RGB).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-60])
    (tmp_path / "empty.png").touch()
    for name, cause in [("cut.jpg", "truncated"), ("empty.png", "not an image"), ("x", "No such")]:
        with pytest.raises(PocketburstError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)
