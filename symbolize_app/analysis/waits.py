"""Stitches Go's two goroutine dumps: debug=1 has the labels, debug=2 the states and waits."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from symbolize_app.analysis.model import Node, Tag, Tags
from symbolize_app.analysis.sites import Sites, Stack

STATE = "state"
WAIT = "wait"  # one goroutine's, in minutes
CREATED_BY = "created_by"
LONGEST_WAIT = "longest_wait"  # of the goroutines with one stack, in minutes

# The two forms disagree on which of the runtime's frames they print, and on their names.
_RUNTIME = re.compile(r"runtime\.|internal/runtime/|panic$")
_SAFE_DEPTH = 24  # before Go 1.23, debug=1 stops at 32 frames, the runtime's included

_Calls = tuple[tuple[str, int], ...]


def with_waits(counted: Node, debug2: Node, sites: Sites) -> Node:
    """`counted`, each stack tagged with what `debug2` says of that stack. No count changes.

    debug=1 does not identify goroutines, so a wait belongs to a stack and not to a label.
    """
    exact: dict[_Calls, set[Tag]] = defaultdict(set)
    by_top: dict[_Calls, set[Tag]] = defaultdict(set)
    for stack, tags in zip(debug2.stacks, debug2.tags):
        calls = _calls(stack, sites)
        exact[calls].update(tags)
        by_top[calls[:_SAFE_DEPTH]].update(tags)
    found = {}
    for stack in set(counted.stacks):
        calls = _calls(stack, sites)
        seen = exact.get(calls) or (by_top[calls[:_SAFE_DEPTH]] if calls[_SAFE_DEPTH:] else set())
        found[stack] = _summary(seen)
    stitched = [
        tags + tuple(new for new in found[stack] if all(new.key != old.key for old in tags))
        for stack, tags in zip(counted.stacks, counted.tags)
    ]
    return replace(counted, tags=stitched)


def _calls(stack: Stack, sites: Sites) -> _Calls:
    """By source line, since the forms spell a generic function differently."""
    frames = sites.frames(stack)
    own = [frame for frame in frames if not _RUNTIME.match(frame.name)]
    return tuple((frame.file or frame.name, frame.line) for frame in own or frames)


def _summary(seen: set[Tag]) -> Tags:
    """What all the goroutines with one stack agree on, and their longest wait."""
    found = ([tag for tag in seen if tag.key == key] for key in (STATE, CREATED_BY))
    summary = [tags[0] for tags in found if len(tags) == 1]
    waits = [tag.value for tag in seen if tag.key == WAIT and isinstance(tag.value, int)]
    return (*summary, Tag(LONGEST_WAIT, max(waits), "minutes")) if any(waits) else tuple(summary)
