"""Where the metrics' networks get their weights: a user's folder, or else their publisher's hub."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.evaluate.perceptual.backbones import BACKBONES, local_file


def _read(path: Path | str, prefix: str) -> dict[str, Tensor]:
    if Path(path).suffix != ".safetensors":
        return torch.load(path, map_location="cpu", weights_only=True)
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(prefix)}


def _download(hub: str, prefix: str) -> dict[str, Tensor]:
    if not hub.startswith("https:"):
        return _read(hf_hub_download(hub, "model.safetensors"), prefix)
    with redirect_stdout(sys.stderr):
        return torch.hub.load_state_dict_from_url(
            hub, map_location="cpu", check_hash=True, weights_only=True
        )


def load_backbone(network: nn.Module, name: str, folder: Path | None, prefix: str = "") -> str:
    """Fills and freezes a network that was built on the meta device.

    Args:
        name: A key of `BACKBONES`.
        prefix: What the network's own names have before them in the file.

    Returns:
        The file or hub that the weights came from.
    """
    backbone, path = BACKBONES[name], local_file(name, folder)
    origin = str(path or backbone.hub)
    try:
        stored = _read(path, prefix) if path else _download(backbone.hub, prefix)
        tensors = {
            key: torch.tensor(0)
            if key.endswith("batches_tracked")
            else stored[prefix + key].float()
            for key in network.state_dict()
        }
        network.load_state_dict(tensors, assign=True)
    except Exception as error:  # The hubs' clients and the readers each have errors of their own.
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        advice = "" if path else f"; put {' or '.join(backbone.files)} in the --backbones folder"
        raise PocketburstError(
            f"{origin}: cannot load {backbone.title} ({cause}){advice}"
        ) from None
    network.eval().requires_grad_(False)
    return origin
