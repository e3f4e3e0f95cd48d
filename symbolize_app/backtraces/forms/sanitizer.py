"""The sanitizers'. They have taken 1 off each return address:

==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010 ...
    #0 0x55aa1004a21e  (/opt/srv+0x4a21e) (BuildId: ab12...)
    #1 0x7f3c2a646249 in start_thread nptl/pthread_create.c:442:8
"""

from __future__ import annotations

import re

from symbolize_app.backtraces.forms.form import HEX, WORD_START, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent

_START = re.compile(rf"{WORD_START}#(\d{{1,4}}) (?:{HEX} +(?:in )?)?(?=\S)")
_MODULE = re.compile(
    rf"\(([^()]+?)(?::\w+)?\+{HEX}\)(?: \(BuildId: ([0-9a-fA-F]+)\))?$|\(<unknown module>\)$"
)
_PLACE = re.compile(r" (\S+?):(\d{1,9})(?::\d+)?$")
_REPORT = re.compile(r"\w+Sanitizer: (?!DEADLY).*?(?= at pc | \(pc | \(pid=|$)|runtime error: .*")
# As `freed by thread T0 here:`
_PART = re.compile(r"\b\w[\w ()=-]{0,80} (?:here|from|at|by [\w ()]{1,60}):$")
_NOT_CRASHES = ("LeakSanitizer", "runtime error")  # the program ran on, or to its end


def read(reader: Reader) -> Trace | None:
    first = _parse(reader.text())
    if not first or not (first.frame.path or "Sanitizer" in reader.heading(_REPORT)):
        return None
    event, message = what_happened(reader)
    return Trace(FORM.name, event, reader.frames(_parse), message)


def what_happened(reader: Reader) -> tuple[TraceEvent, str]:
    """A report's first stack is the crash. The later ones say where memory came from."""
    report, part = reader.heading(_REPORT), reader.heading(_PART, 2)
    if report.startswith(_NOT_CRASHES):
        return TraceEvent.OTHER, part or report
    return (TraceEvent.OTHER, part) if part and not report else (TraceEvent.CRASH, report)


def _parse(text: str) -> Row | None:
    start = _START.search(text)
    if not start:
        return None
    number, rest = int(start[1]), text[start.end() :]
    module = _MODULE.search(rest)
    if not (module or start[2]):
        return None
    name = rest[: module.start() if module else None].replace("<null>", "").strip()
    frame = LoggedFrame(is_exact=not number, name=name)
    if place := _PLACE.search(name):
        frame = frame._replace(name=name[: place.start()], file=place[1], line=int(place[2]))
    if module and module[1]:
        address = int(module[2], 16) + bool(number)
        frame = frame._replace(address=address, base=0, path=module[1], build_id=module[3] or "")
    return Row(frame, number)


FORM = Form("sanitizer", ("#0 0x", r"\+0x[0-9a-f]+\)( \(BuildId|$|\r|\n|\\)"), read)
