"""Everything that a run needs in order to go on after a stop."""

import copy
import io
import pickle
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from pocketburst.errors import PocketburstError
from pocketburst.files.output import atomic_path
from pocketburst.files.versioned import number, text, whole
from pocketburst_train.fit.guide import guide_name
from pocketburst_train.fit.optimizer import Optimizer
from pocketburst_train.fit.stage import Stage
from pocketburst_train.model.checkpoint import (
    Stored,
    checkpoint_path,
    full_header,
    interpreting,
    read_checkpoint,
    restore,
    save_checkpoint,
)
from pocketburst_train.model.upgrade import upgraded_settings

STATE = "state.pt"
VERSION = 5


def _read(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        with ZipFile(path) as archive:  # torch neither tests the checksums nor bounds the sizes.
            size = sum(entry.file_size for entry in archive.infolist())
            if size > path.stat().st_size or archive.testzip():
                raise BadZipFile
        saved = torch.load(path, device, weights_only=True)
    except (BadZipFile, pickle.UnpicklingError):
        raise ValueError("it is damaged, or something else") from None
    version = whole(saved["version"], "version", 1)
    if version > VERSION:
        raise ValueError("it is from a newer release; upgrade pocketburst")
    whole(saved["step"], "step")
    number(saved["seconds"], "seconds", 0)
    if version == 1:
        network = {name: saved["config"][name] for name in ("width", "blocks")}
        header = {"version": 1, "network": network, "ranges": {}, "history": saved["history"]}
        saved |= {"file": "base.safetensors", "header": header}
    text(saved["file"], "file")
    return saved | {"config": upgraded_settings(saved["config"])}


def has_bf16(device: torch.device) -> bool:
    """Whether the processor computes in bfloat16. Emulating it is several times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


class Run:
    """A run in a folder: resumed if the folder holds one, else new, from `init` if given."""

    def __init__(
        self,
        kind: type[Stage],
        folder: Path,
        settings: dict[str, Any],
        init: Path | None,
        device: torch.device,
        **inputs: Any,
    ) -> None:
        """`inputs` are for the stage."""
        self.folder, self.checkpoint = folder, folder / kind.file
        reading = partial(interpreting, folder / STATE, "training state")
        with reading():
            saved = _read(folder / STATE, device) if (folder / STATE).exists() else {}
        if saved and saved["file"] != kind.file:
            raise PocketburstError(f"{folder}: holds the run of {saved['file']}; name a new folder")
        if not saved and self.checkpoint.exists():
            raise PocketburstError(
                f"{folder}: has a checkpoint but no {STATE} to resume from; "
                "train into a new folder, with --init to start from that checkpoint"
            )
        start: Stored | None = None
        if saved:
            with reading():
                start = restore(saved["header"], saved["model"], [kind.trains])
                before = kind.kind(**(kind.shape_of(start) or {}) | saved["config"])
        elif init:
            start = read_checkpoint(checkpoint_path(init), kind.trains)
        shape = kind.shape_of(start) if start else {}
        if shape is None:
            raise PocketburstError(f"{init}: holds another kind of model than {kind.file} does")
        if not saved:
            before = kind.kind(**shape, bf16=has_bf16(device))
        self.config = replace(before, **settings)
        for name in shape:
            had, wanted = getattr(before, name), getattr(self.config, name)
            if wanted != had and not (name in kind.growing and not saved and wanted > had):
                raise PocketburstError(f"{init or folder}: has {name} = {had}")

        torch.manual_seed(self.config.seed)
        self.stage = kind(self.config, device, **inputs)
        self.model = self.stage.build(start).train()
        self.model.to(device).to(memory_format=torch.channels_last)
        self.guide = guide_name(inputs.get("imitate"))
        if saved.get("guide", self.guide) != self.guide:
            had = saved["guide"] or "no model"
            raise PocketburstError(f"{folder}: imitates {had}; resume it with the same --imitate")
        if "anchor" in saved:
            with reading():
                header, weights = saved["anchor"]
                self.stage.anchor = restore(header, weights, [kind.trains])
        if self.stage.anchor:
            self.stage.anchor.to(device).to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.model).requires_grad_(False).eval()
        self.optimizer = Optimizer(self.model, self.config)
        self.step, self.seconds = 0, 0.0
        self.is_whole = True  # False while a step has changed only some of the weights.
        if saved:
            if self.config.optimizer != before.optimizer:
                raise PocketburstError(
                    f"{folder}: a run cannot change its optimizer; start one with --init"
                )
            with reading():
                version = saved["header"]["version"]
                self.average.load_stored(saved["average"], version)
                upgraded = partial(self.model.upgraded, version=version, is_moment=True)
                self.optimizer.load_state_dict(saved["optimizer"], upgraded)
            self.step, self.seconds = saved["step"], saved["seconds"]

    @property
    def progress(self) -> float:
        """From 0 to 1, by steps or by time, whichever is further on."""
        by_steps = self.step / self.config.steps if self.config.steps else 0
        by_time = self.seconds / (60 * self.config.minutes)
        # Time would make a run of so many steps unrepeatable, so there it only ends the run.
        return by_time if not self.config.steps or by_time >= 1 else by_steps

    def advance(self) -> None:
        """Applies the gradients, and moves the average of the weights after them."""
        self.is_whole = False
        self.optimizer.step(self.step, self.progress)
        self.step += 1
        pull = max(1 - self.config.ema, 9 / (self.step + 9))
        with torch.no_grad():
            torch._foreach_lerp_([*self.average.parameters()], [*self.model.parameters()], pull)
        self.is_whole = True

    def save(self) -> None:
        self.optimizer.check()
        config = asdict(self.config)
        state = {
            "version": VERSION,
            "file": self.checkpoint.name,
            "config": config,
            "header": full_header(self.model),
            "model": self.model.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "guide": self.guide,
            "step": self.step,
            "seconds": self.seconds,
        }
        if anchor := self.stage.anchor:
            state["anchor"] = full_header(anchor), anchor.state_dict()
        torch.save(state, data := io.BytesIO())  # On a file, it would hide why a write failed.
        with atomic_path(self.folder / STATE) as temporary:
            temporary.write_bytes(data.getbuffer())
        record = {"config": config, "steps": self.step, "seconds": round(self.seconds)}
        record |= {"imitated": self.guide} if self.guide else {}
        self.average.history = [*self.model.history, {"stage": self.checkpoint.stem, **record}]
        save_checkpoint(self.average, self.checkpoint)
