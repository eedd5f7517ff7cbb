"""DNGs in every codec, and RAW files of sensors that are not Bayer."""

import struct

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile

import foreign
import scenes
from foreign import XTRANS, cfa, curves, dng, jpeg_xl, lossless_jpeg
from pocketburst.burst.frame import PATTERNS, Rect
from pocketburst.files.card import group_files
from pocketburst.files.dng_samples import read_samples
from pocketburst.files.header import read_header
from pocketburst.files.opcode_list import Opcode, pack_opcodes
from test_files_read import overwrite, read, refused

RGB = np.random.default_rng(0).integers(0, 1024, (41, 68, 3), dtype=np.uint16)
GREY = RGB[..., 0].copy()
TILES, STRIPS = {"tile": (32, 48)}, {"rowsperstrip": 16}
CODECS = {
    "plain": {},
    "plain, big-endian tiles": {"byteorder": ">", **TILES},
    "lossless JPEG tiles": lossless_jpeg(12, **TILES),
    "lossless JPEG strips": lossless_jpeg(16, **STRIPS),
    "lossless JPEG of another shape": lossless_jpeg(16, components=2, **STRIPS),
    "Deflate": {"compression": "zlib", **STRIPS},
    "Deflate with a predictor": {"compression": "zlib", "predictor": 2, **TILES},
    "big-endian Deflate": {"compression": "zlib", "predictor": 2, "byteorder": ">", **STRIPS},
    "JPEG XL tiles": jpeg_xl(**TILES),
    "JPEG XL strips of 10 bits": jpeg_xl(10, **STRIPS),
}


def light(frame):
    return (frame.mosaic - frame.black.mean()) / frame.span


def mosaic_of(rgb, sites):
    rows, columns = np.indices(rgb.shape[:2])
    colours = np.array(sites)[rows % len(sites), columns % len(sites[0]), None]
    return np.take_along_axis(rgb, colours, 2)[..., 0]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("pattern", ["RGB", "MONO", "RGGB"])
def test_codecs(foreign_raw, codec, pattern):
    samples = RGB if pattern == "RGB" else GREY
    path = dng(foreign_raw, samples, CODECS[codec], is_mono=pattern == "MONO")
    frame = read(path)
    np.testing.assert_array_equal(frame.mosaic, samples, strict=True)
    assert frame.pattern == pattern and frame.mosaic.flags.c_contiguous
    path.write_bytes(path.read_bytes()[:-9])
    refused(path, "truncated")


@pytest.mark.parametrize("codec", [name for name in CODECS if "plain" not in name])
def test_a_lost_end_or_block_is_refused(foreign_raw, codec):
    path = dng(foreign_raw, RGB, CODECS[codec])
    with tifffile.TiffFile(path) as file:
        start, length = file.pages.first.dataoffsets[1], file.pages.first.databytecounts[1]
    data = path.read_bytes()
    for kept in (0, 20):
        path.write_bytes(data[: start + kept] + bytes(length - kept) + data[start + length :])
        refused(path, "damaged")


def test_separate_planes_and_interleaved_fields(foreign_raw):
    path = dng(foreign_raw, RGB, {"planarconfig": "separate", "compression": "zlib", **TILES})
    np.testing.assert_array_equal(read(path).mosaic, RGB)
    fields = np.block([[GREY[y::2, x::2] for x in (0, 1)] for y in (0, 1)])
    factors = {"RowInterleaveFactor": (3, 2), "ColumnInterleaveFactor": (3, 2)}
    path = dng(foreign_raw, fields, jpeg_xl(**TILES), **factors)
    np.testing.assert_array_equal(read(path).mosaic, GREY)


@pytest.mark.parametrize(("predictor", "distance"), [(34892, 2), (34893, 4)])
def test_integer_predictors_that_look_further_back(foreign_raw, predictor, distance):
    steps = RGB.copy()
    steps[:, distance:] -= RGB[:, :-distance]
    options = {"encode": imagecodecs.zlib_encode, "compression": 8, "predictor": 2, **STRIPS}
    path = overwrite(dng(foreign_raw, steps, options), Predictor=predictor)
    np.testing.assert_array_equal(read(path).mosaic, RGB)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "zlib", "predictor": 3, **TILES}, jpeg_xl(**TILES)],
    ids=["plain", "Deflate", "JPEG XL"],
)
def test_floating_point(foreign_raw, dtype, options):
    # libjxl 0.13 cannot encode float32 of both signs without loss.
    lowest = 0 if dtype == "f4" and "encode" in options else -0.01
    samples = (RGB / 900 + lowest).astype(dtype)
    frame = read(dng(foreign_raw, samples, options))
    np.testing.assert_allclose(light(frame), samples.clip(max=1), atol=1e-5)


