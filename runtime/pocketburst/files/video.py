"""The frames around one moment of a video, through FFmpeg. It needs the `video` extra."""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pocketburst.burst.frame import ExifValue
from pocketburst.burst.limits import MAX_PICTURE_PIXELS, MAX_STACK_PIXELS
from pocketburst.burst.stack import Picture
from pocketburst.errors import PocketburstError, missing_extra
from pocketburst.files.cicp import cicp_profile
from pocketburst.files.exif import valid_exif
from pocketburst.files.turn import turned

# FFmpeg goes by content, and a playlist with a video's suffix would have it open other files.
_ONLY_FILES = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}
# Seconds. Without an index, a seek may land after the key frame that is needed.
_LEADS = 0, 2, 20
_BT709, _UNSPECIFIED, _BT601 = 1, 2, 5  # Matrices
_FULL_RANGE = 2
_HD_SIDE = 720
_MAX_ASPECT = 4  # Of a pixel. Anamorphic formats stay under 3, so more is a damaged header.
# By whether the display matrix transposes, and then mirrors left to right, and top to bottom.
_ORIENTATIONS = np.array([[[1, 4], [2, 3]], [[5, 8], [6, 7]]])


def read_video(path: Path, at: float | None, count: int, threads: int) -> list[Picture]:
    """Upright frames: the one nearest to `at` seconds, and then its neighbours in their order.

    Args:
        at: From the start; the middle of the clip by default.
        count: How many frames, if the clip has so many.
    """
    try:
        import av
    except ModuleNotFoundError as error:
        raise missing_extra(f"{path}: reading video", "video", error) from None
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options=_ONLY_FILES) as container,
        ):
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise PocketburstError("holds no video that FFmpeg can decode")
            codec = stream.codec_context
            _check_size(codec.width, codec.height, count)
            codec.thread_type, codec.thread_count = "AUTO", min(threads, 16)
            codec.options = {"max_pixels": str(MAX_PICTURE_PIXELS)}
            frames = _around(container, stream, at, count)
            aspect = float(stream.sample_aspect_ratio or 1)
            _check_size(*_shown_size(frames[0][1], aspect), count)
            return [
                _picture(frame, aspect, f"{path} at {time:.3f} s", _exif(container.metadata, time))
                for time, frame in frames
            ]
    except PocketburstError as error:
        raise PocketburstError(f"{path}: {error}") from None
    except (av.FFmpegError, ValueError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise PocketburstError(f"{path}: damaged, truncated or not a video ({cause})") from None
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be read: {error.strerror}") from None


def _check_size(width: int, height: int, count: int) -> None:
    if width * height > min(MAX_PICTURE_PIXELS, MAX_STACK_PIXELS // count):
        raise PocketburstError(f"too large: {count} frames of {width}x{height} pixels")


def _around(container: Any, stream: Any, at: float | None, count: int) -> list[tuple[float, Any]]:
    """The decoded frames, in `read_video`'s order, each with its time."""
    tick, origin = float(stream.time_base or 1), stream.start_time or 0
    step = 1 / float(stream.average_rate or stream.guessed_rate or 30)
    length = (stream.duration or 0) * tick or (container.duration or 0) / 1e6
    at = length / 2 if at is None else at
    if length and at > length:
        raise PocketburstError(f"is only {length:.2f} s long, so it has no frame at {at:g} s")
    first = at - count * step
    for lead in _LEADS:
        container.seek(origin + int(max(first - lead, 0) / tick), stream=stream)
        if first <= lead and container.format.name == "mpegts":
            # It seeks by the time of decoding, which for the first frame lies before the start.
            container.seek(origin - int(1 / tick), stream=stream)
        frames = (
            (((frame.dts or 0 if frame.pts is None else frame.pts) - origin) * tick, frame)
            for frame in container.decode(stream)
        )
        head = next(frames, None)
        if first <= lead or (head and head[0] <= first + step):
            break
    if head is None:
        raise PocketburstError(f"damaged or truncated: it has no frames near {at:g} s")
    kept: deque[tuple[float, Any]] = deque(maxlen=count)
    for time, frame in chain([head], frames):
        if len(kept) == count and time - at >= at - kept[0][0]:
            break
        _check_size(frame.width, frame.height, count)
        kept.append((time, frame))
    else:
        if at - kept[-1][0] > max(1, 2 * step) and not 0 < stream.frames <= count:
            raise PocketburstError(f"truncated or too short: its frames end at {kept[-1][0]:.2f} s")
    nearest = min(kept, key=lambda one: abs(one[0] - at))
    return [nearest, *(one for one in kept if one is not nearest)]


def _shown_size(frame: Any, aspect: float) -> tuple[int, int]:
    """In square pixels, if its own are `aspect` times as wide as tall. Neither side shrinks."""
    if not 1 / _MAX_ASPECT <= aspect <= _MAX_ASPECT:
        return frame.width, frame.height
    return round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))


