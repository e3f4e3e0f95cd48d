"""glibc's `backtrace_symbols`, which MySQL and many others print:

./srv(+0x4a21f) [0x55aa1004a21f]
/lib/libc.so.6(abort+0xd3)[0x7f3c2a6287f3]
./srv() [0x44a21f]
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms.form import HEX, WORD_START, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent

MARKER = r"\[0x[0-9a-f]{4,16}\]"
_FRAME = re.compile(
    rf"""{WORD_START} "? ([^\s("\[]+)?
        (?: \( (.*?) (?:([+-])(?:0x)?([0-9a-f]{{1,16}}))? \)[ ]? )?
        \[{HEX}\] "?,? $""",
    re.VERBOSE,
)
_PLACE = re.compile(r"(.+):(\d{1,9})")  # MariaDB's, in place of the binary, where it found the line
_MYSQL = re.compile(r"\bmysqld got (?:signal|exception) \w+|Assertion failure.*")
_MYSQL_PROSE_LINES = 40


def read(reader: Reader) -> Trace | None:
    """A line that merely ends in an address is no backtrace, so it takes two, one with a file.

    A static program prints no file, and then nothing but the address.
    """
    rows = [parse(reader.text(distance)) for distance in range(3)]
    found = [row.frame for row in rows if row]
    is_static = len(found) == len(rows) and reader.text().strip().startswith("[0x")
    if (
        not rows[0]
        or len(found) < 2
        or not (is_static or any(each.path or each.file for each in found))
    ):
        return None
    message = reader.heading(_MYSQL, _MYSQL_PROSE_LINES) or reader.fatal_line()
    return Trace(FORM.name, TraceEvent.CRASH, reader.frames(parse), message)


def parse(text: str) -> Row | None:
    match = _FRAME.search(text) if "[0x" in text[-24:] else None
    if not match:
        return None
    path, name, sign, digits, address = match.groups("")
    if not path and text[: match.start()].rstrip()[-1:] not in ("", ":"):
        return None
    if place := _PLACE.fullmatch(path):
        return Row(LoggedFrame(name=name, file=place[1], line=int(place[2])))
    frame = LoggedFrame(int(address, 16), path=path)
    offset = int(digits, 16) if sign == "+" else None
    if name:
        return Row(frame._replace(name=name, name_offset=offset))
    return Row(frame._replace(base=None if offset is None else frame.address - offset))


FORM = Form("glibc", (MARKER,), read)
