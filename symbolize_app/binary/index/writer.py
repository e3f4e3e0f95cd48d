"""Lays ranges, symbols and strings out as the tables of an index. Equal inputs give equal bytes.

It also gathers the call sites and PLT stubs, which spare a reader the executable.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby
from operator import sub

from symbolize_app.binary.calls import LONGEST_CALL, call_ends
from symbolize_app.binary.elf import ElfFile
from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.format import GROUP_ROWS, SCOPE_MASK, Block, IndexFacts
from symbolize_app.binary.index.ranges import RangeTable
from symbolize_app.binary.plt import stub_spans, stub_targets
from symbolize_app.binary.symbols import Symbol
from symbolize_app.util.limits import MIB
from symbolize_app.util.ordering import numbering
from symbolize_app.util.utf8 import encode

_BLOCK_ROWS = 1 << 15
_STRING_BLOCK_BYTES = MIB
_CODE_BLOCK_BYTES = MIB


def write_index(
    facts: IndexFacts,
    tables: Sequence[RangeTable],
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
    files = sorted({""}.union(*(table.paths for table in tables)))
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
    """Gathers one block of address ranges with their functions and callers, to be read alone."""

    def __init__(self, names: dict[str, int], files: dict[str, int]) -> None:
        self._names, self._files = names, files
        self.starts: list[int] = []
        self.rows: list[tuple[int, int, int]] = []  # the scope, the file and the line
        self.scopes = numbering()
        self.scopes[0, 0, 0, -1]  # scope 0 stands for a gap
        self.known: dict[int, int] = {}  # this block's numbers for the current table's scopes

    def add_range(self, table: RangeTable, row: int) -> None:
        scope = self.known.get(table.scopes[row]) or self._add_scope(table, table.scopes[row])
        file = self._files[table.paths[table.files[row]]]
        self.add(table.starts[row], (scope, file, table.lines[row]))

    def _add_scope(self, table: RangeTable, scope: int) -> int:
        name, file = self._names[table.names[table.scope_names[scope]]], 0
        if caller := table.callers[scope]:
            caller = self.known.get(caller) or self._add_scope(table, caller)
            file = self._files[table.paths[table.call_files[scope]]]
        self.known[scope] = number = self.scopes[name, caller, file, table.call_lines[scope]]
        return number

    def add(self, start: int, row: tuple[int, int, int]) -> None:
        if not self.rows or row != self.rows[-1]:
            self.starts.append(start)
            self.rows.append(row)

    def pack(self) -> tuple[int, bytes]:
        scopes, files, lines = zip(*self.rows)
        names, callers, call_files, call_lines = zip((0, 0, 0, 0), *list(self.scopes)[1:])
        return self.starts[0], index_format.pack_columns(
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


def _range_blocks(
    tables: Sequence[RangeTable], names: dict[str, int], files: dict[str, int]
) -> Iterator[tuple[int, bytes]]:
    runs = [(run, table) for table in tables for run in table.runs]
    runs.sort(key=lambda pair: pair[0].start)
    following = [*(run.start for run, _ in runs[1:]), None]
    block = _RangeBlock(names, files)
    for (run, table), next_start in zip(runs, following):
        block.known.clear()
        for row in run.rows:
            if len(block.rows) >= _BLOCK_ROWS or len(block.scopes) >= _BLOCK_ROWS:
                yield block.pack()
                block = _RangeBlock(names, files)
            block.add_range(table, row)
        if run.end != next_start:
            block.add(run.end, (0, 0, 0))
    if block.rows:
        yield block.pack()


def _symbol_blocks(symbols: Sequence[Symbol], names: dict[str, int]) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(symbols), _BLOCK_ROWS):
        texts, starts, sizes = zip(*symbols[at : at + _BLOCK_ROWS])
        steps = _differences(starts, starts[0])
        yield starts[0], index_format.pack_columns(steps, sizes, [names[text] for text in texts])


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


def stub_symbols(elf: ElfFile) -> Iterator[Symbol]:
    """Yields each PLT stub under its target's name. A debug file has none. Raises `BadElf`."""
    for start, size in sorted(stub_spans(elf)) if elf.has_code else ():
        addresses = range(start, start + min(size, elf.size))
        for name, run in groupby(addresses, stub_targets(elf, addresses).get):
            inside = list(run)
            if name:
                yield Symbol(name, inside[0], len(inside))


def call_bitmaps(elf: ElfFile) -> Iterator[tuple[int, bytes]]:
    """Yields blocks of code as an address and a bitmap of the bytes that end a call."""
    machine, before = elf.layout.machine, LONGEST_CALL - 1
    for segment in sorted(elf.layout.code, key=lambda segment: segment.elf_address):
        for start in range(before, segment.file_size, _CODE_BLOCK_BYTES):
            size = min(_CODE_BLOCK_BYTES, segment.file_size - start)
            code = elf.read(segment.file_offset + start - before, before + size)
            bitmap = bytearray((size + 7) // 8)
            for end in call_ends(machine, code):
                if (at := end - LONGEST_CALL) >= 0:
                    bitmap[at >> 3] |= 1 << (at & 7)
            yield segment.elf_address + start, bytes(bitmap)
