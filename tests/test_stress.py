"""Bursts, files and disks at their extremes, through the command line."""

import gc
import io
import json
import os
import pickle
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import cli
from pocketburst import Burst, Frame, PocketburstError, enhance, read_burst
from pocketburst.classical.dictionary import load_dictionary
from pocketburst.evaluate.sets.pickles import interpreting, numbers, read_pickle
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.output import staged_folder
from pocketburst.simulate import phone
from pocketburst.simulate.sensor import read_sensor
from pocketburst_cli.main import main
from scenes import WHITE, burst_of, collage, psnr, scene, shoot

SCENE = scene(96, 72, x=740, y=60)
GOOD = burst_of(SCENE, 4).frames
ISO_6400 = {"shot": 6400 * phone.SHOT_NOISE_PER_ISO, "read": 2e-4}
BLANKS = {
    "zero": replace(GOOD[0], mosaic=np.zeros_like(GOOD[0].mosaic)),
    "white": replace(GOOD[0], mosaic=np.full_like(GOOD[0].mosaic, WHITE)),
    "capped": shoot(0 * SCENE),
    "grey": shoot(0 * SCENE + 0.2),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder, and gives its status and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda line: (main(line.split()), capsys.readouterr().err)


def test_a_program_that_calls_main_keeps_its_garbage_collector(command):
    frozen = gc.get_freeze_count()
    assert command("enhance nothing -o a.jpg")[0] == 1
    assert gc.isenabled() and gc.get_freeze_count() == frozen


@pytest.fixture
def develop(command):
    """Frames -> linear camera RGB in [0, 1] at scale 2, by way of DNG files."""

    def run(frames, options=""):
        shutil.rmtree("burst", ignore_errors=True)
        for i, frame in enumerate(frames):
            write_raw_dng(f"burst/{i:02}.dng", frame)
        status, message = command(f"enhance burst -o a.tif --linear --steps 0 {options}")
        assert status == 0, message
        return tifffile.imread("a.tif") / 65535

    return run


def without_profile(frames):
    return [replace(frame, noise=None) for frame in frames]


def test_32_frames_all_help_and_33_are_cut_to_the_best(develop, command):
    frames = burst_of(SCENE, 32, **ISO_6400).frames
    few, many = (psnr(develop(frames[:count], "--reference 0"), SCENE) for count in (16, 32))
    assert many > few + 0.5
    shutil.copy("burst/00.dng", "burst/32.dng")
    assert "using the best 32 of 33 frames" in command("enhance burst -o a.jpg")[1]


@pytest.mark.parametrize(("width", "height"), [(16, 16), (17, 21), (16, 131)])
def test_the_smallest_frames(develop, width, height):
    truth = scene(width, height)
    picture = develop(without_profile(burst_of(truth, 3).frames), "--reference 0")
    assert picture.shape == truth.shape
    assert psnr(picture, truth) > 30


def test_a_smaller_frame_is_refused(command, foreign_raw):
    foreign_raw(np.ones((15, 16), np.uint16))
    assert "frame.dng: too small: 16x15 pixels" in command("enhance frame.dng -o a.jpg")[1]


@pytest.mark.parametrize("prepared", [list, without_profile])
def test_a_tripod_removes_noise_and_copies_add_none(develop, prepared):
    frames = prepared(shoot(SCENE, seed, **ISO_6400) for seed in range(8))
    one = psnr(develop(frames[:1]), SCENE)
    assert psnr(develop(frames), SCENE) > one + 2.5
    assert psnr(develop(frames[:1] * 8), SCENE) == pytest.approx(one, abs=0.1)


@pytest.mark.parametrize("blank", BLANKS)
def test_blank_frames_cost_nothing_even_first_and_in_the_majority(develop, blank):
    assert psnr(develop([BLANKS[blank]] * 5 + list(GOOD[:3])), develop(GOOD[:3])) > 45


@pytest.mark.parametrize(
    ("blank", "light"), [("zero", 0), ("white", 1), ("capped", 0), ("grey", 0.2)]
)
def test_a_blank_burst_stays_blank(develop, blank, light):
    assert psnr(develop(without_profile([BLANKS[blank]] * 2)), 0 * SCENE + light) > 45


def test_iso_6400_needs_no_noise_profile(develop):
    frames = burst_of(SCENE, 8, **ISO_6400).frames
    stated, estimated = (develop(f, "--reference 0") for f in (frames, without_profile(frames)))
    assert psnr(estimated, SCENE) > psnr(stated, SCENE) - 0.3 > 30
    np.testing.assert_allclose(estimated.mean((0, 1)), SCENE.mean((0, 1)), rtol=0.03)


@pytest.mark.parametrize("smear", [(21, 1), (9, 9)])
def test_a_blurred_first_frame_does_not_soften_the_photo(develop, smear):
    tripod = [shoot(SCENE, seed) for seed in range(4)]
    picture = develop([shoot(cv2.blur(SCENE, smear), 9), *tripod])
    assert psnr(picture, SCENE) > psnr(develop(tripod), SCENE) - 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [("-o a.jpg --scale 4", "65500 pixels a side"), ("-o a.dng --scale 4", "64000 pixels a side")],
)
def test_a_photo_too_large_for_its_format_is_refused_before_merging(command, options, message):
    write_raw_dng("wide.dng", Frame(np.ones((16, 16384), np.uint16), "RGGB", 0, 1023))
    status, printed = command(f"enhance wide.dng {options}")
    assert (status, message in printed, "merging" in printed) == (1, True, False)


