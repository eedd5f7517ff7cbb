"""The model that bundles are made from: the merge, the base network, and perhaps a refiner."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pocketburst.burst.frame import Floats
from pocketburst.graphs.shipped import CHECKPOINTS, DEFAULT
from pocketburst_train.data.gathered import Gathered
from pocketburst_train.model.cells import to_planes
from pocketburst_train.model.checkpoint import Stored, checkpoint_path, read_checkpoint
from pocketburst_train.model.checkpoint import save_checkpoint as save_checkpoint
from pocketburst_train.model.differentiable import MergedBatch
from pocketburst_train.model.enlarge import enlarge
from pocketburst_train.model.merge import Merge
from pocketburst_train.model.network import Network, NetworkConfig, trimmed
from pocketburst_train.model.refiner import RefinedNetwork, Refiner, RefinerConfig
from pocketburst_train.model.upgrade import upgraded_settings, upgraded_tensor

SHIPPED_CHECKPOINT = CHECKPOINTS[DEFAULT]

Ranges = dict[str, tuple[float, float]]


class Model(Stored):
    """
    Attributes:
        ranges: Lowest and highest value of each activation, once calibrated for int8.
    """

    kind = "model"

    def __init__(self, config: NetworkConfig, refiner: RefinerConfig | None = None) -> None:
        super().__init__()
        self.merge = Merge(config)
        self.network = Network(config)
        self.refiner = Refiner(refiner, config.width) if refiner else None
        self.ranges: Ranges = {}

    def forward(
        self, bursts: Gathered, bf16: bool = False, fit_rule: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The base's picture of some bursts.

        Args:
            bursts: Windows of H x W cells.
            bf16: Whether the network runs in bfloat16.
            fit_rule: Whether gradients reach the rejection rule, which is slower.

        Returns:
            (N, 3, 8H, 8W) camera RGB, and a (N, 1, 2H, 2W) blurred mosaic; white is 1.
        """
        return self.picture(self.merge(bursts, differentiable=fit_rule), bf16)

    def picture(self, merged: MergedBatch, bf16: bool, border: int = 0) -> tuple[Tensor, Tensor]:
        """Like `forward`, from the merge's result, and without so many cells at each side."""
        features, lowpass, contrast, pedestal = merged
        with torch.autocast(features.device.type, torch.bfloat16, enabled=bf16):
            detail = self.network.decode(trimmed(self.network.encode(features)[1], border))
        root = to_planes(torch.addcmul(enlarge(lowpass, border), enlarge(contrast, border), detail))
        return root.square() - pedestal, trimmed(lowpass, 2 * border).square() - pedestal

    def rejection_rule(self) -> Floats:
        """(RULE_SIZE,) as the merge's kernels and a bundle take it."""
        return self.merge.reject.flat()

    def tile_networks(self, scale: int) -> dict[str, Network]:
        """Copies of the networks as a bundle holds them for one scale, by the graph's name."""
        networks = {f"network_x{scale}": self.network.for_tiles(scale)}
        if self.refiner:
            networks[f"refine_x{scale}"] = RefinedNetwork.of(self.network, self.refiner, scale)
        return networks

    def has_base_of(self, other: Self) -> bool:
        ours, theirs = (list(model.network.parameters()) for model in (self, other))
        return self.network.config == other.network.config and all(
            torch.equal(a.cpu(), b.cpu()) for a, b in zip(ours, theirs, strict=True)
        )

    def header(self) -> dict[str, Any]:
        refiner = self.refiner and asdict(self.refiner.config)
        return {"network": asdict(self.network.config), "refiner": refiner, "ranges": self.ranges}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        refiner = header.get("refiner")
        config = NetworkConfig(**upgraded_settings(header["network"]))
        model = cls(config, refiner and RefinerConfig(**refiner))
        model.ranges = {name: (float(a), float(b)) for name, (a, b) in header["ranges"].items()}
        return model

    def upgraded(self, name: str, tensor: Tensor, version: int, is_moment: bool) -> Tensor:
        if version >= 4:
            return tensor
        return upgraded_tensor(name, tensor, self.network.config, is_moment)


def load_checkpoint(path: Path | None = None) -> Model:
    """The model in a file, or else the shipped one of that name."""
    return read_checkpoint(checkpoint_path(path) if path else SHIPPED_CHECKPOINT, Model)
