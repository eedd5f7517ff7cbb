"""Training batches from BurstSR: real bursts, with truths that another camera took."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pocketburst.burst.frame import Floats, Rect
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.aligned import Alignment, fit_colors, planes
from pocketburst.evaluate.entrants import bundle_entrant
from pocketburst.evaluate.flow import DIS
from pocketburst.evaluate.sets.burstsr import BurstSR
from pocketburst.files.threads import thread_count
from pocketburst.graphs.bundle import load_bundle
from pocketburst.kernels.layout import BLOCK_CELLS, BLOCK_PIXELS
from pocketburst.pipeline.prepare import AlignedBurst, prepare
from pocketburst_train.data.capture import CELL
from pocketburst_train.data.gathered import Gathered, from_window

POOL = 48  # Crops that batches are drawn from at any time. Each takes about 10 MB.
WINDOWS_PER_CROP = 32  # Preparing a crop costs as much as training on about so many windows.


class RealBatch(NamedTuple):
    """N windows of S cells.

    Attributes:
        truth: (N, 3, 8S, 8S) linear RGB of the other camera.
        places: (N, 8S, 8S, 2) x and y of each truth pixel in the prediction, which spans [-1, 1].
        matrix: (N, 3, 3) from the burst's colours to the truth's.
        valid: (N, 8S, 8S) 1 where the two can be compared, else 0.
    """

    inputs: Gathered
    truth: Tensor
    places: Tensor
    matrix: Tensor
    valid: Tensor


class Crop(NamedTuple):
    """A burst as the host aligns it, and its truth as the metrics align it."""

    burst: AlignedBurst
    truth: Floats
    alignment: Alignment

    def window(self, area: Rect, frames: list[int]) -> list[Tensor]:
        """One row of a `RealBatch`, for a square of blocks."""
        *each_frame, noise = (field[0] for field in from_window(self.burst.window(area)))
        flow, matrix, valid = self.alignment
        corner, side = np.array(area[:2]) * BLOCK_CELLS * CELL, area.width * BLOCK_CELLS * CELL
        # The truth's square is moved to where most of it falls inside the prediction's.
        moved = corner - flow[corner[1] + side // 2, corner[0] + side // 2].round().astype(int)
        x, y = moved.clip(0, np.array(valid.shape[::-1]) - side)
        square = np.s_[y : y + side, x : x + side]
        grid = np.indices((side, side), np.float32)[::-1].transpose(1, 2, 0)
        places = (flow[square] + grid + ((x, y) - corner + 0.5).astype(np.float32)) * (2 / side) - 1
        # The outermost cells lack the neighbours that they would have in a tile.
        inside = np.abs(places) < 1 - 2 * CELL / side
        compared = valid[square] & inside[..., 0] & inside[..., 1]
        truths = self.truth[square].transpose(2, 0, 1), places, matrix, compared
        chosen = (field[frames] for field in each_frame)
        return [*chosen, noise, *(torch.tensor(x, dtype=torch.float32) for x in truths)]


def load_crop(files: BurstSR, name: str, cells: int) -> Crop:
    """Flow is measured once, on the shipped base's picture, so training cannot make it drift."""
    burst, truth, _ = files.read(name, None)
    assert truth is not None
    if min(truth.shape[:2]) < CELL * cells:
        raise PocketburstError(f"{files.root / name}: is smaller than a crop of {cells} cells")
    picture = bundle_entrant(load_bundle(), "", steps=0).predict(burst, name, 0).astype(np.float32)
    alignment = fit_colors(DIS.estimate(truth, picture), truth, planes(burst.frames[0]))
    return Crop(prepare(burst.frames), truth, alignment)


def real_batch(
    crops: list[Crop], cells: int, frames: int, rng: np.random.Generator, device: torch.device
) -> RealBatch:
    """A random window of each crop, with its reference and a random choice of its other frames."""
    rows, side = [], cells // BLOCK_CELLS
    frames = min(frames, *(len(crop.burst.frames) for crop in crops))
    for crop in crops:
        blocks = np.array(crop.burst.frames[0].mosaic.shape[::-1]) // BLOCK_PIXELS
        x, y = rng.integers(blocks - side + 1).tolist()
        others = 1 + rng.permutation(len(crop.burst.frames) - 1)[: frames - 1]
        rows.append(crop.window(Rect(x, y, side, side), [0, *others]))
    fields = [torch.stack(field).to(device) for field in zip(*rows, strict=True)]
    return RealBatch(Gathered(*fields[:-4]), *fields[-4:])


class CropPool:
    """A window that slides through the shuffled set, while threads prepare the crops ahead of it.

    The set would take 50 GB when prepared. What the window holds depends only on a batch's key.
    """

    def __init__(self, files: BurstSR, names: list[str], cells: int) -> None:
        self.files, self.names, self.cells = files, names, cells
        self.threads = ThreadPoolExecutor(min(thread_count(None), 8))
        self.loading: dict[int, Future[Crop]] = {}

    def draw(self, key: tuple[int, ...], count: int, rng: np.random.Generator) -> list[Crop]:
        *stream, step = key
        order = np.random.default_rng(stream).permutation(len(self.names))
        start = step * count // WINDOWS_PER_CROP
        ahead = 1 + 4 * count // WINDOWS_PER_CROP
        window = order.take(np.arange(start, start + POOL + ahead), mode="wrap").tolist()
        self.loading = {
            index: self.loading.get(index)
            or self.threads.submit(load_crop, self.files, self.names[index], self.cells)
            for index in dict.fromkeys(window)
        }
        return [self.loading[window[i]].result() for i in rng.integers(POOL, size=count)]
