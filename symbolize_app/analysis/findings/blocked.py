"""Goroutines that have long waited for a lock, and those that Go's runtime knows cannot wake."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from symbolize_app.analysis.findings.causes import Site, site_in
from symbolize_app.analysis.findings.finding import Finding, FindingType, Priority, Waiters
from symbolize_app.analysis.findings.locks import waits_for_lock
from symbolize_app.analysis.own_code import OwnCode
from symbolize_app.analysis.places import Place
from symbolize_app.analysis.views import KindView
from symbolize_app.analysis.waits import WAIT, has_waits
from symbolize_app.profile.table import Capture, Labels

_MANY_LEAKED = 500  # that many rank with a node whose heap has doubled


def blocked_findings(view: KindView, own: OwnCode) -> Iterator[Finding]:
    if view.whole.kind == "goroutineleak":
        for capture in view.whole.nodes:
            for site, group in _groups(view, own, capture, lambda stack, minutes: True):
                severity = group.goroutines / (group.goroutines + _MANY_LEAKED)
                yield _finding(view, site, [group], Priority.AT_A_PLACE, severity)

    def is_stuck(stack: int, minutes: int) -> bool:
        return minutes > 0 and waits_for_lock(view.run.table, stack)

    for capture in captures_with_waits(view):
        # One lock that is never released stops its callers at many lines, so they are one finding.
        if groups := _groups(view, own, capture, is_stuck):
            waiters = [group for _, group in groups]
            count = sum(each.goroutines for each in waiters)
            yield _finding(view, groups[0][0], waiters, Priority.STUCK, count)


def captures_with_waits(view: KindView) -> list[Capture]:
    """For each node that has one, the current file that gives each goroutine's own wait."""
    if view.whole.kind != "goroutine":
        return []
    listed = defaultdict(list)
    for each in view.run.captures:
        if (
            each.kind == "goroutine"
            and has_waits(each)
            and not (each.is_snapshot or each.is_from_log)
        ):
            listed[each.node].append(each)
    found = []
    for node in view.whole.nodes:
        folder = posixpath.dirname(node.path)
        beside = [
            e for e in listed[node.node] if node.spans_nodes or posixpath.dirname(e.path) == folder
        ]
        found += [node] if has_waits(node) else beside[-1:]
    return found


def _groups(
    view: KindView, own: OwnCode, capture: Capture, counts: Callable[[int, int], bool]
) -> list[tuple[Site, Waiters]]:
    """By place, the largest first. `counts` is given a whole stack and the minutes of its wait."""
    table, counted = (
        view.run.table,
        capture.values[capture.default_type or next(iter(capture.values))],
    )
    shown = view.run.hidden.cut([capture])[0].stacks
    goroutines, longest = Counter[int](), defaultdict[int, int](int)
    for whole, stack, labels, count in zip(capture.stacks, shown, capture.labels, counted):
        minutes = _minutes(table.label_sets[labels])
        if count > 0 and table.stacks[stack] and counts(whole, minutes):
            goroutines[stack] += count
            longest[stack] = max(longest[stack], minutes)

    groups: dict[Place, tuple[Site, Waiters]] = {}
    for stack, count in goroutines.most_common():
        site = site_in(table, own, stack)
        site, group = groups.get(
            site.place, (site, Waiters(capture.node, site.place, site.stack, 0, 0))
        )
        groups[site.place] = (
            site,
            group._replace(
                goroutines=group.goroutines + count, minutes=max(group.minutes, longest[stack])
            ),
        )
    return sorted(groups.values(), key=lambda each: (-each[1].goroutines, -each[1].minutes))


def _minutes(labels: Labels) -> int:
    return next((e.value for e in labels if e.key == WAIT and isinstance(e.value, int)), 0)


def _finding(
    view: KindView, site: Site, groups: Iterable[Waiters], priority: Priority, severity: float
) -> Finding:
    kind, sample_type = view.whole.kind, view.whole.sample_type()
    return site.in_finding(
        Finding(FindingType.BLOCKED, kind, tuple(groups), priority, severity, sample_type)
    )
