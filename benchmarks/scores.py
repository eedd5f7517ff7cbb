"""The shipped models' sizes, and their scores as `pocketburst eval` gives them."""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from safetensors import safe_open
from timing import POCKETBURST

from pocketburst import load_bundle
from pocketburst.graphs.shipped import BUNDLES, CHECKPOINTS, DEFAULT
from pocketburst.kernels.layout import CORRECTION_MARGIN

FRAMES, ALL_FRAMES, FEW_FRAMES = 8, 14, (1, 2, 4)
CELLS = 32  # Across the paper's tile, for which MACs are given.
# What is kept of each row, if it has a value. Other fields hold times or this machine's paths.
KEPT = (
    *("model", "label", "steps", "frames", "control", "psnr", "ssim", "display_lpips"),
    *("display_kid", "noise_ratio", "fitted_psnr", "fitted_noise_ratio", "lens_variance"),
    *("intervals", "versus_first"),
)


class Setting(NamedTuple):
    """
    Attributes:
        data: The folder with synthetic_val/, photos/val/ and phone_bursts/.
        limit: For a trial, how many bursts to score.
    """

    data: Path
    scratch: Path
    limit: int | None


def pocketburst(*arguments: object) -> None:
    if status := subprocess.run([*POCKETBURST, *map(str, arguments)], stdout=sys.stderr).returncode:
        sys.exit(status)


def _eval(setting: Setting, *arguments: object) -> list[dict]:
    pocketburst("eval", *arguments, "--json", path := setting.scratch / "scores.json")
    rows = json.loads(path.read_text())["results"]
    for row in rows:
        row["backbones"] = {k: Path(v).name for k, v in row.get("backbones", {}).items()}
    return [
        {key: row[key] for key in (*KEPT, "backbones") if row.get(key) not in (None, {})}
        | {"bursts": len(row["bursts"])}
        for row in rows
    ]


def _on_set(
    setting: Setting, dataset: Path, frames: int, *options: object, metrics: tuple[str, ...] = ()
) -> list[dict]:
    limit = ("--limit", setting.limit) if setting.limit else ()
    rows = _eval(
        setting,
        dataset,
        "--frames",
        frames,
        *limit,
        "--metrics",
        ",".join(metrics) or "none",
        "--display-only",
        *options,
    )
    if missing := [name for name in metrics if f"display_{name}" not in rows[0]]:
        sys.exit(f"{' and '.join(missing)} could not be scored, so nothing is stored")
    return rows


def _variants() -> list[list[object]]:
    """Options that, between them, give every model's base and every refiner's single step."""
    refined = [name for name in BUNDLES if load_bundle(name).has_refiner]
    groups = (refined, "0,1"), ([name for name in BUNDLES if name not in refined], "0")
    return [
        [*(f"--model={name}" for name in names), "--steps", steps]
        for names, steps in groups
        if names
    ]


def models(setting: Setting) -> dict:
    found = {}
    for name in BUNDLES:
        bundle, parameters = load_bundle(name), {"base": 0, "refiner": 0}
        with safe_open(CHECKPOINTS[name], "numpy") as file:
            for key in file.keys():  # noqa: SIM118  It is no dict.
                part = "refiner" if key.startswith("refiner.") else "base"
                parameters[part] += math.prod(file.get_slice(key).get_shape())
        names = ("network_x4", "refine_x4")[: 1 + bundle.has_refiner]
        graphs = [bundle.manifest.graphs[graph] for graph in names]
        step = bundle.tile - 2 * CORRECTION_MARGIN * bundle.has_refiner
        found[name] = {
            "parameters": parameters,
            "weight_bytes": graphs[-1].weight_bytes,
            "gmac_by_steps": [graph.macs * (CELLS / step) ** 2 / 1e9 for graph in graphs],
        }
    return {"models": found}


def accuracy(setting: Setting) -> dict:
    dataset, rows = setting.data / "synthetic_val", []
    for options in _variants():
        rows += _on_set(setting, dataset, FRAMES, *options, metrics=("lpips",))
        rows += _on_set(setting, dataset, ALL_FRAMES, *options)
    for frames in FEW_FRAMES:
        rows += _on_set(setting, dataset, frames, "--model", DEFAULT)
    models = [f"--model={name}" for name in BUNDLES]
    corrections = {
        option: _on_set(setting, dataset, FRAMES, *models, "--steps=0", f"--{option}")
        for option in ("no-correct", "correct")
    }
    return {"rows": rows, "corrections": corrections}


def _beside_control(setting: Setting, dataset: Path, steps: str) -> dict:
    """The control is tuned for one step's PSNR alone, since each tuning takes minutes."""
    (refined,) = _on_set(setting, dataset, FRAMES, "--steps=1")
    options = "--steps", steps, "--control", refined["psnr"]
    return {"rows": _on_set(setting, dataset, FRAMES, *options, metrics=("lpips", "kid"))}


def refiner(setting: Setting) -> dict:
    return _beside_control(setting, setting.data / "synthetic_val", "0,1,2,4")


def soft(setting: Setting) -> dict:
    photos = sorted((setting.data / "photos/val").iterdir())[: setting.limit]
    options = "--camera=synthetic", "--enlarge=1.5", "--bursts=2"
    pocketburst("simulate", *photos, *options, "-o", dataset := setting.scratch / "soft")
    return _beside_control(setting, dataset, "0,1")


def real(setting: Setting) -> dict:
    bursts = sorted((setting.data / "phone_bursts").glob("*/"))[: setting.limit]
    variants = _variants()
    variants[-1].append("--baseline=single-frame")
    rows = [row for options in variants for row in _eval(setting, *bursts, *options)]
    for row in rows:  # They come from several runs, each with its own first row.
        row.pop("versus_first", None)
    return {"rows": rows}
