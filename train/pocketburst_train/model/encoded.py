"""What a trained base makes of a burst: the start and the conditioning of all diffusion."""

from typing import NamedTuple

import torch
from torch import Tensor

from pocketburst_train.model.differentiable import MergedBatch
from pocketburst_train.model.enlarge import enlarge
from pocketburst_train.model.model import Model


class Encoded(NamedTuple):
    """A *change* is (N, H, W, 192): another picture less the base's, in contrasts.

    Attributes:
        early, late: (N, C, H + 2, W + 2) the network's maps before and after its body.
        root: (N, H, W, 192) the base's picture as the root of camera RGB plus the pedestal.
        contrast: Like `root`.
        pedestal: (N, 1, 1, 1).
    """

    early: Tensor
    late: Tensor
    root: Tensor
    contrast: Tensor
    pedestal: Tensor

    def light(self, change: Tensor | None = None) -> Tensor:
        """The changed picture, or the base's, as camera RGB by cells with white at 1."""
        root = self.root if change is None else torch.addcmul(self.root, self.contrast, change)
        return root * root - self.pedestal

    def change(self, light: Tensor) -> Tensor:
        """The inverse of `light`."""
        return ((light + self.pedestal).relu().sqrt() - self.root) / self.contrast


@torch.no_grad()
def encode(model: Model, merged: MergedBatch, rows: slice, columns: slice) -> Encoded:
    """For some cells that stay at least one from the window's edge."""
    features, lowpass, contrast, pedestal = merged
    early, late = model.network.encode(features)
    detail = model.network.decode(late[:, :, rows, columns]).float()
    lowpass, contrast = (enlarge(x)[:, rows, columns] for x in (lowpass, contrast))
    wide = ..., slice(rows.start - 1, rows.stop + 1), slice(columns.start - 1, columns.stop + 1)
    return Encoded(
        early[wide], late[wide], lowpass + contrast * detail, contrast.contiguous(), pedestal
    )
