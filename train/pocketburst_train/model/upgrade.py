"""Brings what checkpoints and training states of versions 1 to 3 hold up to date.

Their stem was a 2x2 convolution of features laid out as mosaics, their heads were ordered (row,
column, colour), and some were made for a second, *light* merge. Such a network does as well on
today's merge with two blurs for the coarse band. Its rejection rule does not: it was fitted to
judge a block by its worst zone, and lets moving objects through when each zone counts alone. So it
gives way to the rule that bundles of that time are run with.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pocketburst.graphs.legacy import RULE
from pocketburst.kernels.layout import GROUP_POINTS
from pocketburst_train.model.network import NetworkConfig
from pocketburst_train.model.reject import Reject

_HEADS = ("network.head", "refiner.head.first", "refiner.head.second")


def upgraded_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """With `coarse_blurs` in place of `light`."""
    if not isinstance(light := settings.get("light"), bool):
        return settings
    kept = {name: value for name, value in settings.items() if name != "light"}
    return kept | {"coarse_blurs": 2 if light else 3}


def _stem(weight: Tensor, config: NetworkConfig) -> Tensor:
    """(width, channels, 2, 2) -> (width, features, 1, 1), with zeros for the new features."""
    width, points, groups = len(weight), config.grid**2, config.groups
    means, coverage, rest = weight.flatten(2).split([points, -(-points // 4), 4], 1)
    # The coverage was padded to a multiple of four points, by the light merge with zeros.
    coverage = coverage.flatten(1)[:, : points if config.coarse_blurs == 2 else None]
    by_point = weight.new_zeros(width, groups * GROUP_POINTS, 5)
    by_point[:, :points, :4], by_point[:, : coverage.shape[1], 4] = means, coverage
    shared = weight.new_zeros(width, groups, 16)
    shared[:, 0] = rest.mT.flatten(1)
    by_group = by_point.unflatten(1, (groups, GROUP_POINTS)).mT.flatten(2)
    return torch.cat([by_group, shared], 2).view(width, -1, 1, 1)


def upgraded_tensor(name: str, tensor: Tensor, config: NetworkConfig, is_moment: bool) -> Tensor:
    """A parameter of the model whose base has this config, or an optimizer's moment for it."""
    if name.endswith("network.stem.weight"):
        if tensor.ndim == 2:  # Muon holds a kernel as a matrix, channels last.
            return _stem(tensor.unflatten(1, (2, 2, -1)).movedim(3, 1), config).flatten(1)
        return _stem(tensor, config)
    if name.rpartition(".")[0].endswith(_HEADS):
        return tensor.unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1)
    if "merge.reject." in name and config.coarse_blurs == 2 and not is_moment:
        return Reject.of(np.fromfile(RULE, "<f4")).state_dict()[name.partition("reject.")[2]]
    return tensor
