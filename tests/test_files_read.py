"""Reading RAW files: our own, tifffile's and real cameras'."""

import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from pocketburst.burst.frame import PATTERNS, Frame, Noise, Rect
from pocketburst.errors import PocketburstError
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.header import read_header
from pocketburst.files.photo import Photo
from pocketburst.files.read import find_frames, read_burst

Writer = Callable[..., Path]

MOSAIC = np.random.default_rng(0).integers(100, 1000, (49, 67), dtype=np.uint16)
NONA = np.kron([[0, 1], [1, 2]], np.ones((3, 3), int))
NEF = {"DNGVersion": None, "Make": (2, "NIKON CORPORATION"), "Model": (2, "NIKON D7000")}


def read(path: Path) -> Frame:
    return read_burst(path).frames[0]


def refused(path: Path, cause: str) -> None:
    with pytest.raises(PocketburstError, match=cause) as caught:
        read_burst(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert str(caught.value).count(str(path)) == 1


def overwrite(path: Path, **tags: Any) -> Path:
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)
    return path


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    pattern=st.sampled_from(PATTERNS),
    shape=st.tuples(st.integers(22, 70), st.integers(22, 70)),
    bits=st.integers(10, 16),
    orientation=st.integers(1, 8),
    compress=st.booleans(),
    camera=st.sampled_from(["", "Solo", "samsung SM-G950F", "Canon EOS R5", "Caméra à 日本"]),
    seed=st.integers(0, 1000),
)
def test_a_written_frame_reads_back(
    tmp_path_factory: pytest.TempPathFactory,
    pattern: str,
    shape: tuple[int, int],
    bits: int,
    orientation: int,
    compress: bool,
    camera: str,
    seed: int,
) -> None:
    rng = np.random.default_rng(seed)
    matrix = np.eye(3) + rng.uniform(-0.25, 0.05, (3, 3))
    frame = Frame(
        mosaic=rng.integers(0, 2**bits, shape, dtype=np.uint16),
        pattern=pattern,
        black=rng.uniform(-20, 70, (2, 2)),
        white=2**bits - 1,
        neutral=rng.uniform(0.4, 1, 3),
        camera_to_srgb=matrix / matrix.sum(axis=1, keepdims=True),
        noise=Noise(rng.uniform(1e-5, 1e-2, 3), rng.uniform(0, 1e-4, 3) * (seed % 2)),
        exposure=10 ** rng.uniform(-3, 3),
        baseline_exposure=rng.uniform(-2, 2),
        crop=Rect(1, 3, 19, 18),
        orientation=orientation,
        shading=rng.uniform(1, 4, (seed % 5 + 1, 7, 3)),
        camera=camera,
    )
    path = tmp_path_factory.mktemp("frame") / "frame.dng"
    write_raw_dng(path, frame, compress)
    back = read(path)
    np.testing.assert_array_equal(back.mosaic, frame.mosaic)
    flags = back.mosaic.flags
    assert flags.c_contiguous and flags.writeable and flags.owndata
    for name in ("pattern", "white", "crop", "orientation", "camera"):
        assert getattr(back, name) == getattr(frame, name)
    for name in ("black", "neutral", "camera_to_srgb", "noise", "exposure", "shading"):
        np.testing.assert_allclose(getattr(back, name), getattr(frame, name), 1e-4, 1e-7)
    assert back.baseline_exposure == pytest.approx(frame.baseline_exposure)
    with tifffile.TiffFile(path) as file:
        assert file.pages.first.bitspersample == (bits if compress else 16)


