"""Rust's. It has addresses only under `RUST_BACKTRACE=full`:

thread 'main' panicked at src/main.rs:4:5:
out of slots
stack backtrace:
   0:     0x55aa10c4e21b - <unknown>
   1: srv::handle
             at ./src/main.rs:4:5
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms.form import HEX, NEAR, WORD_START, Form, Reader
from symbolize_app.backtraces.times import time_of
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent
from symbolize_app.util import limits

# Before Rust 1.73 the message came first, in quotes.
_PANIC = re.compile(r"panicked at (?:'(.*?)(?:', (\S+):(\d{1,9}):\d+)?|(\S+):(\d{1,9}):\d+:(.*))$")
_FRAME = re.compile(rf"{WORD_START}(\d{{1,4}}): +(?:{HEX} - )?(\S.*)$")
_PLACE = re.compile(rf"{WORD_START}at (\S.*?):(\d{{1,9}})(?::\d+)?$")
_SYMBOL = re.compile(r"<unknown>$|[\w<&\[(*][^ ]*(?:::.*)?$|<.*>::")
_HASH = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]")
_FOREIGN_LINES = 3


def read(reader: Reader) -> Trace | None:
    panic = _PANIC.search(reader.text())
    if not panic:
        first = _frame(reader.text())
        if not (first and first[2] and any(_frame(reader.text(ahead)) for ahead in (1, 2))):
            return None
        message = reader.fatal_line(3)
        return Trace(
            FORM.name, TraceEvent.CRASH if message else TraceEvent.OTHER, _frames(reader), message
        )
    if "thread '" not in reader.text() and not (panic[2] or panic[4] or "").endswith(".rs"):
        return None
    file, line = panic[2] or panic[4] or "", int(panic[3] or panic[5] or 0)
    why = panic[1] if panic[1] is not None else panic[6].strip() or _next_line(reader)
    message = f"panicked at {file}:{line}: {why}" if file else f"panicked: {why}"
    reader.cursor.advance()
    for distance in range(NEAR * 3):
        text = reader.text(distance)
        if "panicked at " in text or "RUST_BACKTRACE=" in text:
            break
        is_announced = distance <= 2 or "backtrace:" in reader.text(distance - 1)
        if (first := _frame(text)) and (first[2] or (is_announced and _is_path(first[3]))):
            reader.cursor.advance(distance)
            return Trace(FORM.name, TraceEvent.CRASH, _frames(reader), message)
    return Trace(
        FORM.name, TraceEvent.CRASH, [LoggedFrame(file=file, line=line)] if file else [], message
    )


def _next_line(reader: Reader) -> str:
    """A line with a logger's prefix after one without is another thread's, and no message."""
    first, *rest = filter(None, map(reader.cursor.peek, range(_FOREIGN_LINES + 1)))
    alike = (
        each
        for each in rest
        if first.raw != first.text or not time_of(each.raw[: -len(each.text) or None], 0)
    )
    return next((each.text.strip() for each in alike), "")


def _frames(reader: Reader) -> list[LoggedFrame]:
    frames: list[LoggedFrame] = []
    distance, last = 0, -1
    while distance <= _FOREIGN_LINES and len(frames) < limits.TRACE_FRAMES:
        text = reader.text(distance)
        if match := _frame(text):
            may_skip = not distance and (
                match[2] or _is_path(match[3])
            )  # the short form omits some
            if int(match[1]) <= last or not (may_skip or int(match[1]) == last + 1):
                break
            last, name = int(match[1]), _HASH.sub("", match[3]).replace("<unknown>", "")
            if match[2] is None or int(match[2], 16):  # the unwinder's last address is 0
                frames.append(LoggedFrame(int(match[2] or "0", 16), name=name))
        elif frames and not distance and not frames[-1].file and (place := _PLACE.search(text)):
            # It had debug info, so each inlined call has a frame of its own, at one address.
            frames[-1] = LoggedFrame(name=frames[-1].name, file=place[1], line=int(place[2]))
        elif "panicked at " in text:
            break
        else:
            distance += 1
            continue
        reader.cursor.advance(distance + 1)
        distance = 0
    return frames


def _frame(text: str) -> re.Match[str] | None:
    match = _FRAME.search(text)
    return match if match and (match[2] or _SYMBOL.match(match[3])) else None


def _is_path(name: str) -> bool:
    """A panic's message may hold a numbered list too."""
    return "::" in name or name.startswith(("rust_", "__rust", "<unknown>"))


FORM = Form("rust", (r"panicked at ('|\\|[^ ]+:[0-9])", r" 0x[0-9a-f]{4,16} - "), read)
