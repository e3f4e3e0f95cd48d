"""Go's panics and SIGQUIT dumps, which have their names already:

panic: out of slots

goroutine 1 [running]:
main.reserve(0xc000012345)
    /src/main.go:9 +0x2a
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from symbolize_app.backtraces.forms.form import WORD_START, Form, Reader
from symbolize_app.backtraces.times import LogTime
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent
from symbolize_app.util import limits

_HEADER = re.compile(
    r"\bgoroutine (\d{1,19})(?: (?:gp|m|mp)=\w+)* \[([^\]{]*?)(?:\]| labels:).*:?$"
)
_CALL = re.compile(rf"{WORD_START}(?:(created by) (\S+)(?: in goroutine \d+)?|(\S+)\([^()]*\))$")
_PLACE = re.compile(
    rf"(?:\t([^\t]+)|{WORD_START}(\S+)):(\d{{1,9}})(?: \+0x\w+)?(?: fp=\w+ sp=\w+ pc=\w+)?$"
)
_HEADING = re.compile(rf"{WORD_START}(?:panic: |fatal error: |SIG[A-Z]+: ).*")
_RECOVERED = re.compile(r"http: panic serving .*")
_NO_FRAME = re.compile(r"frames elided\.\.\.$|stack unavailable$|non-Go function|\bpc=0x\w+$")
_PRINTERS = ("runtime/debug.", "runtime/pprof.", "runtime.Stack")
_FOREIGN_LINES = 4
_LINES_BEFORE = 64  # a fatal error prints the runtime's own stack first

_Call = tuple[str, str, int]  # function, file and line
_Stack = tuple[str, tuple[_Call, ...], "_Call | None"]  # with its status and its creator
_TOO_MANY: _Stack = ("unknown", (("[too many stacks]", "?", 0),), None)


@dataclass
class Goroutines:
    """One dump, with equal goroutines added up."""

    stacks: Counter[_Stack] = field(default_factory=Counter)
    time: LogTime | None = None
    _frame_count: int = 0

    def add(self, stack: _Stack) -> None:
        """Past the limits a goroutine loses its stack, so that the total stays right."""
        if stack not in self.stacks:
            self._frame_count += len(stack[1]) + 1
            if self._frame_count > limits.LOG_FRAMES:
                stack = _TOO_MANY
        self.stacks[stack] += 1

    def as_text(self) -> Iterator[bytes]:
        """As Go prints it, for the reader of goroutine profiles."""
        for (status, calls, creator), count in self.stacks.items():
            lines = [f"goroutine 1 [{status}]:"]
            lines += (f"{name}()\n\t{file}:{line}" for name, file, line in calls)
            lines += ["created by {}\n\t{}:{}".format(*creator)] if creator else []
            text = "\n".join([*lines, "\n"]).encode(errors="replace")
            yield from (text for _ in range(count))


def read(reader: Reader) -> Trace | None:
    if not _HEADER.search(reader.text()):
        return None
    recovered = reader.heading(_RECOVERED, 2)
    message, fatal = recovered or _first_heading(reader), reader.fatal_entry(4)
    dump, first = Goroutines(), None
    for number, stack in _goroutines(reader):
        if number:  # 0 is a thread's own stack, and no goroutine
            dump.add(stack)
        if first is None and number and stack[1]:
            first = stack[1]
    if first is None:
        return None
    is_on_request = first[0][0].startswith(_PRINTERS)  # as after a `recover`
    is_crash = bool(fatal or (message and not recovered and not is_on_request))
    message = (fatal or message) if is_on_request else (message or fatal)
    is_dump = sum(dump.stacks.values()) > 1
    if is_crash or is_dump:
        reader.goroutines = dump
    frames = [
        LoggedFrame(name="runtime.gopanic" if name == "panic" else name, file=file, line=line)
        for name, file, line in (first if is_crash or not is_dump else ())
    ]
    return Trace(FORM.name, TraceEvent.CRASH if is_crash else TraceEvent.OTHER, frames, message)


def _first_heading(reader: Reader) -> str:
    """A panic during a panic adds a line, and the first one is the cause."""
    found = ""
    for text in reader.texts_before(_LINES_BEFORE):
        match = _HEADING.search(text)
        if found and not match:
            break
        found = match[0] if match else ""
    return found


def _goroutines(reader: Reader) -> Iterator[tuple[int, _Stack]]:
    """Until the log goes on with something else, or another dump starts."""
    first = None
    distance = 0
    while distance <= _FOREIGN_LINES and not _HEADING.search(text := reader.text(distance)):
        header = _HEADER.search(text)
        if not header:
            distance += 1
            continue
        if first is not None and (
            header[1] == first or "panic" in reader.text(max(distance - 1, 0))
        ):
            return
        first = first or header[1]
        reader.cursor.advance(distance + 1)
        distance = 0
        yield int(header[1]), (header[2], *_calls(reader))


def _calls(reader: Reader) -> tuple[tuple[_Call, ...], _Call | None]:
    calls: list[_Call] = []
    distance, call = 0, None
    while distance <= _FOREIGN_LINES:
        text = reader.text(distance)
        distance += 1
        if call and (place := _PLACE.search(text)):
            reader.cursor.advance(distance)
            found = call[2] or call[3], place[1] or place[2], int(place[3])
            if call[1]:
                return tuple(calls), found
            if len(calls) < limits.TRACE_FRAMES:
                calls.append(found)
            distance, call = 0, None
        elif _NO_FRAME.search(text):
            reader.cursor.advance(distance)
            distance, call = 0, None
        elif not text or _HEADER.search(text):
            break
        else:
            call = _CALL.search(text) or call
    return tuple(calls), None


FORM = Form("go", (r"goroutine [0-9]+ (gp=|\[)",), read)
