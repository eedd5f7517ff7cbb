"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from pocketburst import __version__
from pocketburst.evaluate.entrants import Entrant
from pocketburst.evaluate.sets.dataset import Dataset
from pocketburst.files.threads import map_in_order
from pocketburst.profile.machine import processor
from pocketburst.report import pictures
from pocketburst.report.columns import protocol_notes, scored_columns
from pocketburst.report.plots import accuracy_latency, perception_distortion, save_plot

Row = dict[str, Any]


def _address(kind: str, file: BytesIO) -> str:
    return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"


def _picture(picture: pictures.Picture, exact: bool = True) -> str:
    """Pictures that users zoom into are lossless, or the codec's texture would be judged."""
    file = BytesIO()
    Image.fromarray(picture).save(
        file, "webp", lossless=exact, quality=30 if exact else 85, method=2
    )
    return _address("webp", file)


def _plot(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    save_plot(figure, file := BytesIO(), "svg")
    return _address("svg+xml", file)


def render(template: str, **values: Any) -> str:
    """One of the pages in page/."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["picture"] = _picture
    scale = pictures.heat(np.arange(256, dtype=np.uint8)[None])
    return templates.get_template(template).render(version=__version__, error_scale=scale, **values)


def profiled_ms(row: Row, profile: Row) -> float | None:
    """The median time of the same model at the same steps, if the profile has one."""
    times = {(item["model"], item["steps"]): item["median_ms"] for item in profile["results"]}
    return None if row.get("emulated") else times.get((row["model"], row.get("steps")))


def _latency_note(dataset: Dataset, profile: Row | None) -> str:
    if profile:
        return (
            "Latency: from files to photo on {name}, for {frames} frames of {width}x{height} at "
            "scale {scale}; the median of a profile's runs."
        ).format_map(profile["input"] | profile["machine"])
    height, width = dataset.read(dataset.names[0]).burst.frames[0].mosaic.shape
    return (
        f"Latency: one thread of {processor()}, for frames of {width}x{height} at "
        "scale 4; the median over the bursts, while other threads scored. It is not a phone's."
    )


def render_report(
    dataset: Dataset,
    entrants: Sequence[Entrant],
    rows: Sequence[Row],
    profile: Row | None = None,
    threads: int | None = None,
) -> str:
    """The page for the entrants' results. Latency is the profile's, or else the results' own."""
    rows = [
        row | {"latency_ms": profiled_ms(row, profile) if profile else row["median_ms"]}
        for row in rows
    ]
    cards = map_in_order(
        lambda item: pictures.draw_card(dataset, entrants, item[1], item[0] < pictures.WORST),
        enumerate(pictures.choose_bursts(dataset, rows)),
        threads,
    )
    columns = scored_columns(rows)
    best = {
        column.key: (max if column.higher_is_better else min)(
            row[column.key] for row in rows if row[column.key] is not None
        )
        for column in columns
    }
    return render(
        "page.html",
        title=dataset.files.root.resolve().name,
        rows=rows,
        columns=columns,
        burst_columns=[c for c in columns if not c.key.endswith(("fid", "kid"))],
        best=best if len(rows) > 1 else {},
        notes=[*protocol_notes(rows), _latency_note(dataset, profile)],
        latency_plot=_plot(accuracy_latency(rows)),
        perception_plot=_plot(perception_distortion(rows)),
        cards=list(cards),
        full_error=pictures.FULL_ERROR,
    )
