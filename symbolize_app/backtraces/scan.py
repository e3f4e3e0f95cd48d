"""Finds the distinct crashes and backtraces of one log, in one pass and bounded memory.

A death opens a crash, which takes the stack of the thread at fault and the further lines that
tell of the same death. Any other stack is only a backtrace.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial

from symbolize_app.backtraces import deaths, stacks
from symbolize_app.backtraces.cursor import LogCursor, compile_markers, whole_lines, with_hits
from symbolize_app.backtraces.deaths import FATAL_ENTRY, Proof, Report, Rule
from symbolize_app.backtraces.entries import Entry, Level, time_in
from symbolize_app.backtraces.signals import with_signal_frame
from symbolize_app.backtraces.stacks import Stack
from symbolize_app.backtraces.trace import Cause, Death, LogTime, Trace, TraceEvent, is_alike
from symbolize_app.profile.formats.go_traceback import Goroutine
from symbolize_app.util import limits
from symbolize_app.util.workers import map_in_order

MARKERS = (*stacks.MARKERS, *deaths.MARKERS, "Reactor stalled for ")
SAME_DEATH_SECONDS = 30  # between two reports of it, as writing a core file takes a while

_COMPILED = compile_markers(MARKERS)
_REPORT_LINES = 64  # the most lines between two parts of one crash report
_REPORT_ENTRIES = 3  # the most entries of other threads between them
_LOG_LINES = 1000  # the most lines of all streams between them
_SAME_STALL_SECONDS = 0.005
_STALL = re.compile(r"Reactor stalled for (\d{1,9}) ms(?: on shard (\d{1,5}))?")
_SENT = re.compile(r"\b(?:si_code|sigcode)[:= ]+0\b|\bSI_USER\b|Killed by PID|[Ss]ent by kill")
_HEADS_FAULT, _HEADS_THREAD = re.compile(r".*( \*|acktrace:)$"), re.compile(r"\d+ [\w.:-]+$")
_LABEL = re.compile(r"\W*(?:stack )?(?:back ?)?trace\W*$|\W*$", re.IGNORECASE)
_PRINTERS = ("runtime/debug.", "runtime/pprof.", "runtime.Stack")
# A Rust panic hook may print any heading, and the frames still show that the thread is panicking.
_PANICKING = re.compile(r".*(?:rust_begin_unwind|panic_with_hook|panicking::panic_fmt)$")
_UNDER_HOOK = Rule(Cause.PANIC, Proof.LINE, _PANICKING, "rust")


class _Crash:
    """Collects the lines and the stack of one death, while more of its report may follow."""

    def __init__(self, first: Entry, report: Report, time: LogTime | None) -> None:
        self.first, self.time = first, time
        self.report = report  # the line that says the most
        self.rules = [report.rule]  # of its last lines
        own_pid = re.search(r"\[(\d+)\]$", first.stream)
        self.pid = own_pid[1] if own_pid and not report.death.is_reported else report.pid
        self.is_survived = self.is_sent = False
        self.stack = Stack(report.rule.form, [])
        self.rank = (False, False)  # whether the stack is marked as at fault, and is in full
        self.parts: list[Trace] = []  # such as where a sanitizer saw the memory freed
        self.extend_to(first)

    def extend_to(self, entry: Entry) -> None:
        self.last_line, self.lines_since, self.entries_since = entry.number, 0, 0

    def is_open_at(self, entry: Entry) -> bool:
        is_near = self.lines_since <= _REPORT_LINES and self.entries_since <= _REPORT_ENTRIES
        return is_near and entry.number - self.last_line <= _LOG_LINES

    def is_work(self, entry: Entry) -> bool:
        """Tells whether an entry is ordinary logging, and not another line of the crash report."""
        is_report = entry.level is Level.FATAL or entry.level is self.first.level is Level.ERROR
        return bool(entry.level) and not is_report

    def is_told_by(self, report: Report, entry: Entry, time: LogTime | None) -> bool:
        """Tells whether a later line is about this death, and not about another one."""
        death, is_repeat = report.death, is_alike(entry.text, self.first.text)
        if death.is_reported:
            if self.is_survived or report.rule in self.rules or entry.pod != self.first.pod:
                return False
            is_near = entry.number - self.last_line <= _LOG_LINES
            if self.pid and report.pid:
                return self.pid == report.pid and is_near
            may_be = death.was_killed == self.report.death.was_killed
            return may_be and (not _are_apart(self.time, time) if self.time and time else is_near)
        is_open = entry.stream == self.first.stream and self.is_open_at(entry)
        if not is_open or is_repeat or _are_apart(self.time, time):
            return False
        if self.report.death.is_reported:  # a parent may go on to quote its child's handler
            return bool(death.signal) and self.lines_since <= 4 and not self.entries_since
        if self.is_survived:  # unless the same report goes on to a signal
            return bool(death.signal) and not self.entries_since
        if report.rule.pattern is FATAL_ENTRY.pattern or "cannot unwind" in report.message:
            return True
        if report.rule in self.rules:  # Go indents a panic during a panic
            is_more = report.prefix.endswith("\t") or (death.signal and self.lines_since <= 2)
            return bool(is_more) and not self.stack.frames
        is_its_abort = death.signal == "SIGABRT" and not self.report.death.signal
        return not self.stack.frames or is_its_abort or self.report.rule is _UNDER_HOOK

    def owns(self, stack: Stack, heading: Entry) -> bool:
        rule = self.rules[-1]
        if (rule.form or rule.proof is Proof.WITNESS) and rule.form != stack.form:
            return False
        if self.stack.frames:
            return self.stack.is_sketch or not (self.entries_since or stack.goroutines)
        is_warning = heading.level is Level.ERROR and self.is_work(heading)
        return not is_warning or heading.number <= self.last_line or "trace" in heading.text

    def take(self, stack: Stack, trace: Trace, line_above: str) -> None:
        """Keeps `stack` for the crash if it is the likeliest yet to be the faulting thread's."""
        rank = bool(_HEADS_FAULT.match(line_above)), not stack.is_sketch
        if self.stack.frames and stack.form in ("sanitizer", "numbered", "markup"):
            self.parts = [*self.parts[:_REPORT_LINES], trace]
        elif (not self.stack.frames or rank > self.rank) and not _HEADS_THREAD.match(line_above):
            self.stack, self.rank = stack, rank

    def was_recovered(self, stack: Stack) -> bool:
        """Tells whether this Go panic's stack was printed by a deferred function that recovered.

        That function's frames then come first. The runtime prints them only on a second panic.
        """
        is_single = len(self.rules) == 1 and "[recovered" not in self.report.message
        if not (stack.frames and is_single and self.report.message.startswith("panic: ")):
            return False
        names = [frame.name for frame in stack.frames]
        above = names[: names.index("runtime.gopanic")] if "runtime.gopanic" in names else []
        return names[0].startswith(_PRINTERS) or any(not f.startswith("runtime.") for f in above)


