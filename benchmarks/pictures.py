"""Scores the merge of camera-processed pictures against bicubic enlargement.

It simulates bursts from a folder of photos, and scores real ones that come with a truth.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from pocketburst import Stack, enhance, super_resolve
from pocketburst.files.image import read_image
from pocketburst.simulate import phone, processing
from pocketburst.simulate.camera import log_uniform
from pocketburst.simulate.protocol import warp

SIDE = 448  # Of a simulated truth, which is twice the frames' size.
BORDER = 6  # Input pixels that are not scored.
COARSE = 3  # Input pixels: colour that varies more slowly is taken from a real truth.


def camera_burst(photo, count, rng):
    """A phone's JPEGs, through any lens and at any ISO."""
    scene = cv2.GaussianBlur(phone.phone_scene(photo), (0, 0), rng.uniform(0.3, 2.2))
    settings, iso = processing.draw_processing(rng), log_uniform(rng, 50, 1600, 1)[0]
    frames = (phone.phone_frame(scene, move, iso, rng) for move in phone.hand_shake(rng, count))
    return [processing.processed(processing.developed(frame), settings) for frame in frames], photo


def grey_camera_burst(photo, count, rng):
    frames, truth = camera_burst(photo, count, rng)
    return [cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in frames], cv2.cvtColor(
        truth, cv2.COLOR_RGB2GRAY
    )


def plain_burst(truth, count, rng, top, noise, shake=1):
    """Blurred, binned and noisy, with nothing else done to it."""
    scene = cv2.GaussianBlur(np.float32(truth), (0, 0), rng.uniform(0.3, 1.5))
    frames = []
    for move in shake * phone.hand_shake(rng, count):
        view = warp(scene, move * [2, 2, 1], cv2.BORDER_REFLECT, range(SIDE))
        view = cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        view = np.rint(view + rng.normal(size=view.shape) * noise).clip(0, top)
        frames.append(view.astype(np.uint8 if top == 255 else np.uint16))
    return frames, truth


def clean_burst(photo, count, rng):
    return plain_burst(photo, count, rng, 255, rng.uniform(0.5, 3))


def still_burst(photo, count, rng):
    return plain_burst(photo, count, rng, 255, rng.uniform(0.5, 3), shake=0)


def grey_burst(photo, count, rng):
    return clean_burst(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), count, rng)


def scientific_burst(photo, count, rng):
    """Linear 12-bit counts over a pedestal, in 16-bit grey."""
    light = processing.decode_srgb(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) / 255)
    return plain_burst(100 + 3500 * light, count, rng, 4095, log_uniform(rng, 3, 60, 1)[0])


KINDS = {
    "camera": camera_burst,
    "grey camera": grey_camera_burst,
    "clean": clean_burst,
    "still": still_burst,
    "clean grey": grey_burst,
    "scientific": scientific_burst,
}


def error(picture, truth, scale):
    border = BORDER * scale
    return 10 * np.log10(
        np.square(np.float32(picture) - truth)[border:-border, border:-border].mean()
    )


def bicubic(frame, scale):
    return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


def merged(frames, scale, method):
    if method == "network":
        return enhance(Stack(frames), scale=scale, reference=0).pixels
    return super_resolve(Stack(frames), scale=scale, reference=0, method=method).pixels


def real_score(picture, truth, scale):
    """dB, after fitting a homography and the coarse colours."""
    picture, truth = np.float32(picture), np.float32(truth)
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (truth, picture))
    homography = cv2.findTransformECC(*greys, np.eye(3, dtype="f"), cv2.MOTION_HOMOGRAPHY)[1]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    moved = cv2.warpPerspective(
        picture, homography, truth.shape[1::-1], None, flags, cv2.BORDER_REFLECT
    )
    moved += cv2.GaussianBlur(truth - moved, (0, 0), COARSE * scale)
    return 20 * np.log10(255) - error(moved, truth, scale)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder to simulate bursts from")
    parser.add_argument("--real", type=Path, help="a RealBSR folder: *_x1_NN.png and *_x4warp.png")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--frames", nargs="+", type=int, default=[1, 3, 8, 8, 8, 14])
    parser.add_argument("--methods", nargs="+", default=["network"])
    args = parser.parse_args()
    if args.real:
        frames = [read_image(path) for path in sorted(args.real.glob("*_x1_*.png"))]
        truth = read_image(next(args.real.glob("*_x4warp.png")))
        print(f"real, bicubic: {real_score(bicubic(frames[0], 4), truth, 4):.2f} dB")
        for method in args.methods:
            print(f"real, {method}: {real_score(merged(frames, 4, method), truth, 4):.2f} dB")
    paths = sorted(args.photos.iterdir()) if args.photos else []
    for kind in args.kinds if paths else ():
        rng, gains = np.random.default_rng(0), {method: [] for method in args.methods}
        for count, path in zip(args.frames, rng.permutation(paths), strict=False):
            photo = read_image(path)
            top, left = ((side - SIDE) // 2 for side in photo.shape[:2])
            frames, truth = KINDS[kind](photo[top : top + SIDE, left : left + SIDE], count, rng)
            plain = error(bicubic(frames[0], 2), truth, 2)
            for method, found in gains.items():
                found.append(plain - error(merged(frames, 2, method), truth, 2))
        for method, found in gains.items():
            each = " ".join(f"{gain:+.1f}" for gain in found)
            print(f"{kind}, {method}: {np.mean(found):+.2f} dB over bicubic ({each})", flush=True)


if __name__ == "__main__":
    main()