def test_unknowns_read_back_as_unknown(tmp_path: Path) -> None:
    write_raw_dng(tmp_path / "a.dng", Frame(MOSAIC, "RGGB", np.zeros(4), 1023))
    frame = read(tmp_path / "a.dng")
    assert (frame.noise, frame.exposure, frame.crop, frame.shading) == (None,) * 4


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("sub_directory", [False, True])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 1}, {"tile": (32, 32)}])
def test_layouts(
    foreign_raw: Writer, byteorder: str, sub_directory: bool, layout: dict[str, Any]
) -> None:
    path = foreign_raw(
        MOSAIC,
        options={"byteorder": byteorder, **layout},
        sub_directory=sub_directory,
        BlackLevelRepeatDim=(3, [2, 2]),
        BlackLevel=(5, [63.75, 64.25, 64.5, 65]),
        WhiteLevel=(4, 1023),
        Orientation=(3, 6),
        ExposureTime=(5, 0.01),
        FNumber=(5, 2),
        ISOSpeedRatings=(3, 800),
        NoiseProfile=(12, [1e-4, 0, 2e-4, 0, 3e-4, 0]),
    )
    frame = read(path)
    np.testing.assert_array_equal(frame.mosaic, MOSAIC)
    assert frame.black.tolist() == [[63.75, 64.25], [64.5, 65]]
    assert (frame.white, frame.orientation, frame.camera) == (1023, 6, "Acme One")
    assert frame.exposure == pytest.approx(2)
    np.testing.assert_array_equal(frame.noise, [[1e-4, 2e-4, 3e-4], [0, 0, 0]])


@pytest.mark.parametrize(("top", "left"), [(2, 4), (3, 4), (2, 5), (1, 1)])
def test_pattern_black_and_crop_start_at_the_active_area(
    foreign_raw: Writer, top: int, left: int
) -> None:
    path = foreign_raw(
        MOSAIC,
        ActiveArea=(4, [top, left, 46, 62]),
        CFAPattern=(1, [1, 0, 2, 1]),
        BlackLevelRepeatDim=(3, [1, 2]),
        BlackLevel=(3, [10, 20]),
        BlackLevelDeltaV=(10, np.resize([0, -1.5], 46 - top)),
        DefaultCropOrigin=(5, [3, 5]),
        DefaultCropSize=(5, [31, 500]),
    )
    frame = read(path)
    np.testing.assert_array_equal(frame.mosaic, MOSAIC[top:46, left:62])
    assert frame.pattern == "GRBG"
    np.testing.assert_allclose(frame.black, [[10.0, 20.0], [8.5, 18.5]])
    assert frame.crop == Rect(3, 5, 31, 41 - top)
    with rawpy.imread(str(path)) as raw:
        assert raw.raw_color(top, left + 1) == 0


def test_linearization_table(foreign_raw: Writer) -> None:
    table = np.arange(1024) ** 2 // 64
    frame = read(foreign_raw(MOSAIC, LinearizationTable=(3, table)))
    np.testing.assert_array_equal(frame.mosaic, table[MOSAIC])
    assert frame.white == table[-1]


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ([1e-4, 0], [[1e-4] * 3, [0] * 3]),
        ([0, 0], None),
        ([np.nan, 0], None),
        ([-1e-4, 1e-6], None),
        ([40, 2], None),
        ([1e-4, 0, 1e-4], None),
    ],
)
def test_noise_profile(foreign_raw: Writer, profile: list[float], expected: Any) -> None:
    np.testing.assert_equal(read(foreign_raw(MOSAIC, NoiseProfile=(12, profile))).noise, expected)


def lossless_jpeg(write: Writer, **layout: Any) -> Path:
    """A DNG of 64x64 pixels in two blocks of 32 rows."""
    blocks = np.resize(MOSAIC, (2, 32, 64))
    coded = (imagecodecs.ljpeg_encode(block, bitspersample=16) for block in blocks)
    options = {"shape": (64, 64), "dtype": "uint16", "compression": 7, "bitspersample": 16}
    return write(coded, options=options | layout)


def test_lossless_jpeg_tiles_and_a_lost_one(foreign_raw: Writer) -> None:
    path = lossless_jpeg(foreign_raw, tile=(32, 64))
    np.testing.assert_array_equal(read(path).mosaic, np.resize(MOSAIC, (64, 64)))
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"\xff\xd8")].ljust(len(data), b"\0"))
    refused(path, "damaged")


