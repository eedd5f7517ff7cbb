"""Whether two frames show the same scene, judged from a few of their rows.

Each frame is reduced to a *glance*: a thumbnail of its local contrast, which exposure and
vignetting do not change. Two are correlated at every shift up to a third of the picture. The
*evidence* is the correlation's z-score, so that flat and clipped areas count for nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats

_SIDE = 64  # A thumbnail has at most so many pixels each way.
_ROW_PAIRS = 2 * _SIDE
_LEAST_SIDE = 24
_MAX_SHIFT = 1 / 3
_FLAT = 0.005  # Contrast, in natural logarithms, under which an area counts as flat.
_DARK = 0.02  # Of the mean brightness. It keeps the logarithm from magnifying the shadows' noise.
_LEAST_SQUARES = 5  # Keeps the faint traces in a flat picture from passing for evidence.

# Evidence, in standard deviations of uncorrelated pixels.
# Simulated frames of 169 photographs reached this in 1 of 4,225 pairs of different scenes, and gave
# over 18 against their own scene after a hand's shake.
_ALIKE = 13
_KEPT = 0.6  # A faint scene need only reach this share of the evidence within each frame.
_STILL = 0.95  # An unmoved view reaches this share of it.
_BLANK, _CLEAR = 4, 20  # Within one frame: nothing but noise, and certainly a scene.


def sampled_rows(height: int) -> NDArray[np.integer]:
    """(N, 2) indices of the evenly spaced pairs of rows that `glance_at` wants of an image."""
    count = min(height // 2, _ROW_PAIRS)
    # Where there are rows to spare, all pairs have the same colours even in a Quad Bayer mosaic.
    period = 4 if height >= 4 * count else 2
    tops = (2 * np.arange(count) + 1) * (height // period) // max(2 * count, 1) * period
    return np.stack([tops, tops + 1], axis=1)


@dataclass(frozen=True, eq=False)
class Glance:
    """What a frame shows.

    Attributes:
        contrast: (h, w) thumbnail in (-1, 1).
        detail: The evidence that it shows anything but noise.
    """

    contrast: Floats
    detail: float

    @property
    def is_blank(self) -> bool:
        return self.detail < _BLANK

    @property
    def is_clear(self) -> bool:
        return self.detail > _CLEAR

    def is_like(self, other: "Glance") -> bool:
        """False only if both frames show enough to tell that their scenes differ."""
        if self.is_blank or other.is_blank:
            return True
        if self.contrast.shape != other.contrast.shape:
            return False
        needed = min(_ALIKE, _KEPT * min(self.detail, other.detail))
        # The camera has seldom moved by much, and then no search is needed.
        unmoved = _evidence(self.contrast, other.contrast)
        return unmoved >= needed or _best_evidence(self.contrast, other.contrast) >= needed

    def is_still(self, other: "Glance") -> bool:
        """Whether the two show one view, as from a tripod."""
        if self.contrast.shape != other.contrast.shape:
            return False
        expected = np.sqrt(max(self.detail, 0) * max(other.detail, 0))
        return bool(_evidence(self.contrast, other.contrast) >= _STILL * expected)


def glance_at(pairs: NDArray, black: float) -> Glance:
    """Of the (N, 2, W) counts of a mosaic or a grey picture in its `sampled_rows`."""
    rows, columns = min(len(pairs), _SIDE), min(pairs.shape[2] // 4, _SIDE)
    if min(rows, columns) < _LEAST_SIDE:
        return Glance(np.zeros((1, 1)), 0)
    quads = np.add(pairs[:, 0], pairs[:, 1], dtype=np.float32)[:, : pairs.shape[2] // 4 * 4]
    quads = quads.reshape(len(pairs), -1, 4)
    # Every other Bayer cell goes to each of two thumbnails, which share the scene but no noise.
    first, second = (
        _means(_means((quads[..., i] + quads[..., i + 1]).T, columns).T, rows) / 4 - black
        for i in (0, 2)
    )
    return Glance(_contrast(first + second), _evidence(_contrast(first), _contrast(second)))


def _means(values: Floats, count: int) -> Floats:
    """(N, M) to (count, M), by the means of runs of rows."""
    run = np.arange(len(values)) * count // len(values)
    members = (run == np.arange(count)[:, None]).astype(np.float32)
    return members / members.sum(axis=1, keepdims=True) @ values


def _blurred(image: Floats) -> Floats:
    """By a binomial filter, which takes a pixel off each edge."""
    image = image[:-2] + 2 * image[1:-1] + image[2:]
    return (image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]) / 16


def _contrast(light: Floats) -> Floats:
    """A band-pass of the logarithm, squashed to (-1, 1) so that no one edge decides."""
    light = light.clip(min=0)
    smooth = _blurred(np.log(light + _DARK * light.mean() + 0.1))
    band = smooth[1:-1, 1:-1] - _blurred(smooth)
    band -= band.mean()  # Vignetting bends the whole picture one way.
    return band / np.hypot(band, _FLAT)


def _evidence(a: Floats, b: Floats) -> float:
    """The evidence that two thumbnails show one scene, without any shift."""
    return float((a * b).sum() / np.sqrt(((a * b) ** 2).sum() + _LEAST_SQUARES))


def _best_evidence(a: Floats, b: Floats) -> float:
    """The most that `_evidence` gives at any shift."""
    reach = [int(side * _MAX_SHIFT) for side in a.shape]
    shape = np.add(a.shape, reach).tolist()
    spectra = np.fft.rfft2([[a, a * a], [b, b * b]], shape)
    sums, squares = np.fft.irfft2(spectra[0] * spectra[1].conj(), shape)
    shifts = np.ix_(*(np.arange(-most, most + 1) for most in reach))
    return float((sums[shifts] / np.sqrt(squares[shifts] + _LEAST_SQUARES)).max())
