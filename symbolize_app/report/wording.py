"""Puts weights, places and findings into words.

A finding's sentence states what was measured, and never calls it a leak or a deadlock.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any

from symbolize_app.analysis.breakdown import Row
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.diagnosis import Diagnosis, Summary
from symbolize_app.analysis.findings import (
    Absence,
    Crashes,
    Excess,
    Finding,
    Memory,
    Trend,
    Waiters,
)
from symbolize_app.backtraces.trace import Cause, Death
from symbolize_app.binary.frames import Detail
from symbolize_app.pipeline.run import Logs, ProfileRecord, Run
from symbolize_app.profile.kinds import NATIVE_HEAP, family
from symbolize_app.profile.table import Place
from symbolize_app.report.shorten import shorten, without_import_path
from symbolize_app.report.text import printable
from symbolize_app.util.ordering import grouped, in_order
from symbolize_app.util.problems import Problem, Status, describe
from symbolize_app.util.units import plural

Quote = Callable[[str], str]  # marks text that comes from the dump, as a code span does

DETAILS = {Detail.INLINES: "names, lines and inlined calls", Detail.NAMES: "function names only"}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_EVENTS = {"crash": ("crash", "crashes"), "stall": ("stall", "stalls")}
_TITLES = {
    "stall": "Reactor stalls",
    "cpu": "CPU",
    "goroutine": "Goroutines",
    "goroutineleak": "Leaked goroutines",
}
_LADDERS = {
    "bytes": ((1, "B"), (1 << 10, "KiB"), (1 << 20, "MiB"), (1 << 30, "GiB"), (1 << 40, "TiB")),
    "nanoseconds": ((1, "ns"), (10**3, "us"), (10**6, "ms"), (10**9, "s")),
}
_NAME_WIDTH = 70
_NODES_NAMED = 4
_SECOND = 10**9
_DAY = 86_400  # seconds
_PERIODS = ((_DAY * _SECOND, "day"), (3600 * _SECOND, "hour"), (60 * _SECOND, "minute"))
_EQUAL = 0.02  # goroutines come and go while they are listed
_VERBS = {
    Cause.SIGNAL: "crashed",
    Cause.PANIC: "panicked",
    Cause.ASSERTION: "failed an assertion",
    Cause.FATAL: "stopped on a fatal error",
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.EXIT: "exited",
}
_SAID_BY_VERB = re.compile(r"^(?:panic(?:ked(?: at \S+)?)?|fatal error): ")


def format_weight(weight: int, unit: str) -> str:
    """Formats bytes in powers of 1024, as pprof does, and an unknown unit as a bare number."""
    ladder = _LADDERS.get(unit)
    if ladder is None or weight == 0:
        return f"{weight:,}"
    scale, name = max(step for step in ladder if step[0] <= abs(weight))
    return f"{weight} {name}" if scale == 1 else f"{weight / scale:,.1f} {name}"


def format_change(weight: int, unit: str) -> str:
    return f"{'+' if weight > 0 else ''}{format_weight(weight, unit)}"


def format_cores(cores: float) -> str:
    return f"{cores:,.2f} cores" if cores >= 0.01 or not cores else f"{cores:.3f} cores"


def tally(profiles: Sequence[ProfileRecord]) -> str:
    """Returns text like `5 profiles: 4 OK, 1 FAILED`."""
    counts = Counter(profile.status for profile in profiles)
    parts = ", ".join(f"{counts[status]:,} {status.value}" for status in Status if counts[status])
    return f"{plural(len(profiles), 'profile')}: {parts}" if profiles else "No profiles"


def logs_tally(logs: Logs) -> list[str]:
    """Returns text like `3 logs: 2 crashes, 40 stalls`, or nothing where there is no log."""
    counts = Counter[str]()
    for trace in logs.backtraces:
        counts[trace.event] += trace.count if trace.line else 0  # a pod's state is no log
    parts = ", ".join(plural(counts[key], *words) for key, words in _EVENTS.items() if counts[key])
    return [f"{plural(logs.searched, 'log')}: {parts or 'no crash'}"] if logs.searched else []


def run_tally(run: Run) -> str:
    """Counts the profiles by status, and adds when the newest was taken if that is known."""
    newest = max((capture.time_nanos for capture in run.captures), default=0)
    when = f"; taken {utc_time(newest):%Y-%m-%d %H:%M} UTC" if newest >= 10**9 else ""
    return tally(run.profiles) + when


def utc_time(nanos: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanos // 1000)


def kind_title(kind: str) -> str:
    return _TITLES.get(kind, kind.capitalize())


def coverage(cluster: Cluster) -> str:
    """Returns text like `14 of 16 nodes`."""
    return f"{len(cluster.nodes):,} of {plural(len(cluster.nodes) + len(cluster.absent), 'node')}"


def source_of(place: Place, whole: bool = False) -> str:
    """Returns text like `store/cache.rs:12`, or nothing where the place has no file."""
    file = place.file if whole else "/".join(place.file.split("/")[-2:])
    return printable(f"{file}:{place.line}" if file and place.line else file)


def reason(problems: Iterable[Problem]) -> str | None:
    """Returns one line for each distinct problem, or None where there is none."""
    return "\n".join(dict.fromkeys(map(describe, problems))) or None


def sentence(finding: Finding, quote: Quote = str) -> str:
    """Returns the finding's sentence. All text from the dump passes through `quote`."""
    first = finding.figures[0]
    return _SENTENCES[type(first)](finding, first, quote)


