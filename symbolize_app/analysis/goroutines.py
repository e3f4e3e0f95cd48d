"""A node's goroutines, grouped by stack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from statistics import median
from typing import NamedTuple

from symbolize_app.analysis.findings.finding import Excess, Finding, Waiters
from symbolize_app.analysis.places import Place, places_in
from symbolize_app.analysis.waits import CREATED_BY, LONGEST_WAIT, STATE, WAIT
from symbolize_app.profile.table import Capture, Labels, SampleType, Table

_LEAST_SHARE = 0.05  # of a node's excess


@dataclass
class GoroutineGroup:
    stack: tuple[Place, ...]  # leaf first
    count: int = 0
    labels: Counter[Labels] = field(default_factory=Counter)  # goroutines by their set of labels
    states: set[str] = field(default_factory=set)
    created_by: set[str] = field(default_factory=set)
    longest_wait: int | None = None  # in minutes; Go reports none under a minute

    def add(self, labels: Labels, count: int) -> None:
        self.count += count
        own = []
        for label in labels:
            if label.key in (WAIT, LONGEST_WAIT) and isinstance(label.value, int):
                self.longest_wait = max(self.longest_wait or 0, label.value)
            elif label.key == STATE:
                self.states.add(str(label.value))
            elif label.key == CREATED_BY:
                self.created_by.add(str(label.value))
            else:
                own.append(label)
        if own:
            self.labels[tuple(sorted(own, key=lambda label: label.key))] += count


class UnusualGroup(NamedTuple):
    node: str
    group: GoroutineGroup
    usual: int | None  # the peers' median; None for a group that is blocked


def unusual_groups(
    findings: Iterable[Finding], groups_of: Mapping[str, list[GoroutineGroup]]
) -> list[UnusualGroup]:
    """Returns the groups behind the findings: the blocked ones, then the largest excesses."""
    blocked, excessive = [], []
    for figures in (figures for finding in findings for figures in finding.figures):
        groups = groups_of.get(figures.node, [])
        if isinstance(figures, Waiters):
            waiting = (g for g in groups if figures.place in g.stack and g.longest_wait)
            blocked += [UnusualGroup(figures.node, group, None) for group in waiting]
        elif isinstance(figures, Excess):
            peers = [
                {g.stack: g.count for g in groups_of.get(peer, ())} for peer in figures.baseline
            ]
            least = _LEAST_SHARE * max(figures.total - figures.median_total, figures.weight)
            for group in (group for group in groups if group.count >= least):
                usual = round(median(peer.get(group.stack, 0) for peer in peers))
                if group.count - usual >= max(least, usual):
                    excessive.append(UnusualGroup(figures.node, group, usual))
    return blocked + sorted(excessive, key=lambda odd: (odd.usual or 0) - odd.group.count)


def group_by_stack(
    table: Table, capture: Capture, sample_type: SampleType, waits_first: bool = False
) -> list[GoroutineGroup]:
    """The largest group first and, among equals, the longest wait; or the other way round."""
    groups: dict[tuple[Place, ...], GoroutineGroup] = {}

    @cache
    def group_of(stack: int) -> GoroutineGroup:
        places = places_in(table, stack)
        return groups.setdefault(places, GoroutineGroup(places))

    for stack, labels, count in zip(capture.stacks, capture.labels, capture.values[sample_type]):
        if count:
            group_of(stack).add(table.label_sets[labels], count)

    def size(group: GoroutineGroup) -> tuple[int, int]:
        wait = group.longest_wait or 0
        return (wait, group.count) if waits_first else (group.count, wait)

    return sorted(groups.values(), key=size, reverse=True)
