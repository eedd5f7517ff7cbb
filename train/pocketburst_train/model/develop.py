"""The network's output -> linear camera RGB -> sRGB."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pocketburst_train.model.network import MAX_ZOOM, at_scale

FULL_SCALE = 65535
HUGE = 1e4  # As a bound, since ONNX Runtime clips faster with two than with one.
SRGB_TOE = 0.0031308
# The sRGB curve above its toe, as a cubic in the fourth root: within 0.08 of an 8-bit code, and
# a third of the time that a power takes.
SRGB_CUBIC = (-0.1376254, 0.956043, 0.2525454, -0.070963)


def _bilinear() -> Tensor:
    """(192, 1, 6, 6) weights from 3x3 cells of a mosaic to the middle cell's 8x8 RGB pixels."""
    pixels = (torch.arange(MAX_ZOOM) + 0.5) / MAX_ZOOM - 0.5
    sites = torch.arange(-1, 2) + torch.tensor([[-0.25], [0.25]])
    tent = (1 - (pixels[:, None, None] - sites).abs()).clamp(min=0)
    colours = torch.tensor([[[1, 0], [0, 0]], [[0, 0.5], [0.5, 0]], [[0, 0], [0, 1]]])
    return torch.einsum("cab,yai,xbj->yxciajb", colours, tent, tent).reshape(-1, 1, 6, 6)


class Compose(nn.Module):
    """Base + spread x detail, with both maps enlarged bilinearly; then back from root to light."""

    enlarge: Tensor
    repeat: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.register_buffer("enlarge", at_scale(_bilinear(), scale), persistent=False)
        self.register_buffer("repeat", torch.eye(3).repeat(1, 4 * scale**2), persistent=False)

    def _enlarged(self, mosaic: Tensor) -> Tensor:
        return F.conv2d(mosaic, self.enlarge, stride=2).permute(0, 2, 3, 1)

    def forward(self, detail: Tensor, base: Tensor, spread: Tensor, lift: Tensor) -> Tensor:
        """
        Args:
            detail: (N, T, T, zoom * zoom * 3) from the network.
            base, spread: (N, 1, 2T + 4, 2T + 4) RGGB from the merge, one cell wider all round.
            lift: (N, 1, 1, 1) the merge's pedestal.

        Returns:
            Like `detail`: linear camera RGB with white at 1, not clipped.
        """
        root = self._enlarged(spread) * detail + self._enlarged(base)
        return root * root - lift

    def scaled(self, light: Tensor, gains: Tensor) -> Tensor:
        """The output of `forward` times (N, 3, T, T) gains for R, G, B in each cell."""
        return light * (gains.flatten(2).transpose(1, 2) @ self.repeat).reshape(light.shape)


def _rows(cells: Tensor) -> Tensor:
    """(1, T, T, zoom * zoom * 3) -> (zoom, T * T, zoom * 3), by the row within each cell."""
    zoom = round((cells.shape[-1] / 3) ** 0.5)
    return cells.reshape(-1, zoom, 3 * zoom).transpose(0, 1)


def _image(rows: Tensor) -> Tensor:
    """The output of `_rows` -> (T * zoom, T * zoom, 3).

    Arithmetic should follow it: as a graph's last step, its reshape would cost a copy.
    """
    zoom, side = len(rows), round(rows.shape[1] ** 0.5)
    return rows.reshape(zoom, side, -1).transpose(0, 1).reshape(side * zoom, side * zoom, 3)


class Linear(nn.Module):
    """A tile as 16-bit camera RGB, plus a half so that truncating it rounds."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.compose = Compose(scale)

    def forward(
        self, detail: Tensor, base: Tensor, spread: Tensor, lift: Tensor, gains: Tensor
    ) -> Tensor:
        light = self.compose.scaled(self.compose(detail, base, spread, lift), gains * FULL_SCALE)
        return _image(_rows(light)).clamp(0, FULL_SCALE) + 0.5


class Srgb(nn.Module):
    """A tile as sRGB codes up to `peak`, plus a half so that truncating them rounds."""

    group: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.compose = Compose(scale)
        group = torch.eye(2 * scale).repeat(2 * scale, 1)[:, None, :, None]
        self.register_buffer("group", group, persistent=False)

    def forward(
        self,
        detail: Tensor,
        base: Tensor,
        spread: Tensor,
        lift: Tensor,
        gains: Tensor,
        matrix: Tensor,
        peak: Tensor,
    ) -> Tensor:
        """`gains` include the white balance; `matrix` is (3, 3) from there to linear sRGB."""
        balanced = self.compose.scaled(self.compose(detail, base, spread, lift), gains)
        # A row of a cell at a time, since a product only three wide wastes the vector unit.
        # With a matrix for each row, ONNX Runtime reads the rows in place.
        rows = _rows(balanced.clamp(-HUGE, 1.0))
        wide = (self.group * matrix.T[:, None]).reshape(len(rows), rows.shape[-1], -1)
        return encode_srgb(_image(rows @ wide), peak, 0.5)


def encode_srgb(light: Tensor, peak: Tensor, offset: float = 0.0) -> Tensor:
    """Linear light, which is clipped to [0, 1] -> sRGB codes in [0, peak], plus an offset."""
    a, b, c, d = SRGB_CUBIC
    knee = ((a * SRGB_TOE**0.25 + b) * SRGB_TOE**0.25 + c) * SRGB_TOE**0.25 + d
    root, toe = light.clamp(SRGB_TOE, 1.0).sqrt().sqrt(), light.clamp(0.0, SRGB_TOE)
    curve = ((root + b / a) * root + c / a) * root + toe * (knee / SRGB_TOE / a)
    return curve * (a * peak) + ((d - knee) * peak + offset)
