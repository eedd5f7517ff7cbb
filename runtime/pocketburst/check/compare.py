"""Figures against their baseline."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from pocketburst.check.baseline import Figures
from pocketburst.check.latency import Ratio
from pocketburst.check.metrics import METRICS, allowance, metric_name
from pocketburst.graphs.legacy import RETIRED_GRAPHS

Status = Literal["failed", "passed", "improved", "skipped", "stored"]
Tolerances = Mapping[str, float | str]


class Verdict(NamedTuple):
    key: str
    status: Status
    baseline: float | None
    now: float | None
    limit: float | None
    note: str = ""


def slack(key: str, baseline: float, tolerances: Tolerances) -> float:
    """By the key's own tolerance if it has one, else by its metric's."""
    return allowance(tolerances.get(key, tolerances[metric_name(key)]), baseline)


def judge(key: str, baseline: float | None, now: float | None, tolerances: Tolerances) -> Verdict:
    if baseline is None:
        return Verdict(key, "skipped", None, now, None, "not in the baseline; add it with --update")
    allowed, worse = slack(key, baseline, tolerances), METRICS[metric_name(key)].worse
    limit = baseline + worse * allowed
    if now is None:
        return Verdict(key, "failed", baseline, None, limit, "can no longer be measured")
    loss = worse * (now - baseline)
    # In this order, a NaN fails.
    status: Status = "improved" if loss < -allowed else "passed" if loss <= allowed else "failed"
    return Verdict(key, status, baseline, now, limit)


def compare(baseline: Figures, now: Figures, tolerances: Tolerances) -> Iterator[Verdict]:
    for key in baseline | now:
        name = metric_name(key)
        # A sparse metric's total says whether it was counted at all.
        before, after = (
            figures.get(key, 0 if METRICS[name].sparse and name in figures else None)
            for figures in (baseline, now)
        )
        if name == "macs" and after is None and key.partition("/")[2].startswith(RETIRED_GRAPHS):
            yield judge(key, before, 0, tolerances)._replace(note="a kernel does its work")
        else:
            yield judge(key, before, after, tolerances)


def judge_ratio(key: str, baseline: float, now: Ratio, tolerances: Tolerances) -> Verdict:
    """Judges by the median, unless the confidence interval is too wide to tell.

    It is too wide if a failure could be no change at all, or a pass could be twice the tolerance.
    """
    verdict = judge(key, baseline, now.median, tolerances)
    note = f"between {now.low:.2f} and {now.high:.2f}"
    could_be_unchanged = now.low <= baseline
    # A busy machine stretches work but not sleep, so there a new wait looks smaller than it is.
    could_be_far_slower = (now.high - baseline) * now.stretch > 2 * slack(key, baseline, tolerances)
    if could_be_unchanged if verdict.status == "failed" else could_be_far_slower:
        return verdict._replace(status="skipped", note=f"too busy to tell: {note}")
    return verdict._replace(note=note)


def is_settled(key: str, baseline: float, now: Ratio, tolerances: Tolerances) -> bool:
    """Whether more rounds are unlikely to change the verdict."""
    limit = baseline + slack(key, baseline, tolerances)
    is_clear = judge_ratio(key, baseline, now, tolerances).status != "skipped"
    return is_clear and not now.low <= limit <= now.high
