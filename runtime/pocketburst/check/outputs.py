"""Verdicts as a table, as Markdown and as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args
from xml.etree import ElementTree

from pocketburst.check.compare import Status, Verdict
from pocketburst.check.metrics import METRICS, metric_name
from pocketburst.text_table import columns

HEADINGS = ("figure", "result", "baseline", "now", "limit", "note")
SHOWN_FAILURES = 10


class Outcome(NamedTuple):
    """One bundle's verdicts, and what ran it."""

    label: str
    runtime: str
    verdicts: Sequence[Verdict]


def _printable(text: str) -> str:
    """XML cannot hold control characters, nor UTF-8 a file name's stray bytes."""
    return "".join(char if char.isprintable() else "?" for char in text)


def _cells(verdict: Verdict) -> list[str]:
    form = METRICS[metric_name(verdict.key)].form
    figures = (verdict.baseline, verdict.now, verdict.limit)
    status = verdict.status.upper() if verdict.status == "failed" else verdict.status
    numbers = ("-" if value is None else format(value, form) for value in figures)
    return [_printable(verdict.key), status, *numbers, verdict.note]


def _loss(verdict: Verdict) -> float:
    change = (verdict.now or 0) - (verdict.baseline or 0)
    return METRICS[metric_name(verdict.key)].worse * change


def _notable(verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
    """For each metric, the worst failures; without any, the worst figure of each result."""
    groups: dict[str, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        groups[metric_name(verdict.key)].append(verdict)
    for group in groups.values():
        group.sort(key=_loss, reverse=True)
        failed = [verdict for verdict in group if verdict.status == "failed"]
        worst = {verdict.status: verdict for verdict in reversed(group)}
        yield from failed[:SHOWN_FAILURES] or worst.values()


def summary(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(verdict.status for outcome in outcomes for verdict in outcome.verdicts)
    return ", ".join(f"{counts[name]} {name}" for name in get_args(Status) if counts[name])


def as_text(outcome: Outcome) -> str:
    rows = [HEADINGS, *map(_cells, _notable(outcome.verdicts))]
    lines = columns([row[:-1] for row in rows], left=2).split("\n")
    table = (f"{line}  {row[-1]}".rstrip() for line, row in zip(lines, rows, strict=True))
    return "\n".join([f"{_printable(outcome.label)}: {outcome.runtime}", *table])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_{}\[\]()<>#+!|~&$@:]", r"\\\g<0>", _printable(text))


def as_markdown(outcomes: Sequence[Outcome]) -> str:
    lines = [f"## pocketburst check: {summary(outcomes)}"]
    for outcome in outcomes:
        lines += ["", f"### {_escaped(outcome.label)}", "", _escaped(outcome.runtime), ""]
        lines += [f"| {' | '.join(map(str.capitalize, HEADINGS))} |", "|---|---|--:|--:|--:|---|"]
        for verdict in _notable(outcome.verdicts):
            cells = list(map(_escaped, _cells(verdict)))
            if verdict.status == "failed":
                cells[1] = f"**{cells[1]}**"
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _counts(verdicts: Sequence[Verdict]) -> dict[str, str]:
    counts = Counter(verdict.status for verdict in verdicts)
    figures = {"tests": len(verdicts), "failures": counts["failed"], "errors": 0}
    return {name: str(count) for name, count in figures.items()}


def as_junit(outcomes: Sequence[Outcome]) -> str:
    everything = [verdict for outcome in outcomes for verdict in outcome.verdicts]
    root = ElementTree.Element("testsuites", _counts(everything), name="pocketburst check")
    for label, _, verdicts in outcomes:
        label, skipped = _printable(label), sum(v.status == "skipped" for v in verdicts)
        suite = ElementTree.SubElement(
            root, "testsuite", _counts(verdicts), name=label, skipped=str(skipped), time="0"
        )
        for verdict in verdicts:
            key, _, baseline, now, limit, note = _cells(verdict)
            case = ElementTree.SubElement(suite, "testcase", name=key, classname=label, time="0")
            message = f"{key} is {now}; baseline {baseline}, limit {limit}. {note}".strip()
            if tag := {"failed": "failure", "skipped": "skipped"}.get(verdict.status):
                ElementTree.SubElement(case, tag, message=message).text = message
            else:
                ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