def test_a_crop_of_the_widest_sensor_is_right():
    frame = shoot(SCENE)
    wide = replace(frame, mosaic=np.tile(frame.mosaic, (1, 666)))
    picture = enhance(Burst([wide] * 2), crop=(665 * 96, 0, 96, 72), color="linear", steps=0)
    assert psnr(picture.pixels / 65535, SCENE, np.s_[:, 16:]) > 30


def claim(path, side):
    """Makes a small file's header claim a square of another size."""
    data = bytearray(path.read_bytes())
    if path.suffix == ".png":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif path.suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        with tifffile.TiffFile(file := io.BytesIO(data), mode="r+b") as tiff:
            for name in ("ImageWidth", "ImageLength"):
                tiff.pages[0].tags[name].overwrite(side)
            data = file.getvalue()
    path.write_bytes(data)


@contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["dng", "nef", "png", "jpg", "tif"])
@pytest.mark.parametrize(("side", "cause"), [(13_000, "damaged"), (60_000, "too large")])
def test_a_claimed_size_is_refused(command, foreign_raw, tmp_path, suffix, side, cause):
    path = tmp_path / f"a.{suffix}"
    if suffix in ("dng", "nef"):
        foreign_raw(GOOD[0].mosaic, path.name, **({"DNGVersion": None} if suffix == "nef" else {}))
    else:
        Image.fromarray(collage()[:32, :32]).save(path)
    claim(path, side)
    status, message = command(f"enhance {path.name} -o b.png")
    assert (status, f"{path.name}: " in message, cause in message) == (1, True, True)


def test_a_data_sets_claimed_size_is_refused(command, tmp_path):
    (path := tmp_path / "set/0000/im_raw_00.png").parent.mkdir(parents=True)
    cv2.imwrite(path, np.ones((8, 8, 4), np.uint16))
    claim(path, 30_000)
    assert "im_raw_00.png: too large" in command("eval set --save out")[1]


def test_a_dictionarys_claimed_size_is_refused(tmp_path):
    np.savez(path := tmp_path / "a.npz", format_version=1)
    with zipfile.ZipFile(path, "a") as archive, archive.open("atoms.npy", "w") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": (10**12, 18, 18)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(PocketburstError, match=r"a\.npz: is damaged"):
        load_dictionary(path)


@pytest.mark.parametrize(("name", "value"), [("levels", 1e300), ("camera_to_srgb", [np.nan] * 9)])
def test_a_sensor_beyond_all_cameras_is_refused_quietly(tmp_path, capfd, name, value):
    fields = json.loads((Path(__file__).parent / "frozen/sensor-v1.json").read_text())
    fields["shots"][0][name] = value
    (tmp_path / "a.json").write_text(json.dumps(fields))
    with pytest.raises(PocketburstError, match=rf"a\.json: .*{name}"):
        read_sensor(tmp_path / "a.json")
    assert capfd.readouterr() == ("", "")


def test_one_frame_without_a_profile_keeps_its_shadows(develop):
    truth = scene(200, 150, x=620, y=20)
    collar = np.s_[185:205, 180:220]
    picture = develop(without_profile([shoot(truth)]))
    assert picture[collar].mean() == pytest.approx(truth[collar].mean(), rel=0.25)


def test_a_tag_that_claims_a_million_ratios_is_refused(foreign_raw):
    path = foreign_raw(np.ones((2100, 2000), np.uint16), BlackLevel=(5, [1]))
    data = path.read_bytes()
    path.write_bytes(data.replace(*(struct.pack("<HHI", 50714, 5, n) for n in (1, 10**6))))
    with in_little_memory(), pytest.raises(PocketburstError, match="tags cannot be read"):
        read_burst(path)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"}K\1" + b"\x85" * 900_000 + b"K\1s", "too deep"),
        (b"}K\1" + b"2\x86" * 60 + b"K\1s", "too deep"),
        (b"}K\1q\0" + b"0(h\0h\0tq\0" * 60 + b"K\1s", "too deep"),
        (b"\x8e" + struct.pack("<Q", 2**33) + b"a", "damaged"),
        (b"}r" + struct.pack("<I", 2**31), "damaged"),
    ],
    ids=["deep", "doubling", "doubling by memo", "length", "index"],
)
def test_a_pickle_cannot_exhaust_the_reader(tmp_path, body, cause):
    (tmp_path / "a.pkl").write_bytes(b"\x80\4" + body + b".")
    with in_little_memory(), pytest.raises(PocketburstError, match=f"a.pkl: .*{cause}"):
        read_pickle(tmp_path / "a.pkl")


