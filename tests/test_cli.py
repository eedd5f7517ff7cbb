"""`demo`, `simulate` and `enhance`, as a user runs them."""

import shutil
import signal
import subprocess
from functools import partial

import cv2
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image
from skimage import data

from cli import COMMAND, refusal, run, run_without
from pocketburst import __version__, read_burst
from pocketburst.files.dng import write_raw_dng
from pocketburst.graphs.bundle import DEMO_BURST
from scenes import burst_of, psnr, scene, shoot


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A portrait burst as a phone leaves it: twins, a sidecar and a dot-file beside the frames."""
    folder = tmp_path_factory.mktemp("Büro 写真")
    fields = {"orientation": 6, "crop": (8, 8, 143, 101), "camera": "Acme One", "pattern": "GRBG"}
    for i, frame in enumerate(burst_of(scene(160, 120), 4, exif={"FNumber": 1.7}, **fields).frames):
        write_raw_dng(folder / f"IMG_{i}.DNG", frame)
        Image.new("RGB", (8, 8)).save(folder / f"IMG_{i}.JPG")
    (folder / "IMG_0.xmp").write_text("<x/>")
    (folder / "._IMG_0.DNG").write_bytes(b"\0\5\26\7")
    return folder


def test_version_and_help_need_no_library():
    assert run_without(["numpy"], "--version").stdout == f"pocketburst {__version__}\n"
    assert "--crop" in run_without(["numpy"], "enhance", "--help").stdout


def test_the_demo_runs_without_torch_and_beats_libraw(tmp_path):
    assert run_without(["torch"], "demo", "-o", tmp_path).returncode == 0
    assert Image.open(tmp_path / "photo.jpg").size == (1200, 800)
    sheet = np.asarray(Image.open(tmp_path / "before_after.png"), np.float32)[-800:] / 255
    truth = cv2.resize(data.coffee(), (1200, 800), interpolation=cv2.INTER_CUBIC) / np.float32(255)
    before, after = sheet[:, :1200], sheet[:, -1200:]
    # The photo shows the sharpest frame's view, which the hand has moved.
    affine = np.eye(2, 3, dtype=np.float32)
    for blur in (41, 1):
        cv2.findTransformECC(after[..., 1], truth[..., 1], affine, 2, (3, 60, 1e-6), None, blur)
    truth = cv2.warpAffine(truth, affine, (1200, 800), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    inner = np.s_[80:-80, 80:-80]
    assert psnr(after, truth, inner) > psnr(before, truth, inner) + 3


def test_training_says_which_extra_it_needs(tmp_path):
    result = run_without(["torch"], "train", "base", tmp_path, "-o", tmp_path / "run")
    assert (result.returncode, 'pip install ".[train]"' in result.stderr) == (1, True)


def test_simulate_makes_the_demo_burst(tmp_path):
    Image.fromarray(data.coffee()).save(tmp_path / "coffee.png")
    run("simulate", tmp_path / "coffee.png", "-o", tmp_path / "burst", "--iso", 100)
    made, shipped = read_burst(tmp_path / "burst").frames, read_burst(DEMO_BURST).frames
    for frame, wanted in zip(made, shipped, strict=True):
        assert (frame.pattern, frame.white, frame.noise.read.max()) == ("GRBG", 1023, 0)
        assert np.abs(frame.mosaic.astype(int) - wanted.mosaic).mean() < 0.5
    assert "already holds" in refusal("simulate", tmp_path / "coffee.png", "-o", tmp_path / "burst")


def test_every_format_shows_the_same_upright_photo(folder, tmp_path):
    for name in ("a.png", "a.jpg", "a.tif", "a.dng"):
        assert "100%" in run("enhance", folder, "-o", tmp_path / name).stderr
    png = np.asarray(Image.open(tmp_path / "a.png")) / 255
    assert png.shape == (286, 202, 3)
    jpeg = Image.open(tmp_path / "a.jpg")
    assert psnr(np.asarray(jpeg) / 255, png) > 35
    assert jpeg.getexif().get_ifd(0x8769)[0x829D] == pytest.approx(1.7)
    assert np.abs(tifffile.imread(tmp_path / "a.tif") / 65535 - png).max() < 0.51 / 255
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        plain = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (2.4, 12.92)}
        assert psnr(raw.postprocess(use_camera_wb=True, **plain) / 255, png) > 42


def test_linear_is_unturned_camera_rgb(folder, tmp_path):
    options = ["--linear", "--reference", 0, "--frames-used", tmp_path / "map.png"]
    run("enhance", *sorted(folder.glob("IMG*")), "-o", tmp_path / "a.tif", *options)
    linear = tifffile.imread(tmp_path / "a.tif")
    assert linear.dtype == np.uint16
    assert psnr(linear / 65535, scene(160, 120)[16:218, 16:302]) > 31
    counts = np.asarray(Image.open(tmp_path / "map.png"))
    assert (counts.shape, np.median(counts)) == (linear.shape[:2], 4)


def test_crop_and_scale_set_the_size(folder, tmp_path):
    run("enhance", folder, "-o", tmp_path / "a.png", "--scale", 4, "--crop", "3,100,21,43")
    assert Image.open(tmp_path / "a.png").size == (84, 172)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--crop", "0,0,102,10"], "not inside the 101x143"),
        (["--crop", "1,2,3"], "X,Y,W,H"),
        (["--reference", 4], "0 to 3"),
        (["--linear"], "linear"),
        (["--model", "nowhere"], "nowhere"),
        (["--frames-used", "map.jpg"], "map.jpg"),
    ],
)
def test_bad_options_write_nothing(folder, tmp_path, options, message):
    assert message in refusal("enhance", folder, "-o", tmp_path / "a.jpg", *options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["IMG_1.DNG", "IMG_1.JPG"])
def test_originals_are_never_overwritten(folder, name):
    before = (folder / name).read_bytes()
    assert name in refusal("enhance", folder, "-o", folder / name)
    assert (folder / name).read_bytes() == before


def test_a_damaged_frame_is_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "burst")
    (copy / "IMG_2.DNG").write_bytes((copy / "IMG_2.DNG").read_bytes()[:20_000])
    assert "IMG_2.DNG: truncated" in refusal("enhance", copy, "-o", tmp_path / "a.jpg")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(tmp_path, stop):
    write_raw_dng(tmp_path / "a.dng", shoot(np.tile(scene(), (8, 8, 1))))
    command = [*COMMAND, "enhance", tmp_path, "-o", tmp_path / "a.png", "--scale", "4"]
    heed = partial(signal.signal, stop, signal.SIG_DFL)  # A shell's background jobs ignore SIGINT.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        next(line for line in process.stderr if "merging" in line)
        process.send_signal(stop)
        assert process.stderr.read().endswith("pocketburst: interrupted\n")
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["a.dng"]


@pytest.mark.parametrize("name", ["canon_kissx4_colorchart.dng", "blackmagic_pocket_ljpeg.dng"])
def test_a_real_file_keeps_its_light(test_data, tmp_path, name):
    path = test_data / "raw_files" / name
    run("enhance", path, "-o", tmp_path / "a.tif", "--linear", "--scale", 1)
    frame = read_burst(path).frames[0]
    x, y, width, height = frame.visible
    linear = tifffile.imread(tmp_path / "a.tif") / 65535
    assert linear.shape == (height, width, 3)
    for site, colour in enumerate(frame.pattern):
        row, column = divmod(site, 2)
        plane = frame.mosaic[
            y + (row - y) % 2 : y + height : 2, x + (column - x) % 2 : x + width : 2
        ]
        wanted = (plane.mean() - frame.black[row, column]) / (frame.white - frame.black.max())
        assert linear[..., "RGB".index(colour)].mean() == pytest.approx(wanted, rel=0.02)
