"""A merged photo beside what a plain RAW converter makes of one frame."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rawpy
from PIL import Image, ImageDraw, ImageFont

from pocketburst.files.photo import Photo
from pocketburst.photo.rendering import Look
from pocketburst.pipeline.develop import Developer, Finish
from pocketburst.pipeline.prepare import prepare

GAP, CAPTION_HEIGHT = 12, 52


def libraw_photo(path: Path, like: Photo, look: Look = "natural") -> Photo:
    """An unrotated, uncropped frame through LibRaw's default demosaic, enlarged to match a photo.

    It gets that photo's shading correction, colours and look, so only detail and noise differ.
    """
    with path.open("rb") as file, rawpy.imread(file) as raw:
        linear = raw.postprocess(
            output_color=rawpy.ColorSpace.raw,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            gamma=(1, 1),
            output_bps=16,
        )
    xs, ys = (np.arange(side, dtype=float) for side in linear.shape[1::-1])
    neutral = like.reference.neutral  # LibRaw has balanced by it, and left the weakest gain at 1.
    light = linear * (neutral / neutral.max() / 65535)
    code = Developer(prepare([like.reference]), Finish(("srgb",), look, 0)).light(
        light, xs, ys, "srgb"
    )
    large = cv2.resize(code, like.pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return replace(like, pixels=np.rint(large.clip(0, 1) * 255).astype(np.uint8))


def side_by_side(left: Photo, right: Photo, captions: tuple[str, str]) -> Photo:
    """Two 8-bit sRGB photos of one size on a sheet, each under its caption."""
    height, width, _ = right.pixels.shape
    sheet = Image.new("RGB", (2 * width + GAP, height + CAPTION_HEIGHT), "#181818")
    font = ImageFont.load_default(CAPTION_HEIGHT * 0.6)
    for x, photo, caption in zip((0, width + GAP), (left, right), captions, strict=True):
        sheet.paste(Image.fromarray(photo.pixels), (x, CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((x + GAP, CAPTION_HEIGHT / 2), caption, "white", font, "lm")
    return replace(right, pixels=np.asarray(sheet))
