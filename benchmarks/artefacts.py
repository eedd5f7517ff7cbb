"""Measures and draws the faults that a mean score hides, so that models can be compared by both.

Each figure is a distance in CIELAB on a plain sRGB photo, in which 1 is about the least that can be
seen. False colour is the root mean square error in a* and b*, with the 99th percentile in brackets.
Grain is the standard deviation of L* on a flat dark ground, beside a bright edge and far from it.
If few of the eight frames were merged where false colour is worst, the frames were misaligned
or rejected there.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data
from timing import print_table

from pocketburst import Burst, PocketburstError, enhance, load_bundle, read_burst
from pocketburst.files.output import atomic_path
from pocketburst.graphs.bundle import DEMO_BURST, Bundle
from pocketburst.graphs.contract import STEP_PLANS
from pocketburst.graphs.shipped import BUNDLES
from pocketburst.simulate import phone
from pocketburst.simulate.processing import decode_srgb
from pocketburst_cli.options.common import is_checkpoint

SCALE = phone.OVERSAMPLING  # At which a photo has its truth's size.
SIDE, BORDER = 384, 32  # Of a drawn truth, and of it what is not scored.
FRAMES, ISO = 8, 100  # As in the demo burst.
TOP_FREQUENCY = 0.5  # Cycles per sensor pixel at the middle of the scored plate's sides.
MIDDLE = np.s_[112:272, 112:272]  # Of the plate: up to half of that frequency each way.
WOOD = [np.s_[130:290, :72], np.s_[240:, 490:578]]  # The finest grain, each side of the saucer.
SMOOTHING = 1.0  # Pixels, so that colour detail too fine for the sensor counts for little.
RADIUS, GROUND, BRIGHT = 100, 0.12, 0.92  # A disc's pixels, and the sRGB codes around and in it.
BESIDE, FAR = (3, 12), (40, 60)  # Pixels from its edge.
EDGE = np.s_[72:232, 200:360]
PANEL, CAPTION = 320, 24  # Pixels of the sheet.
CHROMA_GAIN, GROUND_GAIN = 4, 5  # By which the sheet exaggerates.


Verdict = tuple[dict[str, str], dict[str, np.ndarray]]  # Figures and pictures, by their names.


class Shot(NamedTuple):
    """A (2H, 2W, 3) sRGB photo in [0, 1], and the (2H, 2W) count of frames behind each pixel."""

    photo: np.ndarray
    frames_used: np.ndarray


class Chart(NamedTuple):
    """
    Attributes:
        truth: (2H, 2W, 3) sRGB in [0, 1], in the view of the burst's first frame.
        judge: Takes a shot and the truth.
    """

    burst: Burst
    truth: np.ndarray
    judge: Callable[[Shot, np.ndarray], Verdict]


def lab(srgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.float32(decode_srgb(srgb)), cv2.COLOR_LRGB2Lab)


def colour_error(photo: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(H, W, 2) in a* and b*. Lightness is made the truth's first, so that blur is not counted."""
    ours, theirs = (np.float32(decode_srgb(image)) for image in (photo, truth))
    luminances = [cv2.cvtColor(image, cv2.COLOR_RGB2XYZ)[..., 1:2] for image in (ours, theirs)]
    ours = ours * (luminances[1] / luminances[0].clip(1e-4))
    return np.subtract(*(cv2.cvtColor(one, cv2.COLOR_LRGB2Lab) for one in (ours, theirs)))[..., 1:]


def false_colour(
    name: str, parts: list[tuple[slice, slice]], shot: Shot, truth: np.ndarray
) -> Verdict:
    """On some parts of one height, side by side."""
    error = cv2.GaussianBlur(colour_error(shot.photo, truth), (0, 0), SMOOTHING)
    photo, used, error = (np.hstack([one[part] for part in parts]) for one in (*shot, error))
    sizes = np.linalg.norm(error, axis=2)
    worst = np.percentile(sizes, 99)
    figures = {
        f"False colour: {name}": f"{np.sqrt(np.mean(sizes**2)):.2f} ({worst:.1f})",
        f"Frames at its worst: {name}": f"{used[sizes >= worst].mean():.1f}",
    }
    tints = cv2.cvtColor(
        np.dstack([np.full_like(sizes, 55), CHROMA_GAIN * error]), cv2.COLOR_Lab2RGB
    )
    return figures, {name: photo, f"its false colour x{CHROMA_GAIN}": tints}


def distances(side: int = SIDE) -> np.ndarray:
    """(side, side) from the middle of a drawn truth, in its pixels."""
    return np.hypot(*((np.indices((side, side)) + 0.5) * SIDE / side - SIDE / 2))


