"""Lays ranges, symbols and strings out as the tables of an index. Equal inputs give equal bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from operator import sub
from typing import NamedTuple

from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.format import (
    GROUP_ROWS,
    SCOPE_MASK,
    Block,
    IndexFacts,
    pack_columns,
)
from symbolize_app.binary.index.ranges import Numbering, RangeTable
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
    """`display_names` has every linkage name of the tables, the symbols and the stubs."""
    # Sorted names compress best. The symbols' come first, as a reader takes all of those.
    of_symbols = {each.name for each in symbols}
    names = [*sorted(of_symbols), *sorted(display_names.keys() - of_symbols)]
    files = sorted({""}.union(*(each.paths for each in tables)))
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
    compressed = {name: [Block.of(*each) for each in table] for name, table in blocks.items()}
    return index_format.pack(facts, compressed)


class _RangeBlock:
    """Has its own scopes, so that it can be read alone. Scope 0 is that of a gap."""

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
            [each & SCOPE_MASK for each in _differences(scopes, 0)],
            files,
            lines,
            names,
            [caller and scope - caller for scope, caller in enumerate(callers)],
            call_files,
            call_lines,
            [each - self.starts[0] for each in self.starts[::GROUP_ROWS]],
            scopes[::GROUP_ROWS],
        )


class _Renumbered:
    """One table's rows, in the numbers of the index."""

    def __init__(self, spelled: Spelled, names: dict[str, int], files: dict[str, int]) -> None:
        self.table = spelled.table
        self._names = [names[each] for each in spelled.names]
        self._files = [files[each] for each in spelled.paths]

    def row(self, index: int, block: _RangeBlock, known: dict[int, int]) -> tuple[int, int, int]:
        """`known` has the block's number for each scope of this table that is in it."""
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
    sources = [_Renumbered(each, names, files) for each in tables]
    runs = [(run, source) for source in sources for run in source.table.runs]
    runs.sort(key=lambda each: each[0].start)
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
        yield starts[0], pack_columns(steps, sizes, [names[each] for each in texts])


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
