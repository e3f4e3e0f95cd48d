"""LLVM's symbolizer markup. Modules and mappings hold until the next `{{{reset}}}`:

{{{module:0:srv:elf:ab12...}}}
{{{mmap:0x55aa10040000:0x9000:load:0:rx:0x40000}}}
{{{bt:1:0x55aa1004a21f:ra}}}
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from symbolize_app.backtraces.forms import sanitizer
from symbolize_app.backtraces.forms.form import HEX, Form, Reader, Row
from symbolize_app.backtraces.trace import LoggedFrame, Trace, TraceEvent
from symbolize_app.util import limits

_MOST_PROCESSES = 16
_INTEGER = r"(0x[0-9a-fA-F]{1,16}|\d{1,19})"
_CONTEXT = re.compile(
    rf"""\{{\{{\{{ (?: reset
      | module:{_INTEGER}:([^:]*):elf:([0-9a-fA-F]*)
      | mmap:{_INTEGER}:{_INTEGER}:load:{_INTEGER}:\w*:{_INTEGER} ) \}}\}}\}}""",
    re.VERBOSE,
)
_FRAME = re.compile(rf"\{{\{{\{{bt:(\d{{1,4}}):{HEX}(?::(ra|pc))?\}}\}}\}}")


class _Mapping(NamedTuple):
    start: int
    size: int
    module: int
    elf_address: int


@dataclass
class MarkupContext:
    modules: dict[int, tuple[str, str]] = field(default_factory=dict)  # path and build ID
    mappings: list[_Mapping] = field(default_factory=list)
    is_sanitizers: bool = False


def read(reader: Reader) -> Trace | None:
    if "{{{" not in reader.text() or "SUMMARY: " in reader.text():
        return None
    if len(reader.markup) > _MOST_PROCESSES:
        del reader.markup[next(iter(reader.markup))]
    context = reader.markup.setdefault(reader.cursor.source, MarkupContext())
    event, message = sanitizer.what_happened(reader)
    is_sanitizers = bool(message)
    message = message or reader.fatal_line()
    if "{{{mmap:" in reader.text():  # the marker is in the first mapping, after its module
        for text in reversed([each for each in reader.texts_before(64) if "{{{" in each]):
            _note(context, text)
    context.is_sanitizers |= is_sanitizers
    while _CONTEXT.search(reader.text()):
        _note(context, reader.text())
        reader.cursor.advance()
    frames = reader.frames(partial(_parse, context))
    return (
        Trace(FORM.name, event if is_sanitizers else TraceEvent.CRASH, frames, message)
        if frames
        else None
    )


def _note(context: MarkupContext, text: str) -> None:
    for match in _CONTEXT.finditer(text):
        if match[1] and len(context.modules) < limits.PERF_MAPPINGS:
            context.modules[_integer(match[1])] = match[2], match[3]
        elif match[4] and len(context.mappings) < limits.PERF_MAPPINGS:
            context.mappings.append(_Mapping(*map(_integer, match.groups()[3:])))
        elif not (match[1] or match[4]):
            context.modules, context.mappings = {}, []


def _parse(context: MarkupContext, text: str) -> Row | None:
    match = _FRAME.search(text)
    if not match:
        return None
    number, address = int(match[1]), int(match[2], 16)
    frame = LoggedFrame(address, is_exact=match[3] == "pc")
    if context.is_sanitizers and not match[3]:  # against the format, they have taken 1 off
        frame = LoggedFrame(address + bool(number), is_exact=not number)
    for start, size, module, elf_address in reversed(context.mappings):
        if 0 <= frame.instruction - start < size and module in context.modules:
            path, build_id = context.modules[module]
            return Row(
                frame._replace(base=start - elf_address, path=path, build_id=build_id), number
            )
    return Row(frame, number)


def _integer(text: str) -> int:
    return int(text, 16 if text.startswith("0x") else 10)


FORM = Form("markup", (r"\{\{\{mmap:0x", r"\{\{\{bt:0:0x", r"\{\{\{bt:1:0x"), read)
