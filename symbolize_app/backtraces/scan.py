"""Finds the distinct crashes and backtraces of one log, in one pass and bounded memory.

A death opens a report, which takes the stack of the thread at fault and the further lines that
tell of the same death. A stack outside a report is only a backtrace.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from symbolize_app.backtraces import deaths, stacks
from symbolize_app.backtraces.cursor import LogCursor, compile_markers
from symbolize_app.backtraces.deaths import FATAL_ENTRY, Proof, Report, Rule
from symbolize_app.backtraces.entries import Entry, Level, time_in
from symbolize_app.backtraces.signals import with_signal_frame
from symbolize_app.backtraces.stacks import Stack, is_alike
from symbolize_app.backtraces.trace import (
    Cause,
    Death,
    LogTime,
    Trace,
    TraceEvent,
    areas,
    without_numbers,
)
from symbolize_app.profile.formats.go_traceback import Goroutine
from symbolize_app.util import limits

MARKERS = (*stacks.MARKERS, *deaths.MARKERS, "Reactor stalled for ")
SAME_DEATH_SECONDS = 30  # between two reports of it; writing a core file takes a while

_COMPILED = compile_markers(MARKERS)
_REPORT_LINES = 64  # of prose, between the parts of one report
_REPORT_ENTRIES = 3  # of other threads, between them
_WITNESS_LINES = 1000  # of the log, between a report and another process's word of it
_SAME_STALL_SECONDS = 0.005
_STALL = re.compile(r"Reactor stalled for (\d{1,9}) ms(?: on shard (\d{1,5}))?")
_SENT = re.compile(r"\b(?:si_code|sigcode)[:=] ?0\b|\bSI_USER\b|Killed by PID|Sent by kill")
_AT_FAULT = re.compile(r"(?: \*|[bB]acktrace:)$")  # a heading
_OTHER_THREAD = re.compile(r"\d+ [\w.:-]+")  # another
_LABEL = re.compile(r"\W*(?:stack )?(?:back ?)?trace\W*$|\W*$", re.IGNORECASE)
_PANICKING = re.compile(r".*(?:rust_begin_unwind|panic_with_hook|panicking::panic_fmt)$")
_PRINTERS = ("runtime/debug.", "runtime/pprof.", "runtime.Stack")
_UNDER_HOOK = Rule(Cause.PANIC, Proof.LINE, _PANICKING, "rust")


@dataclass
class _Crash:
    """The report of one death, while more of it may follow."""

    first: Entry
    report: Report  # the line that says the most
    time: LogTime | None
    is_survived: bool
    rules: list[Rule]  # of all its lines
    pid: str
    last_line: int
    stack: Stack | None = None
    is_at_fault: bool = False  # the stack's heading says so
    is_sent: bool = False
    parts: list[Trace] = field(default_factory=list)  # as where a sanitizer saw the memory freed
    lines_since: int = 0
    entries_since: int = 0

    def is_open_at(self, entry: Entry) -> bool:
        is_near = self.lines_since <= _REPORT_LINES and self.entries_since <= _REPORT_ENTRIES
        return is_near and entry.number - self.last_line <= _WITNESS_LINES

    def is_ordinary(self, entry: Entry) -> bool:
        """Tells whether the entry is the program at work, and not more of this report."""
        is_of_report = entry.level is Level.FATAL or entry.level is self.first.level is Level.ERROR
        return bool(entry.level) and not is_of_report

    def extend_to(self, entry: Entry) -> None:
        self.last_line, self.lines_since, self.entries_since = entry.number, 0, 0


class LogScan:
    def __init__(self, written: float = 0) -> None:
        """`written` is when the log was last changed."""
        self.left_out = 0  # traces past the limits
        self.goroutines = Counter[Goroutine]()  # the last Go dump
        self.goroutines_time: LogTime | None = None
        self._written = written
        self._traces: dict[Hashable, Trace] = {}
        self._frame_count = 0
        self._crashes: dict[str, _Crash] = {}  # each stream's last, the latest at the end
        self._stalls: dict[int, tuple[int, float]] = {}  # each shard's last, and its time
        self._survives_fatal = False
        self._is_marked = False  # the last entry

    @property
    def traces(self) -> list[Trace]:
        """Each has the line and the time of its last appearance, and they are in that order."""
        return sorted(self._traces.values(), key=lambda trace: trace.line)

    def read(self, chunks: Iterable[bytes]) -> None:
        cursor = self._cursor = LogCursor(chunks, _COMPILED)
        self._stacks = stacks.StackReader(cursor, deaths.report_in)
        while entry := cursor.seek():
            self._visit(entry)
            if cursor.peek() is entry:
                cursor.advance()
        for stream in list(self._crashes):
            self._close(stream)

    def _visit(self, entry: Entry) -> None:
        cursor, crash = self._cursor, self._open_crash(entry)
        data = entry.text.encode(errors="replace")
        is_marked = entry.level is Level.FATAL or any(marker.search(data) for marker in _COMPILED)
        follows_marker, self._is_marked = self._is_marked, is_marked
        if is_marked or crash:
            cursor.peek(2 if is_marked else 1)
        if crash:
            crash.lines_since += 1
            crash.entries_since += crash.is_ordinary(entry)
        if (
            entry.level
            and not (is_marked or follows_marker)
            and (not crash or crash.is_ordinary(entry))
        ):
            return
        if report := deaths.report_in(entry):
            self._take_death(deaths.completed(report, cursor), entry)
        if crash := self._open_crash(entry):
            crash.is_sent |= bool(_SENT.search(entry.text))
        above = list(cursor.before(2)) if entry.text else []
        if stack := self._stacks.read():
            self._take_stack(stack, entry, above)
        elif "backtrace omitted" in entry.text and _STALL.search(entry.text):
            self._take_stack(Stack("seastar", []), entry, [])

    def _open_crash(self, entry: Entry) -> _Crash | None:
        crash = self._crashes.get(entry.stream)
        return crash if crash and crash.is_open_at(entry) else None

    def _take_death(self, report: Report, entry: Entry) -> None:
        if report.rule.proof is Proof.RUNTIME and not self._is_runtimes(report, entry):
            if entry.level is not Level.FATAL:
                return
            report = report._replace(rule=FATAL_ENTRY)
        time = time_in(entry.head + report.prefix, self._written)
        if not time and entry.text.startswith("***"):  # abseil's and glog's handlers print theirs
            texts = [entry.text, *(above.text for above in self._cursor.before(2))]
            time = time_in(" ".join(text for text in texts if text.startswith("***")), 0)
        if crash := self._same_death(report, entry, time):
            crash.rules.append(report.rule)
            del crash.rules[_REPORT_LINES:-1]
            crash.report = max(crash.report, report, key=_detail)
            crash.time, crash.pid = crash.time or time, crash.pid or report.pid
            crash.is_survived = False
            crash.extend_to(entry)
            if report.rule.form == "systemd" and not crash.stack:  # its stack follows in its stream
                self._close(entry.stream, unless=crash)
                self._crashes[entry.stream] = self._crashes.pop(crash.first.stream)
                crash.first = crash.first._replace(stream=entry.stream)
            return
        rules, pid = [report.rule], report.pid
        if not report.death.is_reported:
            pid = "".join(re.findall(r"\[(\d+)\]$", entry.stream))
        if report.death.signal in ("SIGABRT", "SIGILL", "SIGTRAP"):
            report = self._reason_for_abort(entry, time) or report
        is_survived = rules[0].proof is Proof.SILENCE and self._is_survived(entry)
        self._close(entry.stream)
        if len(self._crashes) > limits.LOG_STREAMS:
            self._close(next(iter(self._crashes)))
        self._crashes[entry.stream] = _Crash(
            entry, report, time, is_survived, rules, pid, entry.number
        )

    def _is_runtimes(self, report: Report, entry: Entry) -> bool:
        """Go's runtime knows no logger, so its heading has a prefix only if its stack has too."""
        if not (entry.is_logged or report.prefix.strip()):
            return True
        for later in filter(None, map(self._cursor.peek, range(1, 6))):
            if header := stacks.GOROUTINE.search(later.text):
                is_wrapped = later.is_logged == entry.is_logged and later.number > entry.number
                return is_wrapped and is_alike(later.text[: header.start()], report.prefix)
        return False

    def _is_survived(self, entry: Entry) -> bool:
        if entry.level is Level.FATAL and re.search(r"\.go:\d|\bF\d{4,8} ", entry.head):
            return False  # glog and Go's loggers exit by themselves
        sequel = deaths.sequel(self._cursor)
        self._survives_fatal |= sequel == "went on" and entry.level is Level.FATAL
        return sequel == "went on" or (
            not sequel and self._survives_fatal and entry.level is Level.FATAL
        )

    def _reason_for_abort(self, entry: Entry, time: LogTime | None) -> Report | None:
        earlier, entries = self._crashes.get(entry.stream), 0
        for above in self._cursor.before(_REPORT_LINES // 3):
            entries += above.is_logged
            is_stale = _are_apart(time_in(above.head, self._written), time)
            if (
                is_stale
                or entries > _REPORT_ENTRIES
                or (earlier and above.number <= earlier.last_line)
            ):
                break
            report = deaths.report_in(above, explains_abort=True)
            if report and above.level is not Level.INFO and not report.death.is_reported:
                return report
        return None

    def _same_death(self, report: Report, entry: Entry, time: LogTime | None) -> _Crash | None:
        """Returns the crash that this line tells of once more, if any."""
        if report.death.is_reported:
            return next(
                (
                    crash
                    for crash in reversed(self._crashes.values())
                    if _is_witnessed(crash, report, entry, time)
                ),
                None,
            )
        crash = self._open_crash(entry)
        if not crash or crash.report.death.is_reported or _are_apart(crash.time, time):
            return None
        if report.rule.pattern is FATAL_ENTRY.pattern:
            is_repeat = is_alike(entry.text, crash.first.text) or crash.is_survived
            return None if is_repeat else crash
        if crash.is_survived and (crash.entries_since or crash.first.level is not Level.FATAL):
            return None
        if "function that cannot unwind" in report.message:  # Rust's panic about the first one
            return crash
        if report.rule in crash.rules:  # Go indents a panic during a panic
            is_more = report.prefix.endswith("\t") or (
                report.death.signal and crash.lines_since <= 2
            )
            return (
                crash
                if is_more and not crash.stack and not is_alike(entry.text, crash.first.text)
                else None
            )
        is_aftermath = report.death.signal == "SIGABRT" or crash.report.rule is _UNDER_HOOK
        return crash if is_aftermath or not crash.stack else None

    def _take_stack(self, stack: Stack, entry: Entry, above: list[Entry]) -> None:
        heading = next((line for line in above if not _LABEL.match(line.text)), entry)
        heading = entry if entry.is_logged and stack.form in ("seastar", "addresses") else heading
        time = time_in(entry.head, self._written) or time_in(heading.head, self._written)
        trace = Trace(stack.form, TraceEvent.OTHER, stack.frames, heading.text, entry.number, time)
        trace.pod = entry.pod
        texts = [entry.text, *(line.text for line in above[:1])]
        if stack.form == "seastar" and (
            stall := next(filter(None, map(_STALL.search, texts)), None)
        ):
            trace = replace(
                trace, event=TraceEvent.STALL, message=stall[0], shard=int(stall[2] or 0)
            )
            self._add(self._rest_of_stall(replace(trace, milliseconds=int(stall[1]))))
            return
        crash = self._open_crash(entry)
        if crash and not _belongs(stack, crash, heading):
            crash = None
        if not crash and any(_PANICKING.match(frame.name) for frame in stack.frames):
            self._close(entry.stream)
            report = Report(_UNDER_HOOK, Death(Cause.PANIC), heading.text)
            crash = _Crash(entry, report, time, False, [], "", entry.number)
            self._crashes[entry.stream] = crash
        if crash and stack.goroutines and _is_recovered(stack, crash):
            crash.is_survived = True
        is_fatal = crash is not None and not crash.is_survived
        is_dump = bool(stack.goroutines and sum(stack.goroutines.values()) > 1)
        if stack.goroutines and (is_fatal or is_dump):
            self.goroutines, self.goroutines_time = stack.goroutines, crash.time if crash else time
        if crash and is_fatal:
            self._attach(stack, crash, trace, above[0].text if above else "")
            crash.extend_to(next(self._cursor.before(1), entry))
        elif stack.frames and not is_dump:
            self._add(trace)

    def _attach(self, stack: Stack, crash: _Crash, trace: Trace, heading: str) -> None:
        """Keeps the stack if it is that of the thread at fault. A report may list every thread."""
        is_at_fault = bool(_AT_FAULT.search(heading))
        if crash.stack and stack.form in ("sanitizer", "numbered", "markup"):
            crash.parts += [trace] if trace.message.endswith(":") and len(crash.parts) < 16 else []
        elif not _OTHER_THREAD.fullmatch(heading):
            is_better = crash.stack and (is_at_fault, not stack.is_sketch) > (
                crash.is_at_fault,
                not crash.stack.is_sketch,
            )
            if is_better or not crash.stack:
                crash.stack, crash.is_at_fault = stack, is_at_fault

    def _close(self, stream: str, unless: _Crash | None = None) -> None:
        crash = self._crashes.get(stream)
        if not crash or crash is unless or self._crashes.pop(stream).is_survived:
            return
        death, stack = crash.report.death, crash.stack or Stack(crash.report.rule.form, [])
        death = death._replace(
            is_sent=death.is_sent or (crash.is_sent and death.cause is Cause.SIGNAL)
        )
        trace = Trace(
            stack.form,
            TraceEvent.CRASH,
            stack.frames,
            crash.report.message,
            crash.first.number,
            crash.time,
        )
        kept = self._add(replace(trace, death=death, pod=crash.first.pod))
        for part in crash.parts:
            self._add(replace(part, follows=kept))

    def _add(self, trace: Trace) -> Trace | None:
        trace = with_signal_frame(trace)
        trace.message = trace.message.strip()[: limits.MESSAGE_CHARACTERS]
        key = _key(trace)
        if known := self._traces.get(key):
            # Ceph repeats a crash among its recent events. A new process has other addresses.
            if (
                trace.form == "ceph"
                and trace.death
                and trace.frames == known.frames
                and trace.frames[0].address >> 32
            ):
                return known
            count, milliseconds = known.count + 1, known.milliseconds + trace.milliseconds
            known.count, known.milliseconds, known.frames = count, milliseconds, trace.frames
            known.line, known.time, known.message = trace.line, trace.time, trace.message
            return known
        # Half of the room is kept for crashes, as a log full of stalls often ends in one.
        share = 1 if trace.death else 2
        if (
            len(self._traces) >= limits.LOG_TRACES // share
            or self._frame_count >= limits.LOG_FRAMES // share
        ):
            self.left_out += 1
            return None
        self._frame_count += len(trace.frames)
        return self._traces.setdefault(key, trace)

    def _rest_of_stall(self, trace: Trace) -> Trace:
        """Seastar reports a long stall again and again, each time counting from its start."""
        if not (trace.time and trace.time.is_precise):
            return trace
        milliseconds, seconds = self._stalls.get(trace.shard, (0, 0))
        self._stalls[trace.shard] = trace.milliseconds, trace.time.seconds
        more, passed = trace.milliseconds - milliseconds, trace.time.seconds - seconds
        goes_on = more > 0 and abs(passed - more / 1000) <= _SAME_STALL_SECONDS
        return replace(trace, milliseconds=more) if goes_on else trace


def _are_apart(first: LogTime | None, second: LogTime | None) -> bool:
    return bool(first and second and abs(first.seconds - second.seconds) > SAME_DEATH_SECONDS)


def _detail(report: Report) -> int:
    """Ranks the accounts of one death. An abort says little, as something else asked for it."""
    death = report.death
    if death.is_reported:
        return 2 if death.cause is Cause.OUT_OF_MEMORY else int(bool(death.signal))
    if death.signal == "SIGABRT" or report.rule is _UNDER_HOOK:
        return 3
    return 4 if report.rule is FATAL_ENTRY or "been detected" in report.message else 5


def _is_witnessed(crash: _Crash, report: Report, entry: Entry, time: LogTime | None) -> bool:
    """Tells whether another process's line is about the death that `crash` reports."""
    if crash.is_survived or report.rule in crash.rules or crash.first.pod != entry.pod:
        return False
    if crash.pid and report.pid:
        return crash.pid == report.pid
    if crash.time and time:
        is_near = not _are_apart(crash.time, time)
    else:
        is_near = entry.number - crash.last_line <= _WITNESS_LINES
    return is_near and may_be_same(crash.report.death, report.death)


def may_be_same(first: Death, second: Death) -> bool:
    """A process that is killed has no last words, so its death is never one that it reported."""
    is_killed = [
        death.signal == "SIGKILL" or (death.is_reported and death.cause is Cause.OUT_OF_MEMORY)
        for death in (first, second)
    ]
    return is_killed[0] == is_killed[1]


def _belongs(stack: Stack, crash: _Crash, heading: Entry) -> bool:
    rule = crash.rules[-1] if crash.rules else crash.report.rule
    if (rule.form or rule.proof is Proof.WITNESS) and rule.form != stack.form:
        return False
    if crash.stack:
        return (not crash.entries_since and not stack.goroutines) or crash.stack.is_sketch
    is_later = heading.number > crash.last_line
    is_warning = is_later and crash.is_ordinary(heading) and heading.level is Level.ERROR
    return not is_warning or "trace" in heading.text.lower()


def _is_recovered(stack: Stack, crash: _Crash) -> bool:
    """A stack that a deferred function printed has that function's frames above the panic's.

    The runtime prints such a stack only after a second panic, which has a heading of its own.
    """
    if (
        crash.report.death.cause is not Cause.PANIC
        or crash.rules[1:]
        or "[recovered" in crash.report.message
    ):
        return False
    names = [frame.name for frame in stack.frames]
    above = names[: names.index("runtime.gopanic")] if "runtime.gopanic" in names else []
    is_on_request = bool(names) and names[0].startswith(_PRINTERS)
    return is_on_request or not all(name.startswith("runtime.") for name in above)


def _key(trace: Trace) -> Hashable:
    """Equal for the same stack in another process, which has other load addresses."""
    starts = areas([frame.address for frame in trace.frames if frame.base is None])
    frames = tuple(
        (address - (starts[address] if base is None else base), *rest)
        for address, _, base, *rest, _, _ in trace.frames
    )
    what = frames or without_numbers(trace.message)
    return trace.form, trace.event, trace.death, trace.pod, id(trace.follows), what
