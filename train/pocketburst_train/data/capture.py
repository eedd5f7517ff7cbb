"""What a moving sensor records of a scene, with each block already moved as a host would."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from pocketburst.burst.frame import Floats
from pocketburst.kernels.layout import BLOCK_CELLS, BLOCK_PIXELS
from pocketburst.simulate.camera import OVERSAMPLING, frame_to_scene
from pocketburst_train.data.gathered import Gathered

CELL = 2 * OVERSAMPLING  # Truth pixels per cell.
SCENE_MARGIN = 16  # Truth pixels around the crop that shifted samples may reach.


class Batch(NamedTuple):
    """N bursts of F frames; all but the last four fields are those of `Gathered`.

    Attributes:
        truth: (N, 3, 8S, 8S) camera RGB in [0, 1], for a crop of S cells.
        display: (N, 3, 3) camera RGB to the colours in which the loss measures errors.
        perceptual: (N,) 1 where the loss should weigh errors as a display would, else 0.
        render: (N, 3, 3) camera RGB to the linear sRGB in which the burst would be looked at.
    """

    samples: Tensor
    valid: Tensor
    offsets: Tensor
    weights: Tensor
    noise: Tensor
    truth: Tensor
    display: Tensor
    perceptual: Tensor
    render: Tensor

    @property
    def inputs(self) -> Gathered:
        return Gathered(*self[:-4])


def scene_side(cells: int) -> int:
    return cells * CELL + 2 * SCENE_MARGIN


def inside_margin(scene: Tensor) -> Tensor:
    return scene[..., SCENE_MARGIN:-SCENE_MARGIN, SCENE_MARGIN:-SCENE_MARGIN]


def enlarged(squares: Tensor, side: int) -> Tensor:
    """(..., h, h) -> (..., side, side), bicubic; as two products, which is the faster way."""
    part = squares.shape[-1]
    if part == side:
        return squares
    identity = torch.eye(part, device=squares.device)[None, None]
    weights = F.interpolate(identity, (side, part), mode="bicubic")[0, 0]
    return weights @ (squares @ weights.T)


def on_device(values: NDArray[Any], device: torch.device) -> Tensor:
    """A plain copy would first wait for all of a GPU's work."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def tensor(values: Any, like: Tensor) -> Tensor:
    return on_device(np.array(values, np.float32), like.device)


def pixel_grid(side: int) -> Floats:
    """(side^2, 2) x and y of a square's pixels, row by row."""
    return np.indices((side, side), float)[::-1].reshape(2, -1).T


class Rig:
    """Where each gathered sample of N bursts falls on its scene.

    Attributes:
        positions: (N, F, 2, 2S, 2S) x and y in truth pixels, for a crop of S cells.
        offsets: (N, F, S / 8, S / 8, 2) x and y of each block's samples from their cells.
    """

    def __init__(self, scene: Tensor, motion: Floats, flow_error: Floats) -> None:
        """
        Args:
            scene: (N, 3, H, H), for its size and device.
            motion: (N, F, 3), as `draw_motion` gives it.
            flow_error: (N, F, blocks, 2) cells by which alignment misses.
        """
        self.scene_side = scene.shape[-1]
        self.cells = (self.scene_side - 2 * SCENE_MARGIN) // CELL
        affine = frame_to_scene(motion, (self.cells * CELL / 2,) * 2)
        across = self.cells // BLOCK_CELLS
        self.rotation, shift = affine[..., :2], affine[:, :, None, :, 2]
        corners = pixel_grid(across) * BLOCK_CELLS * CELL
        centres = corners + (BLOCK_CELLS * CELL - 1) / 2
        flow = ((centres - shift) @ self.rotation - centres) / CELL + flow_error
        whole = np.rint(flow)
        self.offsets = tensor(whole - flow, scene).unflatten(2, (across, across))

        first = corners + whole * CELL + (OVERSAMPLING - 1) / 2
        first = self.rotation @ first.swapaxes(2, 3) + affine[..., 2:] + SCENE_MARGIN
        steps = self.rotation @ (pixel_grid(BLOCK_PIXELS).T * OVERSAMPLING)
        blocks = tensor(first, scene).unflatten(3, (across, 1, across, 1))
        within = tensor(steps, scene).unflatten(3, (1, BLOCK_PIXELS, 1, BLOCK_PIXELS))
        self.positions = (blocks + within).flatten(5).flatten(3, 4)

    def read(self, scene: Tensor, positions: Tensor, taps: Floats, source: Tensor) -> Tensor:
        """Bilinear readings of RGGB mosaics.

        Args:
            scene: (N, 3, H, H) camera RGB.
            positions: (N, F, 2, W, W) x and y of the mosaics' pixels.
            taps: (N, F, T, 2) points within a sensor pixel, from its centre.
            source: Index of the scene that each position reads; broadcasts to (N, F, W, W).

        Returns:
            (T, N, F, W, W) in the scene's units.
        """
        parity = torch.arange(positions.shape[-1], device=scene.device) % 2
        colour, count, side = parity[:, None] + parity, len(scene), self.scene_side
        taps = np.einsum("nfij,nftj->itnf", self.rotation, taps)
        tap_x, tap_y = tensor(taps, scene)[..., None, None]
        # Planes are stacked down the rows and scenes across the columns of one image, so one
        # lookup serves any colour of any scene.
        atlas = scene.permute(1, 2, 0, 3).reshape(1, 1, 3 * side, count * side)
        x = positions[:, :, 0] + source * side + 0.5 + tap_x
        y = positions[:, :, 1] + colour * side + 0.5 + tap_y
        grid = torch.stack([x * (2 / (count * side)) - 1, y * (2 / (3 * side)) - 1], -1)
        return F.grid_sample(atlas, grid.view(1, 1, -1, 2), align_corners=False).view(x.shape)