def also_sentence(sign: Finding, lead: Finding, quote: Quote) -> str:
    """Words a finding shown under the main one, `lead`, without repeating the code `lead` names."""
    is_placed = sign.kind == lead.kind and lead.breakdown and sign.is_total
    return sentence(replace(sign, breakdown=(), label=None) if is_placed else sign, quote)


def summary_sentence(summary: Summary, quote: Quote) -> str:
    size = weight_text(summary, summary.weight)
    return f"{kind_title(summary.kind)}: {size} on {_nodes_phrase(summary.nodes, quote)}"


def notes(caveats: Iterable[Problem], quote: Quote) -> list[str]:
    """Returns a note for each thing that is incomplete or in doubt, with the nodes concerned."""
    return [
        f"Note: {_nodes_phrase(names, quote)}: {quote(text)}." if names else f"Note: {quote(text)}."
        for text, names in _nodes_by_text(caveats).items()
    ]


def nothing_found(diagnosis: Diagnosis, quote: Quote = str) -> str:
    """Says that there is no finding, and what was and was not checked."""
    if not diagnosis.run.captures:
        logs = diagnosis.run.logs.searched
        if logs and not diagnosis.run.profiles:
            return (
                "No findings in the logs. A program that exits with an ordinary error is not found."
            )
        return f"No findings{' in the logs, and' if logs else ', as'} no profile could be used."
    scope, kinds = diagnosis.scope, defaultdict(list)
    checks = {
        "{} against their peers": scope.compared,
        "the snapshots of {}": scope.followed,
        "the waits for locks on {}": scope.with_waits,
    }
    done = [check.format(plural(count, "node")) for check, count in checks.items() if count]
    for kind, problems in grouped(scope.unchecked, lambda problem: str(problem.kind)).items():
        for why, names in _nodes_by_text(problems).items():
            kinds[_nodes_phrase(names, quote), why].append(kind)
    undone = [f"{', '.join(names)} of {nodes} ({why})" for (nodes, why), names in kinds.items()]
    if not scope.followed:
        undone.append("growth, which takes three snapshots or more")
    if scope.with_goroutines and not scope.with_waits:
        undone.append("waits for locks, which take a whole goroutine dump with debug=2")
    lists = (("Checked", done), ("Not checked", undone))
    said = (f"{title}: {'; '.join(items)}." for title, items in lists if items)
    return " ".join(["No findings.", *said])


def together(rows: Sequence[Row], kind: str | None) -> list[Row]:
    """Returns the top goroutine rows that grew about equally, as in one leak, or [] if none did."""
    tops = [row for row in rows if not row.depth and family(kind or "") == "goroutine"]
    groups = ([r for r in tops if abs(r.weight - t.weight) <= _EQUAL * t.weight] for t in tops)
    largest = max(groups, key=lambda group: sum(row.weight for row in group), default=[])
    return largest if largest[1:] else []


def weight_text(subject: Finding | Summary, weight: int) -> str:
    """Formats a weight in a finding's or summary's unit. CPU time becomes cores where it can."""
    measured = subject.figures[0] if isinstance(subject, Finding) else subject
    nanos = measured.nanos if isinstance(measured, (Excess, Summary)) else 0
    unit = subject.sample_type.unit if subject.sample_type else ""
    if subject.kind == "cpu" and unit == "nanoseconds" and nanos and weight:
        return format_cores(weight / nanos)
    return format_weight(weight, unit)


