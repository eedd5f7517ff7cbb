"""Which kind of batch a run gets at each key, and the processes that make the slow kinds."""

from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from pocketburst.burst.frame import Floats
from pocketburst_train.data.batches import draw_frames, make_batch
from pocketburst_train.data.capture import Batch, on_device
from pocketburst_train.data.drawings import Drawings
from pocketburst_train.data.photos import Photos
from pocketburst_train.data.sensors import picture_batch, quad_batch

Key = tuple[int, ...]
OtherSensor = Callable[[Tensor, int, np.random.Generator], Batch]

SOFT_ZOOMS = (1.25, 1.8)
MAX_HOSTED = 32  # Bursts in a batch that the processor has to make.
AHEAD = 96  # Keys by which the workers run ahead.


@dataclass(frozen=True)
class Shares:
    """`wide` is a share of a batch's bursts, and the others are shares of the batches."""

    wide: float
    quad: float = 0.0
    picture: float = 0.0
    soft: float = 0.0
    drawn: float = 0.0


class Order(NamedTuple):
    """The kind of a batch. `other` shoots it, if its frames are not Bayer mosaics."""

    other: OtherSensor | None
    zoom: float
    is_drawn: bool

    @property
    def is_soft(self) -> bool:
        return self.zoom > 1

    @property
    def is_usual(self) -> bool:
        """Whether the batch is of photos, through a Bayer sensor."""
        return not (self.is_drawn or self.other)


@cache
def _workers_photos(paths: tuple[Path, ...], side: int) -> Photos:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    return Photos(list(paths), side, torch.device("cpu"))


def _hosted(photos: Photos, key: Key, count: int, shoot: OtherSensor) -> Batch:
    rng = np.random.default_rng(key)
    return shoot(photos.crops(rng, min(count, MAX_HOSTED)), draw_frames(rng), rng)


def _in_worker(
    paths: tuple[Path, ...], side: int, key: Key, count: int, shoot: OtherSensor
) -> list[Floats]:
    return [field.numpy() for field in _hosted(_workers_photos(paths, side), key, count, shoot)]


class Mix:
    """A batch depends only on its key, whose last item counts up.

    Other sensors' bursts go through the host of `enhance` on the processor, which a GPU would wait
    for. So `workers` processes can make them ahead of time.
    """

    def __init__(self, photos: Photos, shares: Shares, count: int, workers: int = 0) -> None:
        self.photos, self.shares, self.count = photos, shares, count
        self.workers = ProcessPoolExecutor(workers, get_context("spawn")) if workers else None
        self.pending: dict[Key, Future[list[Floats]]] = {}
        self.unordered = 0  # The first index that the workers have not been told of.

    def order(self, key: Key) -> Order:
        rng, shares = np.random.default_rng((*key, 1)), self.shares
        kind, zoom, is_drawn = rng.random(), rng.uniform(*SOFT_ZOOMS), rng.random() < shares.drawn
        if kind < shares.quad + shares.picture:
            return Order(quad_batch if kind < shares.quad else picture_batch, 1, False)
        return Order(None, zoom if kind >= 1 - shares.soft else 1, is_drawn)

    def _look_ahead(self, workers: ProcessPoolExecutor, key: Key) -> None:
        *stream, index = key
        for later in range(max(index, self.unordered), index + AHEAD):
            if shoot := self.order(ahead := (*stream, later)).other:
                job = tuple(self.photos.paths), self.photos.side, ahead, self.count, shoot
                self.pending[ahead] = workers.submit(_in_worker, *job)
        self.unordered = max(self.unordered, index + AHEAD)

    def __call__(self, key: Key) -> Batch:
        if self.workers:
            self._look_ahead(self.workers, key)
        order, photos = self.order(key), self.photos
        if key in self.pending:
            fields = self.pending.pop(key).result()
            return Batch(*(on_device(field, photos.device) for field in fields))
        if order.other:
            return _hosted(photos, key, self.count, order.other)
        # Soft bursts all follow the protocol, since the wide model has lenses of its own.
        scenes = Drawings(photos) if order.is_drawn else photos
        wide_share = 0 if order.is_soft else self.shares.wide
        return make_batch(scenes, key, self.count, wide_share, zoom=order.zoom)

    def close(self) -> None:
        if self.workers:
            self.workers.shutdown(cancel_futures=True)
