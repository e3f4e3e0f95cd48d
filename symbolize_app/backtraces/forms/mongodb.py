"""MongoDB's, one JSON object: in `attr.bt` of a JSON log, or on a line of its own before 4.4.

{"backtrace":[{"b":"55AA10000000","o":"4A21F"}],
 "processInfo":{"somap":[{"b":"55AA10000000","elfType":3,"buildId":"AB12..."}]}}
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from symbolize_app.backtraces.forms.form import BACKTRACE_MARKER, Form, Reader
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent
from symbolize_app.util import limits

_START = re.compile(r'\{ ?"backtrace" ?: ?\[ ?\{')
_HEX = re.compile(r"(?:0x)?[0-9a-fA-F]{1,16}")
_CAUSE = re.compile(
    r"(?:Invariant failure|Fatal [aA]ssertion|terminate\(\) called|out of memory).*"
)
_SIGNAL = re.compile(r"Got signal: \d+ \([^)]*\)|Invalid (?:access|operation) at address: \w+")
_FIXED_ADDRESS = 2  # ET_EXEC
_PIECES = 16  # container runtimes split a line every 16 KB
_LINES_BEFORE = 24


def read(reader: Reader) -> Trace | None:
    line = reader.cursor.peek()
    start = line and _START.search(line.text)
    if not (line and start):
        return None
    text = line.text[start.start() :]
    for pieces in range(1, _PIECES):
        with suppress(ValueError, RecursionError):
            frames = _frames(json.JSONDecoder().raw_decode(text)[0])
            break
        following = reader.cursor.peek(pieces)
        if following is None:
            return None
        text += following.text
    else:
        return None
    signal = reader.heading(_SIGNAL, _LINES_BEFORE)
    message = reader.heading(_CAUSE, _LINES_BEFORE) or signal
    # It also prints one for some errors that it survives. A pasted one has no log before it.
    went_on = not message and len(list(reader.cursor.before(_LINES_BEFORE))) == _LINES_BEFORE
    is_old = "BEGIN BACKTRACE" in "".join(reader.texts_before(2))
    reader.cursor.advance(pieces)
    while is_old and reader.text().endswith("]"):  # the same frames again, in glibc's form
        reader.cursor.advance()
    return Trace(FORM.name, TraceEvent.OTHER if went_on else TraceEvent.CRASH, frames, message)


def _frames(report: Any) -> list[LoggedFrame]:
    modules = {_number(each, "b"): each for each in _objects(report.get("processInfo"), "somap")}
    frames = []
    for row in _objects(report, "backtrace")[: limits.TRACE_FRAMES]:
        start, offset = _number(row, "b"), _number(row, "o")
        module = modules.get(start, {})
        path = _text(module, "path")
        frames.append(
            LoggedFrame(
                start + offset or _number(row, "a"),
                base=(0 if module.get("elfType") == _FIXED_ADDRESS else start) if module else None,
                path=path,
                build_id=_text(module, "buildId"),
                # In a library it is the nearest export, which is often another function.
                name=_text(row, "s") if module and not path else "",
            )
        )
    return frames


def _objects(parent: Any, key: str) -> list[dict[str, Any]]:
    rows = parent.get(key) if isinstance(parent, dict) else None
    return [each for each in rows if isinstance(each, dict)] if isinstance(rows, list) else []


def _text(row: dict[str, Any], key: str) -> str:
    value = row.get(key)
    return value[: limits.FRAME_CHARACTERS] if isinstance(value, str) else ""


def _number(row: dict[str, Any], key: str) -> int:
    return int(row[key], 16) if _HEX.fullmatch(_text(row, key)) else 0


FORM = Form("mongodb", (BACKTRACE_MARKER,), read)
