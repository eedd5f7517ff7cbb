"""What a baseline holds, which way is worse, and by how much each figure may move.

A figure's key is its metric's name, then any details after slashes: `macs/network_x2`.
"""

import math
from typing import NamedTuple

PARTS = ("accuracy", "graphs", "latency")


class Metric(NamedTuple):
    """
    Attributes:
        worse: 1 if more is worse, -1 if less is.
        tolerance: The default, in the metric's unit or as a percentage of the baseline.
        form: For printing.
        sparse: Whether a missing figure means 0.
    """

    part: str
    worse: int
    tolerance: float | str
    form: str
    sparse: bool = False


METRICS = {
    "psnr": Metric("accuracy", -1, 0.05, ".3f"),
    "ssim": Metric("accuracy", -1, 0.001, ".4f"),
    "lpips": Metric("accuracy", 1, 0.003, ".4f"),
    "display_psnr": Metric("accuracy", -1, 0.05, ".3f"),
    "display_ssim": Metric("accuracy", -1, 0.002, ".4f"),
    "display_lpips": Metric("accuracy", 1, 0.003, ".4f"),
    "burst_psnr": Metric("accuracy", -1, 0.2, ".3f"),
    "photo_psnr": Metric("accuracy", -1, 0.1, ".3f"),
    "photo_detail": Metric("accuracy", -1, "2%", ".3f"),
    "off_delegate": Metric("graphs", 1, 0, ".0f", sparse=True),
    "left_float": Metric("graphs", 1, 0, ".0f", sparse=True),
    "macs": Metric("graphs", 1, "1%", ",.0f"),
    "size_bytes": Metric("graphs", 1, "2%", ",.0f"),
    "latency": Metric("latency", 1, "15%", ".2f"),
    "cpu_time": Metric("latency", 1, "15%", ".2f"),
}


def metric_name(key: str) -> str:
    name = key.partition("/")[0]
    if name not in METRICS:
        raise ValueError(f"{name!r} is not one of {', '.join(METRICS)}")
    return name


def allowance(tolerance: float | str, baseline: float) -> float:
    """A tolerance such as 0.05 or "15%" in the metric's unit."""
    is_relative = isinstance(tolerance, str) and tolerance.endswith("%")
    amount = float(str(tolerance).removesuffix("%"))
    if not 0 <= amount < math.inf:
        raise ValueError(f"a tolerance cannot be {tolerance}")
    return amount * abs(baseline) / 100 if is_relative else amount
