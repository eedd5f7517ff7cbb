"""A perceptual loss on the first two stages of ResNet-18.

AlexNet is not offered, since LPIPS on it judges the result.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pocketburst.errors import PocketburstError

HUB_NAME = "timm/resnet18.a1_in1k"
MEAN, SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BLOCKS = ("layer1.0", "layer1.1", "layer2.0", "layer2.1")
LAYERS = {  # Each convolution, and its normalisation.
    "conv1": "bn1",
    "layer2.0.downsample.0": "layer2.0.downsample.1",
    **{f"{block}.conv{i}": f"{block}.bn{i}" for block in BLOCKS for i in (1, 2)},
}
POOL = 4  # Positions across the squares within which a feature's place does not matter.
IN_PLACE = 0.3  # The weight of the one map that is compared position by position.


def _download() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(HUB_NAME, "model.safetensors")
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise PocketburstError(
            f"{HUB_NAME} could not be fetched ({type(error).__name__}); name a copy of its "
            "model.safetensors with --backbone, or train without it by --set perceptual=0"
        ) from None


def _distance(made: Tensor, true: Tensor) -> Tensor:
    """The mean squared distance between the unit vectors of two (N, C, H, W) maps."""
    made, true = (x.permute(0, 2, 3, 1).float() for x in (made, true))
    lengths = ((made * made).sum(-1) * (true * true).sum(-1) + 1e-8).rsqrt()
    return (2 - 2 * (made * true).sum(-1) * lengths).mean()


def _pooled(features: Tensor) -> Tensor:
    return (F.avg_pool2d(features, POOL, POOL // 2, ceil_mode=True).float() + 1e-3).sqrt()


class Perceptual:
    def __init__(self, path: Path | None, device: torch.device) -> None:
        """Reads the weights from a file, or else from the Hugging Face hub."""
        self.layers = {}
        try:
            stored = load_file(path or _download(), str(device))
            for name, norm in LAYERS.items():
                gain = stored[f"{norm}.weight"] * (stored[f"{norm}.running_var"] + 1e-5).rsqrt()
                kernel = stored[f"{name}.weight"] * gain.view(-1, 1, 1, 1)
                bias = stored[f"{norm}.bias"] - gain * stored[f"{norm}.running_mean"]
                self.layers[name] = kernel.contiguous(memory_format=torch.channels_last), bias
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise PocketburstError(f"{path}: does not hold {HUB_NAME}: {error}") from None
        self.mean, self.sd = torch.tensor([MEAN, SD], device=device)[..., None, None]

    def _conv(self, name: str, hidden: Tensor, stride: int = 1) -> Tensor:
        kernel, bias = self.layers[name]
        return F.conv2d(hidden, kernel, bias, stride, kernel.shape[-1] // 2)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """(N, 3, H, W) sRGB in [0, 1] -> the first block's output, then each block's inner map."""
        stem = self._conv("conv1", (pictures - self.mean) / self.sd, 2).relu()
        hidden, inner, outputs = F.max_pool2d(stem, 3, 2, 1), [], []
        for block in BLOCKS:
            shortcut = f"{block}.downsample.0"
            stride = 2 if shortcut in self.layers else 1
            inner.append(self._conv(f"{block}.conv1", hidden, stride).relu())
            if block != BLOCKS[-1]:
                kept = self._conv(shortcut, hidden, stride) if stride > 1 else hidden
                outputs.append(hidden := (self._conv(f"{block}.conv2", inner[-1]) + kept).relu())
        return [outputs[0], *inner]

    def __call__(self, pictures: Tensor, truth: Tensor) -> Tensor:
        """Mostly compares local means, since in its exact place texture is best guessed as blur."""
        first, *rest = zip(self.features(pictures), self.features(truth), strict=True)
        pooled = [_distance(_pooled(made), _pooled(true)) for made, true in rest]
        return IN_PLACE * _distance(*first) + torch.stack(pooled).sum()
