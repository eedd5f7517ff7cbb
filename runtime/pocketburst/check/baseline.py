"""The stored figures that `check` compares with. docs/check.md describes the file."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.check.metrics import METRICS, allowance, metric_name
from pocketburst.errors import PocketburstError
from pocketburst.files.versioned import number, read_versioned, text, whole, write_json
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.graphs.contract import MAX_STRENGTH, STEP_PLANS
from pocketburst.graphs.manifest import FILE_NAME
from pocketburst.graphs.shipped import BUNDLES, DEFAULT

KIND, VERSION = "pocketburst-baseline", 1

Figures = dict[str, float]


@dataclass(frozen=True)
class Settings:
    """How the bundles are run. None is the bundle's default."""

    frames: int = 8
    steps: int | None = None
    seed: int = 0
    strength: float = 1.0

    @property
    def sampling(self) -> dict[str, Any]:
        return {"steps": self.steps, "seed": self.seed, "strength": self.strength}


@dataclass
class Entry:
    """
    Attributes:
        path: From the baseline's folder; or None, "fast" or "best" for a shipped bundle.
        ratios: Latency figures for each processor, since a ratio holds for only one.
    """

    path: str | None
    format: str
    precision: str
    figures: Figures = field(default_factory=dict)
    ratios: dict[str, Figures] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.path or "shipped"

    @property
    def parts(self) -> set[str]:
        parts = {METRICS[metric_name(key)].part for key in self.figures}
        return parts | {"latency"} if self.ratios else parts


@dataclass
class Baseline:
    """
    Attributes:
        dataset: From the baseline's folder; None for the built-in bursts.
    """

    file: Path
    settings: Settings = field(default_factory=Settings)
    dataset: str | None = None
    tolerances: dict[str, float | str] = field(
        default_factory=lambda: {name: metric.tolerance for name, metric in METRICS.items()}
    )
    bundles: list[Entry] = field(default_factory=list)

    def locate(self, path: str | None) -> Path | None:
        return None if path is None else Path(os.path.normpath(self.file.resolve().parent / path))

    def locate_bundle(self, path: str | None) -> Path:
        """A bundle beside the file comes before a shipped one of the same name."""
        folder = self.locate(path) or BUNDLES[DEFAULT]
        return BUNDLES[path] if path in BUNDLES and not (folder / FILE_NAME).exists() else folder

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), self.file.resolve().parent)).as_posix()

    def blank_entry(self, bundle: StoredBundle) -> Entry:
        path: str | None = self.relative(bundle.folder)
        for name in (None, *BUNDLES):
            if self.locate_bundle(name).resolve() == bundle.folder.resolve():
                path = name
                break
        return Entry(path, bundle.manifest.format, bundle.manifest.precision)

    def own_entry(self, bundle: StoredBundle) -> Entry:
        """The entry with its path, which is added if there is none."""
        new = self.blank_entry(bundle)
        if all(entry.path != new.path for entry in self.bundles):
            self.bundles.append(new)
        return next(entry for entry in self.bundles if entry.path == new.path)

    def counterpart(self, bundle: StoredBundle) -> Entry:
        """The entry with its path, or else the only one of its kind, or else the only one."""
        new = self.blank_entry(bundle)
        same_path = [entry for entry in self.bundles if entry.path == new.path]
        alike = [e for e in self.bundles if (e.format, e.precision) == (new.format, new.precision)]
        for entries in (same_path, alike, self.bundles):
            if len(entries) == 1:
                return entries[0]
        raise PocketburstError(
            f"{self.file}: has {len(alike)} {new.format} {new.precision} bundles to compare "
            f"{bundle.folder} with; add it with --update"
        )

    def write(self) -> None:
        fields = asdict(self)
        del fields["file"]
        write_json(self.file, {"kind": KIND, "version": VERSION, **fields})


def _figures(fields: dict[str, Any]) -> Figures:
    return {text(key, "a key"): number(value, metric_name(key)) for key, value in fields.items()}


def _path(value: Any) -> str | None:
    if value is not None and "\0" in text(value, "a path"):
        raise ValueError("a path holds a null character")
    return value


def _entry(fields: dict[str, Any]) -> Entry:
    ratios = {
        name: {key: number(pair[key], key, 1e-6) for key in ("latency", "cpu_time")}
        for name, pair in fields["ratios"].items()
    }
    kind = text(fields["format"], "format"), text(fields["precision"], "precision")
    return Entry(_path(fields["path"]), *kind, _figures(fields["figures"]), ratios)


def _settings(fields: dict[str, Any]) -> Settings:
    settings = Settings(**fields)
    if type(settings.frames) is not int or not 1 <= settings.frames <= MAX_FRAMES:
        raise ValueError(f"frames must be from 1 to {MAX_FRAMES}, got {settings.frames!r}")
    if settings.steps is not None and whole(settings.steps, "steps") not in STEP_PLANS:
        raise ValueError(f"steps must be 0, 1, 2 or 4, got {settings.steps}")
    whole(settings.seed, "seed", 0, 2**32 - 1)
    if number(settings.strength, "strength", 0) > MAX_STRENGTH:
        raise ValueError(f"strength must be at most {MAX_STRENGTH}, got {settings.strength}")
    return settings


def read_baseline(file: Path) -> Baseline:
    def parse(fields: dict[str, Any]) -> Baseline:
        baseline = Baseline(file, _settings(fields["settings"]), _path(fields["dataset"]))
        for key, tolerance in fields["tolerances"].items():
            metric_name(key)
            allowance(tolerance, 1)
            baseline.tolerances[key] = tolerance
        baseline.bundles = list(map(_entry, fields["bundles"]))
        return baseline

    return read_versioned(file, KIND, VERSION, parse)
