"""A data set of either kind, with the frames and the protocol by which it is scored."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from pocketburst.burst.frame import Burst
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.flow import Flow
from pocketburst.evaluate.metrics import SSIM_SIDE
from pocketburst.evaluate.protocols import Protocol, choose_protocol
from pocketburst.evaluate.sets.burstsr import BurstSR
from pocketburst.evaluate.sets.sample import Sample
from pocketburst.evaluate.sets.synthetic import SyntheticBurst
from pocketburst.simulate.camera import OVERSAMPLING


def _middle(sample: Sample, side: int) -> Sample:
    """The middle square of `side` sensor pixels."""
    top, left = ((size - side) // 4 * 2 for size in sample.burst.frames[0].mosaic.shape)
    window = np.s_[top : top + side, left : left + side]
    fine = tuple(slice(part.start * OVERSAMPLING, part.stop * OVERSAMPLING) for part in window)
    frames = [replace(frame, mosaic=frame.mosaic[window].copy()) for frame in sample.burst.frames]
    return Sample(
        Burst(frames), None if sample.truth is None else sample.truth[fine], sample.display
    )


@dataclass(frozen=True)
class Dataset:
    files: SyntheticBurst | BurstSR
    names: list[str]
    frames: int | None
    protocol: Protocol

    def read(self, name: str) -> Sample:
        sample, protocol = self.files.read(name, self.frames), self.protocol
        reference = sample.burst.frames[0]
        least = max(2 * protocol.border + 3 * SSIM_SIDE, protocol.least_side)
        if OVERSAMPLING * min(reference.mosaic.shape) < least:
            raise PocketburstError(
                f"{reference.name}: is too small to score; the truth needs {least} pixels a side"
            )
        return _middle(sample, protocol.window) if protocol.window else sample

    def evenly_spaced(self, count: int) -> list[str]:
        """Up to `count` names from all over the set."""
        total = len(self.names)
        return [self.names[i * total // min(count, total)] for i in range(min(count, total))]


def open_dataset(
    root: str | PathLike[str],
    frames: int | None = None,
    setting: str = "official",
    flow: Flow | None = None,
    limit: int | None = None,
) -> Dataset:
    """A SyntheticBurst root, or a BurstSR root or split.

    Args:
        frames: How many of each burst's first frames to use; all, or the setting's, by default.
        setting: "official" or "bsrd".
        flow: What aligns predictions with BurstSR's truth; DIS by default.
        limit: How many bursts to take, spread evenly over the set.
    """
    root = Path(root)
    if not root.is_dir():
        raise PocketburstError(f"{root}: no such folder")
    files: SyntheticBurst | BurstSR = SyntheticBurst(root)
    if not files.names:
        files = BurstSR(root)
    if not files.names:
        raise PocketburstError(
            f"{root}: is not a SyntheticBurst root, with bursts/NNNN, "
            "nor a BurstSR root or split, with val/CROP/samsung_00"
        )
    protocol = choose_protocol(isinstance(files, BurstSR), setting, flow)
    dataset = Dataset(files, files.names, frames or protocol.frames, protocol)
    return replace(dataset, names=dataset.evenly_spaced(limit)) if limit else dataset
