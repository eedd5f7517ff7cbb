"""The Java core on a JVM, against the Python runtime."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from android_demo.tools.jvm import (
    NATIVE_ACCESS,
    build_launcher,
    classpath,
    core_classpath,
    library_path,
)
from android_demo.tools.shell import BRIEF_JVM, PROJECT, SHIPPED, MissingToolsError, run
from PIL import ExifTags, Image

from bundles import thawed
from pocketburst import enhance, read_burst
from pocketburst.files.dng import write_raw_dng
from pocketburst.graphs.bundle import DEMO_BURST, load_bundle
from pocketburst.pipeline.develop import Developer, Finish
from pocketburst.pipeline.prepare import prepare
from pocketburst.profile.record import read_profile
from scenes import BLACK, WHITE, burst_of, psnr, scene, shoot
from test_native import as_quad, faulty_frames

CHECKS = PROJECT / "core" / "src" / "check"
PARITY_DB = 50
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def built(build):
    try:
        return build()
    except MissingToolsError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def jvm():
    launcher = built(build_launcher)

    def call(*args, status=0):
        result = subprocess.run([launcher, *map(str, args)], capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr

    return call


@pytest.fixture
def parity(jvm, tmp_path):
    """Decibels between the two hosts' photos of a folder of DNGs."""

    def measure(folder, **options):
        words = [
            word
            for name, value in options.items()
            for word in (f"--{name}", ",".join(map(str, np.ravel(value))))
        ]
        jvm(folder, "-o", tmp_path / "java.ppm", *words)
        python = enhance(read_burst(folder), upright=False, **options).pixels
        with np.errstate(divide="ignore"):
            return psnr(picture(tmp_path / "java.ppm"), python / 255)

    return measure


def picture(path):
    return np.asarray(Image.open(path)) / 255


def saved(frames, folder, **options):
    for i, frame in enumerate(frames):
        write_raw_dng(folder / "burst" / f"{i:02}.dng", frame, **options)
    return folder / "burst"


@pytest.mark.parametrize("scale", [1, 2, 4])
def test_the_demo_matches_python(parity, scale):
    assert parity(DEMO_BURST, scale=scale) > PARITY_DB


@pytest.mark.parametrize("name", ["fast", "best"])
def test_the_other_models_match_python(parity, name):
    assert parity(DEMO_BURST, model=load_bundle(name).folder) > PARITY_DB


@pytest.mark.parametrize(("version", "steps"), [("v1", 0), ("v2", 2), ("v2-fast", 0)])
def test_old_bundles_match_python(parity, tmp_path, version, steps):
    folder = thawed(f"bundle-{version}", tmp_path)
    assert parity(DEMO_BURST, model=folder, steps=steps) > PARITY_DB


@pytest.mark.parametrize("steps", [0, 2, 4])
def test_the_refiners_options_match_python(parity, steps):
    if steps and not load_bundle().has_refiner:
        pytest.skip("the shipped bundle has no refiner")
    options = {"seed": 2**32 - 5, "strength": 1.5, "crop": (37, 21, 251, 150), "reference": 3}
    assert parity(DEMO_BURST, steps=steps, **options) > PARITY_DB


@pytest.mark.parametrize(
    ("pattern", "count", "noise"),
    [("RGGB", 1, None), ("GRBG", 3, (6e-4, 0)), ("GBRG", 9, (6e-4, 2e-6)), ("BGGR", 5, None)],
)
def test_a_phones_faults_are_handled_as_python_does(parity, tmp_path, pattern, count, noise):
    frames = faulty_frames(pattern, count, noise)
    assert parity(saved(frames, tmp_path, compress=count == 3)) > PARITY_DB


@pytest.mark.parametrize("exif", [{"ExposureBiasValue": -1.5}, {"ExposureProgram": 1}])
def test_the_photographers_intent_is_read_as_python_does(parity, tmp_path, exif):
    frames = burst_of(scene(64, 48), 2, gain=0.1, exif=exif).frames
    assert parity(saved(frames, tmp_path), scale=1) > PARITY_DB


def test_quad_bayer_dngs_are_merged_as_python_does(parity, tmp_path):
    frames = list(map(as_quad, faulty_frames("GRBG", 3, None, 151, 83), range(3)))
    assert parity(saved(frames, tmp_path, compress=False), scale=1) > PARITY_DB