def _picture(frame: Any, aspect: float, name: str, exif: Mapping[str, ExifValue]) -> Picture:
    """Full-range RGB of 8 bits, or of 16 from anything deeper."""
    from av.video.reformatter import Interpolation

    if frame.is_corrupt:
        raise PocketburstError("damaged: a frame near that moment cannot be decoded")
    if frame.interlaced_frame:
        raise PocketburstError("is interlaced; shoot progressive video, or deinterlace it first")
    components = frame.format.components
    is_deep = max(component.bits for component in components) > 8
    is_grey = len(components) == 1 and not frame.format.has_palette
    matrix = frame.colorspace
    if matrix == _UNSPECIFIED:  # As players guess.
        matrix = _BT709 if min(frame.width, frame.height) >= _HD_SIDE else _BT601
    exact = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND
    how = {"src_colorspace": matrix, "dst_color_range": _FULL_RANGE, "interpolation": exact}
    # In one step from a limited range, FFmpeg leaves white at 65280.
    full = (
        frame.reformat(format="yuv444p16le", **how) if is_deep and components[0].is_luma else frame
    )
    layout = (("rgb24", "rgb48le"), ("gray", "gray16le"))[is_grey][is_deep]
    width, height = _shown_size(frame, aspect)
    pixels = full.to_ndarray(format=layout, width=width, height=height, **how)
    icc = frame.side_data.get("ICC_PROFILE")
    profile = bytes(icc) if icc else cicp_profile(frame.color_primaries, frame.color_trc)
    pixels = turned(np.array(pixels), _orientation(frame))
    return Picture(pixels, name, exif, None if is_grey else profile)


def _orientation(frame: Any) -> int:
    """The display matrix shows a pixel (x, y) at (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (
        np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    )
    is_transposed = abs(b) > abs(a)
    across, down = (c, b) if is_transposed else (a, d)
    return int(_ORIENTATIONS[int(is_transposed), int(across < 0), int(down < 0)])


def _exif(metadata: Mapping[str, str], seconds: float) -> dict[str, ExifValue]:
    """The camera, time and place, from the keys that Apple, Android and FFmpeg write."""
    keys = {re.sub(r"^com\.(apple\.quicktime|android)\.", "", k): v for k, v in metadata.items()}
    exif: dict[str, Any] = {
        "Make": keys.get("make", keys.get("manufacturer", "")),
        "Model": keys.get("model", ""),
    }
    with suppress(ValueError, OverflowError):
        start = datetime.fromisoformat(keys.get("creationdate", keys.get("creation_time", "")))
        moment = start + timedelta(seconds=seconds)
        exif["DateTimeOriginal"] = f"{moment:%Y:%m:%d %H:%M:%S}"
        exif["SubsecTimeOriginal"] = f"{moment:%f}"[:3]
        exif["OffsetTimeOriginal"] = moment.isoformat(timespec="seconds")[19:]
    place = keys.get("location.ISO6709", keys.get("location", ""))
    if found := re.match(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?!\d)", place):
        for name, sides, text in zip(
            ("GPSLatitude", "GPSLongitude"), ("NS", "EW"), found.groups(), strict=True
        ):
            minutes, rest = divmod(abs(float(text)) * 3600, 60)
            exif |= {name: (*divmod(minutes, 60), rest), name + "Ref": sides[text[0] == "-"]}
    return valid_exif(exif)