def test_a_makers_format_takes_libraws_calibration(foreign_raw: Writer) -> None:
    mosaic = np.resize(MOSAIC, (48, 120))
    path = foreign_raw(mosaic, "a.NEF", Orientation=(3, 8), ExposureTime=(5, 0.5), **NEF)
    frame = read(path)
    np.testing.assert_array_equal(frame.mosaic, mosaic[:, : frame.mosaic.shape[1]])
    assert (frame.camera, frame.orientation, frame.pattern) == ("NIKON D7000", 8, "RGGB")
    assert frame.exif["ExposureTime"] == 0.5
    assert frame.neutral[0] < 0.6 and frame.camera_to_srgb[0, 0] > 1.3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_in_a_makers_format(foreign_raw: Writer, orientation: int) -> None:
    path = foreign_raw(np.resize(MOSAIC, (48, 120)), "a.nef", Orientation=(3, orientation), **NEF)
    assert read(path).orientation == orientation


def test_white_drops_to_where_a_canon_clips(foreign_raw: Writer) -> None:
    rng = np.random.default_rng(1)
    scene = np.linspace(2048, 15000, 400) + rng.normal(0, 50, (256, 400))
    clipped = (np.minimum(scene, 13580) + rng.normal(0, 2, scene.shape)).astype(np.uint16)
    clipped[0, 0] = 16383
    tags = {"Make": (2, "Canon"), "BlackLevel": (3, 2048), "WhiteLevel": (3, 16383)}
    unclipped = foreign_raw(scene.astype(np.uint16), "a.dng", **tags)
    assert read(unclipped).white == 16383
    frames = read_burst([unclipped, foreign_raw(clipped, "b.dng", **tags)]).frames
    assert 13500 < frames[0].white == frames[1].white < 13572


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tiff: b"\0\0\0\x18ftypcrx " + bytes(40) + b"CMT1" + tiff,
        lambda tiff: b"FUJIFILMCCD-RAW " + bytes(140) + b"Exif\0\0" + tiff,
        lambda tiff: b"IIRO" + tiff[4:],
    ],
    ids=["cr3", "raf", "orf"],
)
def test_exif_is_found_in_other_containers(foreign_raw: Writer, wrap: Any) -> None:
    path = foreign_raw(MOSAIC)
    path.write_bytes(wrap(path.read_bytes()))
    assert read_header(path).main.text("Make") == "Acme"