def grain(shot: Shot, truth: np.ndarray) -> Verdict:
    """What depends on the distance from the edge alone is blur or a halo, and is left out."""
    lightness, apart, figures = lab(shot.photo)[..., 0], distances() - RADIUS, {}
    for name, (low, high) in (("beside the edge", BESIDE), ("far from it", FAR)):
        ring = (apart >= low) & (apart < high)
        profile = np.polynomial.Polynomial.fit(apart[ring], lightness[ring], 6)
        figures[f"Grain {name}"] = f"{np.std(lightness[ring] - profile(apart[ring])):.2f}"
    return figures, {
        f"edge, contrast x{GROUND_GAIN}": 0.4 + GROUND_GAIN * (shot.photo[EDGE] - GROUND)
    }


def drawn(pattern: Callable[[np.ndarray], np.ndarray], judge: Callable) -> Chart:
    """`pattern` gives linear grey at distances from the middle. It is drawn finer, and averaged."""
    light = cv2.resize(pattern(distances(4 * SIDE)), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    grey = np.interp(light, decode_srgb(np.arange(256) / 255), np.arange(256)).round()
    photo = np.dstack([grey.astype(np.uint8)] * 3)
    frames = phone.phone_burst(photo, FRAMES, ISO, np.random.default_rng(0))
    return Chart(Burst(list(frames)), photo / 255, judge)


def charts() -> list[Chart]:
    rate = np.pi * TOP_FREQUENCY / SCALE / (SIDE / 2 - BORDER)
    inner, levels = np.s_[BORDER:-BORDER, BORDER:-BORDER], decode_srgb(np.array([BRIGHT, GROUND]))
    judge = partial(false_colour, "zone plate", [inner])
    plate = drawn(lambda r: 0.35 + 0.3 * np.cos(rate * r**2), judge)
    return [
        plate,
        plate._replace(judge=partial(false_colour, "its middle", [MIDDLE])),
        Chart(read_burst(DEMO_BURST), data.coffee() / 255, partial(false_colour, "wood", WOOD)),
        drawn(lambda r: np.where(r < RADIUS, *levels), grain),
    ]


def load(model: Path) -> Bundle:
    if not is_checkpoint(model):
        return load_bundle(model)
    from pocketburst_cli.checkpoint_entrants import eager_bundle  # It needs PyTorch.

    return eager_bundle(model)


def sheet(columns: dict[str, list[tuple[str, np.ndarray]]]) -> Image.Image:
    """A column of named pictures for each model."""
    rows, font = len(next(iter(columns.values()))), ImageFont.load_default(13)
    page = Image.new("RGB", (len(columns) * (PANEL + 4), rows * (PANEL + CAPTION)), "#181818")
    for column, (title, pictures) in enumerate(columns.items()):
        for row, (name, picture) in enumerate(pictures):
            x, y = column * (PANEL + 4), row * (PANEL + CAPTION)
            image = Image.fromarray(np.uint8(np.rint(255 * picture.clip(0, 1))))
            page.paste(image.resize((PANEL, PANEL), Image.Resampling.NEAREST), (x, y + CAPTION))
            ImageDraw.Draw(page).text((x + 2, y + 5), f"{title[-26:]}: {name}", "white", font)
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, metavar="MODEL", help="names, bundles or checkpoints")
    add("--steps", nargs="+", type=int, choices=STEP_PLANS, default=[1], help="of any refiner")
    add("-o", "--output", type=Path, default=Path("out/artefacts.png"))
    args = parser.parse_args()
    tests = charts()
    photos = {"truth": [Shot(chart.truth, np.zeros(chart.truth.shape[:2])) for chart in tests]}
    options = {"scale": SCALE, "reference": 0, "color": "srgb16", "look": "neutral"}
    for model in args.models or map(Path, BUNDLES):
        bundle = load(model)
        for steps in args.steps if bundle.has_refiner else [0]:
            merge = partial(enhance, model=bundle, steps=steps, frames_used=True, **options)
            photos[f"{model}, steps {steps}"] = [
                Shot(photo.pixels / 65535, photo.frames_used)
                for photo in (merge(chart.burst) for chart in tests)
            ]
    figures, columns = {}, {}
    for title, own in photos.items():
        found = [chart.judge(shot, chart.truth) for chart, shot in zip(tests, own, strict=True)]
        figures[title] = {name: text for texts, _ in found for name, text in texts.items()}
        columns[title] = [item for _, pictures in found for item in pictures.items()]
    rows = [[title, *texts.values()] for title, texts in figures.items() if title != "truth"]
    print_table(["Model", *figures["truth"]], rows)
    with atomic_path(args.output) as temporary:
        sheet(columns).save(temporary, "png")
    print(args.output)


if __name__ == "__main__":
    try:
        main()
    except PocketburstError as error:
        raise SystemExit(error) from None