@pytest.mark.parametrize(("predictor", "distance"), [(34894, 2), (34895, 4)])
def test_floating_point_predictors_and_levels(foreign_raw, predictor, distance):
    def encode(block):
        return imagecodecs.zlib_encode(imagecodecs.floatpred_encode(block, dist=distance))

    options = {"encode": encode, "compression": 8, "predictor": 3, **TILES}
    samples = GREY.astype("f4") + 100
    samples[0, :2] = np.nan, np.inf
    path = dng(foreign_raw, samples, options, BlackLevel=(3, 100), WhiteLevel=(3, 1123))
    frame = read(overwrite(path, Predictor=predictor))
    np.testing.assert_allclose(light(frame)[1:], GREY[1:] / 1023, atol=1e-5)
    assert frame.mosaic[0, :2].tolist() == [0, 65535]


def test_floating_point_of_24_bits(foreign_raw):
    samples = GREY.astype("f4") / 1024
    options = {"encode": imagecodecs.float24_encode, "compression": 8, **STRIPS}
    path = overwrite(dng(foreign_raw, samples, options), Compression=1, BitsPerSample=24)
    np.testing.assert_allclose(light(read(path)), samples, atol=1e-5)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG XL"])
def test_proraw(foreign_raw, codec):
    """An iPhone 12 stores 12 bits under a table, and an iPhone 16 10 bits that count as 16."""
    tags, table = {"WhiteLevel": (3, [65535] * 3)}, np.linspace(0, 65535, 1024).round()
    options = jpeg_xl(10, **TILES)
    if codec == "JPEG":
        table = np.arange(4096) ** 2 // 256
        options, tags = lossless_jpeg(12, **TILES), tags | {"LinearizationTable": (3, table)}
    frame = read(dng(foreign_raw, RGB, options, sub_directory=codec != "JPEG", **tags))
    np.testing.assert_array_equal(frame.mosaic, table[RGB])
    assert frame.white == table[-1]


def test_levels_of_each_colour(foreign_raw):
    black, white = [10, 20, 30], [1023, 1500, 2000]
    frame = read(dng(foreign_raw, RGB, BlackLevel=(3, black), WhiteLevel=(3, [1023] * 3)))
    assert frame.black.tolist() == [[10, 20], [20, 30]] and frame.white == 1023
    frame = read(dng(foreign_raw, RGB, BlackLevel=(3, black), WhiteLevel=(3, white)))
    np.testing.assert_allclose(
        light(frame), (RGB - np.array(black)) / np.subtract(white, black), atol=1e-5
    )


def test_curves_and_gain_maps(foreign_raw):
    table = np.arange(65535, 30000, -1, dtype=np.uint16)
    tags = curves((0, [0.1, 0, 0.5]), (2, table))
    frame = read(dng(foreign_raw, RGB, WhiteLevel=(3, 1023), **tags))
    x = RGB / 1023
    expected = 0.1 + 0.5 * x[..., 0] ** 2, x[..., 1], (1 - x[..., 2]).clip(30001 / 65535)
    np.testing.assert_allclose(light(frame), np.dstack(expected), atol=3e-5)
    gains = struct.pack(">10I4dI3f", 0, 0, 41, 68, 0, 3, 1, 1, 1, 1, 1, 1, 0, 0, 3, 2, 3, 4)
    tags = {"OpcodeList2": (7, pack_opcodes([Opcode("GainMap", gains, False)]))}
    assert (read(dng(foreign_raw, RGB, **tags)).shading == [2, 3, 4]).all()
    assert (read(dng(foreign_raw, GREY, is_mono=True, **tags)).shading == 2).all()


def test_lossy_jpeg(foreign_raw):
    picture = scenes.collage()[90:154, 700:780]
    options = {"encode": lambda block: imagecodecs.jpeg8_encode(block, 98, subsampling="444")}
    options |= {"compression": foreign.LOSSY_JPEG, **TILES}
    frame = read(dng(foreign_raw, picture, options))
    assert frame.white == 255 and np.abs(frame.mosaic - picture.astype(int)).mean() < 1.5


def test_a_block_that_claims_to_be_huge_is_not_decoded(foreign_raw):
    path = dng(foreign_raw, RGB, lossless_jpeg(12, **TILES))
    claims = (b"\xc3\0\x11\x0c" + struct.pack(">2H", *size) for size in ((32, 48), (65000,) * 2))
    path.write_bytes(path.read_bytes().replace(*claims))
    refused(path, "cannot be decoded")
    path = dng(foreign_raw, RGB, jpeg_xl(**TILES))
    refused(overwrite(path, TileWidth=60_000, TileLength=60_000), "do not fit")
    refused(overwrite(path, ImageWidth=15_000, ImageLength=15_000), "too little data")


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("top", "left"), [(0, 0), (1, 0), (1, 1)])
def test_quad_bayer(foreign_raw, pattern, top, left):
    def squares(sites):
        return np.roll(
            np.kron(np.reshape(sites, (2, 2)), np.ones((2, 2), int)), (top, left), (0, 1)
        )

    path = dng(
        foreign_raw,
        GREY,
        **cfa(squares(["RGB".index(colour) for colour in pattern])),
        BlackLevelRepeatDim=(3, [4, 4]),
        BlackLevel=(3, squares([1, 2, 3, 4])),
        DefaultCropOrigin=(3, [4, 4]),
        DefaultCropSize=(3, [30, 20]),
    )
    frame = read(path)
    np.testing.assert_array_equal(frame.mosaic, GREY[top:, left:])
    assert (frame.pattern, frame.is_quad, frame.black.tolist()) == (pattern, True, [[1, 2], [3, 4]])
    assert frame.crop == Rect(4 - left, 4 - top, 30, 20)


