"""A profile as text."""

from collections import Counter
from collections.abc import Iterator

from pocketburst.profile.record import Fields
from pocketburst.text_table import columns

TOP_OPERATORS = 8

# Heading, field, what to divide it by, and format.
_TOTALS = (
    ("median ms", "median_ms", 1, ".0f"),
    ("p95 ms", "p95_ms", 1, ".0f"),
    ("cold ms", "cold_ms", 1, ".0f"),
    ("ms/MP/frame", "ms_per_mp_frame", 1, ".1f"),
    ("drift %", "drift_percent", 1, "+.1f"),
    ("peak MB", "peak_memory_mb", 1, ".0f"),
    ("GMAC", "macs", 1e9, ".1f"),
    ("size MB", "size_bytes", 1e6, ".2f"),
)
_CALLS = (
    ("calls", "calls", 1, ".0f"),
    ("mean ms", "mean_ms", 1, ".2f"),
    ("median ms", "median_ms", 1, ".2f"),
    ("p95 ms", "p95_ms", 1, ".2f"),
    ("MMAC/tile", "macs", 1e6, ".1f"),
)
_NOTES = {
    "emulated": "No times: this runtime is emulated here.",
    "tool": "The graphs alone, one call after another; a whole run also needs the kernels.",
}

_Layout = tuple[tuple[str, str, float, str], ...]


def _figures(title: str, rows: list[tuple[str, Fields]], layout: _Layout) -> str:
    cells = [
        [name, *("-" if row[key] is None else f"{row[key] / by:{f}}" for _, key, by, f in layout)]
        for name, row in rows
    ]
    return columns([[title, *(heading for heading, *_ in layout)], *cells])


def _shares(title: str, times: list[tuple[str, float]], total: float) -> str:
    cells = [[name, f"{ms:.1f}", f"{ms / (total or 1):.0%}"] for name, ms in times]
    return columns([[title, "ms", "share"], *cells])


def _details(row: Fields) -> Iterator[str]:
    runs = f", runs {len(row['runs_ms'])}" if row["runs_ms"] else ""
    note = f"\n{_NOTES[row['measured']]}" if row["measured"] in _NOTES else ""
    yield (
        f"{row['model']}: {row['format']} {row['precision']} on {row['runtime']}; "
        f"steps {row['steps']}, threads {row['threads']}{runs}{note}"
    )
    if stages := row["stages_ms"]:
        total = sum(stages.values())
        yield _shares("stage", [*stages.items(), ("all", total)], total)
    yield _figures("graph, one call", list(row["graphs"].items()), _CALLS)
    operators = Counter(
        {
            f"{name} {kind}": ms * graph["calls"]
            for name, graph in row["graphs"].items()
            for kind, ms in graph["operators_ms"].items()
        }
    )
    if operators:
        top = [(name, float(ms)) for name, ms in operators.most_common(TOP_OPERATORS)]
        yield _shares("slowest operators, all calls", top, sum(operators.values()))


def as_text(profile: Fields) -> str:
    machine = "{name}, {system}, {architecture}, cores {cores}".format(**profile["machine"])
    burst = "{frames} frames of {width}x{height} at scale {scale}".format(**profile["input"])
    details = [part for row in profile["results"] for part in _details(row)]
    totals = _figures("model", [(row["model"], row) for row in profile["results"]], _TOTALS)
    return "\n\n".join([*details, f"{machine}\n{burst}", totals])
