"""Seastar's, in ScyllaDB and Redpanda: ELF addresses with 1 taken off, on one line or one a line.

Reactor stalled for 70 ms on shard 2. Backtrace: 0x4a21e /lib64/libc.so.6+0x3dbaf (BuildId: ab12...)
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms.form import BACKTRACE_MARKER, HEX, WORD_START, Form, Reader
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent
from symbolize_app.util import limits

_STALL = re.compile(r"Reactor stalled for (\d{1,9}) ms(?: on shard (\d{1,5}))?")
_FATAL = re.compile(r"(?:Aborting|Segmentation fault|Illegal instruction|Invalid instruction).*")
_CAUSE = re.compile(r"(?:Assertion [`'].*failed|Assert failure: ).*")
_BACKTRACE = re.compile(r"[bB]acktrace(?: below)?:")
_FRAME = re.compile(rf"{WORD_START}(?:(\S+)\+)?{HEX}(?!\S)")
_BUILD_ID = re.compile(r"\(BuildId: ([0-9a-fA-F]+)\)")
_ONE_A_LINE = re.compile(rf"{_FRAME.pattern}(?: {_BUILD_ID.pattern})?$|{_BUILD_ID.pattern}$")
_LIST = re.compile(r"(?:^|(?<=[:|] ))0x\w+(?: (?:\S+\+)?0x\w+){2}.*")
_PROGRAM_END = 1 << 32  # above it lies the runtime address of a library that Seastar did not know
_LIBRARY_SIZE = 0x200000  # libc is smaller than this, and these programs' code lies above it


def read(reader: Reader) -> Trace | None:
    line = reader.cursor.peek()
    text = line.text if line else ""
    stall, label = _STALL.search(text), _BACKTRACE.search(text)
    if not (stall or label):
        return None
    skipped = 1
    if not label and (label := _BACKTRACE.search(reader.text(1))):
        text, skipped = reader.text(1), 2
    listed = text[label.end() :].strip() if label else ""
    if not listed and (following := _LIST.search(reader.text(skipped))):
        listed, skipped = following[0], skipped + 1
    if not (_FRAME.match(listed) or (not listed and _is_alone(reader.text(skipped)))):
        return None
    heading = text[: label.start()].strip() if label else ""
    signal = _FATAL.search(heading or next(reader.texts_before(1), ""))
    is_assertion = heading.endswith("assert -")  # Redpanda's, which then traps
    cause = reader.heading(_CAUSE, 3) if signal or is_assertion else ""
    reader.cursor.advance(skipped)
    frames = _frames(listed or _take_lines(reader))
    if stall:
        milliseconds, shard = int(stall[1]), int(stall[2] or 0)
        return Trace(
            FORM.name, TraceEvent.STALL, frames, stall[0], milliseconds=milliseconds, shard=shard
        )
    if message := cause or (signal and signal[0].rstrip(".")):
        return Trace(FORM.name, TraceEvent.CRASH, frames, message)
    return Trace(FORM.name, TraceEvent.OTHER, frames, heading.rstrip(".,"))


def _is_alone(text: str) -> bool:
    """Whether only a prefix precedes the address, as against a message that ends in one."""
    match = _ONE_A_LINE.search(text)
    prefix = text[: match.start()] if match else ""
    return bool(match) and (prefix.endswith("  ") or prefix.rstrip()[-1:] in ("", ":", "|", "]"))


def _take_lines(reader: Reader) -> str:
    taken: list[str] = []
    while _is_alone(text := reader.text()) and "callstack" not in text:
        if len(taken) < limits.TRACE_FRAMES and (match := _ONE_A_LINE.search(text)):
            taken.append(match[0])
        reader.cursor.advance()
    return " ".join(taken)


def _frames(listed: str) -> list[LoggedFrame]:
    """The build ID is the program's, though it follows the last frame."""
    build_id = found[1] if (found := _BUILD_ID.search(listed)) else ""
    rows = [(path, int(digits, 16)) for path, digits in _FRAME.findall(listed)]
    # The first frame is the handler's, in the program. Some versions print no library's path.
    lacks_paths = bool(rows) and rows[0][1] >= _LIBRARY_SIZE and not any(path for path, _ in rows)
    return [
        LoggedFrame(address + 1, is_elsewhere=True)
        if address >= _PROGRAM_END or (lacks_paths and address < _LIBRARY_SIZE)
        else LoggedFrame(address + 1, base=0, path=path, build_id="" if path else build_id)
        for path, address in rows[: limits.TRACE_FRAMES]
    ]


FORM = Form("seastar", ("Reactor stalled for ", BACKTRACE_MARKER), read)
