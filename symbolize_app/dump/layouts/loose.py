"""Files that no dump tool laid out. Each is a node, unless its name says no more than its kind."""

from __future__ import annotations

import calendar
import re
from collections.abc import Collection
from contextlib import suppress

from symbolize_app.dump import paths
from symbolize_app.dump.layouts.cockroachdb import SNAPSHOT_FOLDERS
from symbolize_app.dump.layouts.placement import Placement

_GENERIC_NAME = re.compile(
    r"(^|/)(heap|cpu|allocs|block|mutex|threadcreate|goroutines?|goroutineleak|goroutine_dump"
    r"|memprof|cpuprof|perf|stacks(_with_labels)?)?$"
)
# As in 2026-01-02T03:04:05Z, and in CockroachDB's 2026-01-02T03_04_05.000.SIZE.
_TIME = re.compile(
    r"(?P<before>[-_. ]?)(\d{4})-(\d\d)-(\d\d)T(\d\d)[-_:.]?(\d\d)(?:[-_:.]?(\d\d))?"
    r"(?:\.(?P<fraction>\d{1,9})(?:\.(?:double_since_last_dump\.)?\d+$)?)?"
    r"(?:Z|(?P<sign>[-+])(?P<hours>\d\d):(?P<minutes>\d\d))?"
)
_LOG_FOLDER = re.compile(r"(^|/)(logs?|crash(es)?)(/.*)?$")


def place(path: str) -> Placement:
    """Names that differ only in a time are snapshots of one node."""
    folder, _, name = paths.stem(path).removeprefix(f"{paths.PROFILES}/").rpartition("/")
    time = _TIME.search(name)
    nanos = _nanos(time) if time else 0
    above, _, folder_name = folder.rpartition("/")
    if folder_name in SNAPSHOT_FOLDERS:
        return Placement(above, is_snapshot=True, time_nanos=nanos)
    if time:
        name = (name[: time.start()] + name[time.end() :]).strip("-_. ")
    node = _GENERIC_NAME.sub("", f"{folder}/{name}" if folder else name)
    return Placement(node, is_snapshot=time is not None, time_nanos=nanos)


def log_node(path: str, nodes: Collection[str]) -> str:
    """The node whose profiles share its name or its folder, else a node of its own."""
    own = paths.stem(path)
    folder = _LOG_FOLDER.sub("", path.rpartition("/")[0])
    name = own.rpartition("/")[2]
    return next(
        (each for each in (own, name, name.partition(".")[0], folder) if each in nodes), own
    )


def _nanos(time: re.Match[str]) -> int:
    with suppress(ValueError):
        seconds = calendar.timegm(tuple(int(each or 0) for each in time.groups()[1:7]))
        if time["sign"]:
            seconds -= int(time["sign"] + "60") * (60 * int(time["hours"]) + int(time["minutes"]))
        if 0 < seconds < 1 << 33:  # or it would not fit pprof's 64 bits
            return seconds * 10**9 + int((time["fraction"] or "").ljust(9, "0"))
    return 0
