"""The backtraces in a log, in every form, and the goroutine profile that one of Go's makes."""

from __future__ import annotations

import json
from contextlib import suppress

from symbolize_app.backtraces.naming import groups_of
from symbolize_app.backtraces.scan import LogScan
from symbolize_app.profile.formats.goroutines import from_goroutines
from symbolize_app.profile.formats.problems import FormatError
from symbolize_app.util import limits
from tools.fuzz_targets._backtraces import DEATHS, LOGS, STALL, SURVIVED


def run(data: bytes) -> None:
    scan = LogScan()
    scan.read([data])
    for trace in scan.traces:
        assert len(trace.frames) <= limits.TRACE_FRAMES + 1
        assert len(trace.message) <= limits.MESSAGE_CHARACTERS and "\n" not in trace.message
        assert trace.handler_frames <= len(trace.frames)
        members = [position for _, group in groups_of(trace) for position in group.members]
        assert len(members) == len(set(members))
    if scan.goroutines:
        with suppress(FormatError):
            reading = from_goroutines(scan.goroutines)
            counts = (each.value[0] for each in reading.profile.sample)
            assert sum(counts) == sum(scan.goroutines.values())


def seeds() -> list[bytes]:
    wrapped = [
        json.dumps({"log": LOGS["rust"], "time": "2026-03-01T12:00:05.1Z"}),
        "".join(f"Mar  1 12:00:05 host srv[7]: {each}\n" for each in LOGS["seastar"].splitlines()),
        f"F260301 12:00:05.000001 7 a.go:1 \u22ee [n1] 5 +{STALL}",
    ]
    return [each.encode() for each in (*LOGS.values(), STALL, *wrapped, *DEATHS, *SURVIVED)]
