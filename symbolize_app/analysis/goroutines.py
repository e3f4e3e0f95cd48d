"""A node's goroutines, grouped by stack."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from symbolize_app.analysis.model import Node, SampleType, Tags
from symbolize_app.analysis.sites import Sites, StackFrame
from symbolize_app.analysis.waits import CREATED_BY, LONGEST_WAIT, STATE, WAIT


@dataclass
class Group:
    frames: list[StackFrame]  # leaf first
    count: int = 0
    labels: Counter[Tags] = field(default_factory=Counter)  # goroutines by their set of labels
    states: set[str] = field(default_factory=set)
    created_by: set[str] = field(default_factory=set)
    longest_wait: int | None = None  # in minutes; Go reports none under a minute

    def add(self, tags: Tags, count: int) -> None:
        self.count += count
        labels = []
        for tag in tags:
            if tag.key in (WAIT, LONGEST_WAIT) and isinstance(tag.value, int):
                self.longest_wait = max(self.longest_wait or 0, tag.value)
            elif tag.key == STATE:
                self.states.add(str(tag.value))
            elif tag.key == CREATED_BY:
                self.created_by.add(str(tag.value))
            else:
                labels.append(tag)
        if labels:
            self.labels[tuple(sorted(labels, key=lambda tag: tag.key))] += count


def group_by_stack(node: Node, sites: Sites, sample_type: SampleType) -> list[Group]:
    """The largest group first; among equals, the longest wait."""
    groups: dict[tuple[tuple[str, str, int], ...], Group] = {}
    for stack, tags, count in zip(node.stacks, node.tags, node.weights[sample_type]):
        if count:
            frames = sites.frames(stack)
            key = tuple((frame.name, frame.file, frame.line) for frame in frames)
            groups.setdefault(key, Group(frames)).add(tags, count)
    return sorted(groups.values(), key=lambda each: (-each.count, -(each.longest_wait or 0)))
