"""Findings in words. A sentence states what was measured, and never names a leak or a deadlock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.diagnosis import Diagnosis, Summary
from symbolize_app.analysis.findings.finding import (
    Absence,
    Excess,
    Finding,
    Memory,
    Trend,
    Waiters,
)
from symbolize_app.profile.kinds import NATIVE_HEAP, family
from symbolize_app.profile.table import SampleType
from symbolize_app.report.overview import format_cores, format_weight, kind_title
from symbolize_app.report.wording.phrases import Quote, nodes_phrase, place_phrase
from symbolize_app.util.problems import Problem, describe
from symbolize_app.util.units import plural

_SECOND = 10**9
_PERIODS = ((86_400 * _SECOND, "day"), (3600 * _SECOND, "hour"), (60 * _SECOND, "minute"))
_EQUAL = 0.02  # goroutines come and go while they are listed


def sentence(finding: Finding, quote: Quote = str) -> str:
    """Says how much and where, on one line. All text from the dump passes through `quote`."""
    first = finding.figures[0]
    if isinstance(first, Memory):
        return _near_limit(finding, first, quote)
    if isinstance(first, Excess):
        return _outlier(finding, first, quote)
    if isinstance(first, Trend):
        return _growth(finding, first, quote)
    if isinstance(first, Waiters):
        return _blocked(finding, quote)
    if isinstance(first, Absence):
        return _missing(finding, first, quote)
    from symbolize_app.report.wording.crashes import crash_sentence

    return crash_sentence(finding, first, quote)


def also_sentence(sign: Finding, lead: Finding, quote: Quote = str) -> str:
    """Gives only the size of a further sign where the leading one has already said where it is."""
    is_placed = sign.kind == lead.kind and lead.breakdown and sign.is_total
    return sentence(replace(sign, breakdown=(), label=None) if is_placed else sign, quote)


def summary_sentence(summary: Summary, quote: Quote = str) -> str:
    """Returns a line like `Heap: 1.2 GiB on nodes 1 and 2`."""
    size = weight_text(summary.weight, summary.sample_type, summary.kind, summary.nanos)
    return f"{kind_title(summary.kind)}: {size} on {nodes_phrase(summary.nodes, quote)}"


def each_caveat_once(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yields each finding without the caveats that an earlier one has stated."""
    said: set[str] = set()
    for finding in findings:
        yield replace(finding, caveats=tuple(c for c in finding.caveats if describe(c) not in said))
        said.update(describe(caveat) for caveat in finding.caveats if not caveat.node)


def caveat_sentences(subject: Finding | Summary, quote: Quote = str) -> list[str]:
    """Says what is incomplete or in doubt in the profiles behind a finding or a summary."""
    return [
        f"{nodes_phrase(names, quote)}: {quote(text)}." if names else f"{quote(text)}."
        for text, names in _nodes_by_text(subject.caveats).items()
    ]


def nothing_found(diagnosis: Diagnosis, quote: Quote = str) -> str:
    """Says that there is no finding, and what was and was not checked."""
    scope, done, undone = diagnosis.scope, list[str](), list[str]()
    if not diagnosis.run.captures:
        logs = diagnosis.run.logs.searched
        return f"No findings{' in the logs, and' if logs else ', as'} no profile could be used."
    if scope.compared:
        done.append(f"{plural(scope.compared, 'node')} against their peers")
    if scope.followed:
        done.append(f"the snapshots of {plural(scope.followed, 'node')}")
    if scope.with_waits:
        done.append(f"the waits for locks on {plural(scope.with_waits, 'node')}")
    kinds = defaultdict(list)
    for kind in dict.fromkeys(problem.kind for problem in scope.unchecked):
        for why, names in _nodes_by_text([p for p in scope.unchecked if p.kind == kind]).items():
            kinds[nodes_phrase(names, quote), why].append(str(kind))
    undone += (f"{', '.join(names)} of {nodes} ({why})" for (nodes, why), names in kinds.items())
    if not scope.followed:
        undone.append("growth, which takes three snapshots or more")
    if scope.with_goroutines and not scope.with_waits:
        undone.append("waits for locks, which take a whole goroutine dump with debug=2")
    lists = (("Checked", done), ("Not checked", undone))
    said = (f"{title}: {'; '.join(items)}." for title, items in lists if items)
    return " ".join(["No findings.", *said])


def together(rows: Sequence[Row], kind: str | None) -> list[Row]:
    """Returns the goroutine stacks that rose in equal numbers, as one leaked request's do."""
    tops = [row for row in rows if not row.depth and family(kind or "") == "goroutine"]
    groups = ([r for r in tops if abs(r.weight - t.weight) <= _EQUAL * t.weight] for t in tops)
    largest = max(groups, key=lambda group: sum(row.weight for row in group), default=[])
    return largest if largest[1:] else []


def weight_text(weight: int, sample_type: SampleType | None, kind: str | None, nanos: int) -> str:
    """CPU time is given in cores where the length of the capture, `nanos`, is known."""
    unit = sample_type.unit if sample_type else ""
    if kind == "cpu" and unit == "nanoseconds" and nanos and weight:
        return format_cores(weight / nanos)
    return format_weight(weight, unit)


def nanos_of(finding: Finding) -> int:
    """Returns the length of capture that a finding's weights are for, or 0."""
    return finding.figures[0].nanos if isinstance(finding.figures[0], Excess) else 0


def _nodes_by_text(problems: Sequence[Problem]) -> dict[str, list[str]]:
    nodes: dict[str, list[str]] = {}
    for problem in problems:
        nodes.setdefault(describe(problem), []).extend([problem.node] if problem.node else [])
    return nodes


