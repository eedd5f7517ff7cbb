"""The scores on held-out frames as text."""

from collections.abc import Sequence
from typing import Any

from pocketburst.report.columns import Column
from pocketburst.report.table import table_block

COLUMNS = (
    Column("psnr", "PSNR (dB)", 3),
    Column("noise_ratio", "error/noise", 3),
    Column("fitted_psnr", "fitted PSNR (dB)", 3),
    Column("fitted_noise_ratio", "fitted error/noise", 3),
    Column("lens_variance", "lens (px²)", 3),
)


def held_out_notes(rows: Sequence[dict[str, Any]]) -> list[str]:
    """What a reader has to know before quoting the scores."""
    notes = [
        f"{burst['burst']}: predicted {burst['valid']:.0%} of {', '.join(burst['held_out'])}."
        for burst in rows[0]["bursts"]
    ]
    notes += [
        "The errors include those frames' own noise, so a perfect picture has an error/noise of 1.",
        f"The first two scores take a lens blur of {rows[0]['blur']:g} pixels. If the true one is "
        "larger, they favour soft pictures.",
        "Fitted scores take the blur that suits each picture best, whose variance is the last "
        "column. They ignore sharpening, so compare models by them if the lens is unknown.",
    ]
    if any(rows[0]["intervals"].values()):
        notes.append("± is half of a 95% confidence interval, over the parts of these pictures.")
    return notes


def held_out_table(rows: Sequence[dict[str, Any]]) -> str:
    return "\n\n".join([table_block(rows, COLUMNS, "model"), "\n".join(held_out_notes(rows))])
