"""Ceph's, numbered in a log and quoted in a crash report's JSON:

1: /lib64/libpthread.so.0(+0x12cf0) [0x7fcf30ad1cf0]
2: abort()
3: (OSD::tick()+0x1c4) [0x55aa1004b3d4]
4: (()+0x4a21f) [0x55aa1004a21f]
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms import glibc
from symbolize_app.backtraces.forms.form import HEX, WORD_START, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent

_NUMBER = re.compile(rf"{WORD_START}(\d{{1,4}}): (?=[(/]|\S+\()")
_DEMANGLED = re.compile(rf"\((.*)\+{HEX}\) \[{HEX}\]")
_NAME_ONLY = re.compile(r"(\w+)\(\)")  # from Pacific on, a C function has no address
_HEADING = re.compile(r"Caught signal \(.*\)|[^\s/\"]+: \d+: (?:FAILED |ceph_abort|abort).*")
_REPORT_LINES = 64


def read(reader: Reader) -> Trace | None:
    first = reader.text()
    is_report = any('"backtrace"' in each.raw for each in reader.cursor.before(1))
    is_demangled = any(_DEMANGLED.match(reader.text(ahead)) for ahead in range(8))
    if not _parse(first) or not (_NUMBER.search(first) or is_report or is_demangled):
        return None
    if not (_parse(reader.text(1)) or _parse(reader.text(2))):
        return None
    message = reader.heading(_HEADING, _REPORT_LINES if is_report else 16)
    message = message.replace("\\n", "").rstrip('",') or reader.fatal_line(4)
    return Trace(FORM.name, TraceEvent.CRASH, reader.frames(_parse), message)


def _parse(text: str) -> Row | None:
    numbered = _NUMBER.search(text)
    number = int(numbered[1]) if numbered else None
    text = text[numbered.end() :] if numbered else text.strip(' \t",')
    if match := _NAME_ONLY.fullmatch(text):
        return Row(LoggedFrame(name=match[1]), number)
    if match := _DEMANGLED.fullmatch(text):
        name, offset, address = match[1].removesuffix("()"), int(match[2], 16), int(match[3], 16)
        if name:
            return Row(LoggedFrame(address, name=name, name_offset=offset), number)
        return Row(LoggedFrame(address, base=address - offset), number)
    row = glibc.parse(text)
    return row and Row(row.frame, number)


FORM = Form("ceph", (glibc.MARKER,), read)
