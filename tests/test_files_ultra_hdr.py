"""Ultra HDR JPEGs, decoded by libultrahdr and held to the format's specification."""

import io
import struct
from dataclasses import replace
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from cli import refusal, run
from pocketburst import Photo, PocketburstError, enhance
from pocketburst.files.dng import write_raw_dng
from scenes import burst_of, scene

GAIN_MAP = "{http://ns.adobe.com/hdr-gain-map/1.0/}"
CONTAINER = "{http://ns.google.com/photos/1.0/container/}"
ITEM = "{http://ns.google.com/photos/1.0/container/item/}"
ISO = b"urn:iso:std:iso:ts:21496:-1\0"


@pytest.fixture(scope="module")
def burst():
    """A dim scene with a lamp."""
    light = scene(128, 96) / 12
    light[40:80, 60:120] = (0.45, 0.75, 0.3)
    return burst_of(light, 2, camera="Acme One")


@pytest.fixture(scope="module")
def photo(burst):
    return enhance(burst, also=["hdr"])


def saved(photo, path, quality=95):
    photo.save(path, quality)
    return path.read_bytes()


def decoded(data):
    """Linear sRGB, with the base image's white at 1."""
    return imagecodecs.ultrahdr_decode(data)[..., :3].astype(float)


def stops_off(data, hdr):
    light = hdr.pixels / 65535 * 2**hdr.headroom
    return abs(np.log2((decoded(data) + 1 / 64) / (light + 1 / 64)))


def description(image):
    return ElementTree.fromstring(image.info["xmp"]).find(".//{*}Description")


def test_the_library_decodes_the_hdr_rendition(photo, tmp_path):
    data = saved(photo, tmp_path / "a.jpg", quality=100)
    assert np.quantile(stops_off(data, photo.also["hdr"]), 0.9) < 0.1
    assert decoded(data)[50:70, 70:110, 1].min() > 2
    # A reader of version 1.0 knows only the XMP.
    older = data.replace(ISO, bytes(len(ISO)))
    np.testing.assert_allclose(decoded(older), decoded(data), rtol=2e-3, atol=1e-4)


def test_the_base_image_is_the_ordinary_jpeg(photo, tmp_path):
    plain = saved(replace(photo, also={}), tmp_path / "plain.jpg")
    data = saved(photo, tmp_path / "a.jpg")
    with Image.open(io.BytesIO(data)) as ours, Image.open(io.BytesIO(plain)) as usual:
        np.testing.assert_array_equal(ours, usual)
        assert all(ours.info[key] == usual.info[key] for key in ("exif", "icc_profile"))
    assert data[6:10] == b"Exif" and not imagecodecs.ultrahdr_check(plain)


def test_the_markers_follow_the_specification(photo, tmp_path):
    data = saved(photo, tmp_path / "a.jpg")
    with Image.open(io.BytesIO(data)) as base:
        first, second = base._getmp()[0xB002]
        start = base.info["mpoffset"] + second["DataOffset"]
        assert (first["Size"], second["Size"]) == (start, len(data) - start)
        assert description(base).get(f"{GAIN_MAP}Version") == "1.0"
        items = [
            [item.get(ITEM + key) for key in ("Semantic", "Mime", "Length")]
            for item in description(base).iter(f"{CONTAINER}Item")
        ]
        assert ("APP2", ISO + bytes(4)) in base.applist
    assert items == [
        ["Primary", "image/jpeg", None],
        ["GainMap", "image/jpeg", str(second["Size"])],
    ]
    with Image.open(io.BytesIO(data[start:])) as gains:
        stated = {key.removeprefix(GAIN_MAP): text for key, text in description(gains).items()}
        assert any(body.startswith(ISO + struct.pack(">2H", 0, 0)) for _, body in gains.applist)
    assert (stated["Version"], stated["BaseRenditionIsHDR"]) == ("1.0", "False")
    assert float(stated["GainMapMin"]) <= 0 < 1 < float(stated["GainMapMax"])
    assert 0 <= float(stated["HDRCapacityMin"]) < float(stated["HDRCapacityMax"])


def flat(frame, height, width, light):
    """A photo that is white in SDR."""
    pixels = np.broadcast_to(np.rint(light * 65535 / 8).astype(np.uint16), (height, width, 3))
    also = {"hdr": Photo(pixels, "hdr", frame, headroom=3)}
    return Photo(np.full(pixels.shape, 255, np.uint8), "srgb", frame, also=also)


@pytest.mark.parametrize(("height", "width"), [(8, 8), (33, 17), (203, 4099)])
def test_any_size_keeps_its_gains_in_place(burst, tmp_path, height, width):
    made = flat(burst.frames[0], height, width, 2 ** np.linspace(0, 2, width)[:, None])
    assert stops_off(saved(made, tmp_path / "a.jpg"), made.also["hdr"]).max() < 0.1


def test_a_photo_without_highlights_and_one_that_is_too_large(burst, tmp_path):
    data = saved(flat(burst.frames[0], 16, 16, np.ones(1)), tmp_path / "a.jpg")
    np.testing.assert_allclose(decoded(data), 1, atol=0.01)
    with pytest.raises(PocketburstError, match=r"b\.jpg: 8193x16 is too large for Ultra HDR"):
        flat(burst.frames[0], 16, 8193, np.ones(1)).save(tmp_path / "b.jpg")


def test_the_option_on_a_card_with_a_classical_method(burst, tmp_path):
    for index, frame in enumerate(burst.frames):
        write_raw_dng(tmp_path / "card" / f"{index}.dng", frame)
    options = "--ultra-hdr", "--format", "dng", "--format", "jpg", "--method", "least-squares"
    command = "enhance", tmp_path / "card", "-o", f"{tmp_path}/out/", *options
    run(*command)
    assert decoded((tmp_path / "out" / "0.jpg").read_bytes()).max() > 2
    (tmp_path / "out" / "0.dng").unlink()
    run(*command)  # The JPEG is finished, and the option does not stop the DNG.
    assert (tmp_path / "out" / "0.dng").exists()
    command = "enhance", tmp_path / "card", "--ultra-hdr", "-o"
    assert "--ultra-hdr is for a JPEG" in refusal(*command, tmp_path / "a.png")
    assert "natural look" in refusal(*command, tmp_path / "a.jpg", "--look", "neutral")
