"""The scores as text."""

from collections.abc import Sequence
from typing import Any

from pocketburst.report.columns import Column, protocol_notes, scored_columns
from pocketburst.text_table import columns as as_table


def _cell(row: dict[str, Any], column: Column) -> str:
    plus_minus = column.plus_minus(row["intervals"].get(column.key))
    return f"{column.text(row[column.key])} {plus_minus}".rstrip()


def _change(row: dict[str, Any], column: Column) -> str:
    if not (change := row["versus_first"].get(column.key)):
        return "-"
    return (
        f"{column.text(change['difference'], '+')} {column.plus_minus(change['interval'])}".rstrip()
    )


def table_block(rows: Sequence[dict[str, Any]], columns: Sequence[Column], corner: str) -> str:
    """A line for each row, and under it another for its difference from the first."""
    lines = [[corner, "precision", "frames", *(c.title for c in columns)]]
    for row in rows:
        start = [row["label"], row["precision"] or "-", str(row["frames"] or "-")]
        lines.append(start + [_cell(row, column) for column in columns])
        if row["versus_first"]:
            lines.append(["  against the first", "", "", *(_change(row, c) for c in columns)])
    return as_table(lines)


def score_table(rows: Sequence[dict[str, Any]]) -> str:
    """A table for linear scores and one for display scores, then the protocol."""
    blocks = []
    for space, is_display in (("linear", False), ("display", True)):
        if columns := [c for c in scored_columns(rows) if c.is_display == is_display]:
            blocks.append(table_block(rows, columns, f"model ({space})"))
    notes = protocol_notes(rows)
    if any(rows[0]["intervals"].values()):
        notes.append("± is half of a 95% confidence interval.")
    return "\n\n".join([*blocks, "\n".join(notes)])
