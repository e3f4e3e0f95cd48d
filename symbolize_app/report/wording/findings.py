"""Findings in words. A sentence states what was measured, and never names a leak or a deadlock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symbolize_app.analysis.crashes import Crashes
from symbolize_app.analysis.findings.finding import (
    Absence,
    Excess,
    Finding,
    Trend,
    Waiters,
)
from symbolize_app.analysis.findings.scope import Scope
from symbolize_app.profile.kinds import family
from symbolize_app.report.text import percent
from symbolize_app.report.weights import format_weight
from symbolize_app.report.wording import describe
from symbolize_app.report.wording.crashes import crash_sentence
from symbolize_app.report.wording.phrases import Quote, nodes_phrase, place_phrase
from symbolize_app.util.units import plural

_SECOND = 10**9
_PERIODS = ((86_400 * _SECOND, "day"), (3600 * _SECOND, "hour"), (60 * _SECOND, "minute"))


def sentence(finding: Finding, quote: Quote = str) -> str:
    """What, where and how much, on one line. All text from the dump passes through `quote`."""
    first = finding.figures[0]
    if isinstance(first, Crashes):
        return crash_sentence(finding, first, quote)
    if isinstance(first, Excess):
        return _outlier(finding, first, quote)
    if isinstance(first, Trend):
        return _growth(finding, first, quote)
    if isinstance(first, Waiters):
        return _blocked(finding, quote)
    return _missing(finding, first, quote)


def each_caveat_once(findings: Sequence[Finding]) -> Iterator[Finding]:
    """For a list that is read from the top: each without what an earlier one has said."""
    said: set[str] = set()
    for finding in findings:
        yield replace(finding, caveats=tuple(e for e in finding.caveats if describe(e) not in said))
        said.update(describe(each) for each in finding.caveats if not each.node)


def caveat_sentences(finding: Finding, quote: Quote = str) -> list[str]:
    """What is incomplete or in doubt in the profiles behind a finding."""
    nodes: dict[str, list[str]] = {}
    for each in finding.caveats:
        nodes.setdefault(describe(each), []).extend([each.node] if each.node else [])
    return [
        f"{nodes_phrase(names, quote)}: {quote(text)}." if names else f"{quote(text)}."
        for text, names in nodes.items()
    ]


def nothing_found(scope: Scope) -> str:
    """With what was and was not checked."""
    if not scope.usable:
        return "No findings, as no profile could be used."
    done, undone = [], []
    if scope.compared:
        done.append(f"{plural(scope.compared, 'node')} against their peers")
    if scope.followed:
        done.append(f"the snapshots of {plural(scope.followed, 'node')}")
    if scope.with_waits:
        done.append(f"the waits for locks on {plural(scope.with_waits, 'node')}")
    if alone := scope.usable - scope.compared:
        undone.append(f"outliers on {plural(alone, 'node')} with no peer to compare")
    if not scope.followed:
        undone.append("growth, which takes three snapshots or more")
    if scope.with_goroutines and not scope.with_waits:
        undone.append("waits for locks, which take a goroutine dump with debug=2")
    lists = (("Checked", done), ("Not checked", undone))
    said = (f"{title}: {'; '.join(items)}." for title, items in lists if items)
    return " ".join(["No findings.", *said])


def _outlier(finding: Finding, first: Excess, quote: Quote) -> str:
    node, where = nodes_phrase([first.node], quote).replace("n", "N", 1), _at(finding, quote)
    count = len(first.baseline)
    peers = f"a median of {{}} on its {count:,} peers" if count > 1 else "{} on its one peer"
    if finding.kind == "cpu" and finding.place:
        share = percent(first.weight / first.total)
        text = f"{node} spends {share} of its CPU time{where}, against "
        text += peers.format(percent(first.median_share))
    else:
        amount = _amount(finding, first.weight)
        if first.scaled_to_nanos:
            amount += f" in {format_weight(first.scaled_to_nanos, 'nanoseconds')}"
        text = f"{node} has {amount}{where or ' in all'}, against "
        text += peers.format(_number(finding, first.median))
    if others := finding.nodes[1:]:
        text += f". It is also {'high' if first.weight > first.median else 'low'} on "
        text += nodes_phrase(others, quote)
    return f"{text}."


def _growth(finding: Finding, first: Trend, quote: Quote) -> str:
    what = "Goroutines" if finding.kind == "goroutine" else "The heap"
    before, after = _number(finding, first.before), _number(finding, first.after)
    over = plural(first.snapshots, "snapshot")
    if first.nanos:
        over += f" in {_duration(first.nanos)}"
    text = (
        f"{what}{_at(finding, quote)} grew from {before} to {after} on "
        f"{nodes_phrase([first.node], quote)}, over {over}: {_rate(finding, first)}."
    )
    others = finding.nodes[1:]
    return f"{text} It also grew on {nodes_phrase(others, quote)}." if others else text


def _rate(finding: Finding, trend: Trend) -> str:
    """For the longest period that the snapshots cover, so that nothing is extrapolated."""
    rise = trend.after - trend.before
    if trend.nanos:
        nanos, period = next((e for e in _PERIODS if e[0] <= trend.nanos), (_SECOND, "second"))
        rate = rise * nanos / trend.nanos
    else:
        rate, period = rise / (trend.snapshots - 1), "snapshot"
    number = f"{rate:.2g}" if rate < 10 else _number(finding, round(rate))
    return f"{number} per {period}"


def _duration(nanos: int) -> str:
    length, unit = next((e for e in _PERIODS if 2 * e[0] <= nanos), (_SECOND, "second"))
    return plural(max(round(nanos / length), 1), unit)


def _blocked(finding: Finding, quote: Quote) -> str:
    groups = [each for each in finding.figures if isinstance(each, Waiters)]
    count = sum(each.goroutines for each in groups)
    here = sum(each.goroutines for each in groups if each.place == finding.place)
    who = f"{plural(count, 'goroutine')} on {nodes_phrase(finding.nodes, quote)}"
    where = _at(finding, quote)
    if finding.kind == "goroutineleak":
        return f"Go's runtime found {who} that can never wake{where and ','}{where}."
    longest = max(each.minutes for each in groups)
    text = f"{who} {'has' if count == 1 else 'have'} waited a minute or more for a lock"
    if longest > 1:
        text += f" ({'the longest ' if count > 1 else ''}{longest:,} minutes)"
    return f"{text}, {here:,} of them{where}." if where and here < count else f"{text}{where}."


def _missing(finding: Finding, first: Absence, quote: Quote) -> str:
    what = f"{finding.kind} profile" if finding.kind else "profile"
    reasons = "; ".join(dict.fromkeys(map(describe, first.reasons)))
    why = f": {quote(reasons)}" if reasons else ", and the dump does not say why"
    return f"There is no usable {what} of {nodes_phrase(finding.nodes, quote)}{why}."


def _at(finding: Finding, quote: Quote) -> str:
    return f" in {place_phrase(finding.place, quote)}" if finding.place else ""


def _number(finding: Finding, weight: int) -> str:
    return format_weight(weight, finding.sample_type.unit if finding.sample_type else "")


def _amount(finding: Finding, weight: int) -> str:
    number, kind = _number(finding, weight), family(finding.kind or "")
    if kind == "goroutine":
        return plural(weight, "goroutine")
    if kind == "cpu":
        return f"{number} CPU samples" if number[-1].isdigit() else f"{number} of CPU time"
    if kind == "heap":
        return f"{number} of heap"
    return f"{number} of {'waiting for locks' if finding.kind == 'block' else 'lock delay'}"
