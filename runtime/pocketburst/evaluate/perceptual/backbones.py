"""The networks behind the perceptual metrics, and their files. Imports nothing heavy."""

import os
from pathlib import Path
from typing import NamedTuple

FOLDER_VARIABLE = "POCKETBURST_BACKBONES"
METRICS = ("lpips", "lpips-vgg", "fid", "kid")
INCEPTIONS = ("patches", "standard")


class Backbone(NamedTuple):
    """
    Attributes:
        hub: An address for torch.hub, or a Hugging Face repository.
        files: The names that the weights may have in a user's folder.
    """

    title: str
    hub: str
    files: tuple[str, ...]


_ALEX, _FID = "alexnet-owt-7be5be79.pth", "pt_inception-2015-12-05-6726825d.pth"
BACKBONES = {
    "alex": Backbone(
        "AlexNet", f"https://download.pytorch.org/models/{_ALEX}", (_ALEX, "alex.safetensors")
    ),
    "vgg": Backbone("VGG-16", "timm/vgg16.tv_in1k", ("vgg16-397923af.pth", "vgg.safetensors")),
    "patches": Backbone(
        "torchvision's Inception-v3",
        "timm/inception_v3.tv_in1k",
        ("inception_v3_google-0cc3c7bd.pth", "inception.safetensors"),
    ),
    "standard": Backbone(
        "FID's Inception-v3",
        f"https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/{_FID}",
        (_FID,),
    ),
}


def backbone_folder(folder: Path | None) -> Path | None:
    """The given folder, or else the environment's."""
    named = folder or os.environ.get(FOLDER_VARIABLE)
    return Path(named) if named else None


def local_file(name: str, folder: Path | None) -> Path | None:
    folder = backbone_folder(folder)
    paths = [folder / file for file in BACKBONES[name].files] if folder else []
    return next((path for path in paths if path.is_file()), None)
