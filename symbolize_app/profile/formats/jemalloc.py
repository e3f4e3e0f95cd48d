"""jemalloc's `heap_v2` text: stacks, each with sampled counts for all threads and for each."""

from __future__ import annotations

import re
from collections.abc import Iterator

from symbolize_app.profile.formats.builder import ALLOCATED, IN_USE, SPACE, Builder, Rounder
from symbolize_app.profile.formats.lines import ADDRESS, NUMBER, Lines, head_text
from symbolize_app.profile.formats.memory_map import HEADINGS, finish_with_map
from symbolize_app.profile.formats.reading import Reading
from symbolize_app.profile.formats.sampling import heap_scale

_HEADER = re.compile(f"heap_v2/({NUMBER})")
_STACK = re.compile(rf"@((?:\s+{ADDRESS})*)")
_ALL_THREADS = re.compile(rf"t\*:\s*({NUMBER}):\s*({NUMBER})\s*\[\s*({NUMBER}):\s*({NUMBER})\]")
# One thread's share, one live allocation, or the use of one size class's slabs.
_DETAIL = re.compile(r"t[0-9]+:|f:|frag_util:")


def recognizes(head: bytes) -> bool:
    return bool(_HEADER.match(head_text(head)))


def read(data: bytes) -> Reading:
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
    """Objects and bytes ever allocated, then objects and bytes in use."""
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
