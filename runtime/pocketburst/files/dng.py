"""Writing DNG: a frame's mosaic, or a merged photo's linear RGB."""

import math
from itertools import product
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import PATTERNS, Frame
from pocketburst.errors import PocketburstError
from pocketburst.files.calibration import color_entries
from pocketburst.files.exif import exif_children, exif_entries
from pocketburst.files.find import AnyPath
from pocketburst.files.header import UNKNOWN_CAMERA, peek_header
from pocketburst.files.libraw import LIBRAW_SIDE
from pocketburst.files.opcodes import shading_opcodes
from pocketburst.files.output import atomic_path, check_output
from pocketburst.files.preview import plain_preview
from pocketburst.files.tags import CFA, JPEG, LINEAR_RAW, Entries, Kind, pack_directories
from pocketburst.files.threads import map_in_order
from pocketburst.files.tiff import image_entries, write_tiff
from pocketburst.files.warp_opcodes import warp_opcodes

_TILE = 256
_PREVIEW_QUALITY = 90
_YCBCR, _PREVIEW_SRGB = 6, 2
_ANDROID_MAIN_TAGS = (
    "ExposureTime",
    "FNumber",
    "ISOSpeedRatings",
    "FocalLength",
    "DateTimeOriginal",
)


def write_raw_dng(path: AnyPath, frame: Frame, compress: bool = False) -> None:
    """Write a mosaic with the tags of Android's DngCreator, from which `frame` reads back.

    Args:
        path: The file. An existing RAW is replaced only if this program wrote it.
        frame: Its white level is rounded to a whole count, and its shading to float32.
        compress: Store only as many bits as the samples and the white level need, not 16.
    """
    main, shot, gps = _common_entries(frame)
    main |= {name: shot.pop(name) for name in _ANDROID_MAIN_TAGS if name in shot}
    if frame.pattern not in PATTERNS:
        raise PocketburstError(f"{path}: only a mosaic can be written so, not {frame.kind} pixels")
    height, width = frame.mosaic.shape
    colors = _repeated(np.reshape(["RGB".index(color) for color in frame.pattern], (2, 2)), frame)
    main |= {
        "PhotometricInterpretation": (Kind.SHORT, CFA),
        "Orientation": (Kind.SHORT, frame.orientation),
        "CFARepeatPatternDim": (Kind.SHORT, colors.shape),
        "CFAPattern": (Kind.BYTE, colors.ravel().tolist()),
        "CFAPlaneColor": (Kind.BYTE, (0, 1, 2)),
        "CFALayout": (Kind.SHORT, 1),
        "WhiteLevel": (Kind.LONG, min(frame.white, 65535)),
        "ActiveArea": (Kind.LONG, (0, 0, height, width)),
        "DefaultCropOrigin": (Kind.LONG, frame.visible[:2]),
        "DefaultCropSize": (Kind.LONG, frame.visible[2:]),
        "OpcodeList2": (Kind.UNDEFINED, shading_opcodes(frame)),
        **_black_entries(frame),
    }
    if frame.noise is not None:
        main["NoiseProfile"] = (Kind.DOUBLE, np.stack(frame.noise, axis=1))
    if frame.aspect != 1:
        main["DefaultScale"] = (Kind.RATIONAL, frame.stretch)
    if frame.warps:
        main["OpcodeList3"] = (Kind.UNDEFINED, warp_opcodes(frame.warps))
        main["DNGBackwardVersion"] = (Kind.BYTE, (1, 3, 0, 0))  # The first with opcodes
    bits = 16
    if compress and min(height, width) >= LIBRAW_SIDE:  # Packed samples are read by LibRaw.
        largest = max(round(frame.white), int(frame.mosaic.max()))
        bits = min(max(largest.bit_length(), 10), 16)
    if not peek_header(Path(path)).is_ours:
        check_output(path)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        write_tiff(file, frame.mosaic[..., None], main, exif_children(shot, gps), bits)