def _nodes_phrase(names: Sequence[str], quote: Quote) -> str:
    if len(names) == 1:
        return f"node {quote(names[0])}"
    listed = list(map(quote, in_order(names)[:_NODES_NAMED]))
    if len(names) > _NODES_NAMED:
        listed.append(f"{len(names) - _NODES_NAMED:,} more")
    return f"nodes {', '.join(listed[:-1])} and {listed[-1]}"


def _place_phrase(place: Place, quote: Quote) -> str:
    name, source = quote(shorten(without_import_path(place.name), _NAME_WIDTH)), source_of(place)
    return f"{name} ({quote(source)})" if source else name


def _nodes_by_text(problems: Iterable[Problem]) -> dict[str, list[str]]:
    by_text = grouped(problems, describe)
    return {text: [p.node for p in same if p.node] for text, same in by_text.items()}


def _crash(finding: Finding, latest: Crashes, quote: Quote) -> str:
    count = sum(row.crashes for row in finding.figures if isinstance(row, Crashes))
    death, place, nodes = latest.death, finding.place, _nodes_phrase(finding.nodes, quote)
    is_plural = len(finding.nodes) > 1
    # A supervisor or the kernel may log the death of any process on the node, not just the server.
    if death.is_reported and latest.backtrace.line:
        text = f"{'Processes' if is_plural else 'A process'} on {nodes}"
    else:
        text = nodes.replace("n", "N", 1)
    text += f" {_verb(death, 'were' if is_plural else 'was')}"
    text += f" {count:,} times" if count > 1 else ""
    if death.cause is Cause.EXIT and death.exit_code is not None:
        text += f" with code {death.exit_code}"
    if place and place.name:
        text += f" in {_place_phrase(place, quote)}"
    elif place:
        text += f" at {quote(f'{place.file}:{place.line}')}"
    if latest.bare_site:
        text += f" at {quote(latest.bare_site)}"
        text += f", called from {_place_phrase(latest.caller, quote)}" if latest.caller else ""
    if latest.backtrace.time:
        text += f", {'last ' if count > 1 else ''}at {latest.backtrace.time}"
    if latest.age >= _DAY:
        text += f", {plural(int(latest.age // _DAY), 'day')} before the profiles"
    if death.is_looping:
        text += f", and {'keep' if is_plural else 'keeps'} restarting"
    if message := _SAID_BY_VERB.sub("", latest.backtrace.message):
        return f"{text}: {quote(message)}"
    has_signal = death.signal and death.cause is Cause.SIGNAL
    return f"{text}: {death.signal}." if has_signal else f"{text}."


def _verb(death: Death, was: str) -> str:
    if death.is_reported and death.cause is Cause.OUT_OF_MEMORY:
        return f"{was} killed for want of memory"
    if death.is_sent:
        return f"{was} killed{'' if death.signal == 'SIGKILL' else ' by a signal from outside'}"
    return _VERBS[death.cause]


def _near_limit(finding: Finding, first: Memory, quote: Quote) -> str:
    rss, limit = (format_weight(size, "bytes") for size in (first.rss, first.limit))
    text = f"Node {quote(first.node)} has {rss} resident, {first.rss / first.limit:.0%} "
    return f"{text}of its memory limit of {limit}." + _others(finding, "It is also near on", quote)


def _outlier(finding: Finding, first: Excess, quote: Quote) -> str:
    totals, in_place = (first.total, first.median_total), (first.weight, first.median)
    weight, usual = totals if finding.is_total else in_place
    amount, count = _amount(finding, weight), len(first.baseline)
    text = f"Node {quote(first.node)} {'uses' if amount.endswith('cores') else 'has'} {amount}"
    text += "" if finding.is_total else _at(finding, quote)
    if count > 1:
        text += f", against a median of {weight_text(finding, usual)} on its {count:,} peers."
    else:
        text += f", against {weight_text(finding, usual)} on its one peer."
    return text + _where(finding, "excess", quote) + _others(finding, "It is also high on", quote)


