"""Envoy's. The mapping is that of its code, and older versions lack it:

Caught Segmentation fault, suspect faulting address 0x0
Address mapping: 55aa10000000-55aa12000000 /usr/bin/envoy
#0: __restore_rt [0x7f3c2a642520]
#1: [0x55aa10c4e21b]
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms import glibc
from symbolize_app.backtraces.forms.form import HEX, WORD_START, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent

_FRAME = re.compile(rf"{WORD_START}#(\d{{1,4}}): (?:(.*) )?\[{HEX}\]$")
_MAPPING = re.compile(r"Address mapping: ([0-9a-f]{1,16})-([0-9a-f]{1,16}) (\S+)")
_CAUSE = re.compile(r"(?:assert failure|panic): .*")
_SIGNAL = re.compile(r"Caught .*, suspect faulting address \S+")
_NOT_FATAL = re.compile(r"envoy bug failure: .*")


def read(reader: Reader) -> Trace | None:
    if not _parse(reader.text()):
        return None
    bug = "" if reader.heading(_SIGNAL) else reader.heading(_NOT_FATAL)
    message = bug or reader.heading(_CAUSE) or reader.cause(6) or reader.heading(_SIGNAL)
    mapping = _MAPPING.match(reader.heading(_MAPPING))
    frames = reader.frames(_parse)
    if mapping:
        start, end = int(mapping[1], 16), int(mapping[2], 16)
        frames = [
            each._replace(path=mapping[3], code_start=start)
            if start < each.address <= end
            else each
            for each in frames
        ]
    return Trace(FORM.name, TraceEvent.OTHER if bug else TraceEvent.CRASH, frames, message)


def _parse(text: str) -> Row | None:
    match = _FRAME.search(text) if text.endswith("]") else None
    return match and Row(LoggedFrame(int(match[3], 16), name=match[2] or ""), int(match[1]))


FORM = Form("envoy", (glibc.MARKER,), read)