def test_a_folder_with_clutter(tmp_path: Path, foreign_raw: Writer) -> None:
    frames = [foreign_raw(MOSAIC + i, name) for i, name in enumerate(["a.DNG", "b.dng", "é写.dng"])]
    for name in ("a.JPG", "a.DNG.xmp", "._a.dng", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_bytes(b"junk")
    (tmp_path / "old.dng").mkdir()
    Photo(np.zeros((30, 30, 3), np.uint16), "linear", read(frames[0])).save(tmp_path / "out.dng")
    assert find_frames(tmp_path) == find_frames(str(tmp_path)) == frames
    wildcard = [*frames[::-1], tmp_path / "a.JPG", tmp_path / "a.DNG.xmp", tmp_path / "out.dng"]
    assert find_frames(wildcard) == frames
    corners = [frame.mosaic[0, 0] - MOSAIC[0, 0] for frame in read_burst(tmp_path, 2).frames]
    assert corners == [0, 1, 2]
    assert read(tmp_path / "out.dng").pattern == "RGB"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode file names")
def test_a_name_that_is_not_utf8(foreign_raw: Writer) -> None:
    np.testing.assert_array_equal(
        read(foreign_raw(MOSAIC, os.fsdecode(b"\xe9.dng"))).mosaic, MOSAIC
    )


def test_nothing_to_read(tmp_path: Path) -> None:
    refused(tmp_path, "no RAW frames")
    (tmp_path / "card/DCIM").mkdir(parents=True)
    refused(tmp_path / "card", "name a sub-folder")
    refused(tmp_path / "gone.dng", "no such file")
    with pytest.raises(PocketburstError, match="no frames"):
        read_burst([])
    for data, cause in [(b"", "empty"), (b"II", "damaged"), (b"text" * 99, "not a RAW file")]:
        (tmp_path / "a.dng").write_bytes(data)
        refused(tmp_path / "a.dng", cause)
    for index in range(32):
        (tmp_path / f"{index}.dng").touch()
    refused(tmp_path, "1 to 32 frames, got 33")


def test_the_odd_frame_is_named(tmp_path: Path, foreign_raw: Writer) -> None:
    foreign_raw(MOSAIC, "a.dng")
    foreign_raw(MOSAIC[:40], "b.dng")
    with pytest.raises(PocketburstError, match=r"b\.dng: different size .*67x40 against 67x49"):
        read_burst(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (
            {"CFARepeatPatternDim": (3, [6, 6]), "CFAPattern": (1, NONA)},
            "6x6 colour filter.*shoot at the camera's usual resolution",
        ),
        ({"CFAPattern": (1, [3, 4, 5, 1])}, "2x2 colour filter.*develop the frames"),
        ({"CFALayout": (3, 2)}, "staggered.*develop the frames"),
        ({"ActiveArea": (4, [0, 0, 50, 67])}, "active area"),
        ({"BlackLevel": (3, 2000), "WhiteLevel": (3, 1023)}, "white must be above black"),
        ({"OpcodeList2": (7, struct.pack(">3I", 1, 9, 0))}, "opcode list"),
    ],
)
def test_unusable_tags(foreign_raw: Writer, tags: dict[str, Any], cause: str) -> None:
    refused(foreign_raw(MOSAIC, **tags), cause)


@pytest.mark.parametrize(
    ("side", "cause"), [(60_000, "too large"), (15_000, "too little data"), (15, "too small")]
)
def test_claimed_sizes(foreign_raw: Writer, side: int, cause: str) -> None:
    refused(overwrite(foreign_raw(MOSAIC), ImageWidth=side, ImageLength=side), cause)


def test_a_spare_value_in_a_tag_is_ignored(foreign_raw: Writer) -> None:
    path = foreign_raw(MOSAIC)
    once, twice = (struct.pack("<HHI", 262, 3, count) for count in (1, 2))
    path.write_bytes(path.read_bytes().replace(once, twice))
    assert np.array_equal(read(path).mosaic, MOSAIC)


def repoint(path: Path, name: str, target: str | int) -> Path:
    """Makes a tag's data that of another tag, or what is at an offset."""
    with tifffile.TiffFile(path) as file:
        tags = file.pages[0].tags
        at = tags[name].offset + 8
        offset = tags[target].valueoffset if isinstance(target, str) else target
    data = path.read_bytes()
    path.write_bytes(data[:at] + struct.pack("<I", offset) + data[at + 4 :])
    return path


def test_tags_may_share_their_data(foreign_raw: Writer) -> None:
    matrix = (10, [0.8, -0.2, -0.1, -0.4, 1.2, 0.2, -0.1, 0.2, 0.6])
    path = foreign_raw(MOSAIC, ColorMatrix1=matrix, ColorMatrix2=matrix)
    apart = read(path).camera_to_srgb
    shared = read(repoint(path, "ColorMatrix2", "ColorMatrix1")).camera_to_srgb
    assert np.array_equal(shared, apart) and not np.allclose(shared, np.eye(3))


def test_a_tag_whose_data_is_cut_off_is_refused(foreign_raw: Writer) -> None:
    path = foreign_raw(MOSAIC, AsShotNeutral=(5, [0.5, 1, 0.6]))
    refused(repoint(path, "AsShotNeutral", path.stat().st_size - 4), "tags cannot be read")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("big", [False, True])
