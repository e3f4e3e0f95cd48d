"""Lays ranges, symbols and strings out as the tables of an index. Equal inputs give equal bytes.

It also gathers what DWARF does not give: the ranges of Go's own table, and the call sites and PLT
stubs that spare a reader the executable.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby
from operator import sub
from typing import NamedTuple

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call
from symbolize_app.binary.dwarf.lookup import RawFrame
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.format import (
    GROUP_ROWS,
    SCOPE_MASK,
    Block,
    IndexFacts,
    pack_columns,
)
from symbolize_app.binary.index.ranges import Numbering, RangeRun, RangeTable
from symbolize_app.binary.pclntab import BadPclntab, GoModule, find_chains
from symbolize_app.binary.plt import stub_sections, stub_targets
from symbolize_app.binary.symbols import Symbol
from symbolize_app.util.limits import MIB
from symbolize_app.util.utf8 import encode

_BLOCK_ROWS = 1 << 15
_STRING_BLOCK_BYTES = MIB


class Spelled(NamedTuple):
    """A table, with the text of its names and paths."""

    table: RangeTable
    names: Sequence[str]
    paths: Sequence[str]


def write_index(
    facts: IndexFacts,
    tables: Sequence[Spelled],
    symbols: Sequence[Symbol],
    stubs: Sequence[Symbol],
    display_names: Mapping[str, str],
    call_bitmaps: Iterable[tuple[int, bytes]],
    source_md5s: Mapping[str, set[bytes]],
) -> bytes:
    """Returns the section's bytes. `display_names` must hold every linkage name that is used."""
    # Sorted names compress best. The symbols' come first, as a reader takes all of those.
    of_symbols = {symbol.name for symbol in symbols}
    names = [*sorted(of_symbols), *sorted(display_names.keys() - of_symbols)]
    files = sorted({""}.union(*(spelled.paths for spelled in tables)))
    name_numbers, file_numbers = dict(zip(names, count())), dict(zip(files, count()))
    blocks = {
        "ranges": _range_blocks(tables, name_numbers, file_numbers),
        "symbols": _symbol_blocks(symbols, name_numbers),
        "stubs": _symbol_blocks(stubs, name_numbers),
        "names": _string_blocks(f"{name}\0{display_names[name]}" for name in names),
        "files": _string_blocks(files),
        "calls": call_bitmaps,
        "md5s": _string_blocks(
            f"{md5.hex()} {file}" for file in files for md5 in sorted(source_md5s.get(file, ()))
        ),
    }
    compressed = {name: [Block.of(*block) for block in table] for name, table in blocks.items()}
    return index_format.pack(facts, compressed)