@pytest.mark.parametrize("color", ["srgb16", "linear"])
def test_sixteen_bits_match_python(jvm, tmp_path, color):
    jvm(DEMO_BURST, "-o", tmp_path / "java.ppm", "--color", color)
    java = cv2.imread(tmp_path / "java.ppm", cv2.IMREAD_UNCHANGED)[..., ::-1]
    python = enhance(read_burst(DEMO_BURST), color=color, upright=False).pixels
    assert java.dtype == np.uint16
    with np.errstate(divide="ignore"):
        assert psnr(java / 65535, python / 65535) > PARITY_DB


@pytest.mark.parametrize("forward", [False, True])
def test_dng_creators_other_layout_is_read_as_python_does(parity, foreign_raw, tmp_path, forward):
    """Big-endian, a thumbnail first, a strip for each row, a border, and two illuminants."""
    tags = {
        "ActiveArea": (4, [2, 4, 98, 132]),
        "BlackLevel": (5, [256]),
        "WhiteLevel": (4, [WHITE]),
        "AsShotNeutral": (5, [0.6, 1, 0.5]),
        "CalibrationIlluminant1": (3, [21]),
        "CalibrationIlluminant2": (3, [17]),
        "ColorMatrix1": (10, np.array([778, -182, -117, -579, 1468, 97, -171, 341, 456]) / 1024),
        "ColorMatrix2": (10, np.array([1400, -659, -182, -496, 1506, 179, -80, 234, 646]) / 1024),
        "CameraCalibration1": (10, np.diag([1.05, 1, 0.97])),
        "ForwardMatrix1": (10, np.array([0.7, 0.1, 0.16, 0.3, 0.8, -0.1, 0, -0.4, 1.2]) * forward),
        "ForwardMatrix2": (10, np.array([0.5, 0.2, 0.26, 0.2, 0.7, 0.1, 0, -0.8, 1.6]) * forward),
    }
    for i, frame in enumerate(burst_of(scene(128, 96), 2).frames):
        options = {"byteorder": ">", "rowsperstrip": 1}
        foreign_raw(np.pad(frame.mosaic, ((2, 2), (4, 4))), f"{i}.DNG", options, True, **tags)
    (tmp_path / "._0.DNG").write_bytes(b"\0\5\x16\7")
    assert parity(tmp_path) > PARITY_DB


def test_the_jpeg_is_as_good_as_libjpegs_and_says_which_way_is_up(jvm, tmp_path):
    exif = {"ExposureTime": 0.02, "ISOSpeedRatings": 400, "FNumber": 1.7}
    view = scene(203, 301)
    fields = {"orientation": 6, "exif": exif, "exposure": 0.02 * 400 / 1.7**2, "pattern": "GBRG"}
    burst = burst_of(view, 2, shot=1e-5, **fields)
    folder = saved(burst.frames, tmp_path)
    options = ("--reference", 0, "--crop", "1,1,201,299", "--look", "neutral")
    jvm(folder, "-o", tmp_path / "a.ppm", *options, "--before", tmp_path / "before.ppm")
    jvm(folder, "-o", tmp_path / "a.jpg", *options, "--threads", 3)
    Image.open(tmp_path / "a.ppm").save(tmp_path / "libjpeg.jpg", quality=95)
    exact = picture(tmp_path / "a.ppm")
    ours, theirs = (psnr(picture(tmp_path / name), exact) for name in ("a.jpg", "libjpeg.jpg"))
    assert ours > theirs - 0.1
    assert (tmp_path / "a.jpg").stat().st_size < 1.03 * (tmp_path / "libjpeg.jpg").stat().st_size
    tags = Image.open(tmp_path / "a.jpg").getexif()
    assert tags[ExifTags.Base.Orientation] == 6
    shot = tags.get_ifd(ExifTags.IFD.Exif)
    assert {name: float(shot[ExifTags.Base[name]]) for name in exif} == pytest.approx(exif)

    # The "before" picture has to be a fair one.
    columns, rows = np.arange(1, 202), np.arange(1, 300)
    opencv = cv2.cvtColor(burst.frames[0].mosaic, cv2.COLOR_BayerGBRG2RGB_EA)
    developer = Developer(prepare(burst.frames), Finish(("srgb",), "neutral", 0))
    truth, rival = (
        developer.light(light[1:-1, 1:-1], columns, rows, "srgb")
        for light in (
            view.reshape(301, 2, 203, 2, 3).mean((1, 3)),
            (opencv - float(BLACK)) / (WHITE - BLACK),
        )
    )
    assert psnr(picture(tmp_path / "before.ppm"), truth) > psnr(rival, truth) > 20


