"""The model-based methods: regularised least squares, BTV and LABTV, on one linear solver."""

from collections.abc import Callable

import cv2
import numpy as np

from pocketburst.burst.frame import Floats
from pocketburst.burst.stack import FROM_RGB
from pocketburst.classical.operator import Observed

# Tuned constants of the priors. A prior's weight is its constant over the scene's contrast.
GRADIENT, CURVATURE = 0.35, 0.06
ITERATIONS = 20
BTV_WEIGHT, BTV_DECAY, BTV_RADIUS = 0.22, 0.65, 2
BTV_ROUNDS, BTV_ITERATIONS = 4, 8
BTV_CORNER = 0.01  # |t| is rounded off below this share of the contrast,
DATA_CORNER = 3.0  # and in the data term below this many deviations of the noise.
LABTV_WEIGHT, LABTV_EDGE, LABTV_GRADIENTS = 0.22, 0.02, 0.02

Linear = Callable[[Floats], Floats]


def blurred(picture: Floats, sd: float) -> Floats:
    return np.stack([cv2.GaussianBlur(plane, (0, 0), sd) for plane in picture])


def _laplacian(plane: Floats) -> Floats:
    return np.asarray(cv2.Laplacian(plane, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE))


def smoothness(contrast: Floats, scale: int) -> Linear:
    """The gradient of a penalty on slope and curvature, for (C,) contrasts in units of noise."""
    slopes = (GRADIENT / contrast**2).tolist()

    def penalty(plane: Floats, weight: float) -> Floats:
        second = _laplacian(plane)
        curvature = weight * CURVATURE * scale**2
        return np.asarray(cv2.addWeighted(_laplacian(second), curvature, second, -weight, 0))

    return lambda picture: np.stack(list(map(penalty, picture, slopes)))


def solve(
    tile: Observed,
    prior: Linear,
    start: Floats,
    iterations: int,
    anchor: Floats | float = 0.0,
    trust: Linear | None = None,
) -> Floats:
    """Conjugate gradients on the weighted squared error plus a quadratic prior.

    Args:
        prior: The prior's gradient, which is symmetric.
        anchor: The prior applies to the picture's difference from this.
        trust: Applies the weights to errors, in place of the tile's own.
    """
    camera = tile.camera
    weights = camera.cut(tile.weights)
    trust = trust or (lambda errors: errors * weights)
    # Only a mosaic ties the channels together; otherwise each takes steps of its own length.
    inner = "chw,chw->c" if camera.mosaic is None else "chw,chw->"

    def dot(a: Floats, b: Floats) -> Floats:
        return np.einsum(inner, a, b).reshape(-1, 1, 1) + np.float32(1e-12)

    picture = start.copy()
    residual = camera.adjoint(trust(camera.cut(tile.samples) - camera(picture)))
    residual -= prior(picture - anchor)
    direction, size = residual.copy(), dot(residual, residual)
    for _ in range(iterations):
        change = camera.adjoint(trust(camera(direction)))
        change += prior(direction)
        step = size / dot(direction, change)
        picture += step * direction
        residual -= step * change
        size, before = dot(residual, residual), size
        direction *= size / before
        direction += residual
    return picture


def _mean(total: Floats, cover: Floats) -> Floats:
    """(C, H, W) totals over their weights, and the overall mean where nothing was seen."""
    overall = total.sum((1, 2), keepdims=True) / (cover.sum((1, 2), keepdims=True) + 1e-6)
    return (total + 1e-5 * overall) / (cover + 1e-5)


def shift_and_add(tile: Observed) -> Floats:
    """A soft picture: the weighted mean of the samples around each pixel."""
    camera = tile.camera
    weights, samples = camera.cut(tile.weights)[None], camera.cut(tile.samples)
    sd = camera.scale * (0.5 if camera.mosaic is None else 1.0)
    total, cover = (blurred(camera.adjoint(part), sd) for part in (weights * samples, weights))
    if camera.mosaic is None:
        return _mean(total, cover)
    # Each colour is averaged over its own sites.
    total, cover = (np.tensordot(FROM_RGB.T, part, 1) for part in (total, cover))
    return np.tensordot(FROM_RGB, _mean(total, cover.clip(0)), 1)


def least_squares(tile: Observed, contrast: Floats, start: Floats | None = None) -> Floats:
    start = shift_and_add(tile) if start is None else start
    return solve(tile, smoothness(contrast, tile.camera.scale), start, ITERATIONS)


def _bilateral(picture: Floats, contrast: Floats, scale: int, adaptive: bool) -> Linear:
    """The quadratic majoriser of the bilateral total variation at `picture`."""
    height, width = picture.shape[1:]
    unit = contrast[:, None, None].astype(np.float32) / scale
    power: Floats | float = 1.0
    if adaptive:
        slope = np.hypot(*np.gradient(picture, axis=(1, 2))) / unit
        power = 1 + 1 / (1 + (blurred(slope, 1.0) / LABTV_EDGE) ** 2)
    terms = []
    for y in range(BTV_RADIUS + 1):
        for x in range(-BTV_RADIUS + y if y else 1, BTV_RADIUS - y + 1):
            here = np.s_[:, y:, max(x, 0) : width + min(x, 0)]
            there = np.s_[:, : height - y, max(-x, 0) : width + min(-x, 0)]
            steps = np.hypot((picture[here] - picture[there]) / unit, BTV_CORNER)
            exponent = (power if isinstance(power, float) else power[here]) - 2
            weight = (LABTV_WEIGHT if adaptive else BTV_WEIGHT) * BTV_DECAY ** (abs(x) + y - 1)
            terms.append((here, there, weight / (unit * scale**2) * steps**exponent))

    def gradient(direction: Floats) -> Floats:
        total = np.zeros_like(direction)
        for here, there, weights in terms:
            pull = (direction[here] - direction[there]) * weights
            total[here] += pull
            total[there] -= pull
        return total

    return gradient


def _robust(tile: Observed, picture: Floats, gradients: float) -> Linear:
    """Weights that turn the squared error into an absolute one, plus that of its gradients."""
    camera = tile.camera
    misfit = (camera.cut(tile.samples) - camera(picture)) / DATA_CORNER
    roots = np.sqrt(camera.cut(tile.weights) / np.hypot(misfit, 1))

    def trust(errors: Floats) -> Floats:
        errors = errors * roots
        bends = (np.diff(np.diff(errors, axis=a), axis=a, prepend=0, append=0) for a in (-1, -2))
        return (errors - gradients * sum(bends) if gradients else errors).astype("f4") * roots

    return trust


def btv(tile: Observed, picture: Floats, contrast: Floats, adaptive: bool = False) -> Floats:
    """Farsiu et al. 2004, by reweighted least squares from a first picture.

    `adaptive` makes it LABTV (Li et al. 2010): the prior's exponent runs from 1 at edges to 2 in
    flat areas, and the gradients of the frames are fitted too.
    """
    for _ in range(BTV_ROUNDS):
        prior = _bilateral(picture, contrast, tile.camera.scale, adaptive)
        trust = _robust(tile, picture, LABTV_GRADIENTS * adaptive)
        picture = solve(tile, prior, picture, BTV_ITERATIONS, trust=trust)
    return picture
