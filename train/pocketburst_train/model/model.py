"""The trainable model, and its checkpoint: one safetensors file with the config in its header."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst.graphs.bundle import SHIPPED
from pocketburst.graphs.contract import SCALES
from pocketburst_train.model.blocks import extend
from pocketburst_train.model.develop import Compose
from pocketburst_train.model.merge import Merge
from pocketburst_train.model.network import Network, NetworkConfig

SHIPPED_CHECKPOINT = SHIPPED / "base.safetensors"
VERSION = 1

Ranges = dict[str, tuple[float, float]]


class Model(nn.Module):
    """
    Attributes:
        ranges: Lowest and highest value of each activation, once calibrated for int8.
        history: How the weights were made, for the record.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.merge = Merge()
        self.network = Network(config)
        self.compose = Compose(max(SCALES))
        self.ranges: Ranges = {}
        self.history: list[dict[str, Any]] = []

    def forward(self, *inputs: Tensor, bf16: bool = False) -> tuple[Tensor, Tensor]:
        """The inputs of `Merge` -> (N, S, S, 192) camera RGB by cells, and a blurred mosaic."""
        features, base, spread, lift, _ = self.merge(*inputs)
        with torch.autocast(features.device.type, torch.bfloat16, enabled=bf16):
            detail = self.network(features)
        light = self.compose(detail.float(), extend(base, 1), extend(spread, 1), lift)
        return light, base * base - lift


def save_checkpoint(model: Model, path: Path) -> None:
    header = {
        "version": VERSION,
        "network": asdict(model.network.config),
        "ranges": model.ranges,
        "history": model.history,
    }
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(tensors, {"pocketburst": json.dumps(header)}))


def load_checkpoint(path: Path | None = None) -> Model:
    """The model in a file, or the shipped one."""
    path = path or SHIPPED_CHECKPOINT
    if not path.is_file():
        raise PocketburstError(f"{path}: no such checkpoint file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["pocketburst"])
            if header["version"] > VERSION:
                raise ValueError(f"its version is newer than {VERSION}; upgrade pocketburst")
            model = Model(NetworkConfig(**header["network"]))
            model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        model.ranges = {name: (float(a), float(b)) for name, (a, b) in header["ranges"].items()}
        model.history = list(header["history"])
    except (
        SafetensorError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RuntimeError,
    ) as error:
        cause = " ".join(str(error).split())[:200]
        raise PocketburstError(f"{path}: is not a usable pocketburst checkpoint: {cause}") from None
    if not all(value.isfinite().all() for value in model.parameters()):
        raise PocketburstError(f"{path}: is damaged: some weights are not finite")
    return model.eval()