def test_numbers_of_every_type(tmp_path: Path, order: str, big: bool) -> None:
    for kind in (1, 3, 4, 5, 6, 8, 9, 10, 11, 12, 16, 17):
        for count in (1, 2, 9):
            values = list(range(-3, 6) if kind in (6, 8, 9, 10, 17) else range(120, 129))[:count]
            stored = [n for value in values for n in (3 * value, 3)] if kind in (5, 10) else values
            tag = (tifffile.TIFF.TAGS["BlackLevel"], kind, count, stored)
            path = tmp_path / "a.tif"
            tifffile.imwrite(path, MOSAIC, byteorder=order, bigtiff=big, extratags=[tag])
            assert read_header(path).main.numbers("BlackLevel").tolist() == values


def test_numbers_next_to_zero_are_unknown(foreign_raw: Writer) -> None:
    tags = {"ExposureTime": (5, 0.5), "FNumber": (12, 1e-300), "ISOSpeedRatings": (12, 0.1)}
    assert read(foreign_raw(MOSAIC, **tags)).exposure == 0.5 * 100


def test_every_truncation_is_refused_quietly(
    tmp_path: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    path = tmp_path / "a.dng"
    write_raw_dng(path, Frame(MOSAIC, "RGGB", np.full(4, 64), 1023), compress=True)
    data = path.read_bytes()
    for length in [*range(2, len(data), 37), len(data) - 1]:
        path.write_bytes(data[:length])
        refused(path, "truncated")
    path.write_bytes(data[:-2000] + bytes(2000))
    refused(path, "bottom of the image is missing")
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error")
def test_corrupt_tags_give_a_frame_or_a_message(tmp_path: Path) -> None:
    path, rng = tmp_path / "a.dng", np.random.default_rng(2)
    frame = Frame(MOSAIC, "RGGB", np.zeros(4), 1023, exposure=1, shading=np.full((2, 2, 3), 2))
    write_raw_dng(path, frame)
    data = np.fromfile(path, np.uint8)
    for _ in range(300):
        damaged = data.copy()
        damaged[rng.integers(0, data.size - MOSAIC.nbytes, 3)] = rng.integers(0, 256, 3)
        damaged.tofile(path)
        try:
            read(path)
        except PocketburstError as error:
            assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("name", "pattern", "visible", "black", "white"),
    [
        ("canon_kissx4_colorchart.dng", "RGGB", (0, 0, 1734, 1156), 2056, 15000),
        ("blackmagic_pocket_ljpeg.dng", "GBRG", (16, 16, 1920, 1080), 256, 51080),
        ("RAW_KODAK_DC50_é.KDC", "GRBG", (0, 0, 768, 512), 0, 16383),
    ],
)
def test_real_files(
    test_data: Path,
    tmp_path: Path,
    name: str,
    pattern: str,
    visible: tuple[int, ...],
    black: int,
    white: int,
) -> None:
    path = test_data / "raw_files" / name
    frame = read(path)
    assert (frame.pattern, frame.visible, frame.white) == (pattern, visible, white)
    assert (frame.black == black).all()
    with rawpy.imread(str(path)) as raw:
        np.testing.assert_array_equal(frame.mosaic, raw.raw_image_visible)
    (tmp_path / name).write_bytes(path.read_bytes()[:-5000])
    refused(tmp_path / name, "truncated")


def test_a_real_file_to_refuse(test_data: Path) -> None:
    refused(test_data / "raw_files/GOPR0024.GPR", "GoPro VC-5; convert it with Adobe DNG")


def test_one_frames_orientation_does_not_turn_the_burst(foreign_raw: Writer) -> None:
    paths = [foreign_raw(MOSAIC, f"{i}.dng", Orientation=(3, o)) for i, o in enumerate([1, 6, 6])]
    assert [frame.orientation for frame in read_burst(paths).frames] == [6, 6, 6]
