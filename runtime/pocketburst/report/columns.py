"""How each metric is headed and printed."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Column(NamedTuple):
    key: str
    title: str
    digits: int
    factor: float = 1

    @property
    def higher_is_better(self) -> bool:
        return self.key.endswith(("psnr", "ssim"))

    @property
    def is_display(self) -> bool:
        return self.key.startswith("display_")

    @property
    def full_title(self) -> str:
        space = "Display" if self.is_display else "Linear"
        return f"{space} {self.title}" if self in COLUMNS else self.title

    def text(self, value: float | None, sign: str = "") -> str:
        return "-" if value is None else f"{value * self.factor:{sign}.{self.digits}f}"

    def plus_minus(self, interval: list[float] | None) -> str:
        return f"±{self.text((interval[1] - interval[0]) / 2)}" if interval else ""


_LINEAR = (
    Column("psnr", "PSNR (dB)", 2),
    Column("ssim", "SSIM", 4),
    Column("lpips", "LPIPS", 4),
    Column("lpips_vgg", "LPIPS-VGG", 4),
    Column("fid", "FID", 1),
    Column("kid", "KID x1000", 2, 1000),
)
COLUMNS = (*_LINEAR, *(column._replace(key=f"display_{column.key}") for column in _LINEAR))


def scored_columns(rows: Sequence[dict[str, Any]]) -> list[Column]:
    return [column for column in COLUMNS if any(row[column.key] is not None for row in rows)]


def protocol_notes(rows: Sequence[dict[str, Any]]) -> list[str]:
    """What a reader has to know before quoting the scores."""
    first = rows[0]
    notes = [f"Protocol: {first['protocol']}, on {len(first['bursts'])} bursts."]
    if first["flow"]:
        notes.append(f"Flow: {first['flow']}. Published scores use PWC-Net.")
    if first["fid_method"]:
        notes.append(f"FID and KID: {first['fid_method']}.")
    for row in rows:
        if row.get("emulated"):
            notes.append(f"{row['label']}: ran in {row['runtime']}, not in its own runtime.")
        if lost := sum(burst["psnr"] is None for burst in row["bursts"]):
            notes.append(f"{row['label']}: {lost} bursts have no valid pixel, so no PSNR or SSIM.")
    return notes