def write_linear_dng(
    file: IO[bytes],
    pixels: NDArray[np.unsignedinteger],
    frame: Frame,
    preview: NDArray[np.uint8] | None,
    threads: int | None,
) -> None:
    """Write (H, W, 3) uint16 camera RGB, 0 to 65535 and upright, with the colours of `frame`.

    The first directory holds a JPEG preview, where file browsers look for one, and its
    sub-directory the pixels, in tiles of lossless JPEG.
    """
    main, shot, gps = _common_entries(frame)
    small = plain_preview(pixels, frame) if preview is None else preview
    jpeg = imagecodecs.jpeg8_encode(small, _PREVIEW_QUALITY, subsampling="420")
    main |= image_entries(small, 8, JPEG) | {
        "NewSubfileType": (Kind.LONG, 1),  # A reduced copy
        "PhotometricInterpretation": (Kind.SHORT, _YCBCR),
        "YCbCrSubSampling": (Kind.SHORT, (2, 2)),
        "ReferenceBlackWhite": (Kind.RATIONAL, (0, 255, 128, 255, 128, 255)),
        "PreviewColorSpace": (Kind.LONG, _PREVIEW_SRGB),
        "RowsPerStrip": (Kind.LONG, len(small)),
        "StripOffsets": (Kind.LONG, 0),
        "StripByteCounts": (Kind.LONG, len(jpeg)),
    }

    height, width, _ = pixels.shape
    # LibRaw misreads tiles that are wider than the image. TIFF asks for a multiple of 16.
    side = min(_TILE, width // 16 * 16 or width)

    def directories(lengths: list[int]) -> bytes:
        raw = image_entries(pixels, 16, JPEG) | {
            "PhotometricInterpretation": (Kind.SHORT, LINEAR_RAW),
            "WhiteLevel": (Kind.LONG, [65535] * 3),
            "TileWidth": (Kind.LONG, side),
            "TileLength": (Kind.LONG, _TILE),
            "TileOffsets": (Kind.LONG, np.cumsum([len(jpeg), *lengths[:-1]])),
            "TileByteCounts": (Kind.LONG, lengths),
        }
        return pack_directories(main, exif_children(shot, gps) | {"SubIFDs": raw})

    corners = list(product(range(0, height, _TILE), range(0, width, side)))
    file.write(directories([0] * len(corners)))  # Keeps their room until the lengths are known.
    file.write(jpeg)
    tiles = map_in_order(lambda corner: _lossless_tile(pixels, *corner, side), corners, threads)
    lengths = [file.write(tile) for tile in tiles]
    if file.tell() >= 2**32:
        raise OSError("it does not compress to the 4 GB that a DNG holds")
    file.seek(0)
    file.write(directories(lengths))


def _lossless_tile(pixels: NDArray[np.unsignedinteger], top: int, left: int, width: int) -> bytes:
    tile = pixels[top : top + _TILE, left : left + width]
    tile = np.pad(tile, [(0, _TILE - tile.shape[0]), (0, width - tile.shape[1]), (0, 0)], "edge")
    # Predictor 1, the pixel to the left, is what cameras use, so every RAW reader has it.
    tile = np.ascontiguousarray(tile)
    return bytes(imagecodecs.jpeg8_encode(tile, lossless=True, predictor=1, bitspersample=16))


def _common_entries(frame: Frame) -> tuple[Entries, Entries, Entries]:
    main, shot, gps = exif_entries(frame)
    main |= color_entries(frame)
    main["DNGVersion"] = (Kind.BYTE, (1, 4, 0, 0))
    main["DNGBackwardVersion"] = (Kind.BYTE, (1, 1, 0, 0))
    main["UniqueCameraModel"] = (Kind.ASCII, frame.camera or UNKNOWN_CAMERA)
    return main, shot, gps


def _repeated(sites: NDArray[Any], frame: Frame) -> NDArray[Any]:
    """A value for each of the pattern's 2x2 sites -> for each pixel of its repeat."""
    return sites.repeat(2, 0).repeat(2, 1) if frame.is_quad else sites


def _black_entries(frame: Frame) -> Entries:
    """BlackLevel is unsigned, so a negative level needs the signed offset that each row has."""
    offset, black = min(math.floor(frame.black.min()), 0), _repeated(frame.black, frame)
    entries: Entries = {
        "BlackLevelRepeatDim": (Kind.SHORT, black.shape),
        "BlackLevel": (Kind.RATIONAL, black - offset),
    }
    if offset:
        entries["BlackLevelDeltaV"] = (Kind.SRATIONAL, [offset] * len(frame.mosaic))
    return entries
