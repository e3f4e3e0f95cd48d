"""The frames at given addresses, from Go's table."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from symbolize_app.binary.frames import Chain, Frame
from symbolize_app.binary.pclntab.locate import GoModule
from symbolize_app.binary.pclntab.table import DAMAGE, BadPclntab

_DEEPEST_INLINING = 1000


class GoChains(NamedTuple):
    chains: dict[int, Chain]
    damaged: bool  # some addresses of Go's code are left out


def find_chains(module: GoModule, addresses: Sequence[int]) -> GoChains:
    """An address of C code, or between two functions, is left out. `addresses` is sorted."""
    entries = module.table.entries
    chains: dict[int, Chain] = {}
    damaged = False
    for index, inside in groupby(addresses, lambda at: bisect_right(entries, at - module.text) - 1):
        if 0 <= index < len(entries) - 1:
            try:
                chains.update(list(_in_function(module, index, inside)))
            except DAMAGE:
                damaged = True
    return GoChains(chains, damaged)


def _in_function(
    module: GoModule, index: int, addresses: Iterable[int]
) -> Iterator[tuple[int, Chain]]:
    table = module.table
    function, entry = table.function(index), module.text + table.entries[index]
    files, lines, inline_indexes = (
        table.values(offset, function.size)
        for offset in (function.files, function.lines, function.inline_indexes)
    )

    def frame(name: int, offset: int) -> Frame:
        line = max(lines.at(offset), 0) & 0xFFFFFFFF
        return Frame(table.name(name), table.file(function, files.at(offset)), line)

    for address in addresses:
        offset = address - entry
        chain: list[Frame] = []
        if lines.at(offset) < 0:
            continue
        if module.trees is None and inline_indexes.at(offset) >= 0:
            # The file has lost its .rodata. The line is that of an inlined call, which has no name.
            yield address, (Frame(table.name(function.name)),)
            continue
        while (call := inline_indexes.at(offset)) >= 0:
            if module.trees is None or function.inline_tree is None:
                raise BadPclntab("a function's inlined calls are missing")
            if len(chain) == _DEEPEST_INLINING:
                raise BadPclntab("a function's inlined calls form a loop")
            at = function.inline_tree + call * table.inlined_call.size
            name, call_offset = table.inlined_call.unpack_from(module.trees, at)
            chain.append(frame(name, offset))
            offset = call_offset
        yield address, (*chain, frame(function.name, offset))
