"""`enhance` with many bursts or many outputs, as a user runs it."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from cli import refusal, run
from pocketburst.files.dng import write_raw_dng
from scenes import psnr, scene, shoot
from test_files_card import view, write_card

QUICK = ("--scale", 1, "--steps", 0)


@pytest.fixture
def card(tmp_path):
    return write_card(tmp_path / "card", "aaabbbccc", [0, 0, 1, 60, 60, 60, 62, 62, 62])


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def test_each_burst_gets_the_photo_that_it_would_get_alone(card, tmp_path):
    out = tmp_path / "out"
    message = run("enhance", card, "-o", f"{out}/", *QUICK).stderr
    assert names(out) == ["0.jpg", "3.jpg", "6.jpg"] and message.count("100%") == 1
    run("enhance", *card.glob("[345].dng"), "-o", tmp_path / "alone.jpg", *QUICK)
    assert (out / "3.jpg").read_bytes() == (tmp_path / "alone.jpg").read_bytes()


def test_a_rerun_makes_only_what_is_missing(card, tmp_path):
    out = tmp_path / "out"
    assert run("enhance", card, "-o", f"{out}/", "-q", *QUICK).stderr == ""
    (out / "3.jpg").unlink()
    before = (out / "0.jpg").stat().st_ino
    assert "1 merged, 2 already finished" in run("enhance", card, "-o", out, *QUICK).stderr
    run("enhance", card, "-o", out, "--format", "jpg", "--format", "dng", *QUICK)
    assert len(names(out)) == 6 and (out / "0.jpg").stat().st_ino == before
    assert "3 merged" in run("enhance", card, "-o", out, "--overwrite", *QUICK).stderr


def test_other_photos_of_the_same_name_are_neither_lost_nor_taken_for_finished(card, tmp_path):
    out = tmp_path / "out"
    run("enhance", write_card(tmp_path / "older", "c", [-999]), "-o", f"{out}/", *QUICK)
    Image.new("RGB", (8, 8)).save(out / "3.jpg")
    before = {path: path.read_bytes() for path in out.iterdir()}
    message = refusal("enhance", card, "-o", out, *QUICK)
    assert "0.jpg: exists" in message and "3.jpg: " in message and "1 merged, 2 failed" in message
    assert all(path.read_bytes() == held for path, held in before.items())


def test_an_unreadable_frame_does_not_make_another_cards_photo_pass_for_its_own(card, tmp_path):
    out = tmp_path / "out"
    run("enhance", write_card(tmp_path / "older", "c", [-999]), "-o", f"{out}/", *QUICK)
    (card / "1.dng").write_bytes(b"")
    assert "2 merged, 1 failed" in refusal("enhance", card, "-o", out, *QUICK)


def test_a_damaged_burst_is_named_and_the_rest_go_on(card, tmp_path):
    (card / "4.dng").write_bytes((card / "4.dng").read_bytes()[:9000])
    message = refusal("enhance", card, "-o", f"{tmp_path}/out/", "-q", *QUICK)
    assert "4.dng: truncated" in message and "3.dng to 5.dng" in message
    assert names(tmp_path / "out") == ["0.jpg", "6.jpg"]


def test_sub_folders_are_mirrored_on_request(tmp_path):
    card = tmp_path / "card"
    for folder in ("DCIM/100", "DCIM/101", ".Trashes"):
        write_card(card / folder, "aa")
    (card / "scans").mkdir()
    for i in range(2):
        Image.fromarray(data.coffee()[i : i + 24, :24]).save(card / f"scans/{i}.png")
    line = ("enhance", card, "-o", f"{card}/out/", "--scale", 1)
    assert "-r also searches" in refusal(*line)
    run(*line, "-r")
    assert "3 already finished" in run(*line, "-r").stderr
    assert names(card / "out") == ["DCIM/100/0.jpg", "DCIM/101/0.jpg", "scans/0.jpg"]


def test_the_groups_are_listed_and_too_many_for_one_file(card, tmp_path):
    listed = run("enhance", card, "--list").stdout.splitlines()
    assert listed == [f"{card / f'{i}.dng'} to {i + 2}.dng: 3 frames" for i in (0, 3, 6)]
    message = refusal("enhance", card, "-o", tmp_path / "a.jpg")
    assert all(line in message for line in listed) and not (tmp_path / "a.jpg").exists()
    named = run("enhance", *card.iterdir(), "-o", tmp_path / "a.jpg", "-q", *QUICK)
    assert "look like 3 bursts" in named.stderr and (tmp_path / "a.jpg").exists()


def test_of_more_than_32_frames_the_best_are_used(tmp_path):
    sharp = view("a")[:200, :200]
    spoilt = {0: view("-")[:200, :200], 7: cv2.blur(sharp, (9, 9)), 20: view("b")[:200, :200]}
    for i in range(35):
        write_raw_dng(tmp_path / f"all/{i:02}.dng", shoot(spoilt.get(i, sharp), i))
    good = [tmp_path / f"all/{i:02}.dng" for i in range(35) if i not in spoilt]
    whole = run("enhance", tmp_path / "all", "-o", tmp_path / "a.png", "--reference", 34, *QUICK)
    assert "best 32 of 35" in whole.stderr and "reference is 34.dng" in whole.stderr
    run("enhance", *good, "-o", tmp_path / "b.png", "--reference", 31, *QUICK)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


def test_memory_does_not_grow_with_the_card(tmp_path):
    script = (
        "import sys, tracemalloc; import pocketburst_cli.enhance;"
        "from pocketburst_cli.main import main; tracemalloc.start();"
        "assert not main(sys.argv[1:]); print(tracemalloc.get_traced_memory()[1])"
    )
    frame, peaks = shoot(np.tile(scene(), (4, 4, 1))), []
    for count in (4, 16):
        for i in range(count):
            write_raw_dng(tmp_path / f"{count}/{i}/a.dng", frame, compress=True)
        line = ["enhance", tmp_path / str(count), "-r", "-o", f"{tmp_path}/out{count}/"]
        command = [sys.executable, "-c", script, *line, "--crop=0,0,64,64", "--threads=1"]
        peaks.append(int(subprocess.run(command, capture_output=True, check=True).stdout))
    assert peaks[1] < peaks[0] + 3 * frame.mosaic.nbytes


@pytest.mark.parametrize("method", [(), ("--method", "btv")], ids=["network", "classical"])
def test_several_outputs_come_from_one_merge(tmp_path, method):
    burst = write_card(tmp_path / "burst", "aa", orientation=6)
    line = ("enhance", burst, "--crop", "8,8,48,40", *method)
    outputs = [f"-o{tmp_path}/a.{suffix}" for suffix in ("png", "dng", "tif")]
    assert run(*line, *outputs, "--exposure", 0.5).stderr.count("100%") == 1
    run(*line, "-o", tmp_path / "b.png", "--exposure", 0.5)
    run(*line, "-o", tmp_path / "b.dng")
    assert (tmp_path / "a.dng").read_bytes() == (tmp_path / "b.dng").read_bytes()
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    alone = np.asarray(Image.open(tmp_path / "b.png")) / 255
    assert psnr(tifffile.imread(tmp_path / "a.tif") / 65535, alone) > 48


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "-o/--output"),
        ("-o a.jpg -o ./a.jpg", "a name of its own"),
        ("-o a.jpg -o a.gif", "unknown output format"),
        ("-o a.jpg -o out/", "only output"),
        ("-o a.jpg --format png", "--format is for a folder"),
        ("-o out/ --frames-used map.png", "is for a single photo"),
        ("-o out/ --format jpg --linear", "cannot hold linear"),
        ("-o out/ --format dng --exposure 1", "applies to sRGB"),
        ("-o out/ --model nowhere", "nowhere"),
    ],
)
def test_bad_options_are_refused_once_and_write_nothing(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write_card(tmp_path / "card", "ab", [0, 60])
    assert refusal("enhance", "card", *options.split()).count(cause) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["card"]
