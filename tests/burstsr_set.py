"""Folders in BurstSR's exact layout, from its real metadata and one real Canon truth."""

import shutil

import cv2
import numpy as np

from pocketburst.evaluate.packing import pack
from pocketburst.evaluate.sets.sample import write_codes
from pocketburst.simulate.protocol import to_mosaic, warp

# What the two real files state. The Canon's exposure is 1/50 s at ISO 100 and f/18.
CANON_BLACK, PHONE_SHOT = np.array([512, 511, 511]), 1.807e-4
GAIN = (171 / 500000 * 50 / 1.7**2) / (1 / 50 * 100 / 18**2)
# The phone sees other colours than the Canon.
TO_PHONE = np.array([[0.85, 0.1, 0.0], [0.05, 0.9, 0.05], [0.0, 0.12, 1.05]])


def write_crop(folder, fragments, frames=14, seed=0, shift=(0, 0), to_phone=TO_PHONE, blur=0):
    """S8 frames of the Canon's picture, turned by `seed` and moved by `shift` pixels."""
    rng = np.random.default_rng(seed)
    codes = cv2.imread(fragments / "im_raw_canon.png", cv2.IMREAD_UNCHANGED)
    codes = np.ascontiguousarray(np.rot90(codes, seed))
    write_codes(folder / "canon/im_raw.png", codes)
    shutil.copyfile(fragments / "meta_info_canon.pkl", folder / "canon/meta_info.pkl")
    scene = ((codes - CANON_BLACK) / 16383 * GAIN @ to_phone.T).astype(np.float32)
    scene = cv2.GaussianBlur(scene, (0, 0), blur) if blur else scene
    for i in range(frames):
        shake = rng.uniform(-1, 1, 3) * [10, 10, 0.003] * (i > 0)
        view = warp(scene, shake + np.array([*shift, 0]), cv2.BORDER_REFLECT)
        small = cv2.resize(view, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        light = to_mosaic(small, "RGGB").clip(0)
        light = light + np.sqrt(PHONE_SHOT * light) * rng.normal(size=light.shape)
        frame = folder / f"samsung_{i:02}"
        write_codes(frame / "im_raw.png", pack(np.rint(light.clip(0, 1) * 1023).astype(np.uint16)))
        shutil.copyfile(fragments / "meta_info.pkl", frame / "meta_info.pkl")