def _growth(finding: Finding, first: Trend, quote: Quote) -> str:
    what = "Goroutines" if finding.kind == "goroutine" else f"The {_heap(finding)}"
    totals, in_place = (first.total_before, first.total_after), (first.before, first.after)
    before, after = totals if finding.is_total else in_place
    over = plural(first.snapshots, "snapshot")
    length, unit = next((p for p in _PERIODS if 2 * p[0] <= first.nanos), (_SECOND, "second"))
    over += f" in {plural(max(round(first.nanos / length), 1), unit)}" if first.nanos else ""
    text = (
        f"{what}{'' if finding.is_total else _at(finding, quote)} grew from "
        f"{weight_text(finding, before)} to {weight_text(finding, after)} on "
        f"{_nodes_phrase([first.node], quote)}, over {over}: "
        f"{_rate(finding, first, after - before)}."
    )
    return text + _where(finding, "rise", quote) + _others(finding, "It also grew on", quote)


def _where(finding: Finding, change: str, quote: Quote) -> str:
    """Says where the change is: in stacks of equal excess, in one place, or under a label."""
    text, equal = "", together(finding.breakdown, finding.kind)
    row = next((row for row in finding.breakdown if row.place == finding.place), None)
    if equal:
        text = f" {len(equal)} stacks go together, with about {equal[0].weight:,} each"
        is_among = finding.is_total and finding.place and row in equal
        text += f", one of them{_at(finding, quote)}." if is_among else "."
    if finding.is_total and row and row not in equal:
        text += f" {row.share:.0%} of the {change} is{_at(finding, quote)}."
    if label := finding.label:
        text += f" Most of the {change} has the label {quote(f'{label.key}={label.value}')}."
    return text


def _rate(finding: Finding, trend: Trend, rise: int) -> str:
    """Returns growth like `3 MiB per hour`, in the longest time unit that the snapshots span."""
    if trend.nanos:
        nanos, period = next((p for p in _PERIODS if p[0] <= trend.nanos), (_SECOND, "second"))
        rate = rise * nanos / trend.nanos
    else:
        rate, period = rise / (trend.snapshots - 1), "snapshot"
    number = f"{rate:.2g}" if rate < 10 else weight_text(finding, round(rate))
    return f"{number} per {period}"


def _blocked(finding: Finding, first: Waiters, quote: Quote) -> str:
    groups = [group for group in finding.figures if isinstance(group, Waiters)]
    count = sum(group.goroutines for group in groups)
    here = sum(group.goroutines for group in groups if group.place == first.place)
    who = f"{plural(count, 'goroutine')} on {_nodes_phrase(finding.nodes, quote)}"
    where = _at(finding, quote)
    where = f", {here:,} of them{where}" if here < count else where
    if finding.kind == "goroutineleak":
        return f"Go's runtime found {who} that can never wake{'' if here < count else ','}{where}."
    what = dict.fromkeys("a write to a file" if g.is_for_file else "a lock" for g in groups)
    have = "has" if count == 1 else "have"
    text = f"{who} {have} waited a minute or more for {' or '.join(what)}"
    if (longest := max(group.minutes for group in groups)) > 1:
        text += f" ({'the longest ' if count > 1 else ''}{longest:,} minutes)"
    return f"{text}{where}."


def _missing(finding: Finding, first: Absence, quote: Quote) -> str:
    what = f"{finding.kind} profile" if finding.kind else "profile"
    reasons = "; ".join(dict.fromkeys(map(describe, first.reasons)))
    which = "current" if first.is_outdated else "usable"
    return f"There is no {which} {what} of {_nodes_phrase(finding.nodes, quote)}: {quote(reasons)}."


def _others(finding: Finding, opening: str, quote: Quote) -> str:
    others = finding.nodes[1:]
    return f" {opening} {_nodes_phrase(others, quote)}." if others else ""


def _at(finding: Finding, quote: Quote) -> str:
    return f" in {_place_phrase(finding.place, quote)}" if finding.place else ""


def _heap(finding: Finding) -> str:
    return "native heap" if finding.kind == NATIVE_HEAP else "heap"


def _amount(finding: Finding, weight: int) -> str:
    number, kind = weight_text(finding, weight), family(finding.kind or "")
    if kind == "goroutine":
        return plural(weight, "goroutine")
    if kind == "cpu" and not number.endswith("cores"):
        return f"{number} CPU samples" if number[-1].isdigit() else f"{number} of CPU time"
    if kind == "contention":
        return f"{number} of {'waiting for locks' if finding.kind == 'block' else 'lock delay'}"
    return f"{number} of {_heap(finding)}" if kind == "heap" else number


_SENTENCES: dict[type, Callable[[Finding, Any, Quote], str]] = {
    Crashes: _crash,
    Memory: _near_limit,
    Waiters: _blocked,
    Trend: _growth,
    Excess: _outlier,
    Absence: _missing,
}