def test_quad_bayer_fills_bad_pixels_from_their_colour_and_finds_its_white(foreign_raw):
    sites = np.kron([[0, 1], [1, 2]], np.ones((2, 2), int))
    flat = mosaic_of(np.full((40, 40, 3), (100, 200, 300), np.uint16), sites)
    damaged = flat.copy()
    damaged[16, 17] = 0
    fix = Opcode("FixBadPixelsConstant", bytes(8), False)
    path = dng(foreign_raw, damaged, **cfa(sites), OpcodeList1=(7, pack_opcodes([fix])))
    np.testing.assert_array_equal(read(path).mosaic, flat)
    ramp = np.linspace(0, 1100, 800) + np.random.default_rng(0).normal(0, 9, (256, 800))
    path = dng(foreign_raw, ramp.clip(1, 900).astype("u2"), **cfa(sites), WhiteLevel=(3, 1023))
    assert 890 < read(path).white <= 900


@pytest.mark.parametrize(
    ("sites", "side", "least"),
    [(XTRANS, 516, 33), (np.roll(XTRANS, (1, 2), (0, 1)), 120, 29), ([[0, 1], [2, 1]], 120, 27)],
    ids=["X-Trans", "small X-Trans", "stripes"],
)
def test_libraw_demosaics_other_patterns(foreign_raw, sites, side, least):
    neutral = [0.5, 1, 0.7]
    scene = np.tile(scenes.collage()[60:318, 600:858], (2, 2, 1))[:side, :side]
    scene = (scene / 255) ** 2.2 * neutral
    mosaic = mosaic_of(np.rint(scene * 15000 + 1000).astype("u2"), sites)
    tags = {"BlackLevel": (3, 1000), "WhiteLevel": (3, 16000), "AsShotNeutral": (5, neutral)}
    frame = read(dng(foreign_raw, mosaic, **cfa(sites), **tags, BaselineExposure=(10, 0.5)))
    assert (frame.pattern, frame.baseline_exposure) == ("RGB", 0.5)
    np.testing.assert_allclose(frame.neutral, neutral)
    np.testing.assert_allclose(light(frame).mean((0, 1)), scene.mean((0, 1)), rtol=0.01)
    assert scenes.psnr(light(frame), scene, np.s_[8:-8, 8:-8]) > least


@pytest.mark.parametrize("sites", [None, np.kron([[0, 1], [1, 2]], np.ones((2, 2), int)), XTRANS])
def test_a_card_of_them_is_grouped_by_scene(tmp_path, foreign_raw, sites):
    rng = np.random.default_rng(0)
    for index, x in enumerate([600, 603, 601, 100, 102, 99]):
        rgb = rng.normal(scenes.collage()[20:260, x : x + 300] * 9.0 + 50, 5).astype("u2")
        tags = {} if sites is None else cfa(sites)
        dng(foreign_raw, mosaic_of(rgb, sites) if tags else rgb, name=f"{index}.dng", **tags)
    groups = group_files(tmp_path.iterdir(), True, "none", 1)
    assert [(len(group.files), group.errors) for group in groups] == [(3, []), (3, [])]


def test_a_real_lossy_linear_dng_agrees_with_libraw(test_data):
    path = test_data / "raw_files/lg_g4_linear_lossy.dng"
    frame = read(path)
    with rawpy.imread(str(path)) as raw:
        np.testing.assert_allclose(light(frame), raw.raw_image[..., :3] / 65535, atol=1e-4)
    np.testing.assert_allclose(frame.neutral, [0.515625, 1, 0.65625])


def test_a_real_four_colour_mosaic(test_data):
    frame = read(test_data / "raw_files/RAW_CANON_G1.CRW")
    means = light(frame).mean((0, 1))
    assert frame.pattern == "RGB" and frame.mosaic.shape[1] > 2000
    assert 0.01 < means.min() < means.max() < 3 * means.min()


def test_a_real_lossless_jpeg_decodes_alike_without_libraw(test_data):
    path = test_data / "raw_files/blackmagic_pocket_ljpeg.dng"
    ours, theirs = (read_samples(path, read_header(path).sensor, flag) for flag in (False, True))
    np.testing.assert_array_equal(ours, theirs)
