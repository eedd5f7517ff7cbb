"""The network's output -> linear camera RGB -> sRGB."""

import torch
from torch import Tensor, nn

from pocketburst_train.model.network import MAX_ZOOM, at_scale

FULL_SCALE = 65535
SRGB_TOE = 0.0031308
# The sRGB curve above its toe, as a cubic in the fourth root: within 0.08 of an 8-bit code, and
# a third of the time that a power takes.
SRGB_CUBIC = (-0.1376254, 0.956043, 0.2525454, -0.070963)


def _bilinear() -> Tensor:
    """(192, 36) weights from 3x3 cells of four sites to the middle cell's 8x8 RGB pixels."""
    pixels = (torch.arange(MAX_ZOOM) + 0.5) / MAX_ZOOM - 0.5
    sites = torch.arange(-1, 2) + torch.tensor([[-0.25], [0.25]])
    tent = (1 - (pixels[:, None, None] - sites).abs()).clamp(min=0)
    colours = torch.tensor([[[1, 0], [0, 0]], [[0, 0.5], [0.5, 0]], [[0, 0], [0, 1]]])
    return torch.einsum("cab,yai,xbj->yxcijab", colours, tent, tent).reshape(-1, 36)


class Compose(nn.Module):
    """Base + spread x detail, with both maps enlarged bilinearly; then back from root to light."""

    enlarge: Tensor
    repeat: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        enlarge = at_scale(_bilinear(), scale).T.contiguous()
        self.register_buffer("enlarge", enlarge, persistent=False)
        self.register_buffer("repeat", torch.eye(3).repeat(1, 4 * scale**2), persistent=False)

    def _enlarged(self, mosaic: Tensor) -> Tensor:
        # pixel_unshuffle, as two transpositions that ONNX Runtime has fast kernels for.
        count, side = len(mosaic), mosaic.shape[-1] // 2 - 2
        planes = mosaic.reshape(count, -1, 2).transpose(1, 2).reshape(count, -1, 2, side + 2)
        planes = planes.transpose(1, 2).reshape(count, 4, side + 2, side + 2)
        rows = torch.cat([planes[..., x : x + side] for x in range(3)], 1)
        near = torch.cat([rows[:, :, y : y + side] for y in range(3)], 1)
        return (near.flatten(2).transpose(1, 2) @ self.enlarge).unflatten(1, (side, side))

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


def to_image(cells: Tensor) -> Tensor:
    """(1, T, T, zoom * zoom * 3) -> (T * zoom, T * zoom, 3)."""
    _, side, _, channels = cells.shape
    zoom = round((channels / 3) ** 0.5)
    return cells.reshape(side, side, zoom, -1).transpose(1, 2).reshape(side * zoom, side * zoom, 3)


class Linear(nn.Module):
    """A tile as 16-bit camera RGB, plus a half so that truncating it rounds."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.compose = Compose(scale)

    def forward(
        self, detail: Tensor, base: Tensor, spread: Tensor, lift: Tensor, gains: Tensor
    ) -> Tensor:
        light = self.compose.scaled(self.compose(detail, base, spread, lift), gains * FULL_SCALE)
        return to_image(light.clamp(0, FULL_SCALE) + 0.5)


class Srgb(nn.Module):
    """A tile as sRGB codes up to `peak`, plus a half so that truncating them rounds."""

    group: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.compose = Compose(scale)
        self.register_buffer("group", torch.eye(4)[:, None, :, None], persistent=False)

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
        # Four pixels at a time, since a product only three wide wastes the vector unit.
        wide = (self.group * matrix.T[:, None]).reshape(12, 12)
        light = (balanced.clamp(max=1).reshape(-1, 12) @ wide).clamp(0, 1)
        return to_image((encode_srgb(light, peak) + 0.5).reshape(detail.shape))


def encode_srgb(light: Tensor, peak: Tensor) -> Tensor:
    """Linear light in [0, 1] -> sRGB codes in [0, peak]."""
    root = light.clamp(min=SRGB_TOE).sqrt().sqrt()
    a, b, c, d = SRGB_CUBIC
    curve = ((root + b / a) * root + c / a) * root * (a * peak) + d * peak
    return torch.minimum(light * (12.92 * peak), curve)
