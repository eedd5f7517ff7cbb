"""One tile's way through a method. Tiles bound the memory, and threads share them out."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pocketburst.burst.frame import Floats, Rect
from pocketburst.classical.calibrate import Levels
from pocketburst.classical.double import refit_motion
from pocketburst.classical.methods import SPARSE_METHODS
from pocketburst.classical.observe import corrected, observe, with_edges_downweighted
from pocketburst.classical.operator import BLOCK_SAMPLES, PAD, Observed
from pocketburst.classical.register import match_blocks
from pocketburst.classical.solve import blurred, btv, least_squares
from pocketburst.classical.source import Source
from pocketburst.classical.sparse import back_project, code_patches

TILE_BLOCKS, HALO_BLOCKS = 12, 1
ALTERNATIONS = 2
# For `corrected`. The sparse methods sharpen more, and so suffer more from samples that do not fit.
MISFIT, SPARSE_MISFIT = 16.0, 1.2
# A camera's demosaic and sharpening leave errors on edges that deblurring turns into beads. So the
# result gets back a Gaussian blur of so many input pixels per unit of `Levels.edge_error`.
SOFTENING = 1.6
USED_WEIGHT = 0.25  # Of its full weight: a sample with less does not count as used.


def plan_tiles(source: Source, region: Rect) -> list[tuple[Rect, Rect]]:
    """The blocks that each tile under a region of pixels shows, and those that it reads.

    The grid belongs to the whole frame, so a crop has the pixels that the whole picture has there.
    """

    def runs(first: int, length: int, pixels: int) -> list[tuple[int, int, int, int]]:
        blocks = -(-pixels // BLOCK_SAMPLES)
        count = -(-blocks // TILE_BLOCKS)
        found = []
        for i in range(count):
            start, end = i * blocks // count, (i + 1) * blocks // count
            if start * BLOCK_SAMPLES < first + length and end * BLOCK_SAMPLES > first:
                low, high = max(start - HALO_BLOCKS, 0), min(end + HALO_BLOCKS, blocks)
                found.append((start, end - start, low, high - low))
        return found

    width, height = map(int, source.size)
    return [
        (Rect(x, y, w, h), Rect(left, top, across, down))
        for y, h, top, down in runs(region.y, region.height, height)
        for x, w, left, across in runs(region.x, region.width, width)
    ]


@dataclass(frozen=True, eq=False)
class Restorer:
    """Runs one method on tiles of one source; any number of threads may call it.

    Attributes:
        scale: Pixels per input pixel of the grid that it solves on.
        blur: In input pixels.
        atoms: The dictionary at that scale.
    """

    source: Source
    levels: Levels
    method: str
    scale: int
    blur: float
    atoms: Floats

    def restore(self, area: Rect) -> tuple[Floats, Floats, Observed]:
        """An area's picture, as `Camera` takes it, its (R, Q, F, 2) motion, and its samples."""
        noise, contrast, edge_error = self.levels
        misfit = SPARSE_MISFIT if self.method in SPARSE_METHODS else MISFIT

        def fit(motion: Floats, start: Floats | None) -> tuple[Observed, Floats]:
            tile = observe(self.source, area, motion, noise, self.scale, self.blur)
            tile = with_edges_downweighted(tile, noise, edge_error) if edge_error else tile
            start = least_squares(tile, contrast) if start is None else start
            tile = corrected(tile, motion, start, misfit)
            return tile, least_squares(tile, contrast, start)

        motion = match_blocks(self.source, area)
        tile, pilot = fit(motion, None)
        if self.method == "least-squares":
            return pilot, motion, tile
        if self.method in ("btv", "labtv"):
            return btv(tile, pilot, contrast, self.method == "labtv"), motion, tile
        coded = back_project(tile, code_patches(tile, pilot, self.atoms), contrast)
        if self.method == "double-sparsity" and self.source.count > 1:
            for _ in range(ALTERNATIONS):
                motion = refit_motion(tile, coded, motion)
                tile, pilot = fit(motion, pilot)
                coded = back_project(tile, code_patches(tile, pilot, self.atoms), contrast)
        return coded, motion, tile

    def render(
        self, shown: Rect, area: Rect, scale: int, shift: float
    ) -> tuple[list[Floats], Floats]:
        """(H, W, C) output codes of the blocks `shown`, on a grid moved by `shift` input pixels,
        in each colour; and (F,) how many of each frame's samples were used."""
        restored, _, tile = self.restore(area)
        used = (
            tile.weights
            > USED_WEIGHT * tile.weights[:, :, :1] * self.source.trust.clip(max=1)[:, None, None]
        ).sum((0, 1, 3, 4))
        if sd := SOFTENING * self.levels.edge_error:
            restored = blurred(restored, sd * self.scale)
        picture: NDArray = restored * self.levels.noise.astype(np.float32)[:, None, None]
        picture = np.ascontiguousarray(np.moveaxis(picture, 0, 2))
        if shift:
            move = np.array([[1, 0, -shift * self.scale], [0, 1, -shift * self.scale]])
            picture = cv2.warpAffine(picture, move, picture.shape[1::-1], flags=cv2.INTER_LANCZOS4)
        if scale != self.scale:
            size = [side // self.scale * scale for side in picture.shape[1::-1]]
            kind = cv2.INTER_AREA if scale < self.scale else cv2.INTER_LANCZOS4
            picture = cv2.resize(picture, size, interpolation=kind)
        corner = ((np.array(shown[:2]) - area[:2]) * BLOCK_SAMPLES + PAD) * scale
        xs, ys = (
            start * BLOCK_SAMPLES + (np.arange(blocks * BLOCK_SAMPLES * scale) + 0.5) / scale - 0.5
            for start, blocks in zip(shown[:2], shown[2:], strict=True)
        )
        picture = np.atleast_3d(picture)[corner[1] :, corner[0] :][: len(ys), : len(xs)]
        return self.source.develop(picture, xs, ys), used
