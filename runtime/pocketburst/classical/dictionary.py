"""The high-resolution dictionary: its file, and its atoms at each scale."""

from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.classical.methods import MAX_ATOMS
from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst.graphs.shipped import SHIPPED

FORMAT_VERSION = 1
PATCH = 4  # A patch is seen through 4x4 samples of each frame,
SPAN = PATCH + 2  # and its atoms reach one input pixel further, for the shift and the blur.
STORED_SCALE = 3
SIDE = SPAN * STORED_SCALE
MAX_BYTES = 2**26  # Unpacked.


def save_dictionary(path: str | PathLike[str], atoms: Floats) -> None:
    """Writes (K, 18, 18) atoms as an .npz file."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, atoms=atoms.astype(np.float16))


def load_dictionary(path: str | PathLike[str] | None = None) -> Floats:
    """(K, 18, 18) atoms of brightness from a file, or the shipped ones."""
    path = Path(path or SHIPPED / "dictionary.npz")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > MAX_BYTES:
                raise ValueError
            version, atoms = int(arrays["format_version"]), arrays["atoms"].astype(np.float32)
    except OSError as error:
        raise PocketburstError(f"{path}: cannot be read: {error.strerror or error}") from None
    except Exception:  # zipfile, zlib and numpy each fail in ways of their own.
        raise PocketburstError(f"{path}: is damaged, or not from `train dictionary`") from None
    if version != FORMAT_VERSION:
        raise PocketburstError(f"{path}: has format {version}; this release reads {FORMAT_VERSION}")
    shaped = atoms.shape[1:] == (SIDE, SIDE) and 0 < len(atoms) <= MAX_ATOMS
    if not (shaped and np.isfinite(atoms).all()):
        raise PocketburstError(
            f"{path}: should hold up to {MAX_ATOMS} finite {SIDE}x{SIDE} atoms, got {atoms.shape}"
        )
    return atoms


def at_scale(atoms: Floats, scale: int) -> Floats:
    """The same shapes, drawn with `scale` pixels to an input pixel."""
    size = (SPAN * scale,) * 2
    return np.stack([cv2.resize(atom, size, interpolation=cv2.INTER_LANCZOS4) for atom in atoms])
