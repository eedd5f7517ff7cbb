"""Which files of a folder make a burst."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest
from PIL import Image
from skimage import data

from pocketburst.files.card import are_several, group_files
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.find import find_frames, find_pictures
from scenes import moved, scene, shoot

PLACES = {"a": (100, 40), "b": (650, 20), "c": (60, 430)}


@cache
def view(name):
    """A letter of PLACES, or "-" for a grey wall."""
    return scene(200, 150, *PLACES[name]) if name in PLACES else np.full_like(view("a"), 0.2)


def frame_of(name, index, second=None, shake=3, stops=0, **fields):
    x, y = np.random.default_rng(index).uniform(-shake, shake, 2)
    exif = {"ExposureTime": 0.01 * 2.0**stops}
    if second is not None:
        taken = datetime(2026, 5, 1, 23, 59, 58) + timedelta(seconds=second)
        exif["DateTimeOriginal"] = f"{taken:%Y:%m:%d %H:%M:%S}"
    return shoot(moved(view(name), x, y), index, gain=2.0**stops, **{"exif": exif} | fields)


def write_card(folder, scenes, seconds=None, compress=False, **options):
    """One frame for each letter of `scenes`, named 0.dng, 1.dng and so on."""
    for i, name in enumerate(scenes):
        frame = frame_of(name, i, seconds[i] if seconds else None, **options)
        write_raw_dng(folder / f"{i}.dng", frame, compress)
    return folder


def groups_of(folder, **options):
    return list(group_files(folder.iterdir(), True, "none", 2, **options))


def sizes(folder):
    return [len(group.candidates) for group in groups_of(folder)]


@pytest.mark.parametrize(
    ("scenes", "seconds", "expected"),
    [
        pytest.param("aaaabbbbcccc", None, [4, 4, 4], id="no clock"),
        pytest.param("aaabbbaaa", [0] * 9, [3, 3, 3], id="a stopped clock"),
        pytest.param("aaaabbbb", [0, 0, 0, 1] * 2, [4, 4], id="a clock set back"),
        pytest.param("aaabbb", [0, 0, 1, 1, 1, 2], [3, 3], id="no pause"),
        pytest.param("aaaaaa", [0, 0, 1, 5, 5, 5], [3, 3], id="a second try"),
        pytest.param("aaaaaa", [0, 1, 2, 60, 61, 62], [3, 3], id="a slow second try"),
        pytest.param("aaaaaa", [0, 0, 0, 1, 4, 7], [6], id="a full buffer"),
        pytest.param("aaaaa", [0, 600, 1200, 1900, 2400], [5], id="a slow series"),
        pytest.param("aaaaaa", [0, 5, 10, 9000, 9005, 9010], [3, 3], id="two slow series"),
        pytest.param("aaabccc", None, [3, 1, 3], id="a single photo"),
        pytest.param("aba", [0, 30, 60], [1, 1, 1], id="single photos"),
        pytest.param("aabaa", None, [5], id="a stray"),
        pytest.param("baaac", [0, 0, 0, 1, 1], [5], id="strays at the ends"),
        pytest.param("-aa-a--", None, [7], id="blank frames"),
        pytest.param("aaa---bbb", None, [3, 3, 3], id="a blank burst"),
    ],
)
def test_where_bursts_end(tmp_path, scenes, seconds, expected):
    assert sizes(write_card(tmp_path, scenes, seconds)) == expected


@pytest.mark.parametrize(
    ("scenes", "seconds", "shake", "expected"),
    [
        ("aaabbb", None, 3, True),
        ("abc", [0, 60, 120], 3, True),
        ("aaaaaa", [0, 0, 0, 900, 900, 900], 9, True),
        ("aaaaaa", [0, 0, 0, 900, 900, 900], 0, False),
        ("aabaa", [0, 60, 120, 180, 240], 3, False),
        ("baaa", None, 3, False),
        ("-----aaa", None, 3, False),
        ("ab", None, 3, False),
    ],
)
def test_what_is_too_much_for_one_photo(tmp_path, scenes, seconds, shake, expected):
    write_card(tmp_path, scenes, seconds, shake=shake)
    assert are_several(groups_of(tmp_path, as_one=True)) == expected


@pytest.mark.parametrize("stops", [(0, -4, 4), (4, 0, -4), (-6, -4, -2, 0, 2, 4, 6, 8, 10)])
def test_brackets_stay_together(tmp_path, stops):
    for i, (name, ev) in enumerate((name, ev) for name in "ab" for ev in stops):
        write_raw_dng(tmp_path / f"{i}.dng", frame_of(name, i, stops=ev))
    groups = groups_of(tmp_path)
    assert len(groups) == 2 and len(groups[0].candidates) == len(stops)


def test_a_quarter_of_the_picture_apart_is_one_scene(tmp_path):
    for i in range(3):
        write_raw_dng(tmp_path / f"{i}.dng", shoot(scene(200, 150, 40 + 100 * i, 40), i))
    assert sizes(tmp_path) == [3]


@pytest.mark.parametrize("trait", ["camera", "size"])
def test_two_cameras_may_take_turns(tmp_path, trait):
    for i in range(6):
        frame = frame_of("a", i, 0, camera="Acme One")
        other = {"camera": "Acme Two"} if trait == "camera" else {"mosaic": frame.mosaic[:140]}
        write_raw_dng(tmp_path / f"{i}.dng", replace(frame, **other) if i % 2 else frame)
    assert [[path.stem for path in group.files] for group in groups_of(tmp_path)] == [
        ["0", "2", "4"],
        ["1", "3", "5"],
    ]


def test_the_clock_orders_names_that_wrap_around(tmp_path):
    write_card(tmp_path, "abbbaa", [1, 50, 50, 50, 0, 0])
    assert [path.stem for path in groups_of(tmp_path)[0].files] == ["4", "5", "0"]


def test_compressed_frames_group_alike_and_are_decoded_once(tmp_path):
    write_card(tmp_path, "aabb", compress=True)
    write_raw_dng(tmp_path / "4.dng", frame_of("b", 4))
    groups = list(group_files(tmp_path.iterdir(), True, "decoded", 1))
    kept = [[candidate.frame is not None for candidate in group.candidates] for group in groups]
    assert kept == [[True, True], [True, True, False]]


@pytest.mark.parametrize(
    ("broken", "length", "expected"),
    [
        (1, 0, [(3, 1), (3, 0)]),
        (3, 9000, [(3, 0), (3, 1)]),
        (2, 9000, [(3, 1), (3, 0)]),
        (3, 0, [(3, 0), (1, 1), (2, 0)]),
    ],
)
def test_a_damaged_file_spoils_only_a_burst_that_it_is_surely_in(
    tmp_path, broken, length, expected
):
    path = write_card(tmp_path, "aaabbb", [0, 0, 0, 9, 9, 9]) / f"{broken}.dng"
    path.write_bytes(path.read_bytes()[:length])
    assert [(len(group.candidates), len(group.errors)) for group in groups_of(tmp_path)] == expected


def test_pictures_are_grouped_too(tmp_path):
    for i, photo in enumerate([data.coffee()] * 3 + [data.rocket()] * 2):
        Image.fromarray(photo[i : i + 300, :500]).save(tmp_path / f"{i}.jpg")
    page = Image.fromarray(data.rocket()[:300, :500])
    page.save(tmp_path / "5.tif", save_all=True, append_images=[page])
    groups = group_files(tmp_path.iterdir(), False, "none", None)
    assert [len(group.candidates) for group in groups] == [3, 2, 1]


def test_what_a_wildcard_brings_along_is_passed_over(tmp_path):
    for name in ("notes.txt", "Thumbs.db", "edit.xmp", "IMG_9.AAE", "clip.MOV", "._0.png"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "empty").mkdir()
    Image.new("RGB", (16, 16)).save(tmp_path / "cover.png")
    assert find_pictures(tmp_path.iterdir()) == [tmp_path / "cover.png"]
    write_card(tmp_path, "aa")
    assert find_pictures(tmp_path.iterdir()) == []
    assert find_frames(tmp_path.iterdir()) == [tmp_path / "0.dng", tmp_path / "1.dng"]
