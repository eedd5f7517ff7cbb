"""White balance and colour matrices, against planted cameras and against LibRaw."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rawpy

from pocketburst.burst.frame import Frame
from pocketburst.files.calibration import camera_to_srgb
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.photo import Photo
from pocketburst.files.read import read_burst

Writer = Callable[..., Path]

MOSAIC = np.full((32, 32), 500, np.uint16)
SRGB_TO_XYZ = np.array([[4124, 3576, 1805], [2126, 7152, 722], [193, 1192, 9505]]) / 1e4
SRGB_TO_XYZ_D50 = np.array([[4361, 3851, 1431], [2225, 7169, 606], [139, 971, 7142]]) / 1e4
# XYZ to camera for a Galaxy S8 under D65 and under illuminant A.
DAYLIGHT = np.array([[691, -91, -115], [-516, 1440, 69], [-225, 507, 495]]) / 1024
TUNGSTEN = np.array([[1276, -530, -169], [-423, 1446, 119], [-67, 330, 710]]) / 1024
DUAL = {
    "CalibrationIlluminant1": (3, 21),
    "CalibrationIlluminant2": (3, 17),
    "ColorMatrix1": (10, DAYLIGHT),
    "ColorMatrix2": (10, TUNGSTEN),
}
MATRIX = np.array([[1.6, -0.5, -0.1], [-0.2, 1.5, -0.3], [0.0, -0.6, 1.6]])
REAL = ["canon_kissx4_colorchart.dng", "blackmagic_pocket_ljpeg.dng", "RAW_KODAK_DC50_é.KDC"]


def read(path: Path) -> Frame:
    return read_burst(path).frames[0]


def render(path: Path, space: rawpy.ColorSpace = rawpy.ColorSpace.sRGB) -> np.ndarray:
    """(H, W, 3) LibRaw's linear rendering in [0, 1], white-balanced as shot."""
    with rawpy.imread(str(path)) as raw:
        rgb = raw.postprocess(
            half_size=True,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            gamma=(1, 1),
            output_bps=16,
            output_color=space,
        )
    return rgb / 65535


@pytest.mark.parametrize(
    ("xy", "daylight_share"),
    [((0.3127, 0.3290), 1), ((0.4476, 0.4074), 0), ((0.3805, 0.3768), 0.512), ((0.26, 0.27), 1)],
    ids=["D65", "A", "4000K", "bluer than D65"],
)
def test_matrices_blend_by_inverse_temperature(
    foreign_raw: Writer, xy: tuple[float, float], daylight_share: float
) -> None:
    blended = daylight_share * DAYLIGHT + (1 - daylight_share) * TUNGSTEN
    neutral = blended @ [*xy, 1 - sum(xy)]
    single = read(foreign_raw(MOSAIC, ColorMatrix1=(10, blended), AsShotNeutral=(5, neutral)))
    for balance in ({"AsShotNeutral": (5, neutral)}, {"AsShotWhiteXY": (5, xy)}):
        dual = read(foreign_raw(MOSAIC, **DUAL, **balance))
        np.testing.assert_allclose(dual.neutral, single.neutral, atol=3e-3)
        np.testing.assert_allclose(dual.camera_to_srgb, single.camera_to_srgb, atol=1e-2)


@pytest.mark.parametrize("balance", [None, (5, [0, 0, 0])])
def test_daylight_stands_in_for_a_missing_white_balance(foreign_raw: Writer, balance: None) -> None:
    frame = read(foreign_raw(MOSAIC, **DUAL, AsShotNeutral=balance))
    srgb_to_camera = DAYLIGHT @ SRGB_TO_XYZ
    grey = srgb_to_camera.sum(axis=1)
    np.testing.assert_allclose(frame.neutral, grey / grey[1], atol=1e-3)
    product = frame.camera_to_srgb @ (srgb_to_camera / grey[:, None])
    np.testing.assert_allclose(product, np.eye(3), atol=2e-3)


