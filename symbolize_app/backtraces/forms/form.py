"""What the forms share. Their patterns end with the line, so that any prefix may precede them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from symbolize_app.backtraces.cursor import LogCursor
from symbolize_app.backtraces.trace import LoggedFrame, Trace
from symbolize_app.util import limits

if TYPE_CHECKING:
    from symbolize_app.backtraces.forms.go import Goroutines
    from symbolize_app.backtraces.forms.markup import MarkupContext

HEX = r"0x([0-9a-fA-F]{1,16})"
WORD_START = r"(?<!\S)"
BACKTRACE_MARKER = r'acktrace(:| below:|\\?" ?: ?\[)'
NEAR = 12  # lines between a heading and its frames
_HEADING_CHARACTERS = 1000
_FATAL_ENTRY = re.compile(r"\bF\d{4,8} [\d:.]+ +\d+ \S+:\d+")  # of glog, klog or CockroachDB
_FOREIGN_LINES = 3  # of other threads, between two frames
_FATAL = re.compile(
    r"signal|SIG[A-Z]{3}|segmentation|segfault|assert|abort|fatal|crash|terminate called|panic",
    re.IGNORECASE,
)
_RUNTIMES_CAUSE = re.compile(
    r"Assertion [`'].*failed|what\(\): .*|terminate called .*|libc\+\+abi: terminating.*"
    r"|\*\*\* (?:stack smashing|buffer overflow) detected.*|double free.*"
    r"|corrupted .*(?:list|size).*|\b(?:free|malloc|realloc)\(\): .*"
)
_BETWEEN_TRACES = re.compile(rf"{_FATAL.pattern}|trace|stack|thread|^\W*$", re.IGNORECASE)
_HANDLERS_PROSE = re.compile(r"back ?trace|stack ?trace|diagnose|already crashed", re.IGNORECASE)


@dataclass
class Reader:
    """One log, and what its earlier lines said."""

    cursor: LogCursor
    markup: dict[str, MarkupContext] = field(default_factory=dict)  # by source
    goroutines: Goroutines | None = None  # of the last dump

    def text(self, distance: int = 0) -> str:
        """Of the current line or a later one. Empty at the end, or if no frame is that long."""
        line = self.cursor.peek(distance)
        return line.text if line and len(line.text) <= limits.FRAME_CHARACTERS else ""

    def texts_before(self, count: int = NEAR) -> Iterator[str]:
        return (each.text[:_HEADING_CHARACTERS] for each in self.cursor.before(count))

    def heading(self, pattern: re.Pattern[str], count: int = NEAR) -> str:
        """What `pattern` finds in the nearest line before the current one."""
        return next((m[0] for m in map(pattern.search, self.texts_before(count)) if m), "")

    def cause(self, count: int = 4) -> str:
        """What the C or C++ runtime printed just before it aborted."""
        return self.heading(_RUNTIMES_CAUSE, count)

    def fatal_line(self, count: int = NEAR) -> str:
        """For a form with no heading of its own: the nearest line that sounds like a crash."""
        if cause := self.cause():
            return cause
        lines = [each for each in self.texts_before(count) if _FATAL.search(each)]
        return min(lines, key=lambda each: bool(_HANDLERS_PROSE.search(each)), default="")

    def fatal_entry(self, count: int) -> str:
        """The first line of what was just logged with the severity FATAL."""
        lines = (
            e
            for e in self.cursor.before(count)
            if _FATAL_ENTRY.search(e.raw, 0, _HEADING_CHARACTERS)
        )
        texts = [each.text for each in lines if each.text.strip()]
        return texts[-1] if texts else ""

    def frames(self, parse: Callable[[str], Row | None]) -> list[LoggedFrame]:
        """Takes the frames from the current line on, past a few lines of other threads."""
        frames: list[LoggedFrame] = []
        distance, last = 0, -1
        while distance <= _FOREIGN_LINES:
            text = self.text(distance)
            row = parse(text)
            if row is None:
                if not frames or (last < 0 and _BETWEEN_TRACES.search(text)):
                    break
                distance += 1
                continue
            if row.number is not None:
                if row.number <= last or (distance and row.number != last + 1):
                    break
                last = row.number
            if len(frames) < limits.TRACE_FRAMES:
                frames.append(row.frame)
            self.cursor.advance(distance + 1)
            distance = 0
        return frames


class Row(NamedTuple):
    frame: LoggedFrame
    number: int | None = None  # where the form counts its frames


class Form(NamedTuple):
    name: str
    # One of these patterns is in the line where `read` can start. Each starts with a literal,
    # has no `|` outside parentheses, and is also valid for `grep -E`.
    markers: tuple[str, ...]
    read: Callable[[Reader], Trace | None]  # moves the cursor only past lines that are its own
