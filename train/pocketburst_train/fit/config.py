"""The settings of a training run, from a TOML file and the command line."""

import math
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import BLOCK
from pocketburst_train.model.network import NetworkConfig


@dataclass(frozen=True)
class TrainConfig:
    """docs/training.md describes each field."""

    width: int = NetworkConfig.width
    blocks: int = NetworkConfig.blocks
    minutes: float = 60.0
    steps: int = 0
    batch: int = 8
    crop: int = 24
    wide_share: float = 0.5
    learning_rate: float = 1.5e-3
    weight_decay: float = 0.02
    ema: float = 0.998
    bf16: bool = True
    seed: int = 0
    held_out: int = 16
    validate_minutes: float = 3.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if type(value) not in ((int, float) if kind is float else (kind,)):
                raise PocketburstError(
                    f"{field.name} must be of type {kind.__name__}, got {value!r}"
                )
            if not 0 <= value < math.inf:
                raise PocketburstError(f"{field.name} must be zero or more, got {value}")
        rules = {
            "minutes": (self.minutes > 0, "above 0"),
            "batch": (1 <= self.batch <= 1024, "1 to 1024"),
            "crop": (self.crop in range(BLOCK, 129, BLOCK), f"a multiple of {BLOCK} up to 128"),
            "wide_share": (self.wide_share <= 1, "at most 1"),
            "ema": (self.ema < 1, "below 1"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise PocketburstError(f"{name} must be {wanted}, got {getattr(self, name)}")
        _ = self.network

    @property
    def network(self) -> NetworkConfig:
        return NetworkConfig(self.width, self.blocks)


def read_settings(path: Path | None, overrides: list[str]) -> dict[str, Any]:
    """The fields that a TOML file and then some `name=value` lines set."""
    settings: dict[str, Any] = {}
    sources: list[Path | str] = [path, *overrides] if path else [*overrides]
    for source in sources:
        try:
            text = source.read_text("utf-8-sig") if isinstance(source, Path) else source
            settings |= tomllib.loads(text)
            known = [field.name for field in fields(TrainConfig)]
            if unknown := sorted(settings.keys() - known):
                raise ValueError(f"unknown setting {unknown[0]}; there are {', '.join(known)}")
            TrainConfig(**settings)
        except ValueError as error:
            raise PocketburstError(f"{source}: {error}") from None
    return settings
