"""abseil's and glog's. abseil has a column for the frame's size, and glog its heading in between:

*** SIGSEGV received at time=1772366405 on cpu 0 ***
PC: @     0x55aa10c4e21b  (unknown)  (unknown)
    @     0x55aa10c4f007         64  Server::Handle()
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms.form import HEX, WORD_START, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent

_FRAME = re.compile(rf"{WORD_START}(PC: )?@ +{HEX}(?: +(?:\d+|\(unknown\))(?= +\S))?(?: +(.*))?$")
_SIGNAL = re.compile(r"\*\*\* (SIG[A-Z]+.*?|Signal \d+) received.*")
_FAILED_CHECK = re.compile(r"Check failed: .*")
_ORDERLY = ("SIGTERM", "SIGINT")  # both libraries print a trace for these too


def read(reader: Reader) -> Trace | None:
    first = _parse(reader.text())
    if not first or not any(_parse(reader.text(ahead)) for ahead in (1, 2)):
        return None
    signal = reader.heading(_SIGNAL, 3)
    cause = reader.heading(_FAILED_CHECK, 6) or reader.fatal_entry(6) or reader.cause()
    message = cause or ("" if signal else reader.fatal_line(3))
    pc = first.frame if first.frame.is_exact else None
    if pc:
        reader.cursor.advance()
        if between := _SIGNAL.search(reader.text()):
            signal = between[0]
            reader.cursor.advance()
    frames = [each for each in reader.frames(_parse) if each.address]
    if match := _SIGNAL.match(signal):
        message = cause or match[1]
    event = TraceEvent.OTHER if message.startswith(_ORDERLY) else TraceEvent.CRASH
    return Trace(FORM.name, event, _with_pc(frames, pc), message)


def _with_pc(frames: list[LoggedFrame], pc: LoggedFrame | None) -> list[LoggedFrame]:
    """The frames may start with the handler's, and have or lack the interrupted one after them."""
    if not pc or not pc.address:
        return frames
    addresses = [each.address for each in frames]
    return [pc, *frames[addresses.index(pc.address) + 1 if pc.address in addresses else 0 :]]


def _parse(text: str) -> Row | None:
    match = _FRAME.search(text)
    if not match:
        return None
    name = (match[3] or "").removeprefix("(unknown)").strip().removesuffix("()")
    return Row(LoggedFrame(int(match[2], 16), is_exact=bool(match[1]), name=name))


FORM = Form("abseil", (r"@ 0x[0-9a-f]{4}", r"   0x[0-9a-f]{4,16}( |$|\r|\n)"), read)
