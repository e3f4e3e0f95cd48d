"""The series that an allocator writes of one process, each file a snapshot of the same heap.

jemalloc writes `PREFIX.PID.SEQUENCE.iN.heap`, with `m`, `u` or `f` for other triggers than the
interval. gperftools writes `PREFIX.0001.heap`.
"""

from __future__ import annotations

import re

from symbolize_app.dump import paths
from symbolize_app.dump.layouts.placement import Placement

_JEMALLOC = re.compile(r"(.*\.(\d{1,10}))\.(\d{1,19})\.(?:[imu]\d+|f)")
_GPERFTOOLS = re.compile(r"(.*[^/])\.(\d{4})")


def place(path: str) -> Placement | None:
    stem = paths.stem(path).removeprefix(f"{paths.PROFILES}/")
    match = _JEMALLOC.fullmatch(stem)
    if not match and (".heap" in path[len(stem) :] or path.endswith(paths.OUTPUT_SUFFIX)):
        match = _GPERFTOOLS.fullmatch(stem)
    if not match:
        return None
    node, *numbers = match.groups()
    return Placement(node, is_snapshot=True, sequence=tuple(map(int, numbers)))