class _RangeBlock:
    """A block of ranges with its own scopes, so that it can be read alone. Scope 0 is a gap."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.rows: list[tuple[int, int, int]] = []  # the scope, the file and the line
        self.scopes = Numbering[tuple[int, int, int, int]]()
        self.scopes[0, 0, 0, -1]

    @property
    def is_full(self) -> bool:
        return len(self.rows) >= _BLOCK_ROWS or len(self.scopes) >= _BLOCK_ROWS

    def add(self, start: int, row: tuple[int, int, int]) -> None:
        if not self.rows or row != self.rows[-1]:
            self.starts.append(start)
            self.rows.append(row)

    def pack(self) -> tuple[int, bytes]:
        scopes, files, lines = zip(*self.rows)
        names, callers, call_files, call_lines = zip((0, 0, 0, 0), *list(self.scopes)[1:])
        return self.starts[0], pack_columns(
            _differences(self.starts, self.starts[0]),
            [step & SCOPE_MASK for step in _differences(scopes, 0)],
            files,
            lines,
            names,
            [caller and scope - caller for scope, caller in enumerate(callers)],
            call_files,
            call_lines,
            [start - self.starts[0] for start in self.starts[::GROUP_ROWS]],
            scopes[::GROUP_ROWS],
        )


class _Renumbered:
    """Translates one table's names, files and scopes into the index's numbers."""

    def __init__(self, spelled: Spelled, names: dict[str, int], files: dict[str, int]) -> None:
        self.table = spelled.table
        self._names = [names[name] for name in spelled.names]
        self._files = [files[path] for path in spelled.paths]

    def row(self, index: int, block: _RangeBlock, known: dict[int, int]) -> tuple[int, int, int]:
        """Returns a range's scope, file and line. `known` maps our scopes to the block's."""
        table = self.table
        scope = known.get(table.scopes[index]) or self._add_scope(table.scopes[index], block, known)
        return scope, self._files[table.files[index]], table.lines[index]

    def _add_scope(self, scope: int, block: _RangeBlock, known: dict[int, int]) -> int:
        table = self.table
        name, file = self._names[table.scope_names[scope]], 0
        if caller := table.callers[scope]:
            caller = known.get(caller) or self._add_scope(caller, block, known)
            file = self._files[table.call_files[scope]]
        known[scope] = number = block.scopes[name, caller, file, table.call_lines[scope]]
        return number


def _range_blocks(
    tables: Sequence[Spelled], names: dict[str, int], files: dict[str, int]
) -> Iterator[tuple[int, bytes]]:
    sources = [_Renumbered(spelled, names, files) for spelled in tables]
    runs = [(run, source) for source in sources for run in source.table.runs]
    runs.sort(key=lambda pair: pair[0].start)
    following = [*(run.start for run, _ in runs[1:]), None]
    block = _RangeBlock()
    for (run, source), next_start in zip(runs, following):
        known: dict[int, int] = {}
        for index in run.rows:
            if block.is_full:
                yield block.pack()
                block, known = _RangeBlock(), {}
            block.add(source.table.starts[index], source.row(index, block, known))
        if run.end != next_start:
            block.add(run.end, (0, 0, 0))
    if block.rows:
        yield block.pack()


def _symbol_blocks(symbols: Sequence[Symbol], names: dict[str, int]) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(symbols), _BLOCK_ROWS):
        texts, starts, sizes = zip(*symbols[at : at + _BLOCK_ROWS])
        steps = _differences(starts, starts[0])
        yield starts[0], pack_columns(steps, sizes, [names[text] for text in texts])


def _string_blocks(rows: Iterable[str]) -> Iterator[tuple[int, bytes]]:
    first, block = 0, bytearray()
    for number, row in enumerate(rows):
        if len(block) >= _STRING_BLOCK_BYTES:
            yield first, bytes(block)
            first, block = number, bytearray()
        block += encode(row) + b"\0"
    if block:
        yield first, bytes(block)


def _differences(numbers: Sequence[int], before: int) -> list[int]:
    return list(map(sub, numbers, (before, *numbers)))


_CODE_BLOCK_BYTES = 1 << 20  # of code
# A byte that every call has, and how far behind it the call may end.
_CLUES = {
    "x86_64": ((rb"\xe8", (4,)), (rb"\xff(?=[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7])", range(1, 7))),
    "aarch64": ((rb"[\x94-\x97\xd6\xd7]", (0,)),),
}


def stub_symbols(elf: ElfFile) -> Iterator[Symbol]:
    """Yields each PLT stub in order, under the name that it jumps to. Raises `BadElf`."""
    sections = sorted((s.elf_address, s.size) for s in stub_sections(elf) if s.has_bytes)
    addresses = [at for start, size in sections for at in range(start, start + min(size, elf.size))]
    targets = stub_targets(elf, addresses)
    # Addresses that follow each other have the same distance from their place in the list.
    for (name, _), run in groupby(
        enumerate(addresses), lambda at: (targets.get(at[1]), at[1] - at[0])
    ):
        places = list(run)
        if name:
            yield Symbol(name, places[0][1], len(places))


def call_bitmaps(elf: ElfFile) -> Iterator[tuple[int, bytes]]:
    """Yields blocks of code as an address and a bitmap of the bytes that end a call."""
    machine, before = elf.layout.machine, LONGEST_CALL - 1
    for segment in sorted(elf.layout.code, key=lambda segment: segment.elf_address):
        for start in range(before, segment.file_size, _CODE_BLOCK_BYTES):
            size = min(_CODE_BLOCK_BYTES, segment.file_size - start)
            code = elf.read(segment.file_offset + start - before, before + size)
            bitmap = bytearray((size + 7) // 8)
            for clue, distances in _CLUES.get(machine, ()):
                for match in re.finditer(clue, code):
                    for distance in distances:
                        at = match.start() + distance - before
                        if at >= 0 and ends_in_call(machine, code[at : at + LONGEST_CALL]):
                            bitmap[at >> 3] |= 1 << (at & 7)
            yield segment.elf_address + start, bytes(bitmap)


def tabulate_go(module: GoModule, described: Sequence[RangeRun]) -> RangeTable:
    """Returns the ranges of Go's table outside `described`. Raises one of pclntab's `DAMAGE`."""
    edges = sorted(chain.from_iterable((run.start, run.end) for run in described))
    boundaries = sorted(_boundaries(module).union(edges))
    outside = [address for address in boundaries if bisect_right(edges, address) % 2 == 0]
    found, damaged = find_chains(module, outside)
    if damaged:
        raise BadPclntab("a function's tables are damaged")
    chains: dict[int, list[RawFrame]] = {
        address: [((encode(name), None), (encode(file),), line) for name, file, line in frames]
        for address, frames in found.items()
    }
    return RangeTable(boundaries, chains)


def _boundaries(module: GoModule) -> set[int]:
    table = module.table
    found = {module.text + entry for entry in table.entries}
    for index, entry in enumerate(table.entries[:-1]):
        function = table.function(index)
        for offset in (function.files, function.lines, function.inline_indexes):
            ends = table.values(offset, function.size).ends
            found.update(module.text + entry + end for end in ends)
    return found
