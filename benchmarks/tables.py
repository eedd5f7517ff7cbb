"""Stored results as the Markdown that the docs show."""

from collections.abc import Callable

from timing import markdown

from pocketburst.graphs.shipped import DEFAULT
from pocketburst.report.columns import COLUMNS
from pocketburst.report.held_out_table import COLUMNS as HELD_OUT_COLUMNS

Results = dict[str, dict]  # By the names of their parts.

MODELS = {"fast": "`fast`", DEFAULT: "Default", "best": "`best`"}
DIGITS = {"psnr": 2, "ssim": 3, "display_lpips": 3, "display_kid": 1}
METRICS = {c.key: c._replace(digits=DIGITS[c.key]) for c in COLUMNS if c.key in DIGITS}
JOBS = {
    DEFAULT: "**Scale 2, the default**",
    "one thread": "Scale 2, one thread",
    "no networks": "Scale 2, all but the networks",
    "neutral": "Scale 2, `--look neutral`",
    "base": "Scale 2, base alone (`--steps 0`)",
    "uncorrected": "Scale 2, `--no-correct`",
    "fast": "Scale 2, `--model fast`",
    "fast corrected": "Scale 2, `--model fast --correct`",
    "best": "Scale 2, `--model best`",
    "scale 1": "Scale 1",
    "zoom": "4x zoom: the middle sixteenth at scale 4",
}
LEAST_SHARE = 0.004  # Of the time, for a stage without a floor to have a row of its own.


def _cores(result: dict) -> str:
    facts = result["provenance"]
    vnni = "with" if facts["vnni"] else "without"
    return f"{facts['cores']} cores of {facts['processor']}, {vnni} VNNI"


def _machine(result: dict) -> str:
    facts = result["provenance"]
    versions = ", ".join(f"{name} {number}" for name, number in facts["versions"].items())
    return f"Measured on {_cores(result)}, under {facts['system']} with {versions}."


def _name(row: dict) -> str:
    steps = {0: ", base alone"}.get(row["steps"], "") if row["model"] != "fast" else ""
    return MODELS.get(row["model"], f"`{row['model']}`") + steps


def _in_order(rows: list[dict]) -> list[dict]:
    """The shipped models from small to large, each before its base, and then any others."""
    places = {name: place for place, name in enumerate(MODELS)}
    return sorted(rows, key=lambda row: (places.get(row["model"], len(places)), -row["steps"]))


def _find(result: dict, **wanted: object) -> dict:
    """The row with these fields that has the most steps, which is a model's default."""
    rows = [row for row in result["rows"] if wanted.items() <= row.items()]
    return max(rows, key=lambda row: row["steps"])


def _cell(row: dict, key: str) -> str:
    return METRICS[key].text(row[key])


def _against_libraw(speed: dict, job: str) -> str:
    return f"{speed['jobs'][job]['seconds'] / speed['libraw_seconds']:.2f}x"


def _lpips_change(row: dict, base: dict) -> str:
    return f"{row['display_lpips'] / base['display_lpips'] - 1:+.1%}"


def jobs(speed: dict) -> str:
    rows = [["LibRaw", f"{speed['libraw_seconds']:.2f}", "1.00x", ""]]
    for name, job in speed["jobs"].items():
        ratio = _against_libraw(speed, name)
        rows.append([JOBS[name], f"{job['seconds']:.2f}", ratio, f"{job['peak_mb']:.0f}"])
    rows.append(["`--help`", f"{speed['help_seconds']:.2f}", "", ""])
    table = markdown(["Job", "Seconds", "Against LibRaw", "Peak memory (MB)"], rows)
    burst = f"The burst is {speed['burst']}, and times are the median of {speed['rounds']}."
    return f"{table}\n{burst}\n{_machine(speed)}\n"


def stages(speed: dict) -> str:
    found = speed["stages"]
    keys = next(iter(found.values()))
    total = {key: sum(stage[key] for stage in found.values()) for key in keys}
    shown = {
        name: stage
        for name, stage in found.items()
        if stage["floor_ms"] or stage["ms"] > LEAST_SHARE * total["ms"]
    }
    rows = [
        [name, f"{stage['ms']:.0f}", f"{stage['gmac']:.1f}" if stage.get("gmac") else ""]
        + (
            [f"{stage['floor_ms']:.1f}", f"{stage['ms'] / stage['floor_ms']:.1f}x"]
            if stage["floor_ms"]
            else ["", ""]
        )
        for name, stage in (shown | {"all": total}).items()
    ]
    table = markdown(["Stage", "ms", "GMAC", "Floor (ms)", "Over its floor"], rows)
    return (
        f"{table}\nThe int8 peak was {speed['int8_gmac_per_s']:.0f} GMAC/s, "
        f"and the memory moved {speed['memory_gb_per_s']:.0f} GB/s.\n"
    )


def tile(result: dict) -> str:
    theirs = result["burstormer_ms"]
    rows = [["Burstormer-style base", f"{theirs:.0f}", ""]]
    rows += [
        [_name(row), f"{row['ms']:.1f}", f"{theirs / row['ms']:.0f}x"]
        for row in _in_order(result["rows"])
    ]
    return f"{markdown(['Model', 'ms', 'Times faster'], rows)}\n{_machine(result)}\n"


