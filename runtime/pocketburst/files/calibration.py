"""From a camera's colour calibration to a white balance and a matrix, and back.

Follows the chapter "Mapping Camera Color Space to CIE XYZ Space" of the DNG specification.
"""

from collections.abc import Mapping

import numpy as np

from pocketburst.burst.frame import Floats, Frame
from pocketburst.errors import PocketburstError
from pocketburst.files.tags import Directory, Entries, Kind

_SRGB_TO_XYZ = np.array(  # IEC 61966-2-1, white D65
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)
_XYZ_TO_SRGB = np.linalg.inv(_SRGB_TO_XYZ)
_XYZ_TO_CONES = np.array(  # Bradford
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_D65 = _SRGB_TO_XYZ.sum(axis=1)
_D50 = np.array([0.96422, 1.0, 0.82521])
_ILLUMINANT_D65 = 21
# Colour temperature of each EXIF LightSource; the fluorescent classes are at mid-range.
_KELVIN = {
    1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150,
    15: 3525, 16: 2925, 17: 2850, 18: 5500, 19: 6500, 20: 5500, 21: 6500, 22: 7500, 23: 5000,
    24: 3200,
}  # fmt: skip
_MATRICES = ("ColorMatrix", "CameraCalibration", "ForwardMatrix")
_KINDS = {
    **{name + index: Kind.SRATIONAL for name in _MATRICES for index in "12"},
    "CalibrationIlluminant1": Kind.SHORT,
    "CalibrationIlluminant2": Kind.SHORT,
    "AnalogBalance": Kind.RATIONAL,
}

ColorTags = Mapping[str, Floats]


def read_color_tags(main: Directory) -> dict[str, Floats]:
    """A DNG's usable calibration tags. Phones often fill the ones they lack with zeros."""
    tags = {}
    own_profile = main.text("CameraCalibrationSignature") == main.text(
        "ProfileCalibrationSignature"
    )
    for name, kind in _KINDS.items():
        values = main.numbers(name)
        if kind == Kind.SRATIONAL:
            applies = own_profile or not name.startswith("CameraCalibration")
            if applies and values.size == 9 and is_invertible(values.reshape(3, 3)):
                tags[name] = values.reshape(3, 3)
        elif kind == Kind.SHORT:
            if values.size == 1 and 0 <= values[0] <= 255:
                tags[name] = values
        elif is_color(values):
            tags[name] = values
    return tags


def is_invertible(matrix: Floats) -> bool:
    return bool(np.isfinite(matrix).all() and matrix.any() and np.linalg.cond(matrix) < 1e3)


def is_color(values: Floats) -> bool:
    """Whether `values` are three positive numbers that could be the channels of a white."""
    return values.shape == (3,) and bool(values.min() > 1e-2 * values.max() > 0)


def as_shot_neutral(main: Directory, tags: ColorTags) -> Floats:
    """(3,) camera RGB of grey, from either white balance tag, or else for daylight."""
    neutral = main.numbers("AsShotNeutral")
    if is_color(neutral):
        return neutral
    xy = main.numbers("AsShotWhiteXY")
    stated = np.append(xy, 1 - xy.sum())
    white_xyz = stated if is_color(stated) else _D65
    neutral = _xyz_to_camera(tags, _first_weight(tags, white_xyz)) @ white_xyz
    return neutral if is_color(neutral) else np.ones(3)


def camera_to_srgb(tags: ColorTags, neutral: Floats) -> Floats:
    """(3, 3) white-balanced camera RGB to linear sRGB, for the light that gives `neutral`."""
    try:
        with np.errstate(all="ignore"):
            matrix = _XYZ_TO_SRGB @ _balanced_to_xyz(tags, neutral)
            matrix /= matrix.sum(axis=1, keepdims=True)
        if is_invertible(matrix):
            return matrix
    except np.linalg.LinAlgError:
        pass
    raise PocketburstError("damaged: its colour matrices and white balance do not fit together")


def _balanced_to_xyz(tags: ColorTags, neutral: Floats) -> Floats:
    """(3, 3) white-balanced camera RGB to XYZ under D65, up to scale."""
    # The matrices depend on the light, which is found through the matrices: iterate.
    white_xyz, weight = _D50, np.inf
    for _ in range(10):
        last, weight = weight, _first_weight(tags, white_xyz)
        white_xyz = np.linalg.solve(_xyz_to_camera(tags, weight), neutral)
        if abs(weight - last) < 1e-6:
            break
    forward = _blend(tags, "ForwardMatrix", weight)
    if forward is not None:
        forward = forward * (_D50 / forward.sum(axis=1))[:, None]
        to_reference = np.linalg.inv(_reference_to_camera(tags, weight))
        balance = np.diag(1 / (to_reference @ neutral))
        return _adaptation(_D50, _D65) @ forward @ balance @ to_reference @ np.diag(neutral)
    if _blend(tags, "ColorMatrix", weight) is None:
        return _SRGB_TO_XYZ
    camera_to_xyz = np.linalg.inv(_xyz_to_camera(tags, weight))
    return _adaptation(white_xyz, _D65) @ camera_to_xyz @ np.diag(neutral)


def daylight_camera_to_srgb(xyz_to_camera: Floats) -> Floats:
    """(3, 3) white-balanced camera RGB to linear sRGB from a D65 matrix, as LibRaw does it."""
    srgb_to_camera = xyz_to_camera @ _SRGB_TO_XYZ
    return np.linalg.inv(srgb_to_camera / srgb_to_camera.sum(axis=1, keepdims=True))


def color_entries(frame: Frame) -> Entries:
    """DNG tags that give the frame's colours: the camera's own, as long as they still do."""
    tags = frame.color_tags
    if "ColorMatrix1" not in tags or not np.allclose(
        camera_to_srgb(tags, frame.neutral), frame.camera_to_srgb, atol=1e-4
    ):
        srgb_to_camera = np.diag(frame.neutral) @ np.linalg.inv(frame.camera_to_srgb)
        tags = {
            "CalibrationIlluminant1": np.array([_ILLUMINANT_D65], float),
            "ColorMatrix1": srgb_to_camera @ _XYZ_TO_SRGB / frame.neutral.max(),
            "ForwardMatrix1": _adaptation(_D65, _D50) @ _SRGB_TO_XYZ @ frame.camera_to_srgb,
        }
    return {
        **{name: (_KINDS[name], values) for name, values in tags.items()},
        "AsShotNeutral": (Kind.RATIONAL, frame.neutral),
        "BaselineExposure": (Kind.SRATIONAL, frame.baseline_exposure),
    }


def _first_weight(tags: ColorTags, white_xyz: Floats) -> float:
    """The share of the first calibration, linear in inverse colour temperature."""
    first, second = (
        _KELVIN.get(int(tags.get(f"CalibrationIlluminant{index}", [0])[0])) for index in "12"
    )
    if not first or not second or first == second:
        return 1.0
    x, y, _ = white_xyz / white_xyz.sum()
    # McCamy's cubic (1992), kept to where it rises: about 1700 to 16000 K.
    n = np.clip((x - 0.3320) / min(0.1858 - y, -1e-3), -1.2, 0.9)
    kelvin = np.polyval([449, 3525, 6823.3, 5520.33], n)
    return float(np.clip((1 / kelvin - 1 / second) / (1 / first - 1 / second), 0, 1))


def _blend(tags: ColorTags, name: str, weight: float) -> Floats | None:
    first, second = tags.get(name + "1"), tags.get(name + "2")
    if first is None or second is None:
        return second if first is None else first
    return weight * first + (1 - weight) * second


def _reference_to_camera(tags: ColorTags, weight: float) -> Floats:
    """(3, 3) from the model's typical sensor to this one."""
    calibration = _blend(tags, "CameraCalibration", weight)
    balance = np.diag(tags.get("AnalogBalance", np.ones(3)))
    return balance if calibration is None else balance @ calibration


def _xyz_to_camera(tags: ColorTags, weight: float) -> Floats:
    matrix = _blend(tags, "ColorMatrix", weight)
    return _reference_to_camera(tags, weight) @ (_XYZ_TO_SRGB if matrix is None else matrix)


def _adaptation(source_xyz: Floats, target_xyz: Floats) -> Floats:
    """(3, 3) XYZ to XYZ, taking one white to another."""
    gains = (_XYZ_TO_CONES @ target_xyz) / (_XYZ_TO_CONES @ source_xyz)
    return np.linalg.solve(_XYZ_TO_CONES, gains[:, None] * _XYZ_TO_CONES)
