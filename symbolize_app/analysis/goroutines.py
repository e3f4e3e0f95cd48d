"""Groups goroutines by stack, and finds what they wait for. Only Go's debug=2 dump has waits."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from symbolize_app.analysis.findings import Excess, Finding, Waiters
from symbolize_app.profile.table import Capture, Label, Labels, Place, SampleType, Table

STATE = "state"
WAIT = "wait"  # one goroutine's, in minutes
CREATED_BY = "created_by"
LONGEST_WAIT = "longest_wait"  # of the goroutines with one stack, in minutes
RUNTIME_LABELS = (STATE, WAIT, CREATED_BY, LONGEST_WAIT)
FORMATS_WITH_WAITS = ("goroutine-debug2", "goroutine-pprof")

# debug=1 and debug=2 disagree on which of the runtime's frames they print, and on their names.
_RUNTIME = re.compile(r"runtime\.|internal/runtime/|panic$")
_SAFE_DEPTH = 24  # before Go 1.23, debug=1 stops at 32 frames, the runtime's included
_LOCK = re.compile(r"(internal/)?sync\.\(\*(RW)?Mutex\)\.(R?Lock|lockSlow)$")
# The last two are the runtime's own locks, whose delay tells how busy the machine is.
_NO_LOCK = re.compile(
    r"runtime\.(chanrecv|chansend|selectgo|block$)|sync\.\(\*(Cond|WaitGroup)\)\.Wait$"
    r"|runtime\.unlock|runtime\._LostContendedRuntimeLock"
)
# A write to a socket waits in the poller, so a long wait in one of these calls is for a file.
_FILE_WRITE = re.compile(r"(syscall|.*/unix)\.([pP]?[wW]ritev?|F(data)?sync|SyncFileRange)$")
_BELOW_PROGRAM = re.compile(r"runtime[./]|sync\.|internal/|syscall\.|.*/x/sys/unix\.")

_Calls = tuple[tuple[str, int], ...]


def has_waits(capture: Capture) -> bool:
    is_converted = posixpath.basename(capture.path).startswith("stacks.symbolized.")
    return capture.format in FORMATS_WITH_WAITS or is_converted


def waits_for_lock(table: Table, stack: int) -> bool:
    return any(map(_LOCK.match, _leaf_calls(table, stack)))


def waits_for_file(table: Table, stack: int) -> bool:
    return any(map(_FILE_WRITE.match, _leaf_calls(table, stack)))


def is_lock_delay(table: Table, stack: int) -> bool:
    """Says whether a block profile's stack waits for a lock, and is not just idle on a channel."""
    return waits_for_lock(table, stack) or not any(map(_NO_LOCK.match, _leaf_calls(table, stack)))


def _leaf_calls(table: Table, stack: int) -> Iterator[str]:
    """Yields names from the leaf outward while they are of Go's runtime, sync or system calls."""
    lines = (line for location in table.stacks[stack] for line in table.lines_at(location))
    return takewhile(_BELOW_PROGRAM.match, (line.function.name for line in lines))


def with_waits(table: Table, counted: Capture, waits: Capture) -> Capture:
    """Copies goroutine states and wait times from a debug=2 dump, `waits`, to `counted` as labels.

    `counted` has no goroutine IDs, so its samples are matched by their stacks alone.
    """
    exact: dict[_Calls, set[Label]] = defaultdict(set)
    by_top: dict[_Calls, set[Label]] = defaultdict(set)
    calls_of = cache(lambda stack: _calls(table, stack))
    for stack, labels in zip(waits.stacks, waits.labels):
        exact[calls_of(stack)].update(table.label_sets[labels])
        by_top[calls_of(stack)[:_SAFE_DEPTH]].update(table.label_sets[labels])

    @cache
    def joined(stack: int, labels: int) -> int:
        calls, own = calls_of(stack), table.label_sets[labels]
        seen = exact.get(calls) or (by_top[calls[:_SAFE_DEPTH]] if calls[_SAFE_DEPTH:] else set())
        taken = {label.key for label in own}
        return table.add_labels(own + tuple(new for new in _summary(seen) if new.key not in taken))

    return replace(counted, labels=list(map(joined, counted.stacks, counted.labels)))


def _calls(table: Table, stack: int) -> _Calls:
    """Keys a stack by its lines outside the runtime, which debug=1 and debug=2 spell alike."""
    lines = table.lines(stack)
    own = [line for line in lines if not _RUNTIME.match(line.function.name)]
    return tuple((function.filename or function.name, line) for function, line, _ in own or lines)


def _summary(seen: set[Label]) -> Labels:
    """Returns a stack's state and creator, where its goroutines agree, and their longest wait."""
    found = ([label for label in seen if label.key == key] for key in (STATE, CREATED_BY))
    summary = tuple(labels[0] for labels in found if len(labels) == 1)
    waits = [value for key, value, _ in seen if key == WAIT and isinstance(value, int)]
    return (*summary, Label(LONGEST_WAIT, max(waits), "minutes")) if any(waits) else summary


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
    """Returns the goroutine stacks behind the findings: blocked, then more common than on peers."""
    blocked, excessive = [], []
    for figures in (figures for finding in findings for figures in finding.figures):
        groups = groups_of.get(figures.node, [])
        if isinstance(figures, Waiters):
            waiting = (g for g in groups if figures.place in g.stack and g.longest_wait)
            blocked += [UnusualGroup(figures.node, group, None) for group in waiting]
        elif isinstance(figures, Excess):
            peers = [{g.stack: g.count for g in groups_of.get(p, ())} for p in figures.baseline]
            least = _LEAST_SHARE * max(figures.total - figures.median_total, figures.weight)
            for group in (group for group in groups if group.count >= least):
                usual = round(median(peer.get(group.stack, 0) for peer in peers))
                if group.count - usual >= max(least, usual):
                    excessive.append(UnusualGroup(figures.node, group, usual))
    return blocked + sorted(excessive, key=lambda odd: (odd.usual or 0) - odd.group.count)


def group_by_stack(
    table: Table, capture: Capture, sample_type: SampleType, waits_first: bool
) -> list[GoroutineGroup]:
    """Groups goroutines by stack, and sorts the groups by size, or with `waits_first` by wait."""
    groups: dict[tuple[Place, ...], GoroutineGroup] = {}

    @cache
    def group_of(stack: int) -> GoroutineGroup:
        places = table.places(stack)
        return groups.setdefault(places, GoroutineGroup(places))

    for stack, labels, count in zip(capture.stacks, capture.labels, capture.values[sample_type]):
        if count:
            group_of(stack).add(table.label_sets[labels], count)

    by_size = sorted(groups.values(), key=lambda group: (-group.count, -(group.longest_wait or 0)))
    return sorted(by_size, key=lambda group: -(group.longest_wait or 0)) if waits_first else by_size