def accuracy(results: Results) -> str:
    scores, rows = results["accuracy"], []
    for row in _in_order([row for row in scores["rows"] if row["frames"] == 8]):
        gmac = results["models"]["models"][row["model"]]["gmac_by_steps"][row["steps"]]
        longer = _find(scores, model=row["model"], steps=row["steps"], frames=14)
        cells = [_cell(row, key) for key in ("psnr", "ssim", "display_lpips")]
        rows.append(
            [_name(row), f"{gmac:.3f}", *cells, _cell(longer, "psnr"), _cell(longer, "ssim")]
        )
    header = "Model", "GMAC for 32x32 cells", "8 frames: PSNR (dB)", "SSIM", "Display LPIPS"
    return markdown([*header, "14 frames: PSNR (dB)", "SSIM"], rows)


def correction(results: Results) -> str:
    rows = [
        [f"`--{option}`", *(_cell(row, "psnr") for row in _in_order(found))]
        for option, found in results["accuracy"]["corrections"].items()
    ]
    return markdown(["Base alone, 8 frames: PSNR (dB)", *MODELS.values()], rows)


def few_frames(results: Results) -> str:
    rows = [row for row in results["accuracy"]["rows"] if row["frames"] < 8]
    scores = ["Default: PSNR (dB)", *(_cell(row, "psnr") for row in rows)]
    return markdown(["Frames", *(str(row["frames"]) for row in rows)], [scores])


def beside_control(result: dict) -> str:
    """The first row is the base's."""
    base, kid, rows = result["rows"][0], METRICS["display_kid"], []
    for row in result["rows"]:
        name = {0: "Base alone", 1: "**1 step, the default**"}.get(row["steps"])
        name = "Control" if "control" in row else name or f"{row['steps']} steps"
        cells = [_cell(row, key) for key in ("psnr", "display_lpips", "display_kid")]
        changes = ["", ""]
        if row is not base:
            interval = row.get("versus_first", {}).get(kid.key, {}).get("interval")
            gap = f"{kid.text(row[kid.key] - base[kid.key], '+')} {kid.plus_minus(interval)}"
            changes = [_lpips_change(row, base), gap.strip()]
        rows.append([name, *cells[:2], changes[0], cells[2], changes[1]])
    return markdown(
        ["", "PSNR (dB)", "LPIPS", "Against the base", "KID x1000", "Against the base"], rows
    )


def real(results: Results) -> str:
    rows = [
        ["Default, base alone, one frame" if row["model"] == "single-frame" else _name(row)]
        + [column.text(row[column.key]) for column in HELD_OUT_COLUMNS]
        for row in _in_order(results["real"]["rows"])
    ]
    return markdown(["Model", *(column.title for column in HELD_OUT_COLUMNS)], rows)


def headline(results: Results) -> str:
    speed, scores = results["speed"], results["accuracy"]

    def refiners_trade(model: str) -> str:
        row, base = (
            _find(scores, model=model, frames=8),
            _find(scores, model=model, frames=8, steps=0),
        )
        if row is base:
            return "no refiner"
        return f"{_lpips_change(row, base)} for {base['psnr'] - row['psnr']:.2f} dB"

    lines: dict[str, Callable[[str], str]] = {
        "Eight 12 MP DNGs to a 48 MP JPEG, whole process": (
            lambda model: f"{speed['jobs'][model]['seconds']:.1f} s"
        ),
        "Against the time LibRaw needs just to develop them": (
            lambda model: _against_libraw(speed, model)
        ),
        "Peak memory": lambda model: f"{speed['jobs'][model]['peak_mb']:.0f} MB",
        "PSNR at 4x on our SyntheticBurst-style set, 8 frames": (
            lambda model: f"{_find(scores, model=model, frames=8)['psnr']:.2f} dB"
        ),
        "The refiner's change in display LPIPS, and its cost in PSNR": refiners_trade,
    }
    rows = [[title, *map(cell, MODELS)] for title, cell in lines.items()]
    table = markdown(["", "`--model fast`", "Default", "`--model best`"], rows)
    return f"{table}\nThe times are for {_cores(speed)}.\n"


def sizes(results: Results) -> str:
    rows = []
    for name, title in MODELS.items():
        model = results["models"]["models"][name]
        counts = [f"{model['parameters'][part]:,}" for part in ("base", "refiner")]
        digest = results["models"]["provenance"]["weights"][name][:12]
        rows.append([title, *counts, f"{model['weight_bytes'] / 1e6:.2f}", f"`{digest}`"])
    header = "Parameters: base", "refiner", "Int8 weights at scale 4 (MB)", "Checkpoint's SHA-256"
    return markdown(["Model", *header], rows)


# By the names that mark their places in the docs.
TABLES: dict[str, Callable[[Results], str]] = {
    "headline": headline,
    "sizes": sizes,
    "jobs": lambda results: jobs(results["speed"]),
    "stages": lambda results: stages(results["speed"]),
    "tile": lambda results: tile(results["tile"]),
    "accuracy": accuracy,
    "correction": correction,
    "few frames": few_frames,
    "refiner": lambda results: beside_control(results["refiner"]),
    "soft": lambda results: beside_control(results["soft"]),
    "real": real,
}
