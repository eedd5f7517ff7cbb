"""Symmetric, positive definite 2x2 matrices."""

from typing import NamedTuple

import halide as hl

from pocketburst_kernels.kernel import Expr

LEAST_DETERMINANT = 1e-6  # Of the diagonal's product. Less than this is rounding.


class Symmetric(NamedTuple):
    xx: Expr
    xy: Expr
    yy: Expr

    def plus(self, diagonal: Expr) -> "Symmetric":
        return Symmetric(self.xx + diagonal, self.xy, self.yy + diagonal)

    def times(self, x: Expr, y: Expr) -> tuple[Expr, Expr]:
        return self.xx * x + self.xy * y, self.xy * x + self.yy * y

    def distance(self, x: Expr, y: Expr) -> Expr:
        """v^T M v."""
        across, down = self.times(x, y)
        return hl.max(x * across + y * down, 0.0)

    def solve(self, x: Expr, y: Expr) -> tuple[Expr, Expr]:
        diagonal = self.xx * self.yy
        unit = 1 / hl.max(diagonal - self.xy * self.xy, diagonal * LEAST_DETERMINANT)
        return (self.yy * x - self.xy * y) * unit, (self.xx * y - self.xy * x) * unit
