"""Finds goroutines that have long waited for a lock or a file, or that Go reports as leaked."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from symbolize_app.analysis.breakdown import MOST_ROWS, Row
from symbolize_app.analysis.cluster import Cluster
from symbolize_app.analysis.findings import Finding, FindingType, Waiters
from symbolize_app.analysis.goroutines import WAIT, has_waits, waits_for_file, waits_for_lock
from symbolize_app.pipeline.run import Run
from symbolize_app.profile.table import Capture, Labels, Place
from symbolize_app.util.ordering import grouped


def blocked_findings(run: Run, cluster: Cluster) -> Iterator[Finding]:
    """Yields one finding for each node whose goroutines are leaked or stuck on a lock or file."""
    is_leak = cluster.kind == "goroutineleak"
    for capture in cluster.nodes if is_leak else captures_with_waits(run, cluster):
        if groups := _waiters(run, capture if is_leak else blocked_samples(run, capture)):
            count = sum(group.goroutines for group in groups)
            rows = (Row(g.place, g.goroutines, g.goroutines / count) for g in groups[:MOST_ROWS])
            yield Finding(
                FindingType.BLOCKED,
                capture.kind,
                tuple(groups),
                count,
                cluster.sample_type(),
                groups[0].place,
                breakdown=tuple(rows),
                is_from_log=capture.is_from_log,
                stack=groups[0].stack,
            )


def captures_with_waits(run: Run, cluster: Cluster) -> list[Capture]:
    """Returns each node's current goroutine dump that has wait times (debug=2), if it has one."""
    if cluster.kind != "goroutine":
        return []
    current = (c for c in run.captures if not (c.is_snapshot or c.is_from_log))
    listed = grouped((c for c in current if c.kind == "goroutine"), lambda capture: capture.node)
    found = []
    for node in cluster.nodes:
        folder = posixpath.dirname(node.path)
        files = filter(has_waits, listed.get(node.node, ()))
        beside = [c for c in files if node.spans_nodes or posixpath.dirname(c.path) == folder]
        found += [node] if has_waits(node) else beside[-1:]
    return found


def blocked_samples(run: Run, capture: Capture) -> Capture:
    """Keeps the goroutines that have waited a minute or more for a lock or a file."""
    table = run.table
    is_stuck = cache(lambda stack: waits_for_file(table, stack) or waits_for_lock(table, stack))
    minutes_of = cache(lambda labels: _minutes(table.label_sets[labels]))
    samples = zip(capture.stacks, capture.labels)
    return capture.only([minutes_of(labels) > 0 and is_stuck(stack) for stack, labels in samples])


def _waiters(run: Run, capture: Capture) -> list[Waiters]:
    """Groups a capture's goroutines by their innermost line of own code, the largest first."""
    table, counts = run.table, capture.values[capture.default_type or min(capture.values)]
    goroutines, longest = Counter[int](), defaultdict[int, int](int)
    for stack, labels, count in zip(capture.stacks, capture.labels, counts):
        if count > 0:
            goroutines[stack] += count
            longest[stack] = max(longest[stack], _minutes(table.label_sets[labels]))

    shown = dict(zip(capture.stacks, run.hidden.cut([capture])[0].stacks))
    groups: dict[Place, Waiters] = {}
    for stack, count in goroutines.most_common():
        is_for_file = waits_for_file(table, stack)
        if table.stacks[stack]:
            places = table.places(shown[stack])
            flags = (flag for at in table.stacks[shown[stack]] for flag in run.own_code.flags(at))
            place = next((place for place, is_own in zip(places, flags) if is_own), places[0])
            group = groups.get(place, Waiters(capture.node, place, places, 0, 0, is_for_file))
            groups[place] = group._replace(
                goroutines=group.goroutines + count, minutes=max(group.minutes, longest[stack])
            )
    return sorted(groups.values(), key=lambda group: (-group.goroutines, -group.minutes))


def _minutes(labels: Labels) -> int:
    waits = (value for key, value, _ in labels if key == WAIT and isinstance(value, int))
    return next(waits, 0)
