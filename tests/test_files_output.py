"""No partial files, and no lost originals."""

import errno
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pocketburst.burst.frame import Frame
from pocketburst.errors import PocketburstError
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.find import find_frames
from pocketburst.files.output import atomic_path, check_folder, check_output
from pocketburst.files.photo import Photo

Writer = Callable[..., Path]

FRAME = Frame(np.zeros((32, 32), np.uint16), "RGGB", np.zeros(4), 1023)
LINEAR = Photo(np.zeros((32, 32, 3), np.uint16), "linear", FRAME)
SRGB = Photo(np.zeros((32, 32, 3), np.uint8), "srgb", FRAME)


def test_folders_appear_only_on_writing(tmp_path: Path) -> None:
    path = tmp_path / "new" / "deeper" / ("é" * 120 + ".txt")
    check_output(path, [])
    assert not list(tmp_path.iterdir())
    with atomic_path(path) as temporary:
        temporary.write_text("done")
        assert not path.exists()
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "done"
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left"), PocketburstError, r"a\.txt: .*No space left"),
    ],
)
def test_a_failure_keeps_the_old_file(
    tmp_path: Path, failure: BaseException, raised: type[BaseException], message: str | None
) -> None:
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(raised, match=message), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_places_that_cannot_take_a_file(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    for path, cause in [
        (str(tmp_path), "is a folder"),
        (f"{tmp_path}/new.jpg/", "is a folder"),
        (f"{tmp_path}/file/a.jpg", "is not a folder"),
        (f"{tmp_path}/{'a' * 300}.jpg", "cannot be written"),
    ]:
        with pytest.raises(PocketburstError, match=cause):
            check_output(path, [])


def test_a_name_that_the_system_refuses_is_not_taken_for_a_missing_one(tmp_path: Path) -> None:
    with pytest.raises(PocketburstError, match="cannot be read"):
        find_frames(tmp_path / f"{'a' * 300}.dng")
    with pytest.raises(PocketburstError, match="cannot be written"):
        check_folder(tmp_path / ("a" * 300))


def test_a_read_only_folder(tmp_path: Path) -> None:
    (tmp_path / "locked").mkdir(0o555)
    if os.access(tmp_path / "locked", os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(PocketburstError, match="read-only"):
        check_output(tmp_path / "locked" / "a.jpg", [])


def test_inputs_are_refused_through_links(tmp_path: Path, foreign_raw: Writer) -> None:
    frame = foreign_raw(FRAME.mosaic)
    (tmp_path / "soft.jpg").symlink_to(frame)
    (tmp_path / "hard.jpg").hardlink_to(frame)
    for path in (frame, tmp_path / "soft.jpg", tmp_path / "hard.jpg"):
        for inputs in ([frame], [tmp_path]):
            with pytest.raises(PocketburstError, match="one of the inputs"):
                check_output(path, inputs)


def test_a_merged_dng_that_is_named_as_input_is_refused(tmp_path: Path) -> None:
    LINEAR.save(tmp_path / "a.dng")
    with pytest.raises(PocketburstError, match="one of the inputs"):
        check_output(tmp_path / "a.dng", [tmp_path / "a.dng"])


def test_camera_raws_are_never_replaced(tmp_path: Path, foreign_raw: Writer) -> None:
    write_raw_dng(tmp_path / "simulated.dng", FRAME)
    (tmp_path / "damaged.dng").write_bytes(b"what is left of a photo")
    paths = [foreign_raw(FRAME.mosaic, name) for name in ("a.DNG", "b.tif")]
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(PocketburstError, match="camera RAW"):
            LINEAR.save(path)
    with pytest.raises(PocketburstError, match="camera RAW"):
        write_raw_dng(paths[0], FRAME)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_jpeg_twins_are_never_replaced(tmp_path: Path, foreign_raw: Writer) -> None:
    frame = foreign_raw(FRAME.mosaic, "IMG_1.DNG")
    (tmp_path / "jpegs").mkdir()
    for name in ("IMG_1.JPG", "jpegs/IMG_1.jpg", "other.jpg"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    with pytest.raises(PocketburstError, match=r"twin of IMG_1\.DNG"):
        SRGB.save(tmp_path / "IMG_1.JPG")
    with pytest.raises(PocketburstError, match="twin"):
        check_output(tmp_path / "jpegs" / "IMG_1.jpg", [frame])
    check_output(tmp_path / "other.jpg", [frame])


def test_our_own_results_can_be_made_again(tmp_path: Path) -> None:
    for _ in range(2):
        write_raw_dng(tmp_path / "frame.dng", FRAME)
        for photo, name in [(LINEAR, "merged.dng"), (SRGB, "frame.jpg")]:
            check_output(tmp_path / name, [tmp_path])
            photo.save(tmp_path / name)


def test_threads_may_save_to_one_path(tmp_path: Path) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(SRGB.save, [tmp_path / "a.jpg"] * 200))
    assert [path.name for path in tmp_path.iterdir()] == ["a.jpg"]


def test_a_writer_at_work_outlasts_others(tmp_path: Path) -> None:
    path = tmp_path / "a.txt"
    script = (
        "import sys; from pocketburst.files.output import atomic_path\n"
        "with atomic_path(sys.argv[1]) as file: file.write_text('another process')"
    )
    with atomic_path(path) as slow:
        slow.write_text("slow")
        with atomic_path(path) as quick:
            quick.write_text("this process")
        subprocess.run([sys.executable, "-c", script, path], check=True)
        assert path.read_text() == "another process"
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "slow"
