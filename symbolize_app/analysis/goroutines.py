"""A node's goroutines, grouped by stack."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from symbolize_app.analysis.places import Place, places_in
from symbolize_app.analysis.waits import CREATED_BY, LONGEST_WAIT, STATE, WAIT
from symbolize_app.profile.table import Capture, Labels, SampleType, Table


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