def test_the_benchmark_writes_a_profile(jvm, tmp_path):
    jvm(DEMO_BURST, "-o", tmp_path / "a.jpg", "--json", tmp_path / "a.json", "--runs", 2)
    profile = read_profile(tmp_path / "a.json")
    (row,) = profile["results"]
    assert len(row["runs_ms"]) == 2
    assert row["steps"] == int(load_bundle().has_refiner)
    assert {"read", "align", "merge", "network", "develop", "encode"} <= row["stages_ms"].keys()
    size = profile["input"]
    assert Image.open(tmp_path / "a.jpg").size == (2 * size["width"], 2 * size["height"])


def test_twelve_megapixels_fit_a_galaxy_s8(jvm, tmp_path):
    """The app's two largest jobs, on its threads. The launcher limits the heap to 256 MB."""
    large = [
        replace(frame, mosaic=np.tile(frame.mosaic, (16, 14))[:3024, :4032], crop=None)
        for frame in read_burst(DEMO_BURST).frames
    ]
    folder = saved(large, tmp_path)
    command = [PROJECT / "build" / "pocketburst-jvm", folder, "-o", tmp_path / "a.jpg"]
    for options in "--threads 4", "--threads 2 --scale 4 --crop 1008,756,2016,1512":
        peak = int(run(sys.executable, "-c", PEAK, *command, *options.split()))
        assert Image.open(tmp_path / "a.jpg").size == (8064, 6048)
        assert peak * (1 if sys.platform == "darwin" else 1024) < 700e6
    shutil.rmtree(folder)


def test_the_logic_behind_the_camera(jvm, tmp_path):
    java = (
        "env",
        "ORT_DISABLE_TELEMETRY=1",
        "java",
        *BRIEF_JVM,
        "-Xcheck:jni",  # It prints a warning at any misuse of JNI.
        NATIVE_ACCESS,
        library_path(),
        "-cp",
        classpath(core_classpath()),
    )
    assert run(*java, CHECKS / "CameraChecks.java", tmp_path, SHIPPED) == "passed\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--scale", "3"], "scale must be 1, 2 or 4"),
        (["--steps", "3"], "steps must be 0, 1, 2 or 4"),
        (["--seed", "-1"], "seed must be from 0"),
        (["--strength", "NaN"], "strength must be from 0"),
        (["--threads", "many"], "threads cannot be many"),
        (["--reference", "8"], "reference must be from 0 to 7"),
        (["--crop", "0,0,9999,9"], "is not inside"),
        (["--model", "nowhere"], "manifest.json cannot be read"),
        (["--zoom", "2"], "there is no option zoom"),
        (["--color", "linear"], "16 bits must end in .ppm"),
        (["-o", "photo.dng"], "must end in .jpg or .ppm"),
    ],
)
def test_bad_options_get_a_message(jvm, tmp_path, words, message):
    assert message in jvm(DEMO_BURST, "-o", tmp_path / "a.jpg", *words, status=1)
    assert not list(tmp_path.iterdir())


def test_bad_files_get_a_message_and_leave_no_photo(jvm, tmp_path):
    def refusal(*words):
        said = jvm(burst, "-o", tmp_path / "out" / "a.jpg", *words, status=1)
        assert len(said.splitlines()) == 1
        assert not list((tmp_path / "out").glob("*"))
        return said

    burst = saved(burst_of(scene(64, 48), 2).frames, tmp_path)
    bundle = shutil.copytree(SHIPPED / "onnx-int8", tmp_path / "bundle")
    (bundle / "refine_x1.onnx").write_bytes(b"other")
    assert "refine_x1.onnx: is damaged" in refusal("--model", bundle, "--scale", 1)
    manifest = json.loads((bundle / "manifest.json").read_text())
    for change, message in (
        ({"version": 99}, "newer than"),
        ({"tile": 64}, "do not fit"),
        ({"grid": 99}, "grid must be"),  # The C host refuses this one,
        ({"grid": 5}, "refine_x2: the runtime cannot run it"),  # and ONNX Runtime this one.
        ({"graphs": {"network_x1": manifest["graphs"]["network_x1"]}}, "without scale 2"),
    ):
        (bundle / "manifest.json").write_text(json.dumps(manifest | change))
        assert message in refusal("--model", bundle)
    write_raw_dng(burst / "02.dng", shoot(scene(48, 48)))
    assert "frame 2 is 48x48" in refusal()
    whole = (burst / "01.dng").read_bytes()
    for length in (0, 100, len(whole) - 1000):
        (burst / "01.dng").write_bytes(whole[:length])
        assert "01.dng: damaged or truncated" in refusal()
