"""The larger model that a run imitates."""

from pathlib import Path

import torch

from pocketburst.errors import PocketburstError
from pocketburst.graphs.manifest import checksum
from pocketburst_train.model.checkpoint import checkpoint_path
from pocketburst_train.model.model import Model, load_checkpoint
from pocketburst_train.model.network import NetworkConfig


def guide_name(path: Path | None) -> str:
    """What a run records of its guide: the file's name and the start of its SHA-256."""
    if not path:
        return ""
    path = checkpoint_path(path)
    return f"{path.name} {checksum(path)[:12]}"


def load_guide(path: Path, student: NetworkConfig, device: torch.device) -> Model:
    """It reads the features that the student's merge makes, so both must have the same kind."""
    guide = load_checkpoint(path)
    for name in ("grid", "coarse_blurs"):
        if (theirs := getattr(guide.network.config, name)) != getattr(student, name):
            raise PocketburstError(f"{path}: has {name} = {theirs}, unlike the model in training")
    return guide.to(device).to(memory_format=torch.channels_last).requires_grad_(False)
