"""A profile with its names in front, as `jeprof --raw`, ClickHouse and TiKV write it:

--- symbol
binary=/opt/server
0x000055e3a1c0 outer--inlined
---
--- heap
heap_v2/524288
"""

from __future__ import annotations

import re

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.formats import jemalloc, legacy_contention, legacy_cpu, legacy_heap
from symbolize_app.profile.formats.builder import Builder
from symbolize_app.profile.formats.lines import ADDRESS, Lines, as_utf8, head_text
from symbolize_app.profile.formats.reading import (
    HEAD_BYTES,
    Corrupt,
    Reading,
    Truncated,
    check_count,
)
from symbolize_app.profile.formats.validate import check_stack_depth
from symbolize_app.util import limits

_START = re.compile(r"--- symbol[ \t]*\n")
_END = re.compile(rb"[\r\n]---[ \t]*[\r\n]\s{0,99}--- \w+[ \t]*(?:\r\n?|\n)")
_SYMBOL = re.compile(rf"({ADDRESS})(?:\s+(.*))?")
_INLINED = re.compile(r"(?<!operator)--(?!-)|(?<=operator--)--")
_FUNCTION_START = re.compile(r"<0[0-9a-f]{7,15}>(?=--|$)")  # jeprof adds it to a name
_NO_NAME = re.compile(r"\?*|(0x)?[0-9a-f]{8,16}")
_FORMATS = (jemalloc, legacy_heap, legacy_contention, legacy_cpu)


def recognizes(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read(data: bytes) -> Reading:
    data = as_utf8(data)
    end = _END.search(data)
    if not end:
        raise Truncated("it ends before its profile, inside the table of names")
    chains = _read_table(Lines(data[: end.start() + 1]))
    rest = data[end.end() :]
    found = next((each for each in _FORMATS if each.recognizes(rest[:HEAD_BYTES])), None)
    if not found:
        raise Corrupt("no profile follows its table of names")
    reading: Reading = found.read(rest)
    builder = Builder.around(reading.profile)
    for location in reading.profile.location:
        # We take 1 off every return address. jeprof's table does not for a stack's first, and
        # other writers may not for any.
        address = location.address
        builder.name(address, chains[address] if address in chains else chains.get(address + 1, ()))
    is_named = all(location.line for location in builder.finish().location)
    return reading._replace(problems=()) if is_named else reading


def _read_table(lines: Lines) -> dict[int, Chain]:
    lines.take()
    chains: dict[int, Chain] = {}
    frames = 0
    while lines.peek():
        if lines.peek().startswith("binary="):
            lines.take()
            continue
        address, text = lines.expect(_SYMBOL, "an address and its names").groups("")
        check_stack_depth(text.count("--"))
        names = _INLINED.split(_FUNCTION_START.sub("", text))[::-1]
        names = [name for name in names if not _NO_NAME.fullmatch(name)]
        chains[int(address, 16)] = tuple(map(Frame, names))
        frames += len(names) or 1
        check_count(frames, limits.PROFILE_RECORDS, "records")
    return chains