def _near_limit(finding: Finding, first: Memory, quote: Quote) -> str:
    rss, limit = (format_weight(size, "bytes") for size in (first.rss, first.limit))
    text = f"Node {quote(first.node)} has {rss} resident, {first.rss / first.limit:.0%} "
    return f"{text}of its memory limit of {limit}.{_others(finding, 'It is also near on', quote)}"


def _outlier(finding: Finding, first: Excess, quote: Quote) -> str:
    weight, usual = (
        (first.total, first.median_total) if finding.is_total else (first.weight, first.median)
    )
    amount, count = _amount(finding, weight), len(first.baseline)
    text = f"Node {quote(first.node)} {'uses' if amount.endswith('cores') else 'has'} {amount}"
    text += "" if finding.is_total else _at(finding, quote)
    if count > 1:
        text += f", against a median of {_number(finding, usual)} on its {count:,} peers."
    else:
        text += f", against {_number(finding, usual)} on its one peer."
    return text + _where(finding, "excess", quote) + _others(finding, "It is also high on", quote)


def _growth(finding: Finding, first: Trend, quote: Quote) -> str:
    what = "Goroutines" if finding.kind == "goroutine" else f"The {_heap(finding)}"
    before, after = (
        (first.total_before, first.total_after) if finding.is_total else (first.before, first.after)
    )
    over = plural(first.snapshots, "snapshot")
    over += f" in {_duration(first.nanos)}" if first.nanos else ""
    text = (
        f"{what}{'' if finding.is_total else _at(finding, quote)} grew from "
        f"{_number(finding, before)} to {_number(finding, after)} on "
        f"{nodes_phrase([first.node], quote)}, over {over}: "
        f"{_rate(finding, first, after - before)}."
    )
    return text + _where(finding, "rise", quote) + _others(finding, "It also grew on", quote)


def _where(finding: Finding, change: str, quote: Quote) -> str:
    """Follows the size with the place, the stacks that rose together, and a telling label."""
    text, equal = "", together(finding.breakdown, finding.kind)
    row = next((row for row in finding.breakdown if row.place == finding.place), None)
    if equal:
        text = f" {len(equal)} stacks rose together, by about {equal[0].weight:,} each"
        is_among = finding.is_total and finding.place and row in equal
        text += f", one of them{_at(finding, quote)}." if is_among else "."
    if finding.is_total and row and row not in equal:
        text += f" {row.share:.0%} of the {change} is{_at(finding, quote)}."
    if label := finding.label:
        text += f" Most of the {change} has the label {quote(f'{label.key}={label.value}')}."
    return text


def _rate(finding: Finding, trend: Trend, rise: int) -> str:
    """Uses the longest period that the snapshots cover, so that nothing is extrapolated."""
    if trend.nanos:
        nanos, period = next((p for p in _PERIODS if p[0] <= trend.nanos), (_SECOND, "second"))
        rate = rise * nanos / trend.nanos
    else:
        rate, period = rise / (trend.snapshots - 1), "snapshot"
    number = f"{rate:.2g}" if rate < 10 else _number(finding, round(rate))
    return f"{number} per {period}"


def _duration(nanos: int) -> str:
    length, unit = next((p for p in _PERIODS if 2 * p[0] <= nanos), (_SECOND, "second"))
    return plural(max(round(nanos / length), 1), unit)


def _blocked(finding: Finding, quote: Quote) -> str:
    groups = [group for group in finding.figures if isinstance(group, Waiters)]
    count = sum(group.goroutines for group in groups)
    here = sum(group.goroutines for group in groups if group.place == finding.place)
    who = f"{plural(count, 'goroutine')} on {nodes_phrase(finding.nodes, quote)}"
    where = _at(finding, quote)
    where = f", {here:,} of them{where}" if here < count else where
    if finding.kind == "goroutineleak":
        return f"Go's runtime found {who} that can never wake{'' if here < count else ','}{where}."
    what = dict.fromkeys("a write to a file" if g.is_for_file else "a lock" for g in groups)
    text = (
        f"{who} {'has' if count == 1 else 'have'} waited a minute or more for {' or '.join(what)}"
    )
    if (longest := max(group.minutes for group in groups)) > 1:
        text += f" ({'the longest ' if count > 1 else ''}{longest:,} minutes)"
    return f"{text}{where}."


def _missing(finding: Finding, first: Absence, quote: Quote) -> str:
    what = f"{finding.kind} profile" if finding.kind else "profile"
    reasons = "; ".join(dict.fromkeys(map(describe, first.reasons)))
    return f"There is no usable {what} of {nodes_phrase(finding.nodes, quote)}: {quote(reasons)}."


def _others(finding: Finding, opening: str, quote: Quote) -> str:
    others = finding.nodes[1:]
    return f" {opening} {nodes_phrase(others, quote)}." if others else ""


def _at(finding: Finding, quote: Quote) -> str:
    return f" in {place_phrase(finding.place, quote)}" if finding.place else ""


def _heap(finding: Finding) -> str:
    return "native heap" if finding.kind == NATIVE_HEAP else "heap"


def _number(finding: Finding, weight: int) -> str:
    return weight_text(weight, finding.sample_type, finding.kind, nanos_of(finding))


def _amount(finding: Finding, weight: int) -> str:
    number, kind = _number(finding, weight), family(finding.kind or "")
    if kind == "goroutine":
        return plural(weight, "goroutine")
    if kind == "cpu" and not number.endswith("cores"):
        return f"{number} CPU samples" if number[-1].isdigit() else f"{number} of CPU time"
    if kind == "contention":
        return f"{number} of {'waiting for locks' if finding.kind == 'block' else 'lock delay'}"
    return f"{number} of {_heap(finding)}" if kind == "heap" else number
