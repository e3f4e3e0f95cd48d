"""Reads jemalloc's `heap_v2` text, and the table of names that jeprof puts before a profile.

`jeprof --raw`, ClickHouse and TiKV write that table:

    --- symbol
    binary=/opt/server
    0x000055e3a1c0 outer--inlined
    ---
    --- heap
    heap_v2/524288
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.profile.formats import legacy
from symbolize_app.profile.formats.builder import (
    ALLOCATED,
    IN_USE,
    SPACE,
    Builder,
    Reading,
    Rounder,
)
from symbolize_app.profile.formats.content import HEAD_BYTES
from symbolize_app.profile.formats.legacy import HEADINGS, finish_with_map, heap_scale
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, as_utf8, head_text
from symbolize_app.profile.formats.problems import (
    Corrupt,
    Truncated,
    check_count,
    check_stack_depth,
)
from symbolize_app.util import limits

_HEADER = re.compile(f"heap_v2/({NUMBER})")
_STACK = re.compile(rf"@((?:\s+{ADDRESS})*)")
_ALL_THREADS = re.compile(rf"t\*:\s*({NUMBER}):\s*({NUMBER})\s*\[\s*({NUMBER}):\s*({NUMBER})\]")
# One thread's share, one live allocation, or the use of one size class's slabs.
_DETAIL = re.compile(r"t[0-9]+:|f:|frag_util:")


def is_heap_v2(head: bytes) -> bool:
    return bool(_HEADER.match(head_text(head)))


def read_heap_v2(data: bytes) -> Reading:
    lines = Lines(data)
    interval = int(lines.expect(_HEADER, "the header")[1])
    has_allocated = _counts(lines)[0] > 0  # only under prof_accum
    types = ALLOCATED + IN_USE if has_allocated else IN_USE
    builder = Builder(types, SPACE, interval)
    rounders = [Rounder() for _ in types]
    for addresses in _stacks(lines):
        counts = _counts(lines)[-len(types) :]
        weights = [
            count * heap_scale(*pair, interval)
            for pair in zip(counts[::2], counts[1::2])
            for count in pair
        ]
        values = [rounded(weight) for rounded, weight in zip(rounders, weights)]
        # The first is a return address too: jemalloc unwinds from a call, not from a signal.
        builder.sample(builder.callers(addresses), values)
    return finish_with_map(builder, lines, "jemalloc", "heap")


def _counts(lines: Lines) -> list[int]:
    """Reads the objects and bytes that were ever allocated, then those in use."""
    if not lines.peek():
        raise lines.cut("before a stack's counts")
    counts = list(map(int, lines.expect(_ALL_THREADS, "the counts of all threads").groups()))
    return counts[2:] + counts[:2]


def _stacks(lines: Lines) -> Iterator[list[int]]:
    for line in filter(None, lines):
        if line in HEADINGS:
            if not lines.peek():
                break
            return
        if stack := _STACK.fullmatch(line):
            yield [int(word, 16) for word in stack[1].split()]
        elif not _DETAIL.match(line):
            raise lines.unexpected("a stack")
    raise lines.cut("before the memory map")


_START = re.compile(r"--- symbol[ \t]*\n")
_END = re.compile(rb"[\r\n]---[ \t]*[\r\n]\s{0,99}--- \w+[ \t]*(?:\r\n?|\n)")
_SYMBOL = re.compile(rf"({ADDRESS})(?:\s+(.*))?")
_INLINED = re.compile(r"(?<!operator)--(?!-)|(?<=operator--)--")
_FUNCTION_START = re.compile(r"<0[0-9a-f]{7,15}>(?=--|$)")  # jeprof adds it to a name
_NO_NAME = re.compile(r"\?*|(0x)?[0-9a-f]{8,16}")
_FORMATS = (
    (is_heap_v2, read_heap_v2),
    (legacy.is_heap, legacy.read_heap),
    (legacy.is_contention, legacy.read_contention),
    (legacy.is_cpu, legacy.read_cpu),
)


def has_names(head: bytes) -> bool:
    return bool(_START.match(head_text(head)))


def read_with_names(data: bytes) -> Reading:
    data = as_utf8(data)
    end = _END.search(data)
    if not end:
        raise Truncated("it ends before its profile, inside the table of names")
    chains = _read_table(Lines(data[: end.start() + 1]))
    rest = data[end.end() :]
    found = next((reader for fits, reader in _FORMATS if fits(rest[:HEAD_BYTES])), None)
    if not found:
        raise Corrupt("no profile follows its table of names")
    reading = found(rest)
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