def test_no_calibration_means_srgb(foreign_raw: Writer) -> None:
    frame = read(foreign_raw(MOSAIC, ColorMatrix1=(10, np.zeros(9))))
    np.testing.assert_allclose(frame.neutral, 1)
    np.testing.assert_allclose(frame.camera_to_srgb, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("forward", [None, (10, SRGB_TO_XYZ_D50 @ MATRIX)])
def test_calibration_and_analog_balance_are_undone(foreign_raw: Writer, forward: None) -> None:
    calibration = np.array([[1.03, 0.02, 0], [0, 1, 0.01], [0.02, 0, 0.95]])
    analog, neutral = np.array([1.5, 1, 1.2]), np.array([0.5, 1, 0.6])
    to_unit = np.diag(analog) @ calibration
    tags = {"ColorMatrix1": (10, DAYLIGHT), "ForwardMatrix1": forward}
    typical = read(foreign_raw(MOSAIC, AsShotNeutral=(5, neutral), **tags))
    tags |= {"CameraCalibration1": (10, calibration), "AnalogBalance": (5, analog)}
    unit = read(foreign_raw(MOSAIC, AsShotNeutral=(5, to_unit @ neutral), **tags))
    color = np.array([0.3, 0.2, 0.1])
    np.testing.assert_allclose(
        unit.camera_to_srgb @ (to_unit @ color / (to_unit @ neutral)),
        typical.camera_to_srgb @ (color / neutral),
        atol=1e-4,
    )
    if forward:
        np.testing.assert_allclose(typical.camera_to_srgb, MATRIX, atol=2e-3)


def test_a_changed_matrix_overrules_inherited_tags(foreign_raw: Writer, tmp_path: Path) -> None:
    frame = read(foreign_raw(MOSAIC, **DUAL))
    write_raw_dng(tmp_path / "same.dng", frame)
    assert read(tmp_path / "same.dng").color_tags.keys() == DUAL.keys()
    write_raw_dng(tmp_path / "changed.dng", replace(frame, camera_to_srgb=MATRIX))
    np.testing.assert_allclose(read(tmp_path / "changed.dng").camera_to_srgb, MATRIX, atol=1e-6)


@pytest.mark.parametrize(
    "camera",
    ["", "samsung SM-G950F", "Canon EOS R5", "SONY ILCE-7RM3", "NIKON Z 6", "Google Pixel"],
)
def test_libraw_renders_a_linear_dng_as_planted(tmp_path: Path, camera: str) -> None:
    frame = Frame(MOSAIC, "RGGB", np.zeros(4), 1023, np.array([0.5, 1, 0.7]), MATRIX, camera=camera)
    srgb = np.random.default_rng(0).uniform(0.05, 0.9, (40, 51, 3))
    camera_rgb = srgb @ np.linalg.inv(MATRIX).T * frame.neutral
    Photo((camera_rgb * 65535).round().astype(np.uint16), "linear", frame).save(tmp_path / "a.dng")
    np.testing.assert_allclose(render(tmp_path / "a.dng"), srgb, atol=1e-3)


@pytest.mark.parametrize("name", REAL[:2])
def test_real_matrices_equal_libraws_in_daylight(test_data: Path, name: str) -> None:
    path = test_data / "raw_files" / name
    with rawpy.imread(str(path)) as raw:
        daylight = 1 / np.array(raw.daylight_whitebalance[:3])
        matrix = camera_to_srgb(read(path).color_tags, daylight)
        np.testing.assert_allclose(matrix, raw.color_matrix[:, :3], atol=2e-3)


# LibRaw keeps its daylight matrix in every light; the Blackmagic shot is deep blue under tungsten.
@pytest.mark.parametrize(("name", "tolerance"), list(zip(REAL, (0.03, 0.25, 2e-3), strict=True)))
def test_real_files_render_as_in_libraw(test_data: Path, name: str, tolerance: float) -> None:
    path = test_data / "raw_files" / name
    frame, expected = read(path), render(path)
    height, width, _ = expected.shape
    sites = frame.mosaic.reshape(height, 2, width, 2).swapaxes(1, 2)[::4, ::4]
    sites = ((sites - frame.black) / (frame.white - frame.black)).reshape(-1, 4)
    colors = np.array(list(frame.pattern))
    camera_rgb = np.stack([sites[:, colors == color].mean(axis=1) for color in "RGB"], axis=1)
    srgb = ((camera_rgb / frame.neutral).clip(0, 1) @ frame.camera_to_srgb.T).clip(0, 1)
    assert np.abs(srgb - expected[::4, ::4].reshape(-1, 3)).mean() < tolerance * expected.mean()


@pytest.mark.parametrize("name", REAL)
def test_a_linear_dng_renders_like_its_source(test_data: Path, tmp_path: Path, name: str) -> None:
    path = test_data / "raw_files" / name
    frame, part = read(path), np.s_[100:200, 100:300]
    camera_rgb = render(path, rawpy.ColorSpace.raw)[part] * frame.neutral
    Photo((camera_rgb * 65535).round().astype(np.uint16), "linear", frame).save(tmp_path / "a.dng")
    np.testing.assert_allclose(render(tmp_path / "a.dng"), render(path)[part], atol=2e-3)
