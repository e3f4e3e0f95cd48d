"""Tells a wait for a lock from the idle waits that Go records beside it. Needs whole stacks."""

from __future__ import annotations

import re

from symbolize_app.profile.table import Table

_LOCK = re.compile(r"(internal/)?sync\.\(\*(RW)?Mutex\)\.(R?Lock|lockSlow)$")
# The last two are the runtime's own locks, whose delay tells how busy the machine is.
_NO_LOCK = re.compile(
    r"runtime\.(chanrecv|chansend|selectgo|block$)|sync\.\(\*(Cond|WaitGroup)\)\.Wait$"
    r"|runtime\.unlock|runtime\._LostContendedRuntimeLock"
)
_RUNTIME = re.compile(r"runtime\.|sync\.|internal/")


def waits_for_lock(table: Table, stack: int) -> bool:
    return any(map(_LOCK.match, _runtime_frames(table, stack)))


def is_lock_delay(table: Table, stack: int) -> bool:
    """For a sample of a mutex or block profile, which need not be Go's."""
    names = _runtime_frames(table, stack)
    return any(map(_LOCK.match, names)) or not any(map(_NO_LOCK.match, names))


def _runtime_frames(table: Table, stack: int) -> list[str]:
    """Those at the leaf."""
    names: list[str] = []
    for location in table.stacks[stack]:
        for line in table.lines_at(location):
            if not _RUNTIME.match(line.function.name):
                return names
            names.append(line.function.name)
    return names
