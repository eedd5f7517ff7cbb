"""A lens's distortion and lateral chromatic aberration, as the DNG specification models them."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from pocketburst.errors import PocketburstError

Model = Literal["polynomial", "reciprocal", "fisheye"]
Floats = NDArray[np.floating]

RADIAL_TERMS = 15
_MAX_ZOOM = 5  # Adobe's DNG SDK trusts no ratio of radii beyond this, either way.
_RADII = np.linspace(0, 1, 257)


@dataclass(frozen=True, eq=False)
class Warp:
    """Says where on the sensor each point of the corrected picture lies.

    Distances are from the centre, in units that put the mosaic's farthest corner at 1. A point at
    distance r lies at r * p(r), r / p(r) or t * p(t) with t = atan(r), by the model. One row may
    stand for all three colours. An unusable value raises PocketburstError.

    Attributes:
        radial: (3, 15) coefficients of the polynomial p for R, G and B, from the constant up.
            Those left out are zero. A fisheye has the even powers up to the sixth.
        tangential: (3, 2) the specification's kt0 and kt1. A fisheye has none.
        centre: x and y as fractions of the mosaic.
        valid: (3, 2) the least and the greatest r at which p is evaluated.
    """

    radial: Any
    tangential: Any = (0, 0)
    centre: Any = (0.5, 0.5)
    valid: Any = (0, 1)
    model: Model = "polynomial"

    def __post_init__(self) -> None:
        shapes = {
            "radial": (3, RADIAL_TERMS),
            "tangential": (3, 2),
            "centre": (2,),
            "valid": (3, 2),
        }
        try:
            values = {name: np.array(getattr(self, name), float) for name in shapes}
            given = np.atleast_2d(values["radial"])
            values["radial"] = np.pad(given, [(0, 0), (0, RADIAL_TERMS - given.shape[1])])
            for name, shape in shapes.items():
                object.__setattr__(self, name, np.broadcast_to(values[name], shape))
        except (TypeError, ValueError):
            raise PocketburstError(f"a warp's numbers must have the shapes {shapes}") from None
        if self.model not in get_args(Model):
            raise PocketburstError(f"a warp's model must be one of {', '.join(get_args(Model))}")
        with np.errstate(all="ignore"):
            ratios = np.array([self.ratio(plane, _RADII) for plane in range(3)])
            slopes = np.diff(ratios * _RADII) / _RADII[1]
        low, high = self.valid.T
        checks = (
            (ratios >= 1 / _MAX_ZOOM) & (ratios <= _MAX_ZOOM),
            abs(slopes) <= 2 * _MAX_ZOOM,
            abs(self.tangential) <= (self.model != "fisheye"),
            (self.centre >= 0) & (self.centre <= 1),
            (low >= 0) & (low < high) & (high <= 1),
        )
        if not all(check.all() for check in checks):
            raise PocketburstError("a warp's numbers are not those of a lens")

    @property
    def moves_nothing(self) -> bool:
        is_one = (self.radial == np.eye(1, RADIAL_TERMS)).all()
        return bool(is_one and self.model != "fisheye" and not self.tangential.any())

    def ratio(self, plane: int, radius: Floats) -> Floats:
        """Distance on the sensor over distance in the corrected picture."""
        radius = radius.clip(max(self.valid[plane, 0], 1e-9), self.valid[plane, 1])
        if self.model == "fisheye":
            angle = np.arctan(radius)
            return polyval(angle, self.radial[plane]) * angle / radius
        value = polyval(radius, self.radial[plane])
        return 1 / value if self.model == "reciprocal" else value

    def source(
        self, plane: int, x: Floats, y: Floats, shape: tuple[float, ...]
    ) -> tuple[Floats, Floats]:
        """Corrected to sensor positions, in square pixels from the corner of a mosaic so shaped."""
        size = np.array(shape[1::-1])
        centre = self.centre * size
        unit = np.hypot(*np.maximum(centre, size - centre))
        x, y = (x - centre[0]) / unit, (y - centre[1]) / unit
        square = np.minimum(x * x + y * y, 1)
        ratio, (down, across) = self.ratio(plane, np.sqrt(square)), self.tangential[plane]
        return (
            centre[0] + unit * (ratio * x + 2 * down * x * y + across * (square + 2 * x * x)),
            centre[1] + unit * (ratio * y + 2 * across * x * y + down * (square + 2 * y * y)),
        )


def through(
    warps: tuple[Warp, ...], plane: int, x: Floats, y: Floats, shape: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Like `Warp.source`, for warps that are applied one after another."""
    for warp in reversed(warps):
        x, y = warp.source(plane, x, y, shape)
    return x, y