def test_a_pickled_tensor_cannot_claim_a_huge_side(tmp_path):
    data = pickle.dumps({"a": torch.ones(3, 5)}, 2)
    (path := tmp_path / "a.pkl").write_bytes(data.replace(b"K\3K\5\x86", b"K\0J\0\0\0\x70\x86"))
    with in_little_memory(), pytest.raises(PocketburstError, match="a tensor"), interpreting(path):
        numbers(read_pickle(path)["a"])


@contextmanager
def files_of_at_most(size):
    """A disk that fills up, for this process alone."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch.object(sys, "dont_write_bytecode", True):  # Python would keep a cut-off file.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_raw_dng(folder / "raw.dng", GOOD[0])
    Image.fromarray(collage()[:432, :432]).save(folder / "a.bmp")
    Image.fromarray(collage()[:24, :24]).save(folder / "b.bmp")
    options = ["--camera", "synthetic", "--frames", 1]
    cli.run("simulate", folder / "a.bmp", "-o", folder / "set", *options)
    return folder


WRITERS = [
    *((f"enhance in/raw.dng -q -o out/a.{kind}", f"a.{kind}") for kind in ("jpg", "png", "tif")),
    ("enhance in/b.bmp -q --method btv -o out/a.png", "a.png"),
    ("demo -o out", "photo.jpg"),
    ("simulate in/a.bmp -o out", "frame_00.dng"),
    ("simulate in/a.bmp -o out --camera synthetic --frames 1", "bursts/0000/im_raw_00.png"),
    ("eval in/set --json out/a.json", "a.json"),
    ("eval in/set --save out", "0000.png"),
    ("train sensor in/raw.dng -o out/a.json", "a.json"),
    ("check --baseline out/new.json --update --only graphs", "new.json"),
]


@pytest.mark.parametrize(("line", "name"), WRITERS)
def test_a_full_disk_leaves_older_files_and_no_others(command, inputs, tmp_path, line, name):
    (tmp_path / "in").symlink_to(inputs)
    (out := tmp_path / "out").mkdir()
    older = {out / name: b"old" for name in ("a.jpg", "a.png", "a.tif", "a.json", "photo.jpg")}
    for path, data in older.items():
        path.write_bytes(data)
    with files_of_at_most(100):
        status, message = command(line)
    assert (status, f"out/{name}: cannot be written: File too large" in message) == (1, True)
    assert {path: path.read_bytes() for path in out.iterdir()} == older


@pytest.mark.parametrize("line", [line for line, _ in WRITERS] + ["profile --json out/a.json"])
@pytest.mark.parametrize("cause", ["read-only", "File too large"])
def test_a_locked_or_full_folder_is_found_before_the_work(
    command, inputs, tmp_path, monkeypatch, line, cause
):
    (tmp_path / "in").symlink_to(inputs)
    # Root may write anywhere. No picture can be read either, so only a check can give the cause.
    monkeypatch.setattr(os, "access", lambda *_: cause != "read-only")
    monkeypatch.setattr(Frame, "__post_init__", None)
    with files_of_at_most(0):
        status, message = command(line)
    assert (status, message.startswith("pocketburst: out"), cause in message) == (1, True, True)


def test_a_folder_gets_all_its_files_or_none(tmp_path):
    (tmp_path / "m").mkdir()
    with (
        pytest.raises(PocketburstError, match="m: is a folder"),
        staged_folder(tmp_path) as staging,
    ):
        for name in "abmyz":
            (staging / name).touch()
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_what_a_killed_writer_left_goes_with_the_next(command, inputs, tmp_path):
    script = (
        "import os; from pocketburst.files.output import *\n"
        "with atomic_path('a.jpg') as file, staged_folder('burst') as folder:\n"
        "    file.touch(); (folder / 'a').touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script])
    assert len([path.name for path in tmp_path.iterdir()]) == 2
    command(f"enhance {inputs / 'raw.dng'} -o a.jpg")
    command(f"simulate {inputs / 'a.bmp'} -o burst --frames 1")
    assert sorted([path.name for path in tmp_path.iterdir()]) == ["a.jpg", "burst"]
