"""The settings that every training run has, from a TOML file and the command line."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pocketburst.errors import PocketburstError
from pocketburst.kernels.layout import BLOCK_CELLS
from pocketburst_train.data.mix import Shares
from pocketburst_train.model.upgrade import upgraded_settings

Rules = Mapping[str, tuple[bool, str]]


@dataclass(frozen=True)
class Settings:
    """Checks each field against its default's type, and then against `rules`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if kind is tuple and isinstance(value, list | tuple):
                object.__setattr__(self, field.name, tuple(value))
                if not all(type(item) is int and item > 0 for item in value):
                    raise PocketburstError(f"{field.name} must hold whole numbers, got {value!r}")
            elif type(value) not in ((int, float) if kind is float else (kind,)):
                raise PocketburstError(
                    f"{field.name} must be of type {kind.__name__}, got {value!r}"
                )
            elif kind is not str and not 0 <= value < math.inf:
                raise PocketburstError(f"{field.name} must be zero or more, got {value}")
        for name, (holds, wanted) in self.rules().items():
            if not holds:
                raise PocketburstError(f"{name} must be {wanted}, got {getattr(self, name)}")

    def shape[Shape](self, kind: type[Shape]) -> Shape:
        """A dataclass, from the settings that have the names of its fields."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})  # type: ignore[arg-type]

    def rules(self) -> Rules:
        """For some fields, whether the value is allowed, and what is."""
        return {}


@dataclass(frozen=True)
class RunConfig(Settings):
    """docs/training.md describes each field."""

    minutes: float = 60.0
    steps: int = 0
    batch: int = 8
    crop: int = 24
    wide_share: float = 0.5
    quad_share: float = 0.0
    picture_share: float = 0.0
    soft_share: float = 0.0
    drawn_share: float = 0.0
    reuse: int = 1
    workers: int = 0
    sensor: str = ""
    optimizer: str = "muon"
    learning_rate: float = 1.5e-3
    weight_decay: float = 0.02
    ema: float = 0.998
    bf16: bool = False  # A new run turns it on where the processor has it.
    compile: bool = False
    seed: int = 0
    held_out: int = 16
    validate_minutes: float = 3.0

    @property
    def shares(self) -> Shares:
        others = self.quad_share, self.picture_share, self.soft_share, self.drawn_share
        return Shares(self.wide_share, *others)

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "minutes": (self.minutes > 0, "above 0"),
            "batch": (1 <= self.batch <= 1024, "1 to 1024"),
            "crop": (
                self.crop in range(BLOCK_CELLS, 129, BLOCK_CELLS),
                f"a multiple of {BLOCK_CELLS} up to 128",
            ),
            "wide_share": (self.wide_share <= 1, "at most 1"),
            "quad_share": (self.quad_share <= 1, "at most 1"),
            "picture_share": (self.quad_share + self.picture_share <= 1, "at most 1 - quad_share"),
            "soft_share": (self.soft_share <= 1, "at most 1"),
            "drawn_share": (self.drawn_share <= 1, "at most 1"),
            "reuse": (self.reuse >= 1, "at least 1"),
            "workers": (self.workers <= 64, "at most 64"),
            "optimizer": (self.optimizer in ("muon", "adamw"), "muon or adamw"),
            "seed": (self.seed < 2**63, "below 2^63"),
            "ema": (self.ema < 1, "below 1"),
        }


def read_settings(kind: type[RunConfig], path: Path | None, overrides: list[str]) -> dict[str, Any]:
    """The fields that a TOML file and then some `name=value` lines set. Text needs no quotes."""
    defaults = {field.name: field.default for field in fields(kind)}
    settings: dict[str, Any] = {}
    sources: list[Path | str] = [path, *overrides] if path else [*overrides]
    for source in sources:
        try:
            if isinstance(source, Path):
                settings |= tomllib.loads(source.read_text("utf-8-sig"))
            else:
                name, _, value = (part.strip() for part in source.partition("="))
                is_text = isinstance(defaults.get(name), str)
                settings |= {name: value.strip("\"'")} if is_text else tomllib.loads(source)
            if "coarse_blurs" in defaults:
                settings = upgraded_settings(settings)
            if unknown := sorted(settings.keys() - defaults.keys()):
                raise ValueError(f"unknown setting {unknown[0]}; there are {', '.join(defaults)}")
        except OSError as error:
            raise PocketburstError(f"{source}: cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise PocketburstError(f"{source}: {error}") from None
    return settings