class LogScan:
    def __init__(self, written: float = 0) -> None:
        """`written` is when the log was last changed, which gives the year to times without one."""
        self.left_out = 0  # traces past the limits
        self.goroutines = Counter[Goroutine]()  # the last Go dump
        self.goroutines_time: LogTime | None = None
        self._written = written
        self._traces: dict[Hashable, Trace] = {}
        self._frame_count = 0
        self._crashes: dict[str, _Crash] = {}  # each stream's last, the latest at the end
        self._stalls: dict[int, tuple[int, float]] = {}  # each shard's last, and its time
        self._survives_fatal = self._follows_marker = False

    @property
    def traces(self) -> list[Trace]:
        """Returns the distinct traces in the order of their last appearances in the log."""
        return sorted(self._traces.values(), key=lambda trace: trace.line)

    def read(self, chunks: Iterable[bytes], workers: int = 0) -> None:
        blocks = map_in_order(partial(with_hits, _COMPILED), whole_lines(chunks), workers)
        with closing(blocks):
            cursor = self._cursor = LogCursor(blocks)
            self._stacks = stacks.StackReader(cursor)
            while entry := cursor.seek():
                if self._may_matter(entry) and entry.text:
                    self._visit(entry)
                if cursor.peek() is entry:
                    cursor.advance()
        for stream in list(self._crashes):
            self._close(stream)

    def _may_matter(self, entry: Entry) -> bool:
        """Tells whether an entry may belong to a death or a stack.

        It also peeks ahead, so that the cursor does not skip the lines after a crash or a `panic:`.
        """
        data = entry.text.encode(errors="replace")
        is_marked = entry.level is Level.FATAL or any(marker.search(data) for marker in _COMPILED)
        matters = is_marked or self._follows_marker or not entry.level
        self._follows_marker = is_marked
        self._cursor.peek(2 if is_marked else 0)
        if crash := self._open_crash(entry):
            self._cursor.peek(1)
            crash.lines_since += 1
            crash.entries_since += crash.is_work(entry)
        return matters or bool(crash and not crash.is_work(entry))

    def _visit(self, entry: Entry) -> None:
        if report := deaths.report_at(self._cursor, entry):
            self._take_death(report, entry)
        if crash := self._open_crash(entry):
            crash.is_sent |= bool(_SENT.search(entry.text))
        above = list(self._cursor.before(2))
        if stack := self._stacks.read(entry):
            self._take_stack(stack, entry, above)
        elif "backtrace omitted" in entry.text:
            self._take_stack(Stack("seastar", []), entry, [])

    def _open_crash(self, entry: Entry) -> _Crash | None:
        crash = self._crashes.get(entry.stream)
        return crash if crash and crash.is_open_at(entry) else None

    def _take_death(self, report: Report, entry: Entry) -> None:
        time = time_in(entry.head + report.prefix, self._written)
        if not time and entry.text.startswith("***"):  # abseil's and glog's handlers print theirs
            texts = [entry.text, *(above.text for above in self._cursor.before(2))]
            time = time_in(" ".join(text for text in texts if text.startswith("***")), 0)
        for stream, crash in reversed(self._crashes.items()):
            if crash.is_told_by(report, entry, time):
                crash.rules = [*crash.rules[-_REPORT_LINES:], report.rule]
                crash.report = max(crash.report, report, key=_detail)
                crash.time, crash.pid = crash.time or time, crash.pid or report.pid
                crash.is_survived = False
                crash.extend_to(entry)
                self._open(entry.stream, self._crashes.pop(stream))  # a witness's stack may follow
                return
        crash = _Crash(entry, report, time)
        if report.death.signal in ("SIGABRT", "SIGILL", "SIGTRAP"):
            crash.report = self._reason_for_abort(entry, time) or report
        if report.rule.proof is Proof.SILENCE:
            went_on, is_fatal = deaths.went_on(self._cursor, entry), entry.level is Level.FATAL
            # A program that has survived one fatal entry may have survived the log's last too.
            crash.is_survived = is_fatal and self._survives_fatal if went_on is None else went_on
            self._survives_fatal |= is_fatal and crash.is_survived
        self._open(entry.stream, crash)

    def _reason_for_abort(self, entry: Entry, time: LogTime | None) -> Report | None:
        earlier, entries = self._crashes.get(entry.stream), 0
        for above in self._cursor.before(_REPORT_LINES // 3):
            entries += above.is_logged
            is_stale = _are_apart(time_in(above.head, self._written), time)
            is_taken = earlier and not earlier.is_survived and above.number <= earlier.last_line
            if is_stale or is_taken or entries > _REPORT_ENTRIES:
                break
            report = deaths.report_in(above, explains_abort=True)
            if report and above.level is not Level.INFO and not report.death.is_reported:
                return report
        return None

    def _take_stack(self, stack: Stack, entry: Entry, above: list[Entry]) -> None:
        heading = next((line for line in above if not _LABEL.match(line.text)), entry)
        heading = entry if entry.is_logged and stack.form in ("seastar", "addresses") else heading
        time = time_in(entry.head, self._written) or time_in(heading.head, self._written)
        trace = Trace(
            stack.form,
            TraceEvent.OTHER,
            stack.frames,
            heading.text,
            entry.number,
            time,
            pod=entry.pod,
        )
        line_above = above[0].text if above else ""
        stall = _STALL.search(entry.text if "acktrace" in line_above else line_above + entry.text)
        if stall and stack.form == "seastar":
            self._add(self._as_stall(trace, stall))
            return
        crash = self._open_crash(entry)
        crash = crash if crash and crash.owns(stack, heading) else None
        if not crash and any(_PANICKING.match(frame.name) for frame in stack.frames):
            crash = _Crash(entry, Report(_UNDER_HOOK, Death(Cause.PANIC), heading.text), time)
            self._open(entry.stream, crash)
        if crash and (crash.is_survived or crash.was_recovered(stack)):
            crash.is_survived, crash = True, None
        is_dump = bool(stack.goroutines and sum(stack.goroutines.values()) > 1)
        if stack.goroutines and (crash or is_dump):
            self.goroutines, self.goroutines_time = stack.goroutines, crash.time if crash else time
        if crash:
            crash.take(stack, trace, line_above)
            crash.extend_to(next(self._cursor.before(1), entry))
        elif stack.frames and not is_dump:
            self._add(trace)

    def _open(self, stream: str, crash: _Crash) -> None:
        self._close(stream)
        self._crashes[stream] = crash
        if len(self._crashes) > limits.LOG_STREAMS:
            self._close(next(iter(self._crashes)))

    def _close(self, stream: str) -> None:
        crash = self._crashes.pop(stream, None)
        if not crash or crash.is_survived:
            return
        death = crash.report.death
        is_sent = death.is_sent or (crash.is_sent and death.cause is Cause.SIGNAL)
        trace = Trace(
            crash.stack.form,
            TraceEvent.CRASH,
            crash.stack.frames,
            crash.report.message,
            crash.first.number,
            crash.time,
            death=death._replace(is_sent=is_sent),
            pod=crash.first.pod,
            who=crash.report.who,
        )
        kept = self._add(trace)
        for part in crash.parts:
            self._add(replace(part, follows=kept))

    def _add(self, trace: Trace) -> Trace | None:
        trace = with_signal_frame(trace)
        trace.message = trace.message.strip()[: limits.MESSAGE_CHARACTERS]
        if known := self._traces.get(key := trace.identity()):
            # Ceph repeats a crash among its recent events. A new process has other addresses.
            if not (trace.form == "ceph" and trace.death and trace.frames == known.frames):
                known.count, known.frames = known.count + 1, trace.frames
                known.milliseconds += trace.milliseconds
                known.line, known.time, known.message = trace.line, trace.time, trace.message
            return known
        # Half of the room is kept for crashes, as a log full of stalls often ends in one.
        used = max(len(self._traces) / limits.LOG_TRACES, self._frame_count / limits.LOG_FRAMES)
        if used >= (1 if trace.death else 0.5):
            self.left_out += 1
            return None
        self._frame_count += len(trace.frames)
        return self._traces.setdefault(key, trace)

    def _as_stall(self, trace: Trace, stall: re.Match[str]) -> Trace:
        """Marks a trace as a stall. Seastar repeats a long one, so only the added time counts."""
        milliseconds, shard = int(stall[1]), int(stall[2] or 0)
        if trace.time and trace.time.is_precise:
            reported, seconds = self._stalls.get(shard, (0, 0))
            self._stalls[shard] = milliseconds, trace.time.seconds
            more, passed = milliseconds - reported, trace.time.seconds - seconds
            if more > 0 and abs(passed - more / 1000) <= _SAME_STALL_SECONDS:
                milliseconds = more
        return replace(trace, event=TraceEvent.STALL, message=stall[0], milliseconds=milliseconds)


def _are_apart(first: LogTime | None, second: LogTime | None) -> bool:
    return bool(first and second and abs(first.seconds - second.seconds) > SAME_DEATH_SECONDS)


def _detail(report: Report) -> int:
    """Ranks a line about a death by how much it says. SIGABRT ranks below what caused it."""
    death = report.death
    if death.is_reported:
        return 2 if death.cause is Cause.OUT_OF_MEMORY else int(bool(death.signal))
    if death.signal == "SIGABRT" or report.rule is _UNDER_HOOK:
        return 3
    return 4 if report.rule is FATAL_ENTRY or "been detected" in report.message else 5
