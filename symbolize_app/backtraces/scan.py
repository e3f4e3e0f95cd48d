"""The distinct backtraces of one log, in one pass and bounded memory."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import chain

from symbolize_app.backtraces.cursor import LogCursor, compile_markers
from symbolize_app.backtraces.forms import FORMS
from symbolize_app.backtraces.forms.form import Reader
from symbolize_app.backtraces.forms.go import Goroutines
from symbolize_app.backtraces.lines import LogLine
from symbolize_app.backtraces.signals import with_signal_frame
from symbolize_app.backtraces.times import LogTime, time_of
from symbolize_app.backtraces.trace import Trace, TraceEvent, areas
from symbolize_app.util import limits

MARKERS = tuple(dict.fromkeys(marker for form in FORMS for marker in form.markers))
_COMPILED = compile_markers(MARKERS)
_BY_MARKER = [(re.compile("|".join(form.markers)), form) for form in FORMS]
_TIME_LINES = 40
_REPORT_LINES = 12
_ECHO_LINES = 100
_SAME_STALL_SECONDS = 0.005


class LogScan:
    """What was found so far stays here when reading the log fails."""

    def __init__(self, written: float = 0) -> None:
        """`written` is when the log was last changed."""
        self.left_out = 0  # traces past the limits
        self.goroutines: Goroutines | None = None  # the last dump
        self._written = written
        self._traces: dict[Hashable, Trace] = {}
        self._frame_count = 0
        self._last: Trace | None = None
        self._crashes: deque[Trace] = deque(maxlen=4)
        self._stalls: dict[int, tuple[int, float]] = {}  # each shard's last, and its time

    @property
    def traces(self) -> list[Trace]:
        """In the order of their first appearance. Each has the line and time of its last."""
        return list(self._traces.values())

    def read(self, chunks: Iterable[bytes]) -> None:
        cursor = LogCursor(chunks, _COMPILED)
        reader = Reader(cursor)
        while line := cursor.seek():
            forms = [form for marker, form in _BY_MARKER if marker.search(line.text)]
            earlier = cursor.remember()
            trace = next(filter(None, (form.read(reader) for form in forms)), None)
            if trace:
                trace.line, trace.time = line.number, self._time(line, earlier(_TIME_LINES))
                if reader.goroutines and reader.goroutines is not self.goroutines:
                    self.goroutines, reader.goroutines.time = reader.goroutines, trace.time
                self._add(trace)
                cursor.forget()
            elif cursor.peek() is line:
                cursor.advance()

    def _time(self, first: LogLine, earlier: Iterable[LogLine]) -> LogTime | None:
        """A handler often writes to stderr without the logger, just after its last line."""
        times = (time_of(each.raw, self._written) for each in chain([first], earlier))
        return next(filter(None, times), None)

    def _add(self, trace: Trace) -> None:
        if not (trace.frames or trace.event is TraceEvent.CRASH) or self._is_echo(trace):
            return
        trace = with_signal_frame(self._rest_of_stall(trace))
        trace.message = trace.message.strip()[: limits.MESSAGE_CHARACTERS]
        trace.follows = self._report_of(trace)
        key = _key(trace), id(trace.follows)
        if known := self._traces.get(key):
            known.count += trace.count
            known.milliseconds += trace.milliseconds
            known.line, known.time, known.message = trace.line, trace.time, trace.message
        elif self._has_room(trace):
            self._traces[key] = replace(trace)
            self._frame_count += len(trace.frames)
        else:
            self.left_out += 1
        self._last = self._traces.get(key)

    def _report_of(self, trace: Trace) -> Trace | None:
        """A sanitizer follows its crash with the stacks that allocated and freed the memory."""
        last = self._last
        if not (last and last.form == trace.form == "sanitizer" and trace.message.endswith(":")):
            return None
        if trace.line - last.line > len(last.frames) + _REPORT_LINES or "leak of" in trace.message:
            return None
        return last if last.event is TraceEvent.CRASH else last.follows

    def _has_room(self, trace: Trace) -> bool:
        """Half is kept for crashes, as a log full of stalls often ends in one."""
        share = 1 if trace.event is TraceEvent.CRASH else 2
        has_few = len(self._traces) < limits.LOG_TRACES // share
        return has_few and self._frame_count < limits.LOG_FRAMES // share

    def _is_echo(self, trace: Trace) -> bool:
        """A failed check prints its stack and aborts, and the handler prints it once more.

        Ceph then repeats both among its recent events.
        """
        if trace.event is not TraceEvent.CRASH or trace.form not in ("ceph", "abseil"):
            return False
        is_abort = "Abort" in trace.message or "ABRT" in trace.message
        addresses = {each.address for each in trace.frames}
        for earlier in self._crashes:
            if (
                trace.form == "ceph"
                and trace.frames == earlier.frames
                and trace.frames[0].base != 0
            ):
                return True
        last = self._crashes[-1] if self._crashes else None
        self._crashes.append(trace)
        return bool(
            last
            and is_abort
            and trace.frames != last.frames
            and trace.line - last.line < len(last.frames) + _ECHO_LINES
            and all(each.address in addresses for each in last.frames[-3:])
        )

    def _rest_of_stall(self, trace: Trace) -> Trace:
        """Seastar reports a long stall again and again, each time counting from its start."""
        if not (trace.event is TraceEvent.STALL and trace.time and trace.time.is_precise):
            return trace
        milliseconds, seconds = self._stalls.get(trace.shard, (0, 0))
        self._stalls[trace.shard] = trace.milliseconds, trace.time.seconds
        more, passed = trace.milliseconds - milliseconds, trace.time.seconds - seconds
        goes_on = more > 0 and abs(passed - more / 1000) <= _SAME_STALL_SECONDS
        return replace(trace, milliseconds=more) if goes_on else trace


def _key(trace: Trace) -> Hashable:
    """Equal for the same stack in another process, which has other load addresses."""
    starts = areas([each.address for each in trace.frames if each.base is None])
    frames = tuple(
        (address - (starts[address] if base is None else base), *rest)
        for address, _, base, *rest, _, _ in trace.frames
    )
    return trace.form, trace.event, frames, "" if frames else trace.message
