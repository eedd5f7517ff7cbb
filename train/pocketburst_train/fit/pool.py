"""Uses each simulated batch for several steps, since making one takes longer than a step."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pocketburst_train.data.mix import Key

RECENT = 32  # Batches that a step draws from,
PARTS = 8  # and how many runs of rows it takes from them.


class Pool:
    """Its draws depend only on their key, so a resumed run sees the same data."""

    def __init__(self, make: Callable[[Key], Sequence[Tensor]], count: int, reuse: int) -> None:
        """
        Args:
            make: From a key to some tensors with one row for each burst.
            count: Rows in a draw.
            reuse: Steps after which the oldest batch gives way to a new one.
        """
        self.make, self.count, self.reuse = make, count, reuse
        self.batches: dict[int, Sequence[Tensor]] = {}

    def draw(self, key: Key) -> list[Tensor]:
        *stream, step = key
        rng, newest = np.random.default_rng((*key, 2)), step // self.reuse
        recent = range(max(0, newest + 1 - RECENT), newest + 1)
        self.batches = {i: self.batches[i] for i in recent if i in self.batches}
        parts, wanted = [], self.count
        while wanted:
            if (index := int(rng.choice(recent))) not in self.batches:
                self.batches[index] = self.make((*stream, index))
            fields = self.batches[index]
            rows = min(wanted, -(-self.count // PARTS), len(fields[0]))
            first = rows * int(rng.integers(len(fields[0]) // rows))
            parts.append([field[first : first + rows] for field in fields])
            wanted -= rows
        return [torch.cat(field) for field in zip(*parts, strict=True)]
